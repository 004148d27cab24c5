"""What happened to each of a function's values on its way to machine code, in sentences."""

from collections import Counter
from typing import Final

from dagisel.dag.declined import cite, refusal_lines, try_rules
from dagisel.dag.graph import Dag, Legalizer
from dagisel.dag.node import Node
from dagisel.dag.text import constant_text, printable
from dagisel.errors import CompileError
from dagisel.ir.model import DIVERGENT, IN_VGPR, Value
from dagisel.ir.types import BF16, F16, VECTOR, VOID, Type
from dagisel.isa.inst import Inst
from dagisel.mir.access import Access
from dagisel.pipeline import PASSES, Job, last_to_run
from dagisel.rules.operations import BOOLEAN_RESULT, FREE
from dagisel.rules.parse import Rule
from dagisel.rules.ruleset import LEGALIZE
from dagisel.views.divergence import Divergence
from dagisel.views.loads import load_account
from dagisel.views.names import key_of
from dagisel.views.nodes import node_of, values_of
from dagisel.views.selection import Run, Selection, holders
from dagisel.views.subject import Subject

_ANALYZE_AGAIN: Final = ("if-convert", "scalarize", "waterfall", "share-atomics", "expand-late", "version-loops")
_IR_PASSES: Final = (
    "control-flow",
    "expand",
    "promote-allocas",
    "overlap-trips",
    "launch-loads",
    *_ANALYZE_AGAIN,
    "reduce-strength",
)
_MOST_NODES_TOLD: Final = 12


