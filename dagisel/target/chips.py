"""Chips, read from targets/chips.txt. Passes ask what a chip can do, never what it is called."""

from typing import Final

from dagisel.tables import expand_groups, read_header, read_table, row_error

MAX_VGPRS: Final = 256
MAX_SGPRS: Final = 106
MAX_WAVES_PER_SIMD: Final = 16
MAX_LDS_BYTES: Final = 65536
LDS_GRANULE: Final = 512

_TABLE: Final = "targets/chips.txt"
# A generation exists when the instructions have a column for it.
GENERATIONS: Final = [name for name in read_header("targets/instructions.txt") if name.startswith("gfx")]


class Chip:
    __slots__ = ("elf_flags", "features", "generation", "generation_name", "name", "row", "vgpr_file", "vgpr_granule")

    def __init__(self, row: list[str], features: frozenset[str]) -> None:
        self.row = row
        self.name = row[0]
        self.generation = int(row[1])
        self.generation_name = f"gfx{self.generation}"  # as other tables call it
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
    table = read_table(_TABLE, 2)
    chips: dict[str, Chip] = {}
    for name, (_, rest) in table.items():
        if name[0] != "@":
            row = [name, *expand_groups(_TABLE, table, name, rest)]
            try:
                chip = chips[name] = Chip(row, frozenset(row[5:]))
            except (ValueError, IndexError):
                raise row_error(_TABLE, name, "needs four numbers: generation, e_flags, vgprs and granule") from None
            if chip.generation_name not in GENERATIONS:
                known = ", ".join(GENERATIONS)
                raise row_error(_TABLE, name, f"has the unknown generation {row[1]}; instructions.txt has {known}")
    return chips


CHIPS: Final = _read_chips()
