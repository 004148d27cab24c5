"""What the root of a load or a store means: which places it touches, and with what bits.

A place is a family and its address operands, in the order of dagisel/lower/memory/addressing.py, and last the offset.
Two accesses are the same if they read and write the same places in the same order, and give the same result.
"""

import re
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

from dagisel.ir.types import I32, I64, Type, integer
from dagisel.prove.symbols import Number, all_of, as_signed, unknown
from dagisel.rules.parse import Term

_DESCRIPTOR: Final = integer(128)
# The address operands of each family, and whether each is uniform. One that is `none` in the DAG passes as any other.
ADDRESSES: Final[dict[str, tuple[tuple[Type, bool], ...]]] = {
    "scalar": ((I64, True), (I32, True)),
    "scalar_buffer": ((_DESCRIPTOR, True), (I32, True)),
    "global": ((I32, False), (I64, True)),
    "scratch": ((I32, False), (I32, True)),
    "flat": ((I64, False),),
    "lds": ((I32, False),),
    "buffer": ((I32, False), (_DESCRIPTOR, True), (I32, True)),
}
_FORMS: Final = "load load_signed load_low load_high load_two load_two_far store store_two store_two_far".split()
_ROOT: Final = re.compile(rf"({'|'.join(_FORMS)})\.({'|'.join(ADDRESSES)})")


class Touch(NamedTuple):
    family: str
    width: int
    is_store: bool
    numbers: tuple[Number, ...]  # the address operands, the offset, and what is stored


class Memory:
    """Notes what one lane does. `contents` gives the bits for the read that is noted last."""

    def __init__(self, offsets: dict[str, Number], contents: Callable[[list[Touch]], Number]) -> None:
        self.offsets = offsets  # the fields that the access gives to its instruction
        self.contents = contents
        self.touches: list[Touch] = []

    def read(self, family: str, width: int, *place: Number) -> Number:
        self.touches.append(Touch(family, width, False, place))
        return self.contents(self.touches) & (1 << width) - 1

    def write(self, family: str, width: int, bits: Number, *place: Number) -> Number:
        self.touches.append(Touch(family, width, True, (*place, bits & (1 << width) - 1)))
        return 0

    def is_like(self, other: "Memory") -> Number:
        if [touch[:3] for touch in self.touches] != [touch[:3] for touch in other.touches]:
            return 0
        pairs = zip(self.touches, other.touches, strict=True)
        return all_of(a == b for one, two in pairs for a, b in zip(one.numbers, two.numbers, strict=True))


def unknown_memories() -> tuple[Memory, Memory]:
    """Both get the same bits from their first reads, and so on, which is right if they read the same places."""
    offsets, contents = {name: unknown(8) for name in ("offset", "offset0", "offset1")}, dict[int, Number]()

    def next_read(touches: list[Touch]) -> Number:
        return contents.setdefault(len(touches), unknown(512))

    return Memory(offsets, next_read), Memory(offsets, next_read)


class Root(NamedTuple):
    form: str
    family: str
    width: int

    @property
    def is_pair(self) -> bool:
        return "_two" in self.form

    @property
    def result(self) -> Type:
        return integer(max(self.width, 32) << self.is_pair)

    def operands(self, count: int) -> list[tuple[Type, bool]]:
        """The type of each, and whether it is uniform. A load into a half may be given the load of the other."""
        places = ADDRESSES[self.family]
        stored = (1 + self.is_pair) * self.form.startswith("store")
        kept = self.form in ("load_low", "load_high") and count > len(places)
        return [*places, *[(integer(max(self.width, 32)), False)] * (stored + kept)]

    def perform(self, memory: Memory, operands: Sequence[Number]) -> tuple[Number, int]:
        """Its result, and the bits of that which matter."""
        form, family, width = self
        place, data = operands[: len(ADDRESSES[family])], operands[len(ADDRESSES[family]) :]
        step = width // 8 * (64 if form.endswith("_far") else 1)
        offsets = [memory.offsets[f"offset{at}"] * step for at in "01"] if self.is_pair else [memory.offsets["offset"]]
        if form.startswith("store"):
            for bits, offset in zip(data, offsets, strict=True):
                memory.write(family, width, bits, *place, offset)
            return 0, 0
        bits = sum([memory.read(family, width, *place, offset) << at * width for at, offset in enumerate(offsets)])
        if form in ("load_low", "load_high"):
            shift = 16 * (form == "load_high")
            return bits << shift | sum(data) & 0xFFFF0000 >> shift, 0xFFFFFFFF if data else 0xFFFF << shift
        return as_signed(bits, width) if form == "load_signed" else bits, self.result.mask


def access_of(pattern: Term) -> Root | None:
    if (found := _ROOT.fullmatch(pattern.name)) is None:
        return None
    if pattern.type is None:
        raise ValueError("it does not say how many bits it moves")
    return Root(found[1], found[2], pattern.type.bits)