class Account:
    """Compiles one function and watches. If that fails after analysis, `failure` says why and the rest still works."""

    job: Job
    divergence: Divergence

    def __init__(self, subject: Subject, function: str, finish: bool = False) -> None:
        self.names = subject.names(function)
        self.file = subject.source.name
        self.failure: CompileError | None = None
        self.selection: Selection | None = None
        self.keys_of: dict[Inst, set[int]] = {}
        self._values: dict[int, list[Value]] = {key: [value] for key, value in self.names.values.items()}
        self._history: dict[int, list[str]] = {}  # what the IR passes and the legalizer did
        self._rules: dict[int, list[Rule]] = {}
        self._nodes: dict[int, list[Node]] = {}
        self._scheduled = last_to_run("schedule", subject.options)
        try:
            subject.run(function, PASSES[-1].name if finish else self._scheduled, self._observe)
        except CompileError as error:
            if not hasattr(self, "divergence"):
                raise
            self.failure = error
        for value, rule in self.job.rewrites or ():
            self._rules.setdefault(key_of(value), []).append(rule)

    def _observe(self, name: str, job: Job) -> None:
        self.job = job
        if name in _IR_PASSES:
            self._note_changes(name)
        if name in ("analyze", *_ANALYZE_AGAIN):
            self.divergence = Divergence(job, self.names)
        if name == "analyze":
            job.rewrites = []
            job.legalizer = self._watching(job.legalizer)
        elif name == self._scheduled:
            self.selection = Selection(job, self.names)
            self.keys_of = {inst: run.vertex.keys for run in self.selection.runs for inst in run.insts}
            for nodes in job.context.dag.nodes:
                for node in nodes:
                    if node.uses:
                        self._nodes.setdefault(key_of(node.source), []).append(node)

    def _note_changes(self, name: str) -> None:
        before, self._values = self._values, {}
        for value in values_of(self.job.function):
            self._values.setdefault(key_of(value), []).append(value)
        for key, old in before.items():
            ops = [value.op for value in self._values.get(key, ())]
            if ops != [value.op for value in old]:
                listed = ", ".join(op if count == 1 else f"{count} {op}" for op, count in Counter(ops).items())
                change = f"replaced it with {listed}" if ops else "removed it"
                self._history.setdefault(key, []).append(f"The {name} pass {change}.")

    def _watching(self, legalize: Legalizer) -> Legalizer:
        def watched(dag: Dag, op: str, type: Type, args: tuple[Node, ...], flags: int) -> Node:
            assert dag.rewrites is not None
            history = self._history.setdefault(key_of(dag.source), [])
            place, first = len(history), len(dag.rewrites)
            result = legalize(dag, op, type, args, flags)
            applied = [rule for _, rule in dag.rewrites[first : first + 1]]
            own = [rule for rule in applied if rule.pattern.name == op and dag.rules.stage_of(rule) == LEGALIZE]
            nested = any(cite(rule) in line for rule in own for line in history[place:])
            how = f"the rule {cite(own[0])} expanded it" if own and not nested else _method(op, type, args)
            operand = args[-1].type if op == "select" else args[0].type
            what = type if operand is type else operand if type.scalar.bits == 1 else f"{operand} to {type}"
            history.insert(place, f"{op} on {what} is not legal on {dag.subtarget.chip.name}, so {how}.")
            return result

        return watched

    def heading(self, key: int) -> str:
        line = self.names.line(key)
        return f"{printable(self.file)}{f':{line}' if line else ''}: {self.names.written(key)}"

    def paragraphs(self, key: int) -> list[list[str]]:
        values = self._values.get(key, [])
        original = self.names.values[key]
        named = [value for value in values if value.name == original.name and value.type is original.type]
        value = max(named or values, key=lambda value: value.level, default=None)
        found = [self._level(key, value)] if value is not None else []
        if value is not None and value.op == "load":
            found.append(self._load(key, value))
        found.append(self._rewriting(key))
        if value is not None and self.selection is not None:
            found.append(self._selecting(key, value, self.selection))
        return [paragraph for paragraph in found if paragraph]

    def text(self, key: int) -> str:
        return "\n\n".join([self.heading(key), *("\n".join(lines) for lines in self.paragraphs(key))]) + "\n"

    def _level(self, key: int, value: Value) -> list[str]:
        subject = self.names.name(key) or self.names.phrase(key).capitalize()
        if value.level == DIVERGENT:
            verb = "is divergent" if value.type is not VOID or value.targets else "has a divergent operand"
            return [f"{subject} {verb}:", *(f"  {line}" for line in self.divergence.path(value))]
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
        level = (node_of(value) or value).level
        held = ["It is made by the vector unit all the same, so it is not in an SGPR."] if level == IN_VGPR else []
        return [f"{subject} is uniform: {why}.", *held]

    def _load(self, key: int, load: Value) -> list[str]:
        nodes = self._nodes.get(key, []) + (holders(node) if (node := node_of(load)) else [])
        families = [node.detail.family for node in nodes if isinstance(node.detail, Access)]
        return load_account(load, self.job, self.names, families[0] == "s" if families else None)

    def _rewriting(self, key: int) -> list[str]:
        lines = _counted(self._history.get(key, []))
        combines = [cite(rule) for rule in self._rules.get(key, ()) if self.job.rules.stage_of(rule) != LEGALIZE]
        return lines + _counted([f"The combining rule {rule} rewrote it." for rule in combines])

    def _selecting(self, key: int, value: Value, selection: Selection) -> list[str]:
        if value.targets and value.op != "phi" or value.op in ("ret", "unreachable"):
            blocks = dict.fromkeys(end.block for end in self._values[key] if end.block)
            runs = [run for block in blocks for run in selection.branches.get(block, ())]
            if value.block is not None and value.block.diverges:
                return [f"It changes EXEC, and the lanes that are turned off wait at their target: {_listed(runs)}."]
            return [f"It became {_listed(runs)}." if runs else "It needs no instruction."]
        nodes = [node for node in self._nodes.get(key, ()) if node.op not in FREE]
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
        what = {"machine": "operation", "asm": "inline assembly"}.get(node.op, what)
        runs = selection.runs_of.get(node, [])
        if node.op in ("phi", "input"):
            return [
                f"The {what} is a register that {'each incoming edge' if node.op == 'phi' else 'the caller'} fills."
            ]
        if node in selection.merged_into:
            leader = selection.merged_into[node]
            merged = _listed(selection.runs_of.get(leader, []))
            return [f"The {what} was merged with a neighbouring one, of {self._owner(leader)}, into {merged}."]
        if not runs and (users := selection.folded_into.get(node)):
            user = next((run for run in users if run.node and run.node.source is node.source), users[0])
            rule = f" by the rule {cite(user.node.rule)}" if user.node and user.node.rule else ""
            owner = self._owner(user.node) if user.node else "the branch"
            if user.node is not None and user.node.source is node.source:
                owner = f"the {printable(user.node.op)}"
            if user.node is None and node.rule is not None:
                return [f"The rule {cite(node.rule)} selected the {what}, as part of the branch: {_listed([user])}."]
            own = f" Its own rule is {cite(node.rule)}." if node.rule else ""
            return [f"The {what} was folded into {owner}{rule}: {_listed([user])}.{own}"]
        if not runs:
            return [f"The {what} needs no instruction of its own."]
        moved = []
        if node.source.block is not None and node.block is not node.source.block:
            moved = [f"  It does not vary in the loop, so it was moved out to {self.names.block(node.block)}."]
        if node.rule is None:
            how = "is selected from its memory operand" if isinstance(node.detail, Access) else "is lowered directly"
            return [f"The {what} {how}, with no rule: {_listed(runs)}.", *moved]
        refusals, _ = try_rules(node, self.job.rules, self.job.subtarget)
        declined = [f"  {line}" for line in refusal_lines(refusals)]
        return [f"The rule {cite(node.rule)} selected the {what}: {_listed(runs)}.", *moved, *declined]


def _method(op: str, type: Type, args: tuple[Node, ...]) -> str:
    """How the legalizer deals with an operation that no rule expands."""
    if type.kind >= VECTOR:
        return "it was split into elements or dwords"
    if op in ("zext", "sext", "trunc"):
        return "it became a use of 32-bit registers, masked or shifted if need be"
    if op in ("udiv", "urem", "sdiv", "srem") and args[1].op == "const":
        return "the division by a constant became multiplications and shifts"
    if op == "select":
        return "it became a select on each register"
    is_half = any(node.type in (F16, BF16) for node in args) or type in (F16, BF16)
    return "it was done in f32" if is_half else "it was widened to a legal type"


def _listed(runs: list[Run]) -> str:
    names = [name for run in runs for name in run.vertex.instructions]
    return ", ".join("moves for the phis" if name == "edge" else name for name in names) or "nothing"


def _counted(lines: list[str]) -> list[str]:
    return [line if count == 1 else f"{line} ({count} times)" for line, count in Counter(lines).items()]


def explanation(subject: Subject, function: str, value: str, line: int) -> tuple[str, CompileError | None]:
    """The account of a value or of a line's instructions, and the error that cut it short, if one did."""
    if bool(value) == bool(line):
        raise subject.error("name either a value or a line")
    account = Account(subject, subject.choose(function, value, line))
    keys = [account.names.find(value)] if value else account.names.on_line(line)
    return "\n".join(map(account.text, keys)), account.failure
