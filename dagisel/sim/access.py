"""Loads, stores and atomics: what moves between registers and memory, once the lanes' addresses are known."""

from collections.abc import Callable
from typing import Final

import numpy as np

from dagisel.isa.inst import M0, VGPR, Inst, Operand
from dagisel.isa.table import ATOMIC, LOAD, STORE, TRANSPOSES
from dagisel.sim.addressing import BufferDescriptor, Locate, Split, locator
from dagisel.sim.atomics import modify, update_of
from dagisel.sim.buffer_formats import Format, format_numbered
from dagisel.sim.fault import Fault
from dagisel.sim.lanes import SIGNED, WORD, Lanes, numbers_of, sign_extend
from dagisel.sim.memory import Part, gather
from dagisel.sim.operands import scalar_reader
from dagisel.sim.pending import counters_of
from dagisel.sim.step import Act, Context
from dagisel.sim.wave import Wave

_IDENTITY_SELECTS: Final = 0o7654

Loaded = tuple[Lanes, Lanes | None]  # values and marks, a row for each dword


def _element(name: str) -> tuple[int, bool]:
    """The bytes that a load or a store moves to or from one address, and whether they are sign-extended."""
    type = next(word for word in reversed(name.split("_")) if word[0] in "biu" and word[1:].isdigit())
    return int(type[1:]) // 8, type[0] == "i"


def _extra_offsets(inst: Inst, size: int) -> list[int]:
    if "2addr" not in inst.op.name:
        return [0]
    unit = size * 64 if "stride64" in inst.op.name else size
    return [inst.fields.get(name, 0) * unit for name in ("offset0", "offset1")]


def _data_registers(inst: Inst) -> list[int]:
    """The VGPRs that a store or an atomic sends."""
    format = inst.op.format
    if format.endswith("BUF") or "addtid" in inst.op.name:
        operands = inst.uses[:1]
    else:
        operands = inst.uses[1:] if format == "DS" else inst.uses[1:2]
    return [operand.code - VGPR + word for operand in operands for word in range(operand.size)]


def _read_data(w: Wave, registers: list[int]) -> Loaded:
    """A row for each lane, this time."""
    values = np.empty((w.size, len(registers)), np.uint32)
    marked = 0
    for column, index in enumerate(registers):
        values[:, column] = w.v[index]
        marked |= w.v_marked[index]
    return values, np.stack([w.marks_of(index) for index in registers], axis=1) if marked & w.exec else None


def _stacked(pieces: list[Loaded]) -> Loaded:
    values = np.concatenate([values for values, _ in pieces])
    if all(marks is None for _, marks in pieces):
        return values, None
    return values, np.concatenate([np.zeros_like(values) if marks is None else marks for values, marks in pieces])


def _converted(loaded: Loaded, convert: Callable[[Lanes], Lanes]) -> Loaded:
    values, marks = loaded
    result = convert(values)
    return result, None if marks is None else result ^ convert(values ^ marks)


def _scatter(parts: list[Part], size: int, values: Lanes, marks: Lanes | None) -> None:
    for region, lanes, offsets in parts:
        own = slice(None) if len(lanes) == len(values) else lanes
        region.store(lanes, offsets, size, values[own], None if marks is None else marks[own])


