"""What happened to each of a function's values on its way to machine code, in sentences."""

from collections import Counter
from functools import cached_property
from typing import Final

from dagisel.dag.declined import cite, declined_combines, refusal_lines, try_rules
from dagisel.dag.node import Node
from dagisel.dag.text import constant_text, printable
from dagisel.errors import CompileError
from dagisel.ir.model import DIVERGENT, IN_VGPR, Value
from dagisel.ir.types import VOID
from dagisel.isa.table import PSEUDO
from dagisel.mir.access import Access
from dagisel.rules.operations import BOOLEAN_RESULT, FREE
from dagisel.rules.ruleset import LEGALIZE
from dagisel.views.accesses import cache_account, width_account
from dagisel.views.banks import vgpr_chain
from dagisel.views.images import image_account
from dagisel.views.instructions import Instructions
from dagisel.views.lineage import halves
from dagisel.views.listing import function_lines
from dagisel.views.loads import load_account
from dagisel.views.names import key_of
from dagisel.views.nodes import node_of
from dagisel.views.selection import Run, Selection, holders
from dagisel.views.subject import Subject
from dagisel.views.watch import Watch

_MOST_NODES_TOLD: Final = 12
_MOST_LINES_SHOWN: Final = 16
_MOVERS: Final = {
    "hoist": "It does not vary in the loop, so the hoist pass moved it out to {}.",
    "sink": "The sink pass moved it down to its users, in {}.",
}


