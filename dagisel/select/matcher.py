"""Chooses a rule for a node and emits the rule's instructions."""

from typing import Final

from dagisel.dag.match import Match, literal_bits
from dagisel.dag.node import NO_PARTS, Node
from dagisel.dag.payloads import MachineOp
from dagisel.ir.model import UNIFORM
from dagisel.ir.types import F16, I32, I64
from dagisel.isa.constants import word
from dagisel.isa.inst import NO_FIELDS, Operand
from dagisel.isa.table import COMMUTES, Opcode
from dagisel.rules.parse import INSTRUCTION, NUMBER, OPERATION, VARIABLE, Rule, Term
from dagisel.rules.ruleset import RuleSet
from dagisel.select.choice import Chooser
from dagisel.select.modifiers import FLOAT_SLOTS, FOLDABLE, flipped, fold_operand
from dagisel.select.operands import Emitter, Parts

Wanted = list[Operand | None]  # the registers that users have asked for
_SETS_SCC: Final = ("and", "or", "xor")
_SUBTRACTIONS: Final = ("v_sub_f32", "v_sub_nc_u32")
_IDENTITIES: Final = {
    "v_add_nc_u32": 0, "v_or_b32": 0, "v_xor_b32": 0, "v_max_u32": 0, "v_and_b32": 0xFFFFFFFF, "v_min_u32": 0xFFFFFFFF,
    "v_min_i32": 0x7FFFFFFF, "v_max_i32": 0x80000000,
}  # fmt: skip


def _named_part(name: str, wanted: Wanted, twin: Wanted) -> Wanted:
    if name == "twin":
        return twin
    if name == "lo" or name == "hi":
        return wanted if name == "lo" else wanted[1:]
    return twin[:1] if name == "twin_lo" else twin[1:] if name == "twin_hi" else []


