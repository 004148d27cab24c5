"""The condition under which a rule is wrong, in one case."""

from typing import Final, NamedTuple

from dagisel.ir.types import I32, I64
from dagisel.isa.table import InstructionSet
from dagisel.prove.accesses import access_of, unknown_memories
from dagisel.prove.cases import Case
from dagisel.prove.forms import Form, Generic
from dagisel.prove.instructions import Lane
from dagisel.prove.solver import every_value
from dagisel.prove.symbols import Number, Symbol, all_of, merged
from dagisel.rules.operations import TWINS, having
from dagisel.rules.parse import Rule

_SHIFTS: Final = having("shifts")
_PASS_ON_POISON: Final = _SHIFTS | {"add", "sub", "mul", "and", "or", "xor"}
_FEW: Final = 512


class Claim(NamedTuple):
    generic: Generic
    applies: Number
    is_wrong: Number


def twin_of(root: Form) -> Form | None:
    """The value that the instruction for a carry gives besides."""
    type = I64 if any(arg.type is I64 for arg in root.args) else I32
    return Form(TWINS[root.op], type, root.args) if root.op in TWINS else None


def _shifts_in_range(form: Form) -> list[Number]:
    """Conditions without which the form is all poison, so that any result will do. They keep guards' shifts short."""
    if form.op not in _PASS_ON_POISON:
        return []
    amount = form.args[-1]
    own = [amount.bits < form.type.bits] if form.op in _SHIFTS and amount.op == "const" else []
    return own + [condition for arg in form.args for condition in _shifts_in_range(arg)]


def claim(rule: Rule, case: Case, isa: InstructionSet, wave_size: int, may_be_poison: bool = True) -> Claim:
    generic = Generic(rule, case, wave_size, may_be_poison)
    match, conditions = generic.match(rule, rule.pattern, given=_shifts_in_range(generic.root))
    root, evaluator, leaves = generic.root, generic.evaluator, list(generic.named.values())

    def is_right() -> Number:
        if not rule.instructions:
            result = generic.result(match)
            return evaluator.accepts(root, evaluator.value(result), leaves) & evaluator.keeps_bits(root, result)
        if access := access_of(rule.pattern):
            wanted, got = unknown_memories()
            bits, mask = access.perform(wanted, [evaluator.value(arg).bits for arg in root.args])
            lane = Lane(generic, match, isa, got)
            return wanted.is_like(got) & ((bits ^ lane.value(access.result)[0].bits) & mask == 0)
        lane = Lane(generic, match, isa)
        value, is_held_right = lane.value(root.type)
        is_right = evaluator.accepts(root, value, leaves) & (is_held_right | evaluator.value(root).is_poison)
        if (twin := twin_of(root)) and any(name.startswith("twin") for name in lane.made):
            is_right &= evaluator.accepts(twin, lane.value(twin.type, "twin")[0], leaves)
        return is_right

    applies = all_of(conditions)
    if isinstance(applies, int) and not applies:
        return Claim(generic, 0, 0)
    is_wrong = merged(is_right, conditions) == 0
    return Claim(generic, applies, all_of([applies, *generic.facts, is_wrong]))


def few_values(made: Claim) -> tuple[str, list[int]] | None:
    """A constant that the guards leave few values to. Each is then an easier case."""
    for name, form in made.generic.named.items():
        if form.op == "const" and isinstance(form.bits, Symbol):
            if values := every_value(form.bits, made.applies, _FEW // (1 + 15 * len(made.generic.case.fixed))):
                return name, values
    return None
