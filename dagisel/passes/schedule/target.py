"""What the scheduler aims at: a number of registers, on a machine with the delays of targets/costs.txt."""

from typing import Final

from dagisel.isa.costs import costs_of
from dagisel.isa.table import VMEM
from dagisel.passes.schedule.units import Unit
from dagisel.target.subtarget import Subtarget

_SPARE_SGPRS: Final = 12


def usable(vgprs: int) -> int:
    """Allocation loses some to the gaps between tuples."""
    return vgprs - 3 - vgprs // 24


class Target:
    def __init__(self, subtarget: Subtarget, waves: int) -> None:
        self.waves = waves
        self.vgprs = usable(min(subtarget.chip.vgprs_for_waves(waves, subtarget.wave_size), subtarget.vgpr_limit))
        self.sgprs = subtarget.sgpr_limit - _SPARE_SGPRS
        self.costs = costs_of(subtarget.chip)
        self.waits_for_sgprs = "sgpr_read_hazard" in subtarget.features
        self._ordered_loads = "ordered_loads" in subtarget.features

    def fills_halves_in_order(self, load: Unit) -> bool:
        """Whether a load into half of a register can be sent before the other half has landed."""
        return self._ordered_loads and load.kind == VMEM
