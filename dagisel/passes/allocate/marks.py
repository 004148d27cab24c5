"""Chooses SGPRs that need no wait under gfx12's `sgpr-read` hazard (docs/hazards.md).

Once a vector instruction has read a pair of SGPRs, each later write to it costs a wait. So values that only scalar
instructions read keep to the top pairs, which stay unmarked. Outside loops, a value that a vector instruction reads
takes an unmarked pair while there are any. In a loop its own read would mark the pair for the next trip.
"""

from heapq import heappop, heappush
from typing import Final

from dagisel.isa.inst import SCALAR, VCC, Operand
from dagisel.isa.table import SMEM, VALU
from dagisel.mir.model import INPUTS, Group, Temp
from dagisel.passes.allocate.liveness import Life, Liveness

_FIRST_QUIET: Final = 88  # from here up to VCC, pairs are left for the values that mark nothing
_QUIET: Final = (1 << VCC) - (1 << _FIRST_QUIET)


class Marks:
    def __init__(self, liveness: Liveness) -> None:
        self.first_reads: dict[Operand, int] = {}  # by a vector instruction; 0 for a read in a loop
        self.loaded: set[Operand] = set()  # no ALU writes them, so any pair will do
        self.marked = 0
        self._coming: list[tuple[int, int]] = []  # slots, and the registers that they mark
        slot, loop_end = 0, -1
        for block in liveness.machine.blocks:
            loop_end = max(loop_end, block.loop_last)
            for label in block.labels:
                for inst in label.insts:
                    slot += 1
                    if inst.op.unit == VALU:
                        for use in inst.uses:
                            if use.bank == SCALAR:
                                for temp in use.parts if isinstance(use, Group) else (use,):
                                    self.first_reads.setdefault(temp, 0 if block.index <= loop_end else slot)
                    elif inst.op.unit == SMEM or inst.op is INPUTS:
                        for result in inst.defs:
                            self.loaded.update(result.parts if isinstance(result, Group) else (result,))
                slot += 1

    def wishes(self, lives: list[Life], now: int) -> list[int]:
        """Sets of registers, the best first. A hint is taken only from the first."""
        while self._coming and self._coming[0][0] <= now:
            self.marked |= heappop(self._coming)[1]
        reads = [self.first_reads[life.temp] for life in lives if life.temp in self.first_reads]
        if all(life.temp in self.loaded or life.fixed for life in lives):
            return [~_QUIET]
        if not reads:
            return [~self.marked & (_QUIET | 3 << VCC), ~self.marked]
        return [~self.marked & ~_QUIET, self.marked] if min(reads) else [self.marked | 3 << VCC, ~_QUIET]

    def place(self, temp: Temp, is_in_order: bool) -> None:
        """Those that are not placed in the program's order mark their pairs from the start."""
        if temp in self.first_reads:
            heappush(self._coming, (self.first_reads[temp] if is_in_order else 0, 3 << (temp.code & -2)))
