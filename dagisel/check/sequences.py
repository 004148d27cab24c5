"""Rules on single instructions, and on what must come just before or after one."""

from collections.abc import Iterator
from typing import Final

from dagisel.check.finding import Finding
from dagisel.check.paths import CLEARED, FOUND, look_back
from dagisel.check.routine import Routine
from dagisel.check.step import VGPRS, Step, bits_of, first_register
from dagisel.check.waits import EXPORTS, POSITIONS, counts_waited_for
from dagisel.isa.limits import operand_fault, shares_bank
from dagisel.isa.table import (
    ATOMIC,
    BVH,
    EARLY_CLOBBER,
    EXPORT,
    LDS,
    MAD64,
    SAMPLES,
    SMEM,
    STORE,
    TIED,
    VMEM,
    WAIT,
    WMMA,
)

_PRIMITIVE: Final = 20  # a target of exports
_LONGEST_CLAUSE: Final = 32
_TRAP_SEQUENCE: Final = (("s_sendmsg_rtn_b32", 128), ("s_sendmsg", 1), ("s_sethalt", 5))
_LONGEST_TRAP_SEQUENCE: Final = 24


def check_sequences(routine: Routine) -> list[Finding]:
    features = routine.features
    found: list[Finding] = []
    for step in routine.steps:
        op = step.op
        fault = operand_fault(step.inst, step.isa)
        if fault:
            found.append(routine.finding("operands", step, f"is not valid: {fault}"))
        elif step.inst.partner is not None:
            if "vopd_parity_hazard" in features and shares_bank(step.inst, step.inst.partner, 2):
                message = "reads two VGPRs of the same parity on one port; renumber one, or split the pair"
                found.append(routine.finding("vopd-parity", step, message, is_error=False))
        elif op.effects & EARLY_CLOBBER or (op.effects & MAD64 and "mad64_overlap_hazard" in features):
            found += _overlap(routine, step)
        elif op.name == "s_clause":
            found += _clause(routine, step)
        elif op.name == "s_trap" and step.immediate == 2 and "trap_hazard" in features:
            found += _trap(routine, step)
        elif step.frees_vgprs:
            found += _dealloc(routine, step)
        elif op.name in ("s_addc_u32", "s_add_nc_u64") and "pc_extension_hazard" in features:
            found += _pc_extension(routine, step)
        elif op.unit == EXPORT and "export_priority_hazard" in features and routine.kernel is None:
            found += _export_priority(routine, step)
    return found + list(_export_done(routine))


def _following(step: Step, count: int) -> list[Step]:
    """Up to the first fork."""
    steps = [step]
    while len(steps) <= count and len(steps[-1].successors) == 1:
        steps.append(steps[-1].successors[0])
    return steps[1:]


def _overlap(routine: Routine, step: Step) -> Iterator[Finding]:
    result = bits_of(step.inst.defs[0])
    for index, source in enumerate(step.inst.uses):
        shared = bits_of(source) & result & VGPRS
        accumulates = step.op.effects & (WMMA | TIED) == WMMA and index == 2 and bits_of(source) == result
        if shared == _addend_high_word(step) and index == 2 and shared and not _high_word_is_used(step):
            continue  # llc's 32-bit multiply-add leaves that word undefined
        if shared and not accumulates:
            message = f"has {first_register(shared)} in both its result and a source; give the result other registers"
            yield routine.finding("mad64-overlap" if step.op.effects & MAD64 else "overlap", step, message)
            return


def _addend_high_word(step: Step) -> int:
    addend = bits_of(step.inst.uses[2]) if step.op.effects & MAD64 else 0
    return addend & addend << 1


def _high_word_is_used(step: Step) -> bool:
    high = 2 << step.inst.defs[0].code
    waiting = list(step.successors)
    seen = set(waiting)
    for later in waiting:
        if later.reads & high and high != _addend_high_word(later):
            return True
        if not later.writes & high:
            waiting += [successor for successor in later.successors if successor not in seen]
            seen.update(later.successors)
    return False


def _clause_kind(step: Step) -> tuple[int, bool, bool, int]:
    return step.op.unit, step.op.format == "FLAT", step.op.is_image, step.op.effects & (STORE | ATOMIC | SAMPLES | BVH)