class Matcher:
    def __init__(self, rules: RuleSet, emitter: Emitter, twins: dict[Node, Node] | None = None) -> None:
        self.rules = rules
        ops = emitter.function.ops
        self.has_dpp = emitter.subtarget.optimize and any("dpp" in op or "bpermute" in op for op in ops)
        self.before_kill: set[Node] = set()  # these ran with lanes on that are off for the node at hand
        self.emitter = emitter
        self.twins = twins
        self.chooser = Chooser(rules, emitter.subtarget)
        self.true16 = "true16" in emitter.subtarget.features
        self.carries: dict[Node, Node] = {}  # each waits to be made together with its twin, which comes before it
        self.mask = f"b{emitter.subtarget.wave_size}"

    def select(self, node: Node) -> None:
        if self.twins and node in self.twins and self._joins_twin(node, self.twins[node]):
            return
        try:
            if self.carries and node in self.carries:
                twin, node = node, self.carries.pop(node)
                twin.rule, match = self.chooser.choose(node)
                self._steps(twin.rule.steps, match, node.parts, twin.parts)
                return
            rule, match = self.chooser.choose(node)
            if not (rule.plain_operands and self._select_plain(rule, match, node)):
                self._steps(rule.steps, match, self.emitter.results(node))
        except (ValueError, LookupError) as error:
            raise self._blamed(node, error) from None

    def _joins_twin(self, carry: Node, twin: Node) -> bool:
        is_beside = twin.uses > 0 and twin.shape is not None and twin.block is carry.block and twin.level == carry.level
        if not is_beside or twin in self.carries or "twin" not in "".join(self.chooser.choose(carry)[0].variables):
            return False
        self.carries[twin] = carry
        twin.parts = self.emitter.results(twin)  # so that it is selected even if nothing else asks for it
        return True

    def _blamed(self, node: Node, error: Exception) -> Exception:
        """A failure in a user's rule is that rule's mistake, and any other is ours."""
        return node.rule.error(str(error)) if node.rule is not None and node.rule in self.rules.added else error

    def _select_plain(self, rule: Rule, match: Match, node: Node) -> bool:
        """The short way for one instruction on variables, unless one of them might fold into it."""
        emitter = self.emitter
        op = emitter.isa[rule.instructions[0]]
        if op.format == "VOP3P":
            return False
        operands = []
        for index in rule.plain_operands:
            operand = match.bound[index]
            if operand is None or operand.op in FOLDABLE or operand.type is F16 or self.has_dpp:
                return False
            operands.append(operand)
        sources = []
        for operand in operands:
            sources.append(emitter.parts(operand))
        emitter.emit(op, sources, [node.parts or emitter.results(node)])
        return True

    def _steps(
        self, steps: list[tuple[list[Term], Term]], match: Match, wanted: Wanted, twin: Wanted = NO_PARTS
    ) -> None:
        """A step named `lo` or `hi` makes that half of the result; otherwise the last step makes it all."""
        named: dict[int, Parts] = {}
        for names, term in steps:
            if names:
                results = [_named_part(name.name, wanted, twin) for name in names]
                if names[0].name == "lo":  # as a second result it is a lane mask, which is whole
                    results[0] = wanted[:1]
            else:
                results = [wanted] if term is steps[-1][1] else []
            made = self._instruction(term, match, named, results)
            for at, name in enumerate(names):
                named[name.index] = made[at]

    def set_scc(self, condition: Node) -> None:
        """SCC becomes a uniform boolean. A comparison is made again, which is no dearer than testing its result."""
        emitter = self.emitter
        mask = self.mask
        if condition.level != UNIFORM:
            emitter.emit(emitter.isa[f"s_and_{mask}"], [emitter.parts(condition), emitter.exec_parts()], [])
            return
        if condition.shape is not None and condition.op not in ("signal_is_first", "const") and not condition.epoch:
            rule, match = self.chooser.choose(condition)
            last = rule.steps[-1][1]
            try:
                picks = last.name.startswith("s_cselect")
                if picks and len(rule.steps) == 1 and [arg.name for arg in last.args[:-1]] == ["-1", "0"]:
                    self._instruction(last.args[2], match, {}, [])
                    return
                if condition.op in _SETS_SCC and condition.uses == 1 and not picks:
                    self._steps(rule.steps, match, [])
                    return
            except (ValueError, LookupError) as error:
                raise self._blamed(condition, error) from None
        emitter.emit(emitter.isa["s_cmp_lg_u32"], [[emitter.part(condition, 0)], [word(0)]], [])

    def _with_dpp(
        self, op: Opcode, term: Term, match: Match, results: list[list[Operand | None]]
    ) -> list[Parts] | None:
        """An operation reads another lane's value itself, if a move was only for it.

        The move must write every lane, or leave the others with a value that the operation takes no notice of.
        """
        nodes = [match.bound[arg.index] for arg in term.args if arg.kind == VARIABLE and arg.part < 0]
        if len(nodes) != 2 or "16" in op.name or len(op.results) != 1:
            return None
        emitter = self.emitter
        for move, other in [nodes, nodes[::-1]] if op.effects & COMMUTES else [nodes]:
            if move is None or other is None or other.level == UNIFORM or move.uses > 1:
                continue
            move = move.args[0] if move.op == "view" else move
            detail = move.detail
            if not isinstance(detail, MachineOp) or "dpp_ctrl" not in detail.fields or move in self.before_kill:
                continue
            if move.uses != 1 or not move.args[0].level or move.block.index != emitter.block_index:
                continue
            fields, old = detail.fields, move.args[-1]
            is_whole = len(move.args) == 1 and fields["bound_ctrl"] and fields["row_mask"] & fields["bank_mask"] == 15
            if is_whole or len(move.args) == 2 and old.op == "const" and old.bits == _IDENTITIES.get(op.name):
                sources = [emitter.parts(move.args[0]), emitter.parts(other)]
                return emitter.emit(op, sources if is_whole else [*sources, sources[1]], results, fields)
        return None

    def _instruction(
        self, term: Term, match: Match, named: dict[int, Parts], results: list[list[Operand | None]]
    ) -> list[Parts]:
        emitter = self.emitter
        if term.kind != INSTRUCTION:
            raise ValueError(f"'{term.name}' is not an instruction")
        op = emitter.isa[term.name]
        fields = {name: match.compute(value) for name, value in term.fields} if term.fields else NO_FIELDS
        if self.has_dpp and op.format == "VOP2" and (op.effects & COMMUTES or op.name in _SUBTRACTIONS):
            if len(term.args) == 2 and not fields and (made := self._with_dpp(op, term, match, results)) is not None:
                return made
        sources: list[Parts] = []
        for arg in term.args:
            position = len(sources)
            negated = arg.kind == OPERATION and arg.name == "neg"
            if negated:
                arg = arg.args[0]
            if arg.kind == VARIABLE:
                parts = named.get(arg.index) if named else None
                if parts is None:
                    node = match.node(arg)
                    if arg.part >= 0:
                        parts = [emitter.part(node, arg.part)]
                    else:
                        if node.op in FOLDABLE or node.type is F16 or op.format == "VOP3P":
                            node, fields = fold_operand(op, position, node, fields, self.true16)
                        parts = emitter.parts(node)
                sources.append(parts)
            elif arg.kind == INSTRUCTION:
                sources += self._instruction(arg, match, named, [])[:1]
            elif arg.kind == OPERATION:
                if arg.name != "scc":
                    raise ValueError(f"'{arg.name}' is not an instruction")
                self.set_scc(match.node(arg.args[0]))
            else:
                slot = op.sources[position]
                type = FLOAT_SLOTS.get(slot.type, I64 if slot.dwords == 2 else I32)
                bits = literal_bits(arg.number if arg.kind == NUMBER else match.compute(arg), type)
                count = emitter.mask_dwords if slot.is_mask else slot.dwords
                sources.append([word(bits >> 32 * at & 0xFFFFFFFF) for at in range(count)])
            if negated:
                fields = flipped(fields, "neg", position)
        return emitter.emit(op, sources, results, fields)
