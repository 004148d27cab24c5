"""Memory for code whose pointers and descriptors are random: every address is valid, and holds a fixed value."""

from typing import Final

import numpy as np

from dagisel.sim.lanes import Lanes
from dagisel.sim.memory import GlobalMemory, Part, Region
from dagisel.sim.textures import moderate_floats, scramble

PAGE_BYTES: Final = 1 << 14  # an access that crosses from one page to the next faults, so round addresses are inside


def page_contents(page: int, size: int = PAGE_BYTES) -> Lanes:
    """Bytes. Half of the words are floats; the others are small, to serve as indices and to end loops."""
    keys = scramble(np.arange(size // 4, dtype=np.uint64), page % (1 << 64), 0)
    words: Lanes = np.where(keys >> 63, moderate_floats(keys), keys >> 40 & 3).astype(np.uint32)
    return words.view(np.uint8)


class Page(Region):
    __slots__ = ("rivals",)

    def __init__(self, number: int) -> None:
        super().__init__("a page", PAGE_BYTES)
        self.base = number * PAGE_BYTES - PAGE_BYTES // 4
        self.fill(0, page_contents(number).tobytes())
        self.rivals: dict[int, set[int]] = {}  # by offset: the words that lanes raced to put there, in the last store

    def store(self, lanes: Lanes, offsets: Lanes, size: int, values: Lanes, marks: Lanes | None) -> None:
        super().store(lanes, offsets, size, values, marks)
        rivals: dict[int, set[int]] = {}
        for offset, row in zip(offsets.tolist(), values.tolist(), strict=True):
            for word, value in enumerate(row):
                rivals.setdefault(offset + 4 * word & -4, set()).update([value] if size >= 4 else [])
        self.rivals |= rivals


class OpenMemory(GlobalMemory):
    def __init__(self) -> None:
        super().__init__()
        self.pages: dict[int, Page] = {}  # those that were touched

    def add(self, region: Region, straddle: bool = False) -> int:
        """Away from the start of its 4 GiB, where PAL's shaders look for their tables."""
        region.base = super().add(region, straddle) + (1 << 31)
        return region.base

    def region_at(self, address: int, lane: int | None = None) -> Region:
        for region in self._slots.values():
            if 0 <= address - region.base < region.size:
                return region
        page = (address + PAGE_BYTES // 4) // PAGE_BYTES
        if page not in self.pages:
            self.pages[page] = Page(page)
        return self.pages[page]

    def locate(self, lanes: Lanes, addresses: Lanes, size: int, storing: bool) -> list[Part]:
        groups: dict[Region, list[int]] = {}
        for row, address in enumerate(addresses.tolist()):
            groups.setdefault(self.region_at(address), []).append(row)
        return [
            region.locate(lanes[rows], addresses[rows] - np.int64(region.base), size, storing)
            for region, rows in groups.items()
        ]
