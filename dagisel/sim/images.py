"""Image and ray instructions: takes the operands from their registers, and puts the answer back in its format."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Final, NamedTuple, TypeAlias

import numpy as np

from dagisel.isa.inst import OFF, VGPR, Inst, Operand
from dagisel.isa.table import ATOMIC, LOAD, SWAPS, WRITES_RAY
from dagisel.sim.atomics import Update, update_of
from dagisel.sim.fault import Fault
from dagisel.sim.lanes import WORD, Lanes, garbage, lanes_of, numbers_of, pack, splat
from dagisel.sim.pending import counters_of
from dagisel.sim.step import Act, Context, Step
from dagisel.sim.textures import DIMENSIONS, Lookup, Texels, channel_of, first_keys, is_absent, scramble
from dagisel.sim.wave import Registers, Wave

_KINDS: Final = {"store": "load", "atomic": "load", "msaa": "load", "gather4h": "gather4"}
_ATOMIC_SPELLINGS: Final = {
    "smin": "min_i", "smax": "max_i", "umin": "min_u", "umax": "max_u", "add_flt": "add_f", "min_flt": "min_f",
    "max_flt": "max_f",
}  # fmt: skip


class _Side(NamedTuple):
    """An instruction with a marked source runs both ways. The second side sees every marked bit flipped."""

    registers: Registers
    flips: int  # all ones on that side, for the marks of texels


_Rows: TypeAlias = Callable[[_Side, Texels], list[Lanes]]


def _indices(operands: list[Operand]) -> list[int]:
    return [use.code - VGPR + word for use in operands if use.code >= VGPR for word in range(use.size)]


def _scalars(r: Registers, operands: list[Operand]) -> list[int]:
    return [word for use in operands if OFF < use.code < VGPR for word in r.s[use.code : use.code + use.size]]


def _sides(w: Wave, step: Step) -> list[_Side]:
    return [_Side(w, 0), _Side(w.with_marks_flipped(step), WORD)]


def _widened(words: Iterator[Lanes], count: int, as_floats: bool) -> list[Lanes]:
    """Takes as many words as hold `count` halves."""
    halves = [(word >> shift).astype(np.uint16) for word in islice(words, (count + 1) // 2) for shift in (0, 16)]
    if as_floats:
        return [half.view(np.float16).astype(np.float32).view(np.uint32) for half in halves[:count]]
    return [half.astype(np.uint32) for half in halves[:count]]


def _narrowed(values: list[Lanes]) -> list[Lanes]:
    halves = [value.view(np.float32).astype(np.float16).view(np.uint16) for value in values]
    return [pack(low, high) for low, high in zip(halves[::2], halves[1::2] + halves[:1])]


def _lookup(inst: Inst, r: Registers) -> Lookup:
    """The addresses come in this order: offsets, bias, depth, gradients, coordinates, and a level or its clamp."""
    fields, (_, kind, *words) = inst.fields, inst.op.name.split("_")
    kind = f"get_{words[0]}" if kind == "get" else _KINDS.get(kind, kind)
    dim, a16, has_sampler = fields.get("dim", 0), bool(fields.get("a16")), inst.uses[-1].size == 4
    addresses = iter([r.v[index] for index in _indices(inst.uses[not inst.op.effects & LOAD :])])

    def take(count: int, are_halves: bool) -> list[Lanes]:
        return _widened(addresses, count, has_sampler) if are_halves else list(islice(addresses, count))

    descriptors = _scalars(r, inst.uses)
    if fields.get("r128"):
        descriptors[4:8] = [0] * 4
    # Packed and horizontal forms ask other questions, so their words count as the descriptor's do.
    descriptors += [number for number, word in enumerate(("pck", "sgn", "gather4h")) if word in inst.op.name]
    coordinates, derivatives = DIMENSIONS[dim]
    lookup = Lookup(kind, dim, descriptors, [], unnormalized=has_sampler and bool(fields.get("unorm")))
    lookup.extras = {word: take(1, a16 and word == "b")[0] for word in ("o", "b", "c") if word in words}
    for _ in range(2 * ("d" in words)):
        lookup.gradients += take(derivatives, "g16" in words)
    last = [word for word in words if word in ("l", "cl", "mip")]
    lookup.coordinates = take(1 if kind == "get_resinfo" else coordinates + len(last), a16)
    lookup.extras |= {word: lookup.coordinates.pop() for word in last}
    if "lz" in words:
        lookup.extras["l"] = splat(0, r.size)
    return lookup


def _channels(inst: Inst) -> list[int]:
    return [channel for channel in range(4) if inst.fields.get("dmask", 0) >> channel & 1] or [0]


def _texels(keys: Lanes, channel: int, side: _Side, stored: Texels) -> Lanes:
    values = channel_of(keys, channel)
    for lane, key in enumerate(keys.tolist() if stored else ()):
        if (key, channel) in stored:
            value, mark = stored[key, channel]
            values[lane] = value ^ mark & side.flips
    return values


def _compile_read(inst: Inst) -> _Rows:
    name, channels, first = inst.op.name, _channels(inst), inst.defs[0].code - VGPR

    def read(side: _Side, stored: Texels) -> list[Lanes]:
        r = side.registers
        lookup = _lookup(inst, r)
        keys = lookup.keys(r.size)
        if name == "image_msaa_load":  # four fragments in a row
            values = []
            for _ in range(4):
                values.append(_texels(lookup.keys(r.size), channels[0], side, stored))
                lookup.coordinates[-1] = lookup.coordinates[-1] + 1
        elif lookup.kind == "gather4":
            values = [channel_of(keys, 4 * channels[0] + corner) for corner in range(4)]
        else:
            values = [_texels(keys, channel, side, stored) for channel in channels]
        rows = _narrowed(values) if inst.fields.get("d16") else values
        if inst.fields.get("d16") and len(values) % 2:  # nothing says what the spare half holds
            rows[-1] = rows[-1] & 0xFFFF | garbage(r.size) & (0xFFFF0000 & ~side.flips)
        if not inst.fields.get("tfe") and not inst.fields.get("lwe"):
            return rows
        # Where the texel is absent only the status is written, and elsewhere only the data.
        fails, status = is_absent(keys), np.uint32(inst.fields.get("tfe", 0) + 2 * inst.fields.get("lwe", 0))
        kept = [np.where(fails, r.v[index], row) for index, row in enumerate(rows, first)]
        return [*kept, np.where(fails, status, r.v[first + len(rows)])]

    return read


def _compile_write(inst: Inst) -> _Rows:
    """It changes `stored`, one lane after another, with no marks. An atomic gives the old values."""
    channels, data = _channels(inst), _indices(inst.uses[:1])
    update = None
    if inst.op.effects & ATOMIC:
        operation = inst.op.name.removeprefix("image_atomic_")
        channels = channels[: len(channels) // 2] if operation == "cmpswap" else channels
        typed = _ATOMIC_SPELLINGS.get(operation, f"{operation}_u") + str(32 * len(channels))
        update, _ = update_of(f"image_{operation if 'pk' in operation else typed}")
        update = _word_by_word(update) if "pk" in operation and len(channels) == 2 else update

    def write(side: _Side, stored: Texels) -> list[Lanes]:
        r, count = side.registers, len(channels)
        keys, rows = _lookup(inst, r).keys(r.size), [r.v[index] for index in data]
        rows = _widened(iter(rows), count, True) if inst.fields.get("d16") else rows
        olds = np.stack([channel_of(keys, channel) for channel in channels], axis=1)
        given = np.stack(rows, axis=1)
        for lane in numbers_of(r.exec).tolist():
            places = [(int(keys[lane]), channel) for channel in channels]
            new = _joined(given[lane, :count])
            if update:
                olds[lane] = [stored.get(place, (old, 0))[0] for place, old in zip(places, olds[lane], strict=True)]
                new = update(_joined(olds[lane]), new, _joined(given[lane, count : 2 * count]))
            stored.update({place: (new >> 32 * word & WORD, 0) for word, place in enumerate(places)})
        return list(olds.T)

    return write


def _word_by_word(update: Update) -> Update:
    return lambda old, x, _: update(old & WORD, x & WORD, 0) | update(old >> 32, x >> 32, 0) << 32


def _joined(words: Lanes) -> int:
    return int.from_bytes(words.tobytes(), "little")


def _compile_ray(inst: Inst, count: int) -> _Rows:
    """A ray's intersections and the stack of its nodes are fixed functions of the operands too, with no memory."""
    name, sources = inst.op.name, _indices(inst.uses)

    def trace(side: _Side, stored: Texels) -> list[Lanes]:
        r = side.registers
        facts = inst.fields.get("a16", 0), inst.fields.get("offset", 0), *_scalars(r, inst.uses)
        keys = scramble(first_keys(r.size, name, *facts), *[r.v[index] for index in sources])
        return [channel_of(keys, row) for row in range(count)]

    return trace


def compile_image(step: Step, context: Context) -> Act:
    inst, effects = step.inst, step.inst.op.effects
    counters = counters_of(inst, context.isa.chip)
    results = inst.defs + (inst.uses[2:4] if effects & WRITES_RAY else inst.uses[:1] if effects & SWAPS else [])
    targets, writes = _indices(results), "bvh" not in inst.op.name and not effects & LOAD
    if "bvh" in inst.op.name:
        compute = _compile_ray(inst, len(targets))
    else:
        compute = _compile_write(inst) if writes else _compile_read(inst)

    def act(w: Wave) -> None:
        stored, sides = w.group.memory.texels, _sides(w, step)
        other = {place: (value ^ mark, 0) for place, (value, mark) in stored.items()} if writes else stored
        values, flipped = (np.stack(compute(*pair)) for pair in zip(sides, (stored, other), strict=True))
        if writes:
            if stored.keys() != other.keys():
                raise Fault("an image is written at a place that was never set")
            stored.update({place: (value, value ^ other[place][0]) for place, (value, _) in stored.items()})
        marks = (values ^ flipped) * lanes_of(w.exec, w.size)
        w.return_vectors(counters, targets[: len(values)], values[: len(targets)], marks if marks.any() else None)

    return act