class Account:
    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.job = watch.job
        self.names = watch.names
        self.code = Instructions(watch, watch.listing) if watch.listing else None

    @cached_property
    def _incoming(self) -> dict[Node, list[Node]]:
        return self.job.context.dag.incoming()

    def heading(self, key: int) -> str:
        line = self.names.line(key)
        return f"{printable(self.watch.subject.source.name)}{f':{line}' if line else ''}: {self.names.written(key)}"

    def paragraphs(self, key: int) -> list[list[str]]:
        values = self.watch.values.get(key, [])
        original = self.names.values[key]
        named = [value for value in values if value.name == original.name and value.type is original.type]
        value = max(named or values, key=lambda value: value.level, default=None)
        found = [self._level(key, value)] if value is not None else []
        if value is not None and value.op == "load":
            found.append(self._load(key, value))
        # In a waterfall loop, the name has gone to a phi.
        access = next((each for each in values if ".image." in each.text), value)
        if access is not None and access.op in ("load", "store", "atomicrmw", "cmpxchg", "intrinsic"):
            found.append(self._access(key, access, len(named) or 1))
        found.append(self._rewriting(key))
        if value is not None and self.watch.selection is not None:
            found.append(self._selecting(key, value, self.watch.selection))
        return [paragraph for paragraph in [*found, self._lanes(key), self._final(key)] if paragraph]

    def text(self, key: int) -> str:
        return "\n\n".join([self.heading(key), *("\n".join(lines) for lines in self.paragraphs(key))]) + "\n"

    def _level(self, key: int, value: Value) -> list[str]:
        subject = self.names.name(key) or self.names.phrase(key).capitalize()
        if value.level == DIVERGENT:
            verb = "is divergent" if value.type is not VOID or value.targets else "has a divergent operand"
            return [f"{subject} {verb}:", *(f"  {line}" for line in self.watch.divergence.path(value))]
        if value.type is VOID:
            return [f"{subject} is uniform: all its lanes go the same way."] if len(value.targets) > 1 else []
        if self.job.subtarget.single_lane:
            why = "a workgroup has only one lane"
        elif value.op == "argument":
            why = "every lane gets the same kernel arguments" if self.job.function.is_kernel else "it is passed inreg"
        elif value.op == "phi":
            why = "its values are uniform, and all lanes arrive by the same edge"
        elif value.op in ("intrinsic", "asm") and (not value.args or any(a.level == DIVERGENT for a in value.args)):
            why = "it gives one result for the whole wave"
        else:
            why = "none of its operands is divergent"
        lines = [f"{subject} is uniform: {why}."]
        node = node_of(value)
        if node is not None and node.level == IN_VGPR and self.watch.selection is not None:
            chain = vgpr_chain(node, self.job, self.names, self._incoming)
            return [*lines, "It is in a VGPR all the same:", *(f"  {line}" for line in chain)]
        return lines + ["It is made by the vector unit all the same."] * ((node or value).level == IN_VGPR)

    def _access(self, key: int, value: Value, copies: int) -> list[str]:
        code = [(inst, self.code.listing.texts[inst]) for inst in self.code.by_key.get(key, ())] if self.code else []
        own = [(inst, text) for inst, text in code if self.watch.lineage.origins[inst].keys[:1] == [key]]
        image = next((inst for inst, _ in own if inst.op.is_image and ".image." in value.text), None)
        if image is not None:
            return image_account(value, image) + cache_account(value, own)
        return width_account(value, self.watch.pieces.get(key, []), copies, self.job) + cache_account(value, own)

    def _lanes(self, key: int) -> list[str]:
        code, origins = self.code, self.watch.lineage.origins
        own = [inst for inst in code.by_key.get(key, ()) if origins[inst].keys[:1] == [key]] if code else []
        return list(dict.fromkeys(line for inst in own if code for line in code.lanes(inst)))

    def _final(self, key: int) -> list[str]:
        if self.code is None or key not in self.code.by_key:
            return []
        listing, insts = self.code.listing, self.code.by_key[key]
        lines = [f"  assembly line {listing.numbers[inst]}: {listing.texts[inst]}" for inst in insts]
        rest = [str(listing.numbers[inst]) for inst in insts[_MOST_LINES_SHOWN:]]
        more = [f"  and assembly lines {', '.join(rest)}"] if rest else []
        return ["In the final code:", *lines[:_MOST_LINES_SHOWN], *more]

    def _load(self, key: int, load: Value) -> list[str]:
        nodes = self.watch.nodes.get(key, []) + (holders(node) if (node := node_of(load)) else [])
        families = [node.detail.family for node in nodes if isinstance(node.detail, Access)]
        return load_account(load, self.job, self.names, families[0] == "s" if families else None)

    def _rewriting(self, key: int) -> list[str]:
        lines = _counted(self.watch.history.get(key, []))
        combines = [cite(rule) for rule in self.watch.rules.get(key, ()) if self.job.rules.stage_of(rule) != LEGALIZE]
        lines += _counted([f"The combining rule {rule} rewrote it." for rule in combines])
        if self.watch.selection is None or not self.job.context.dag.combining:
            return lines
        nodes = {node.shape: node for node in self.watch.nodes.get(key, ()) if node.shape and node.is_pure}
        for node in list(nodes.values())[:_MOST_NODES_TOLD]:
            if declined := refusal_lines(declined_combines(node, self.job.rules, self.job.subtarget)):
                told = [f"No combining rule applies to the {printable(node.op)}:", *(f"  {each}" for each in declined)]
                lines += told if told[0] not in lines else []
        return lines

    def _selecting(self, key: int, value: Value, selection: Selection) -> list[str]:
        if value.targets and value.op != "phi" or value.op in ("ret", "unreachable"):
            blocks = dict.fromkeys(end.block for end in self.watch.values[key] if end.block)
            runs = [run for block in blocks for run in selection.branches.get(block, ())]
            insts = [inst for run in runs for inst in run.insts]
            skips = [self.code.skip(inst) for inst in insts if self.code and inst in self.code.causes]
            listed = self._listed(runs, is_final=True)
            if not runs and any(block.diverges for block in blocks):
                return ["The guards pass removed it, and gave the accesses under it a lane mask instead."]
            if any(block.diverges for block in blocks):
                return [f"It changes EXEC, and the lanes that are turned off wait at their target: {listed}.", *skips]
            return [f"It became {listed}." if listed != "nothing" else "It needs no instruction.", *skips]
        nodes = [node for node in self.watch.nodes.get(key, ()) if node.op not in FREE]
        told: dict[tuple[str, ...], int] = Counter(tuple(self._node(node, selection)) for node in nodes)
        lines = []
        for account, count in list(told.items())[:_MOST_NODES_TOLD]:
            lines += [account[0] + (f" ({count} times)" if count > 1 else ""), *account[1:]]
        if len(told) > _MOST_NODES_TOLD:
            lines.append(f"And {len(told) - _MOST_NODES_TOLD} more kinds of node: see `dagisel dag --stage selected`.")
        return lines or [self._without_nodes(value)]

    def _without_nodes(self, value: Value) -> str:
        node = node_of(value)
        if isinstance(node, Node) and node.op == "const":
            return f"It is the constant {constant_text(node.type, node.bits)}, and needs no instruction of its own."
        if isinstance(node, Node) and node.uses:
            others = dict.fromkeys(self._owner(holder) for holder in holders(node))
            return f"It needs no instruction: it is in the registers of {' and '.join(others) or 'constants'}."
        return "It has no instruction of its own: it is unused, or was absorbed when its users were built."

    def _owner(self, node: Node) -> str:
        key = key_of(node.source)
        return self.names.phrase(key) if key in self.names.values else "the function's inputs"

    def _node(self, node: Node, selection: Selection) -> list[str]:
        type = node.args[0].type if node.op in BOOLEAN_RESULT else node.type
        what = printable(node.op if type is VOID else f"{node.op} on {type}")
        what = {"machine": "operation", "lanes": "intrinsic", "asm": "inline assembly"}.get(node.op, what)
        runs = selection.runs_of.get(node, [])
        if node.op in ("phi", "input"):
            return [
                f"The {what} is a register that {'each incoming edge' if node.op == 'phi' else 'the caller'} fills."
            ]
        if node in selection.merged_into:
            leader = selection.merged_into[node]
            merged = self._listed(selection.runs_of.get(leader, []))
            return [f"The {what} was merged with a neighbouring one, of {self._owner(leader)}, into {merged}."]
        if not runs and (users := selection.folded_into.get(node)):
            user = next((run for run in users if run.node and run.node.source is node.source), users[0])
            rule = f" by the rule {cite(user.node.rule)}" if user.node and user.node.rule else ""
            owner = self._owner(user.node) if user.node else "the branch"
            if user.node is not None and user.node.source is node.source:
                owner = f"the {printable(user.node.op)}"
            if user.node is None and node.rule is not None:
                return [
                    f"The rule {cite(node.rule)} selected the {what}, as part of the branch: {self._listed([user])}."
                ]
            own = f" Its own rule is {cite(node.rule)}." if node.rule else ""
            return [f"The {what} was folded into {owner}{rule}: {self._listed([user])}.{own}"]
        if not runs:
            return [f"The {what} needs no instruction of its own."]
        moved = []
        if mover := self.watch.moved.get(node):
            moved = [
                "  " + _MOVERS.get(mover, f"The {mover} pass moved it to {{}}.").format(self.names.block(node.block))
            ]
        for origin in (self.watch.lineage.origins[inst] for run in runs for inst in run.insts):
            if not origin.heirs() and origin.inst.op.unit != PSEUDO:
                moved.append(f"  The {origin.gone_after} pass made its {origin.name} needless.")
        if node.rule is None:
            how = "is selected from its memory operand" if isinstance(node.detail, Access) else "is lowered directly"
            return [f"The {what} {how}, with no rule: {self._listed(runs)}.", *moved]
        refusals, _ = try_rules(node, self.job.rules, self.job.subtarget)
        declined = [f"  {line}" for line in refusal_lines(refusals)]
        return [f"The rule {cite(node.rule)} selected the {what}: {self._listed(runs)}.", *moved, *declined]

    def _listed(self, runs: list[Run], is_final: bool = False) -> str:
        """The names of those instructions that are left, as they were selected or as they are in the end."""
        origins = [self.watch.lineage.origins[inst] for run in runs for inst in run.insts]
        if is_final:
            names = [heir.inst.op.name for origin in origins for heir in origin.heirs()]
        else:
            names = [origin.name for origin in origins if origin.heirs() and origin.inst.op.unit != PSEUDO]
        return ", ".join(names) or "nothing"


