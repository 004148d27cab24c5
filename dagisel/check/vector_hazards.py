"""Hazards between an instruction and one shortly before it. Each check looks back from the later one."""

from typing import Final

from dagisel.check.finding import Finding
from dagisel.check.paths import CLEARED, FOUND, look_back
from dagisel.check.routine import Routine
from dagisel.check.step import EXEC_BITS, VGPRS, Step, bits_of, first_register
from dagisel.isa.counters import unpack_depctr
from dagisel.isa.formats import RESULT_HALF, is_half
from dagisel.isa.inst import VGPR, Inst, Operand
from dagisel.isa.table import EXEC_OUT, EXPORT, LDS, LDS_DIRECT, PERMLANE, SALU, TIED, TRANS, VALU, VMEM, WMMA

_TRANS_WINDOW: Final = 5  # VALU instructions between the two
_FORWARDING_READ_WINDOW: Final = 4  # between the second write and the read
_FORWARDING_WRITE_WINDOW: Final = 2  # between the two writes
_LONGEST_LDS_WAIT: Final = 15
_WAIT_FOR_VALU: Final = "put `s_waitcnt_depctr depctr_va_vdst(0)` before it"


def check_vector_hazards(routine: Routine) -> list[Finding]:
    trans_results = 0
    for step in routine.steps if "trans_use_hazard" in routine.features else ():
        trans_results |= step.writes & VGPRS if step.op.effects & TRANS else 0
    forwards = routine.wave_size == 64 and "partial_forwarding_hazard" in routine.features
    found: list[Finding | None] = []
    for step in routine.steps:
        if step.op.unit == VALU:
            if step.reads & trans_results:
                found.append(_trans_use(routine, step))
            if forwards:
                found.append(_partial_forwarding(routine, step))
            if step.op.effects & PERMLANE:
                found.append(_permlane(routine, step))
            if step.op.effects & WMMA:
                found.append(_wmma(routine, step))
        elif step.op.unit == LDS_DIRECT:
            found += [_lds_load_after_valu(routine, step), _lds_load_after_memory(routine, step)]
    return [finding for finding in found if finding is not None]


def _waits_for(step: Step, field: str) -> bool:
    return step.op.name == "s_waitcnt_depctr" and unpack_depctr(step.immediate)[field] == 0


def _drains_valu(step: Step) -> bool:
    return step.op.unit in (VMEM, LDS) or step.op.unit == EXPORT or _waits_for(step, "va_vdst")


def _half_registers(inst: Inst, operand: Operand, op_sel_bit: int, is_16_bit: bool) -> int:
    """Two bits for each VGPR, since a write to one half does not feed a read of the other."""
    if operand.code < VGPR:
        return 0
    halves = 1 << (inst.fields.get("op_sel", 0) >> op_sel_bit & 1) if is_16_bit else (1 << 2 * operand.size) - 1
    return halves << 2 * (operand.code - VGPR)


def _halves_written(inst: Inst) -> int:
    return _half_registers(inst, inst.defs[0], RESULT_HALF, is_half(inst.op.results[0])) if inst.defs else 0


def _halves_read(step: Step) -> list[int]:
    """By each different source."""
    sources = []
    for inst in step.halves:
        sources += [_half_registers(inst, use, i, is_half(inst.op.sources[i])) for i, use in enumerate(inst.uses)]
        if inst.op.effects & TIED:
            sources.append(_halves_written(inst))
    return [source for source in dict.fromkeys(sources) if source]


def _trans_use(routine: Routine, step: Step) -> Finding | None:
    sources = _halves_read(step)

    def visit(earlier: Step, between: int) -> int:
        """`between` counts VALU instructions in its low three bits, and transcendentals above them."""
        if earlier.op.unit != VALU:
            return CLEARED if _drains_valu(earlier) else between
        if earlier.op.effects & TRANS:
            if any(source & _halves_written(earlier.inst) for source in sources):
                return FOUND
            between += 8
        return CLEARED if between & 7 == _TRANS_WINDOW or between >= 16 else between + 1

    cause = look_back(step, 0, visit)
    if cause is None:
        return None
    message = f"reads {first_register(step.reads & cause.writes)} too soon after {cause}; {_WAIT_FOR_VALU}"
    return routine.finding("trans-use", step, message)