def _clause(routine: Routine, step: Step) -> Iterator[Finding]:
    length = (step.immediate & 63) + 1
    if length > _LONGEST_CLAUSE:
        yield routine.finding("clause", step, f"covers more than {_LONGEST_CLAUSE} instructions; split it")
    members = [member for member in _following(step, length) if member.op.name != "s_nop"]
    for member in members:
        if member.op.unit not in (SMEM, VMEM, LDS) or _clause_kind(member) != _clause_kind(members[0]):
            yield routine.finding("clause", step, f"covers {member}, which is not of its kind; end it sooner")
            return


def _trap(routine: Routine, step: Step) -> Iterator[Finding]:
    after = iter([(each.op.name, each.immediate) for each in _following(step, _LONGEST_TRAP_SEQUENCE)])
    if not all(wanted in after for wanted in _TRAP_SEQUENCE):
        fix = "after it, send the doorbell's id with `s_sendmsg sendmsg(MSG_INTERRUPT)` and loop on `s_sethalt 5`"
        yield routine.finding("trap", step, f"may do nothing; {fix}")


def _dealloc(routine: Routine, step: Step) -> Iterator[Finding]:
    before, after = ([each.op.name for each in steps] for steps in (step.predecessors, step.successors))
    if (before, after) != (["s_nop"], ["s_endpgm"]):
        yield routine.finding("dealloc-vgprs", step, "must stand between `s_nop 0` and `s_endpgm`")


def _pc_extension(routine: Routine, step: Step) -> Iterator[Finding]:
    def visit(earlier: Step, state: int) -> int:
        """The state is the register that holds the high word."""
        if not earlier.writes >> state & 1:
            return state
        is_high_word = earlier.op.name == "s_getpc_b64" and earlier.inst.defs[0].code + 1 == state
        return FOUND if is_high_word and earlier not in routine.long_branches else CLEARED

    for source in step.inst.uses:
        high = source.code + source.size - 1
        cause = look_back(step, high, visit) if routine.pc_registers >> high & 1 else None
        if cause is not None:
            name = first_register(1 << high)
            message = f"forms an address from {cause}; put `s_sext_i32_i16 {name}, {name}` between them"
            yield routine.finding("pc-extension", step, message)


def _export_priority(routine: Routine, step: Step) -> Iterator[Finding]:
    after = _following(step, 5)
    if after and after[0].op.unit == EXPORT:
        return
    names = [(each.op.name, each.immediate) for each in after]
    nops = [("s_nop", 0), ("s_nop", 0)]
    ends = names[1:] == [*nops, ("s_endpgm", 0)]
    waits = len(after) == 5 and after[1].op.effects & WAIT and counts_waited_for(after[1]).get(EXPORTS) == 0
    if names[:1] != [("s_setprio", 0)] or not (ends or (waits and names[2:] == [*nops, ("s_setprio", 2)])):
        fix = "follow it with `s_setprio 0`, a wait for expcnt 0, two `s_nop 0` and `s_setprio 2`"
        yield routine.finding("export-priority", step, f"ends a run of exports; {fix}")

    def visit(earlier: Step, state: int) -> int:
        if earlier.op.name == "s_setprio":
            return CLEARED if earlier.immediate >= 2 else FOUND
        return FOUND if earlier is routine.entry and not routine.is_callable else state

    cause = look_back(step, 0, visit) if step is not routine.entry or routine.is_callable else step
    if cause is not None:
        yield routine.finding("export-priority", step, f"runs at a low priority from {cause} on; use `s_setprio 2`")


def _finishes_colours(step: Step) -> bool:
    fields = step.inst.fields
    return step.op.unit == EXPORT and "done" in fields and fields.get("target") not in (*POSITIONS, _PRIMITIVE)


def _export_done(routine: Routine) -> Iterator[Finding]:
    """A pixel shader that exports must say that it is done even if it ends early. Paths may be false, so it warns."""
    done = next((step for step in routine.steps if _finishes_colours(step) and step.reads & VGPRS), None)

    def visit(earlier: Step, state: int) -> int:
        return CLEARED if _finishes_colours(earlier) else FOUND if earlier is routine.entry else state

    for step in routine.steps if done else ():
        if step.op.name == "s_endpgm" and look_back(step, 0, visit):
            message = f"can be reached without {done} or its like; export nothing, with `done`, on that path"
            yield routine.finding("export-done", step, message, is_error=False)
