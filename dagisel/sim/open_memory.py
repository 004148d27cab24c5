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


class OpenMemory(GlobalMemory):
    def __init__(self) -> None:
        super().__init__()
        self.pages: dict[int, Region] = {}  # those that were touched

    def region_at(self, address: int, lane: int | None = None) -> Region:
        for region in self._slots.values():
            if 0 <= address - region.base < region.size:
                return region
        page = address + PAGE_BYTES // 4 >> 14
        if page not in self.pages:
            region = self.pages[page] = Region("a page", PAGE_BYTES)
            region.base = page * PAGE_BYTES - PAGE_BYTES // 4
            region.fill(0, page_contents(page).tobytes())
        return self.pages[page]

    def locate(self, lanes: Lanes, addresses: Lanes, size: int, storing: bool) -> list[Part]:
        groups: dict[Region, list[int]] = {}
        for row, address in enumerate(addresses.tolist()):
            groups.setdefault(self.region_at(address), []).append(row)
        return [
            region.locate(lanes[rows], addresses[rows] - np.int64(region.base), size, storing)
            for region, rows in groups.items()
        ]