def _partial_forwarding(routine: Routine, step: Step) -> Finding | None:
    sources = _halves_read(step)
    if len(sources) < 2:
        return None

    def visit(earlier: Step, state: int) -> int:
        """Bits 2:0 count VALU instructions, bit 3 says that EXEC changed, and the rest which sources were written."""
        between, changed_exec, written = state & 7, state & 8, state >> 4
        if earlier.op.unit != VALU:
            if written and earlier.op.unit == SALU and earlier.writes & EXEC_BITS:
                return state | 8
            return CLEARED if _drains_valu(earlier) else state
        result = _halves_written(earlier.inst)
        now = sum([1 << index for index, source in enumerate(sources) if source & result]) & ~written
        if now and changed_exec:
            return FOUND
        if now and not written:
            return now << 4
        if between == (_FORWARDING_WRITE_WINDOW if written else _FORWARDING_READ_WINDOW):
            return CLEARED
        return state + 1 | now << 4

    cause = look_back(step, 0, visit)
    if cause is None:
        return None
    message = f"reads the result of {cause} and another that was written after EXEC changed; {_WAIT_FOR_VALU}"
    return routine.finding("partial-forwarding", step, message)


def _permlane(routine: Routine, step: Step) -> Finding | None:
    def visit(earlier: Step, state: int) -> int:
        if earlier.op.unit != VALU or earlier.op.name == "v_nop":
            return state
        return FOUND if earlier.op.format == "VOPC" and earlier.op.effects & EXEC_OUT else CLEARED

    cause = look_back(step, 0, visit)
    if cause is None:
        return None
    source = first_register(bits_of(step.inst.uses[0]))
    return routine.finding("cmpx-permlane", step, f"follows {cause}; put `v_mov_b32 {source}, {source}` between them")


def _wmma(routine: Routine, step: Step) -> Finding | None:
    inputs = 0
    for operand in step.inst.uses[: 3 if step.op.effects & TIED else 2]:
        inputs |= bits_of(operand)

    def visit(earlier: Step, state: int) -> int:
        if earlier.op.unit != VALU:
            return state
        return FOUND if earlier.op.effects & WMMA and earlier.writes & inputs else CLEARED

    cause = look_back(step, 0, visit)
    if cause is None:
        return None
    return routine.finding("wmma", step, f"multiplies the result of {cause}; put `v_nop` between them")


def _lds_load_after_valu(routine: Routine, step: Step) -> Finding | None:
    allowed = step.inst.fields.get("wait_va_vdst", 0)

    def visit(earlier: Step, state: int) -> int:
        """Bits 3:0 count VALU instructions; bit 4 says that one was a transcendental, which may overtake."""
        if earlier.op.unit != VALU:
            return CLEARED if _drains_valu(earlier) else state
        state |= 16 if earlier.op.effects & TRANS else 0
        if (earlier.reads | earlier.writes) & step.writes:
            return FOUND if allowed > (0 if state & 16 else state) else CLEARED
        return CLEARED if (state & 15) + 1 == _LONGEST_LDS_WAIT else state + 1

    cause = look_back(step, 0, visit)
    if cause is None:
        return None
    return routine.finding("lds-direct", step, f"overwrites a register of {cause}; lower its VALU wait field")


def _passes_memory(step: Step) -> bool:
    return step.isa.chip.generation == 11 or "wait_vm_vsrc" in step.inst.fields


def _lds_load_after_memory(routine: Routine, step: Step) -> Finding | None:
    def visit(earlier: Step, state: int) -> int:
        op = earlier.op
        if op.unit in (VMEM, LDS) and (earlier.reads | earlier.writes) & step.writes:
            return FOUND
        if op.unit in (EXPORT, LDS_DIRECT):
            return state if op.unit == LDS_DIRECT and _passes_memory(earlier) else CLEARED
        waits_for_all = op.name == "s_waitcnt" and earlier.immediate == 0
        return CLEARED if op.unit == VALU or waits_for_all or _waits_for(earlier, "vm_vsrc") else state

    cause = look_back(step, 0, visit) if _passes_memory(step) else None
    if cause is None:
        return None
    wait = f"{step.isa['s_waitcnt_depctr'].mnemonic} depctr_vm_vsrc(0)"
    return routine.finding("lds-direct", step, f"overwrites a register of {cause}; put `{wait}` before it")