def _counted(lines: list[str]) -> list[str]:
    return [line if count == 1 else f"{line} ({count} times)" for line, count in Counter(lines).items()]


def explanation(
    subject: Subject, function: str, value: str, line: int, asm_line: int = 0
) -> tuple[str, CompileError | None]:
    """The account of a value, of a line's instructions or of a line of assembly, and any error that cut it short."""
    if bool(value) + bool(line) + bool(asm_line) != 1:
        raise subject.error("name one of a value, a line and a line of assembly")
    if asm_line:
        return _assembly_line(subject, asm_line), None
    account = Account(Watch(subject, subject.choose(function, value, line)))
    keys = [account.names.find(value)] if value else account.names.on_line(line)
    return "\n".join(map(account.text, keys)), account.watch.failure


def _assembly_line(subject: Subject, number: int) -> str:
    assembly = subject.assembly
    if not 0 < number < len(assembly):
        raise subject.error(f"the assembly has only {len(assembly) - 1} lines")
    lines = [f"assembly line {number}: {printable(' '.join(assembly[number - 1].split()))}"]
    names = [each.symbol.name for each in subject.program.functions] if subject.program else []
    function = next((name for name in names if number in function_lines(assembly, name)), None)
    if function is None:
        return f"{lines[0]}\n\nIt is outside the code of any function: a directive, data or the metadata.\n"
    account = Account(Watch(subject, function))
    assert account.code is not None
    listing = account.code.listing
    line = next(line for line in listing.lines if line.number == number)
    if line.inst is None:
        return "\n".join([*lines, "", account.code.label(line), ""])
    for half in halves(line.inst):
        lines += ["", *([f"{listing.texts[half]}:"] if line.inst.partner else []), *account.code.sentences(half)]
        lines += ["", *map(account.heading, keys[:_MOST_NODES_TOLD])] if (keys := account.code.keys(half)) else []
    return "\n".join([*lines, ""])