def compile_access(inst: Inst, context: Context) -> Act:
    """Any DS or vector memory instruction but those that move values between lanes."""
    op = inst.op
    counters = counters_of(inst, context.isa.chip)
    perform: Callable[[Wave], Loaded | None] | None = None
    if op.name in ("ds_append", "ds_consume"):
        perform = _compile_counter(inst)
    elif op.effects & (LOAD | STORE | ATOMIC):
        locate = locator(inst, context, storing=bool(op.effects & STORE))
        if "format" in op.name:
            perform = _compile_formatted(inst, locate)
        elif op.effects & TRANSPOSES:
            perform = _compile_transposing(inst, locate)
        else:
            compile = _compile_load if op.effects & LOAD else _compile_store if op.effects & STORE else _compile_atomic
            perform = compile(inst, locate)
    targets = [result.code - VGPR + word for result in inst.defs for word in range(result.size)]
    has_status = inst.fields.get("tfe")
    one_half = "d16" in op.name and ("format" not in op.name or op.name.endswith("_x"))
    bits = WORD if not one_half else 0xFFFF0000 if "_hi" in op.name else 0xFFFF

    def act(w: Wave) -> None:
        result = perform(w) if perform and w.exec else None
        if result is not None and targets:
            if has_status:  # all memory is resident
                w.set_vectors(targets[-1:], np.zeros((1, w.size), np.uint32), None, w.exec)
            w.return_vectors(counters, targets, result[0], result[1], bits)
        elif w.pending is not None:
            w.pending.issue(counters)

    return act


def _compile_load(inst: Inst, locate: Locate) -> Callable[[Wave], Loaded]:
    size, signed = _element(inst.op.name)
    extras, shift = _extra_offsets(inst, size), 16 * ("_hi" in inst.op.name)

    def extend(values: Lanes) -> Lanes:
        return (values.astype(SIGNED[8 * size]).astype(np.uint32) if signed else values) << shift

    def load(w: Wave) -> Loaded:
        try:
            pieces = [gather(locate(w, size, extra), size, w.size) for extra in extras]
        except Split:
            pieces = [gather(locate(w, 4, extra), 4, w.size) for extra in range(0, size, 4)]
        loaded = pieces[0] if len(pieces) == 1 else _stacked(pieces)
        return _converted(loaded, extend) if signed or shift else loaded

    return load


