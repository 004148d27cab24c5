"""The scratch swizzle hazard: the VGPR and the SGPR part of an address must not carry out of bit 1.

The state maps a register to the values that its low two bits may have, as a set of four bits.
"""

from collections.abc import Callable
from operator import add, and_, mul, or_
from typing import Final

from dagisel.check.finding import Finding
from dagisel.check.paths import Report, flow_forward
from dagisel.check.routine import Routine
from dagisel.check.step import Step
from dagisel.isa.inst import CONSTANT, OFF, VGPR, Inst, Operand
from dagisel.isa.table import CALL

_ANY: Final = 0b1111
_ALIGNED: Final = 0b0001
_STACK_REGISTERS: Final = (32, 33, 34)
_OPERATIONS: Final[dict[str, Callable[[int, int], int]]] = {
    "add": add, "addk": add, "add3": add, "and": and_, "or": or_, "or3": or_, "mul": mul, "mulk": mul,
}  # fmt: skip


def _has_both_parts(step: Step) -> bool:
    return step.op.format == "SCRATCH" and OFF not in (step.inst.uses[0].code, step.inst.uses[-1].code)


def check_scratch_swizzle(routine: Routine) -> list[Finding]:
    def run(block: list[Step], low_bits: dict[int, int]) -> tuple[dict[int, int], list[Report]]:
        reports: list[Report] = []
        for step in block:
            if _has_both_parts(step):
                reports += _carries(routine, step, low_bits)
            results = [(inst.defs[0].code, _evaluate(inst, low_bits)) for inst in step.halves if inst.defs]
            for inst in step.halves:
                for result in inst.defs:
                    low_bits.update(dict.fromkeys(range(result.code, result.code + result.size), _ANY))
            low_bits.update(results)
            if step.op.effects & CALL:
                low_bits.update(dict.fromkeys([*range(30), *range(VGPR, VGPR + 40)], _ANY))
        return low_bits, reports

    if not any(_has_both_parts(step) for step in routine.steps):
        return []
    initial = dict.fromkeys(range(2 * VGPR), _ANY)
    if routine.kernel is None:
        initial.update(dict.fromkeys(_STACK_REGISTERS, _ALIGNED))
    return flow_forward(routine, initial, run, or_)


def _members(values: int) -> list[int]:
    return [value for value in range(4) if values >> value & 1]


def _apply(operation: Callable[[int, int], int], left: int, right: int) -> int:
    return sum({1 << (operation(one, other) & 3) for one in _members(left) for other in _members(right)})


def _values(operand: Operand, low_bits: dict[int, int]) -> int:
    return 1 << (operand.value & 3) if operand.bank == CONSTANT else low_bits.get(operand.code, _ANY)


def _shifted(values: int, amount: Operand) -> int:
    return _apply(mul, values, 1 << (1 << (amount.value & 31) & 3)) if amount.bank == CONSTANT else _ANY


def _evaluate(inst: Inst, low_bits: dict[int, int]) -> int:
    """Knows only the integer arithmetic that addresses are made of."""
    words = inst.op.name.replace("_dual", "").split("_")[1:]
    is_integer = words[-1] in ("b32", "u32", "i32", "u24", "i24") and "hi" not in words and "ci" not in words
    if not is_integer or "saveexec" in words or "not1" in words or inst.fields.keys() - {"e64", "simm16"}:
        return _ANY
    verb = words[0]
    sources = [_values(operand, low_bits) for operand in inst.uses]
    if inst.op.format == "SOPK":
        sources = [1 << (inst.fields["simm16"] & 3), _values(inst.defs[0], low_bits)]
    if verb in ("mov", "movk", "readfirstlane"):
        return sources[0]
    if verb in ("cndmask", "cselect"):
        return sources[0] | sources[1]
    if verb == "lshlrev":
        return _shifted(sources[1], inst.uses[0])
    if verb == "lshl":
        shifted = _shifted(sources[0], inst.uses[1])
        return shifted if len(sources) == 2 else _apply(_OPERATIONS[words[1]], shifted, sources[2])
    if verb == "mad":
        return _apply(add, _apply(mul, sources[0], sources[1]), sources[2])
    if verb not in _OPERATIONS:
        return _ANY
    result = _apply(_OPERATIONS[verb], sources[0], sources[1])
    if words[1] == "lshl":
        return _shifted(result, inst.uses[2])
    return result if len(sources) == 2 else _apply(_OPERATIONS.get(words[1], _OPERATIONS[verb]), result, sources[2])


def _carries(routine: Routine, step: Step, low_bits: dict[int, int]) -> list[Report]:
    inst = step.inst
    vector = _values(inst.uses[0], low_bits)
    scalar = _apply(add, _values(inst.uses[-1], low_bits), 1 << (inst.fields.get("offset", 0) & 3))
    if max(_members(vector)) + max(_members(scalar)) < 4:
        return []
    message = "may carry out of bit 1 when it adds its address parts; add them first and use one register"
    # If nothing is known of the scalar part, its compiler may have known more than the bytes show.
    return [(step, routine.finding("scratch-swizzle", step, message, is_error=scalar != _ANY))]
