"""Chips, read from targets/chips.txt. Passes ask what a chip can do, never what it is called."""

from typing import Final

from dagisel.tables import read_rows

MAX_VGPRS: Final = 256
MAX_SGPRS: Final = 106
MAX_WAVES_PER_SIMD: Final = 16
MAX_LDS_BYTES: Final = 65536


class Chip:
    __slots__ = ("elf_flags", "features", "generation", "name", "row", "vgpr_file", "vgpr_granule")

    def __init__(self, row: list[str], features: frozenset[str]) -> None:
        self.row = row
        self.name = row[0]
        self.generation = int(row[1])
        self.elf_flags = int(row[2], 16)
        self.vgpr_file = int(row[3])
        self.vgpr_granule = int(row[4])
        self.features = features

    def waves_for_vgprs(self, vgprs: int, wave_size: int) -> int:
        """How many waves fit on a SIMD when each takes this many VGPRs."""
        granule = self.vgpr_granule * 32 // wave_size
        taken = -(-max(vgprs, 1) // granule) * granule
        return min(MAX_WAVES_PER_SIMD, self.vgpr_file * 32 // wave_size // taken)

    def max_scratch_bytes(self, wave_size: int) -> int:
        """For each lane. The hardware holds a wave's scratch size in units of 256 bytes, in 15 or 18 bits."""
        return ((1 << (15 if self.generation == 11 else 18)) - 1) * 256 // wave_size

    def vgprs_for_waves(self, waves: int, wave_size: int) -> int:
        """The most VGPRs that a wave may take if this many are to share a SIMD."""
        granule = self.vgpr_granule * 32 // wave_size
        return min(MAX_VGPRS, self.vgpr_file * 32 // wave_size // waves // granule * granule)


def _read_chips() -> dict[str, Chip]:
    groups: dict[str, frozenset[str]] = {}
    chips: dict[str, Chip] = {}

    def expand(words: list[str]) -> frozenset[str]:
        return frozenset(feature for word in words for feature in groups.get(word, (word,)))

    for line in read_rows("targets/chips.txt"):
        row = line.split()
        if line[0] == "@":
            groups[row[0]] = expand(row[1:])
        else:
            chips[row[0]] = Chip(row, expand(row[5:]))
    return chips


CHIPS: Final = _read_chips()