def _compile_store(inst: Inst, locate: Locate) -> Callable[[Wave], None]:
    size, _ = _element(inst.op.name)
    registers, high, words = _data_registers(inst), "_hi" in inst.op.name, -(-size // 4)
    pieces = [(extra, registers[i * words : (i + 1) * words]) for i, extra in enumerate(_extra_offsets(inst, size))]

    def store_pieces(w: Wave, size: int, pieces: list[tuple[int, list[int]]]) -> None:
        for extra, sources in pieces:
            data = _read_data(w, sources)
            _scatter(locate(w, size, extra), size, *(_converted(data, lambda x: x >> 16) if high else data))

    def store(w: Wave) -> None:
        try:
            store_pieces(w, size, pieces)
        except Split:
            store_pieces(w, 4, [(4 * word, [index]) for word, index in enumerate(registers)])

    return store


def _compile_atomic(inst: Inst, locate: Locate) -> Callable[[Wave], Loaded]:
    update, size = update_of(inst.op.name)
    registers, extras = _data_registers(inst), _extra_offsets(inst, size)
    words = len(registers) // len(extras)

    def atomic(w: Wave) -> Loaded:
        pieces = []
        for i, extra in enumerate(extras):
            parts = locate(w, size, extra)
            for region, lanes, offsets in parts:
                region.check(0, 0, True, int(lanes[0]))
                if np.count_nonzero(odd := offsets % size):
                    raise Fault(f"an atomic must be aligned to {size} bytes", int(lanes[np.flatnonzero(odd)[0]]))
            pieces.append(modify(parts, update, size, *_read_data(w, registers[i * words : (i + 1) * words])))
        return _stacked(pieces)

    return atomic


def _compile_counter(inst: Inst) -> Callable[[Wave], Loaded]:
    """ds_append and ds_consume move a counter by the number of active lanes, and give them all its old value."""
    update, size = update_of("ds_add_u32" if inst.op.name == "ds_append" else "ds_sub_u32")

    def count(w: Wave) -> Loaded:
        address = np.array([(w.s[M0] & 0xFFFF) + inst.fields.get("offset", 0)])
        part = w.group.lds.locate(numbers_of(1), address, size, True)
        loaded = modify([part], update, size, np.array([[w.exec.bit_count()]], np.uint32), None)
        return _converted(loaded, lambda old: old.repeat(w.size, axis=1))

    return count


def _compile_transposing(inst: Inst, locate: Locate) -> Callable[[Wave], Loaded]:
    """Each eight of the first 32 lanes load an 8x8 tile, a row each, and get a column each; wave64 shares it out."""
    size, _ = _element(inst.op.name)

    def load(w: Wave) -> Loaded:
        if w.exec != w.all_lanes:
            raise Fault("a transposing load needs every lane active")

        def transpose(words: Lanes) -> Lanes:
            tiles = np.ascontiguousarray(words.T[:32]).view(f"u{size // 8}").reshape(4, 8, 8)
            columns = np.concatenate(np.split(tiles.transpose(0, 2, 1).reshape(32, 8), w.size // 32, axis=1))
            return np.ascontiguousarray(columns).view(np.uint32).T

        w.enable(WORD)
        parts = locate(w, size, 0)
        w.sync_exec()
        return _converted(gather(parts, size, w.size), transpose)

    return load


def _compile_formatted(inst: Inst, locate: Locate) -> Callable[[Wave], Loaded | None]:
    name = inst.op.name
    count, halves, shift = len(name.rpartition("_")[2]), "d16" in name, 16 * ("_hi" in name)

    def format_and_selects(w: Wave) -> tuple[Format, int]:
        if inst.op.format == "MTBUF":
            return format_numbered(inst.fields.get("format", 1)), _IDENTITY_SELECTS
        descriptor = BufferDescriptor(w, inst.uses[-2])
        return format_numbered(descriptor.format), descriptor.selects

    def load(w: Wave) -> Loaded:
        format, selects = format_and_selects(w)
        parts = locate(w, format.size, 0)
        inside = np.zeros(w.size, bool)
        for _, lanes, _ in parts:
            inside[lanes] = True
        loaded = gather(parts, format.size, w.size)
        return _converted(loaded, lambda words: format.unpack(words, selects, count, halves, inside) << shift)

    def store(w: Wave) -> None:
        format, _ = format_and_selects(w)
        data = _converted(_read_data(w, _data_registers(inst)), lambda x: format.pack(x.T >> shift, count, halves).T)
        size = format.stored_size(count)
        _scatter(locate(w, size, 0), size, *data)

    return load if inst.op.effects & LOAD else store


def compile_scalar_load(inst: Inst, context: Context) -> Act:
    size, signed = _element(inst.op.name)
    base, soffset = inst.uses
    target: Operand = inst.defs[0]
    if max(target.code + target.size, base.code + base.size) > M0 - 1:
        raise Fault("a scalar load's base and result must be in SGPRs")
    (counter,) = counters_of(inst, context.isa.chip)
    read_base, read_soffset, immediate = scalar_reader(base), scalar_reader(soffset), inst.fields.get("offset", 0)
    element = min(size, 4)  # each part of the address is rounded down to a multiple of this
    kept = (
        -1 if base.size == 4 and context.isa.chip.generation == 11 else -element
    )  # gfx11 adds a buffer's offsets first

    def act(w: Wave) -> None:
        offset, length = (immediate & kept) + (read_soffset(w) & kept) & -element, size
        if base.size == 4:
            buffer = BufferDescriptor(w, base)
            room = buffer.records * max(buffer.stride, 1) - offset
            address, length = (buffer.base & -element) + offset, min(size, max(room, 0) & -element)
        else:
            address = (read_base(w) & -element) + offset
        values, marks = [], []
        if length:
            region = w.group.memory.region_at(address)
            start = address - region.base
            region.check(start, length, False)
            values, marks = (view[start].tolist() for view in region.views(length))
        if signed and length:
            values, marks = ([sign_extend(x[0], 8 * size) & WORD] for x in (values, marks))
        w.return_scalars(
            counter, target.code, values + [0] * (target.size - len(values)), marks if any(marks) else None
        )

    return act
