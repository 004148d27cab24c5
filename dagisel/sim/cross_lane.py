"""Instructions that move values between lanes: DPP, readlane and its kin, permlane, and the LDS crossbar."""

from collections.abc import Callable
from functools import cache
from typing import Final

import numpy as np

from dagisel.isa.inst import VGPR, Inst, register
from dagisel.sim.fault import Fault
from dagisel.sim.lanes import Lanes, lanes_of, mask_of, numbers_of
from dagisel.sim.operands import scalar_reader, scalar_writer
from dagisel.sim.pending import counters_of
from dagisel.sim.step import Act, Context, Execute
from dagisel.sim.vector import compile_vector
from dagisel.sim.wave import SHUFFLED, Registers, Wave

LANE_ACCESSES: Final = ("v_readfirstlane_b32", "v_readlane_b32", "v_writelane_b32")
CROSSBAR: Final = ("ds_swizzle_b32", "ds_permute_b32", "ds_bpermute_b32", "ds_bpermute_fi_b32")


@cache
def _dpp16_sources(control: int, count: int) -> tuple[Lanes, Lanes]:
    """The lane that each one reads, and whether that lies within its row of 16."""
    lane = np.arange(count)
    place, kind, n = lane & 15, control >> 4, control & 15
    if control < 0x100:
        source = place & 12 | control >> 2 * (place & 3) & 3
    elif control in (0x140, 0x141):
        source = place ^ (15 if control == 0x140 else 7)
    else:
        by_kind = {0x10: place + n, 0x11: place - n, 0x12: place - n & 15, 0x15: place * 0 + n, 0x16: place ^ n}
        if kind not in by_kind:
            raise Fault(f"DPP control {control:#x} is reserved")
        source = by_kind[kind]
    return lane & ~15 | source & 15, source >> 4 == 0


def compile_dpp(inst: Inst, context: Context) -> Execute:
    fields, count = inst.fields, context.wave_size
    if inst.uses[0].size > 1:
        raise Fault("DPP moves only 32 bits")
    lane = np.arange(count)
    if "dpp8" in fields:
        sources, in_row = lane & ~7 | fields["dpp8"] >> 3 * (lane & 7) & 7, lane >= 0
    else:
        sources, in_row = _dpp16_sources(fields["dpp_ctrl"], count)
    enabled = mask_of(fields.get("row_mask", 15) >> (lane >> 4) & fields.get("bank_mask", 15) >> (lane >> 2 & 3) & 1)
    reads_zero = "dpp8" in fields or fields.get("bound_ctrl")  # otherwise a lane with no source is switched off
    reads_inactive = fields.get("fi")
    index = inst.uses[0].code - VGPR
    operate = compile_vector(Inst(inst.op, inst.defs, [register(VGPR + SHUFFLED), *inst.uses[1:]], fields), context)

    def execute(r: Registers) -> None:
        valid = in_row if reads_inactive or r.active is None else in_row & r.active[sources]
        r.v[SHUFFLED] = r.v[index][sources] * valid
        r.enable(r.exec & enabled if reads_zero else r.exec & enabled & mask_of(valid))
        operate(r)
        r.sync_exec()

    return execute


def compile_lane_access(inst: Inst) -> Act:
    """One lane of a VGPR, whatever EXEC holds. Spill code is full of these, so they move marks by themselves."""
    if inst.op.name == "v_writelane_b32":
        return _compile_writelane(inst)
    index, code = inst.uses[0].code - VGPR, inst.defs[0].code
    if index < 0:
        raise Fault("the source must be a VGPR")
    write = scalar_writer(inst.defs[0])
    read_lane = scalar_reader(inst.uses[1]) if len(inst.uses) == 2 else _first_active

    def act(w: Wave) -> None:
        lane = read_lane(w) & w.size - 1
        write(w, int(w.v[index][lane]))
        w.mark_scalar(code, int(w.v_marks[index][lane]) if w.v_marked[index] >> lane & 1 else 0)

    return act


def _first_active(r: Registers) -> int:
    return max((r.exec & -r.exec).bit_length() - 1, 0)


