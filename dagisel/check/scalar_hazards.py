"""The two hazards in which a write to an SGPR is unsafe because a VALU instruction read it before, however long ago.

Both follow which registers are marked by such a read, and which writes to marked registers no wait has settled yet.
"""

from operator import or_
from typing import Final

from dagisel.check.finding import Finding
from dagisel.check.paths import Report, flow_forward
from dagisel.check.routine import Routine
from dagisel.check.step import SGPRS, VCC_BITS, Step, bits_of, first_register
from dagisel.isa.counters import unpack_depctr
from dagisel.isa.table import CALL, CONTROL, SALU, SMEM, VALU, VCC_IN

_SCALARS: Final = SGPRS | VCC_BITS
_EVEN: Final = int("01" * 54, 2)

# Registers by the field of the wait that settles them and the instruction that wrote them; one entry holds the marks.
Writes = dict[tuple[str, Step | None], int]
_MARKED: Final[tuple[str, Step | None]] = ("marked", None)


def check_sgpr_reads(routine: Routine) -> list[Finding]:
    def run(block: list[Step], writes: Writes) -> tuple[Writes, list[Report]]:
        reports: list[Report] = []
        marked = writes.pop(_MARKED)
        for step in block:
            op = step.op
            if op.unit == SMEM or op.format in ("MUBUF", "MTBUF") or op.is_image:
                writes = {}
            elif op.name == "s_waitcnt_depctr":
                writes = _after_wait(writes, step)
            elif op.unit in (SALU, VALU, CONTROL):
                reads = step.reads & _SCALARS
                if op.unit == VALU:
                    marked |= ((reads | reads >> 1) & _EVEN) * 3
                elif reads := reads & marked:
                    # A scalar read of a marked register itself waits for the VALU's writes of that kind.
                    writes = _without(writes, "va_vcc" if reads & VCC_BITS else "", "va_sdst" if reads & SGPRS else "")
                if writes:
                    reports += _unsettled(routine, "sgpr-read", step, writes, bool(step.leaves or op.effects & CALL))
                if op.effects & CALL:
                    writes, marked = {}, _SCALARS
                elif step.writes & marked:
                    writes = _add_write(writes, step, step.writes & marked)
        if block[-1].runs_on:
            reports += _unsettled(routine, "sgpr-read", block[-1], writes, True)
        writes[_MARKED] = marked
        return writes, reports

    return flow_forward(routine, {_MARKED: _SCALARS if routine.is_callable else 0}, run, or_)


def check_mask_writes(routine: Routine) -> list[Finding]:
    def run(block: list[Step], writes: Writes) -> tuple[Writes, list[Report]]:
        reports: list[Report] = []
        marked = writes.pop(_MARKED)
        for step in block:
            if step.op.name == "s_waitcnt_depctr":
                writes = _after_wait(writes, step)
                continue
            if writes and step.reads & _SCALARS:  # the wait may be put off only while nothing reads any SGPR
                reports += _unsettled(routine, "mask-write", step, writes, True)
            if step.op.effects & CALL:
                writes = {}
            elif step.writes & marked and step.op.unit in (SALU, VALU):
                writes = _add_write(writes, step, step.writes & marked)
            marked &= ~step.writes
            if step.op.unit == VALU:
                marked |= _lane_masks_read(step)
        writes[_MARKED] = marked
        return writes, reports

    return flow_forward(routine, {_MARKED: 0}, run, or_)


def _lane_masks_read(step: Step) -> int:
    if step.op.effects & VCC_IN:
        return VCC_BITS
    sources = step.op.sources
    return bits_of(step.inst.uses[-1]) & _SCALARS if sources and sources[-1].is_mask else 0


def _without(writes: Writes, *fields: str) -> Writes:
    return {key: registers for key, registers in writes.items() if key[0] not in fields}


def _after_wait(writes: Writes, wait: Step) -> Writes:
    return _without(writes, *[field for field, count in unpack_depctr(wait.immediate).items() if count == 0])


def _add_write(writes: Writes, step: Step, registers: int) -> Writes:
    if registers & VCC_BITS:  # only its latest write counts
        writes = {key: left for key, old in writes.items() if (left := old & ~(registers & VCC_BITS))}
    if step.op.unit != VALU:
        writes["sa_sdst", step] = registers
    else:
        writes["va_vcc" if registers & VCC_BITS else "va_sdst", step] = registers
    return writes


def _unsettled(routine: Routine, name: str, step: Step, writes: Writes, needs_all: bool) -> list[Report]:
    reports = []
    for (field, writer), registers in writes.items():
        read = step.reads & registers
        if writer is not None and (read or needs_all):
            action = (
                f"reads {first_register(read)}"
                if read
                else f"runs too soon after a change of {first_register(registers)}"
            )
            wait = f"{step.isa['s_waitcnt_depctr'].mnemonic} depctr_{field}(0)"
            message = f"{action}, which {writer} wrote after a VALU instruction had read it; put `{wait}` between them"
            reports.append((writer, routine.finding(name, step, message)))
    return reports
