"""Where each lane of a vector memory instruction goes: LDS, global, scratch, flat and buffer addressing."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from dagisel.isa.inst import M0, OFF, VGPR, Inst, Operand
from dagisel.sim.fault import Fault
from dagisel.sim.lanes import WORD, Lanes, join, numbers_of, sign_extend
from dagisel.sim.memory import PRIVATE_APERTURE, SHARED_APERTURE, Part
from dagisel.sim.operands import scalar_reader
from dagisel.sim.step import Context
from dagisel.sim.wave import Wave

# Finds the `size` bytes that lie `extra` bytes past each active lane's address. It is not called with none active.
Locate: TypeAlias = Callable[[Wave, int, int], list[Part]]


def locator(inst: Inst, context: Context, storing: bool) -> Locate:
    format = inst.op.format
    if format == "DS":
        return _lds(inst, storing)
    if format == "SCRATCH":
        return _scratch(inst, storing, context.has("signed_scratch_base"))
    return (_global if format == "GLOBAL" else _flat if format == "FLAT" else _buffer)(inst, storing)


def _active(w: Wave, values: Lanes) -> Lanes:
    """The active lanes' values, as int64."""
    return (values if w.active is None else values[w.active]).astype(np.int64)


def _lds(inst: Inst, storing: bool) -> Locate:
    offset = inst.fields.get("offset", 0)
    index = None if "addtid" in inst.op.name else inst.uses[0].code - VGPR

    def locate(w: Wave, size: int, extra: int) -> list[Part]:
        lanes = numbers_of(w.exec)
        if index is None:
            addresses = 4 * lanes + (w.s[M0] & 0xFFFF) + offset + extra
        else:
            addresses = _active(w, w.v[index] + (offset + extra) if offset + extra else w.v[index])
        return [w.group.lds.locate(lanes, addresses, size, storing)]

    return locate


def _global(inst: Inst, storing: bool) -> Locate:
    offset, base = inst.fields.get("offset", 0), inst.uses[-1]
    read_base = None if base.code == OFF else scalar_reader(base)
    index = None if "addtid" in inst.op.name else inst.uses[0].code - VGPR

    def locate(w: Wave, size: int, extra: int) -> list[Part]:
        lanes = numbers_of(w.exec)
        if index is None:
            addresses = 4 * lanes
        else:
            addresses = _active(w, w.v[index] if read_base else join(w.v[index], w.v[index + 1]))
        start = offset + extra + (read_base(w) if read_base else 0)
        return w.group.memory.locate(lanes, addresses + sign_extend(start, 64) if start else addresses, size, storing)

    return locate


def _scratch(inst: Inst, storing: bool, signed: bool) -> Locate:
    offset, vector, scalar = inst.fields.get("offset", 0), inst.uses[0], inst.uses[-1]
    read_scalar = None if scalar.code == OFF else scalar_reader(scalar)

    def locate(w: Wave, size: int, extra: int) -> list[Part]:
        lanes = numbers_of(w.exec)
        start = read_scalar(w) if read_scalar else 0
        start = (sign_extend(start, 32) if signed else start) + offset + extra
        if vector.code == OFF:
            w.scratch.check(start, size, storing, int(lanes[0]))
            return [(w.scratch, lanes, lanes * w.scratch.stride + start)]
        bases = w.v[vector.code - VGPR]
        return [w.scratch.locate(lanes, _active(w, bases.view(np.int32) if signed else bases) + start, size, storing)]

    return locate


def _flat(inst: Inst, storing: bool) -> Locate:
    offset, index = inst.fields.get("offset", 0), inst.uses[0].code - VGPR

    def locate(w: Wave, size: int, extra: int) -> list[Part]:
        lanes = numbers_of(w.exec)
        bases = _active(w, join(w.v[index], w.v[index + 1]))
        parts = []
        # The register alone picks the aperture, before the offset is added.
        for aperture, region in ((PRIVATE_APERTURE, w.scratch), (SHARED_APERTURE, w.group.lds)):
            inside = bases >> 32 == aperture >> 32
            if np.count_nonzero(inside):
                parts.append(region.locate(lanes[inside], (bases[inside] & WORD) + (offset + extra), size, storing))
                lanes, bases = lanes[~inside], bases[~inside]
                if not len(lanes):
                    return parts
        return parts + w.group.memory.locate(lanes, bases + (offset + extra), size, storing)

    return locate


class BufferDescriptor:
    __slots__ = ("adds_lane", "base", "format", "index_stride", "range_rule", "records", "selects", "stride", "swizzle")

    def __init__(self, w: Wave, operand: Operand) -> None:
        low, high, self.records, flags = w.s[operand.code : operand.code + 4]
        self.base = low | (high & 0xFFFF) << 32
        self.stride = high >> 16 & 0x3FFF
        self.swizzle = 2 << (high >> 30) if high >> 30 else 0  # the bytes of a record that stay together
        self.selects = flags & 0xFFF
        self.format = flags >> 12 & 63
        self.index_stride = 8 << (flags >> 21 & 3)
        self.adds_lane = flags >> 23 & 1
        self.range_rule = flags >> 28 & 3

    def in_range(self, index: Lanes, offset: Lanes, size: int) -> Lanes:
        if self.range_rule == 2:
            return np.full(len(offset), self.records != 0)
        if self.range_rule == 3 and not (self.swizzle and self.stride):
            return offset + size <= self.records
        return (index < self.records) & (self.range_rule == 1 or offset + size <= self.stride)

    def place(self, index: Lanes, offset: Lanes) -> Lanes:
        if not self.swizzle:
            return index * self.stride + offset if self.stride else offset
        (block, record), (piece, byte) = np.divmod(index, self.index_stride), np.divmod(offset, self.swizzle)
        places: Lanes = (block * self.stride + piece * self.swizzle) * self.index_stride + record * self.swizzle + byte
        return places


class Split(Exception):
    """The dwords of a buffer access must go one by one: only some are in range, or they are not adjacent."""


def _buffer(inst: Inst, storing: bool) -> Locate:
    """Lanes that fail the range check are left out. The scalar offset takes no part in it."""
    vaddr, descriptor, soffset = inst.uses[-3:]
    if descriptor.code + 4 > 128:
        raise Fault("the descriptor must be in SGPRs")
    has_index, has_offset = inst.fields.get("idxen", 0), inst.fields.get("offen", 0)
    read_soffset, immediate = scalar_reader(soffset), inst.fields.get("offset", 0)
    whole = "format" in inst.op.name or "atomic" in inst.op.name

    def locate(w: Wave, size: int, extra: int) -> list[Part]:
        lanes, buffer = numbers_of(w.exec), BufferDescriptor(w, descriptor)
        zeros = np.zeros(len(lanes), np.int64)
        index = _active(w, w.v[vaddr.code - VGPR]) if has_index else zeros
        index = index + lanes if buffer.adds_lane else index
        own = _active(w, w.v[vaddr.code - VGPR + has_index]) if has_offset else zeros
        offset = (own + immediate & WORD) + extra  # llc counts on the wrap when it moves a constant out of an add
        inside = buffer.in_range(index, offset, size)
        count = np.count_nonzero(inside)
        partly = count < len(lanes) and np.count_nonzero(buffer.in_range(index, offset, 4)) > count
        if size > 4 and not whole and (buffer.swizzle or partly):
            raise Split
        addresses = buffer.place(index, offset) + (buffer.base + read_soffset(w))
        if count < len(lanes):
            lanes, addresses = lanes[inside], addresses[inside]
        return w.group.memory.locate(lanes, addresses, size, storing) if count else []

    return locate
