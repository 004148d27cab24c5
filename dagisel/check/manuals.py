"""Rules that AMD's manuals state and the assembler does not enforce. llc 22 breaks most of them."""

from collections.abc import Iterator
from typing import Final

from dagisel.check.finding import Finding
from dagisel.check.routine import Routine
from dagisel.check.step import EXEC_BITS, VGPRS, Step, bits_of, first_register
from dagisel.isa.inst import CONSTANT, LITERAL, NULL, SCALAR, Inst
from dagisel.isa.table import FLOAT_DOT, LOAD, MUST_RETURN, REPEATS_SOURCE, SMEM, VALU, VCC_IN, WMMA

_WIDENS_EXEC: Final = ("s_or_b", "s_or_saveexec", "s_mov_b", "s_wqm_b")


def check_manual_rules(routine: Routine) -> list[Finding]:
    found: list[Finding] = []
    for step in routine.steps:
        op = step.op
        if op.unit == SMEM and op.effects & LOAD:
            found += _scalar_offset(routine, step)
        elif op.effects & WMMA:
            found += _matrix_without_lanes(routine, step)
        elif op.effects & MUST_RETURN and not step.inst.defs:
            found.append(
                routine.finding("atomic-return", step, "works only if it returns the old value; give it a result")
            )
        elif op.unit == VALU:
            if routine.wave_size == 64:
                found += _mask_overlap(routine, step)
            if step.inst.partner is not None and "vopd_overwrite_hazard" in routine.features:
                found += _dual_overwrite(routine, step, step.inst.partner)
            if step.inst.partner is not None:
                found += _dual_scalars(routine, step)
            if op.effects & REPEATS_SOURCE:
                found += _repeated_source(routine, step)
            found += _dot_constants(routine, step)
    return found


def _scalar_offset(routine: Routine, step: Step) -> Iterator[Finding]:
    size = min(int(step.op.name.rpartition("_")[2][1:]) // 8, 4)
    base, soffset = step.inst.uses
    # An offset into a buffer that has one part, or on gfx11 any, is rounded as a whole.
    is_whole_offset = base.size == 4 and (soffset.code == NULL or step.isa.chip.generation == 11)
    if step.inst.fields.get("offset", 0) % size and not is_whole_offset:
        message = f"has an offset that is no multiple of {size}, so its low bits are dropped; add it to the base first"
        yield routine.finding("smem-alignment", step, message)


def _matrix_without_lanes(routine: Routine, step: Step) -> Iterator[Finding]:
    edges = [(earlier, step) for earlier in step.predecessors]
    seen = {step}
    for earlier, later in edges:
        if earlier.writes & EXEC_BITS:
            if _may_leave_no_lane(earlier):
                message = f"runs even if {earlier} leaves no lane on; put `s_cbranch_execz` between them"
                yield routine.finding("wmma-exec", step, message)
                return
        elif not _proves_lanes(earlier, later) and earlier not in seen:
            seen.add(earlier)
            edges += [(before, earlier) for before in earlier.predecessors]


def _may_leave_no_lane(writer: Step) -> bool:
    """A move from SGPRs is taken to restore a saved mask."""
    source = writer.inst.uses[0] if writer.inst.uses else None
    clears = (
        writer.op.name.startswith("s_mov_b") and source is not None and source.bank == CONSTANT and not source.value
    )
    return clears or not writer.op.name.startswith(_WIDENS_EXEC)


def _proves_lanes(branch: Step, following: Step) -> bool:
    if branch.op.name not in ("s_cbranch_execz", "s_cbranch_execnz") or not branch.immediate:
        return False
    return (following.address == branch.branch_target) == (branch.op.name == "s_cbranch_execnz")


def _mask_overlap(routine: Routine, step: Step) -> Iterator[Finding]:
    if step.op.results and not step.op.results[-1].is_mask:
        return
    for source, slot in zip(step.inst.uses, step.op.sources):
        if not slot.is_mask and (shared := bits_of(source) & step.writes & ~VGPRS):
            message = f"writes its mask over {first_register(shared)}, which it reads; give the mask other registers"
            yield routine.finding("wave64-overlap", step, message)
            return


def _dual_overwrite(routine: Routine, step: Step, second: Inst) -> Iterator[Finding]:
    result = bits_of(step.inst.defs[0])
    if any(bits_of(source) & result for source in second.uses):
        message = f"overwrites {first_register(result)} in its first half and reads it in its second; split the pair"
        yield routine.finding("vopd-overwrite", step, message, is_error=False)


def _dual_scalars(routine: Routine, step: Step) -> Iterator[Finding]:
    for half in step.halves:
        scalars = {source.code for source in half.uses if source.bank == SCALAR or source.code == LITERAL}
        if len(scalars) + bool(half.op.effects & VCC_IN) > 1:
            message = "has a half that reads more than one of an SGPR, VCC and a literal; split the pair"
            yield routine.finding("vopd-scalars", step, message, is_error=False)


def _repeated_source(routine: Routine, step: Step) -> Iterator[Finding]:
    first, *others = [source.code for source in step.inst.uses]
    if first not in others:
        yield routine.finding("div-scale", step, "has a first source that is neither its second nor its third")


def _dot_constants(routine: Routine, step: Step) -> Iterator[Finding]:
    for half in step.halves:
        for source in half.uses[:2] if half.op.effects & FLOAT_DOT else ():
            if source.bank == CONSTANT and source.code != LITERAL and source.value:
                message = "has an inline constant as a factor, which it may not read as LLVM does; use a register"
                yield routine.finding("dot-constant", step, message, is_error=False)