def _compile_writelane(inst: Inst) -> Act:
    index, code = inst.defs[0].code - VGPR, inst.uses[0].code
    read, read_lane = (scalar_reader(operand) for operand in inst.uses)

    def act(w: Wave) -> None:
        lane = read_lane(w) & w.size - 1
        values = w.v[index] = w.v[index].copy()
        values[lane] = read(w)
        w.v_marked[index] &= ~(1 << lane)
        if w.s_marked >> code & 1:
            marks = w.marks_of(index).copy()
            marks[lane] = w.s_marks[code]
            w.mark_vector(index, marks)

    return act


def compile_permlane(inst: Inst, context: Context) -> Execute:
    name, lane = inst.op.name, np.arange(context.wave_size)
    target, index = inst.defs[0].code - VGPR, inst.uses[0].code - VGPR
    if index < 0 or ("_var_" in name and inst.uses[1].code < VGPR):
        raise Fault("the source must be a VGPR")
    if name == "v_permlane64_b32":
        return lambda r: r.write(target, r.v[index][lane ^ 32]) if r.size == 64 else None
    rows = lane & ~15 ^ (16 if "x16" in name else 0)
    reads_inactive, reads_zero = inst.fields.get("op_sel", 0) & 1, inst.fields.get("op_sel", 0) & 2
    selectors = [] if "_var_" in name else [scalar_reader(operand) for operand in inst.uses[1:]]

    def execute(r: Registers) -> None:
        if selectors:
            places = np.where(lane & 8, selectors[1](r), selectors[0](r)) >> 4 * (lane & 7)
        else:
            places = r.v[inst.uses[1].code - VGPR]
        sources = rows | places & 15
        value = r.v[index][sources]
        if r.active is not None and not reads_inactive:
            value = np.where(r.active[sources], value, 0 if reads_zero else r.v[target])
        r.write(target, value)

    return execute


def _swizzle_sources(pattern: int, count: int) -> Lanes:
    lane = np.arange(count)
    place, mask = lane & 31, pattern & 31
    if pattern >= 0xE000:  # the butterfly of an FFT
        backwards = sum((place >> bit & 1) << 4 - bit for bit in range(5))
        source = backwards >> mask.bit_count() | place & mask
    elif pattern >= 0xC000:  # a rotation of the lane bits outside the mask
        step = (pattern >> 5 & 31) * (-1 if pattern & 0x400 else 1)
        source = place & mask | place + step & ~mask & 31
    elif pattern >= 0x8000:
        source = place & 28 | pattern >> 2 * (place & 3) & 3
    else:
        source = (place & mask | pattern >> 5 & 31) ^ pattern >> 10 & 31
    sources: Lanes = lane & 32 | source
    return sources


def compile_crossbar(inst: Inst, context: Context) -> Act:
    name, count, offset = inst.op.name, context.wave_size, inst.fields.get("offset", 0)
    target, address, data = (operand.code - VGPR for operand in (inst.defs[0], inst.uses[0], inst.uses[-1]))
    counters = counters_of(inst, context.isa.chip)
    reach = count if context.isa.chip.generation >= 12 else 32
    own_half = np.arange(count) & -reach
    fixed = _swizzle_sources(offset, count) if name == "ds_swizzle_b32" else None

    def mover(w: Wave, addresses: Lanes) -> Callable[[Lanes], Lanes]:
        others = own_half | addresses + offset >> 2 & reach - 1 if fixed is None else fixed
        if name == "ds_permute_b32":
            return lambda values: _push(values, others, numbers_of(w.exec))
        present = lanes_of(w.all_lanes if "_fi_" in name else w.exec, count)[others]
        return lambda values: values[others] * present

    def act(w: Wave) -> None:
        values = mover(w, w.v[address])(w.v[data])
        marks = None
        if w.v_marked[data] or w.v_marked[address] & w.exec:
            marks = (values ^ mover(w, w.v[address] ^ w.marks_of(address))(w.v[data] ^ w.marks_of(data)))[None]
        w.return_vectors(counters, [target], values[None], marks)

    return act


def _push(values: Lanes, receivers: Lanes, senders: Lanes) -> Lanes:
    result = np.zeros_like(values)
    result[receivers[senders]] = values[senders]
    return result
