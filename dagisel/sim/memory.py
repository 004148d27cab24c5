"""Memory: regions of bytes with their marks, and the 64-bit address space that holds the global ones."""

from dataclasses import dataclass, field
from typing import Final, TypeAlias

import numpy as np

from dagisel.sim.fault import Fault
from dagisel.sim.lanes import UNSIGNED, Lanes, garbage
from dagisel.sim.textures import Texels

SHARED_APERTURE: Final = 1 << 48
PRIVATE_APERTURE: Final = 2 << 48
_SLOT_BITS: Final = 36  # regions lie this far apart, so that no stray index reaches from one into another
_PADDING: Final = 64  # the widest load


class Region:
    """`size` bytes, or that many for each lane. Each byte has a mark, as registers do."""

    __slots__ = ("_views", "base", "data", "marked", "marks", "name", "refuses_marks", "size", "stride", "writable")

    def __init__(self, name: str, size: int, lanes: int = 0) -> None:
        self.name = name
        self.size = size
        self.base = 0
        padded = -(-size // 4) * 4 + _PADDING
        self.stride = padded if lanes else 0
        self.data = np.resize(garbage(1021), padded // 4 * max(lanes, 1)).view(np.uint8)
        self.marks = self.data.copy()
        self.marked = True  # False while no load can have seen a mark
        self.writable = True
        self.refuses_marks = False  # a launch buffer: storing a never-set value in it is a fault
        self._views: dict[int, tuple[Lanes, Lanes]] = {}

    def fill(self, offset: int, contents: bytes) -> None:
        self.data[offset : offset + len(contents)] = np.frombuffer(contents, np.uint8)
        self.marks[offset : offset + len(contents)] = 0
        if len(contents) == self.size:
            self.marked = False

    def views(self, size: int) -> tuple[Lanes, Lanes]:
        """The data and the marks, with a row of up to 32-bit elements for the `size` bytes at every offset."""
        views = self._views.get(size)
        if views is None:
            element = min(size, 4)
            shape = (len(self.data) - size + 1, size // element)
            data, marks = (
                np.ndarray(shape, UNSIGNED[8 * element], b, 0, (1, element)) for b in (self.data, self.marks)
            )
            views = self._views[size] = data, marks
        return views

    def locate(self, lanes: Lanes, offsets: Lanes, size: int, storing: bool) -> "Part":
        """Check each lane's access. `offsets` are int64."""
        if int(offsets.view(np.uint64).max()) + size > self.size or (storing and not self.writable):
            for lane, offset in zip(lanes.tolist(), offsets.tolist(), strict=True):
                self.check(offset, size, storing, lane)
        return self, lanes, offsets + lanes * self.stride if self.stride else offsets

    def check(self, offset: int, size: int, storing: bool, lane: int | None = None) -> None:
        if storing and not self.writable:
            raise Fault(f"store to {self.name}, which is read-only", lane)
        if 0 <= offset <= self.size - size:
            return
        # Compilers widen an aligned load, which cannot cross a page. The bytes past the end are never-set.
        block = 1 << (size - 1).bit_length()
        if not storing and 0 <= offset < self.size and offset + size <= -(-self.size // block) * block:
            self.marked = True
            return
        kind = "store" if storing else "load"
        raise Fault(f"{size}-byte {kind} at offset {offset} is outside {self.name} ({self.size} bytes)", lane)

    def store(self, lanes: Lanes, offsets: Lanes, size: int, values: Lanes, marks: Lanes | None) -> None:
        """`values` and `marks` have a row for each of the lanes, and are cut to `size` bytes."""
        data, old_marks = self.views(size)
        if marks is not None and (marks := marks.astype(data.dtype, copy=False)).any():
            if self.refuses_marks:
                row = int(np.flatnonzero(marks.any(axis=1))[0])
                raise self.never_set(int(offsets[row]), int(lanes[row]))
            self.marked = True
            old_marks[offsets] = marks
        elif self.marked:
            old_marks[offsets] = 0
        data[offsets] = values

    def never_set(self, offset: int, lane: int) -> Fault:
        return Fault(f"a never-set value is stored to {self.name} at offset {offset}", lane)


# Some lanes of an access, all in one region: their numbers, and their offsets into its data.
Part: TypeAlias = tuple[Region, Lanes, Lanes]


@dataclass
class Export:
    target: int
    done: bool
    row: int | None
    lanes: int = 0
    channels: tuple[int, ...] = ()  # those that are enabled; each has its values and marks
    values: list[Lanes] = field(default_factory=list)
    marks: list[Lanes] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """Exports keep their order only within a kind."""
        return "position" if 12 <= self.target <= 16 else "other"


class GlobalMemory:
    """All that outlasts a workgroup."""

    def __init__(self) -> None:
        self.texels: Texels = {}
        self.exports: list[Export] = []
        self._slots: dict[int, Region] = {}

    def add(self, region: Region, straddle: bool = False) -> int:
        """Give a region its address. With `straddle` it lies across a 4 GiB line, which shows up a lost carry."""
        slot = len(self._slots) + 1
        self._slots[slot] = region
        region.base = (slot << _SLOT_BITS) + (1 << _SLOT_BITS - 1) - (region.size // 2 & -256 if straddle else 0)
        return region.base

    def region_at(self, address: int, lane: int | None = None) -> Region:
        region = self._slots.get(address >> _SLOT_BITS)
        if region is None:
            raise Fault(f"address {address % (1 << 64):#x} is in no buffer", lane)
        return region

    def locate(self, lanes: Lanes, addresses: Lanes, size: int, storing: bool) -> list[Part]:
        region = self.region_at(int(addresses[0]), int(lanes[0]))
        offsets = addresses - region.base
        if int(offsets.view(np.uint64).max()) + size <= region.size and (region.writable or not storing):
            return [(region, lanes, offsets)]
        slots = addresses >> _SLOT_BITS
        parts = []
        for slot in dict.fromkeys(slots.tolist()):
            own_lanes, own = lanes[slots == slot], addresses[slots == slot]
            region = self.region_at(int(own[0]), int(own_lanes[0]))
            parts.append(region.locate(own_lanes, own - region.base, size, storing))
        return parts


def gather(parts: list[Part], size: int, wave_size: int) -> tuple[Lanes, Lanes | None]:
    """Load: a row for each dword and a column for each lane, and the marks if any. Other lanes read zero."""
    shape = (wave_size, -(-size // 4))
    values = np.zeros(shape, np.uint32)
    marks = None
    for region, lanes, offsets in parts:
        data, region_marks = region.views(size)
        values[lanes] = data[offsets]
        if region.marked and np.count_nonzero(found := region_marks[offsets]):
            marks = np.zeros(shape, np.uint32) if marks is None else marks
            marks[lanes] = found
    return values.T, None if marks is None else marks.T
