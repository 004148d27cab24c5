"""The state of a wave: its registers, which of their bits were never set, and its loads in flight.

Never-set storage holds garbage. A value's *mark* says which of its bits would differ had that storage held zeros, so
an instruction with a marked source is simply run both ways, and no instruction needs a rule for passing marks on.
`x & 0xffff` is clean when only the top of x is marked, and so is a select that picks the clean side.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Final

import numpy as np

from dagisel.isa.inst import EXEC, NULL, SCC
from dagisel.sim.lanes import WORD, Lanes, garbage, lanes_of, mask_of, splat
from dagisel.sim.memory import GlobalMemory, Region
from dagisel.sim.pending import Pending
from dagisel.target.chips import MAX_VGPRS

if TYPE_CHECKING:
    from dagisel.sim.step import Step

DISCARDED: Final = 240  # the index in `s` of a pair that takes writes to null
SHUFFLED: Final = MAX_VGPRS  # the index in `v` of a source after DPP has moved it between lanes

# Mostly ones, so that most bits of a never-set lane mask are marked.
_SCALAR_GARBAGE: Final = [WORD ^ 1 << 1 + code % 29 for code in range(128)] + [0] * 128
_SCALAR_GARBAGE[NULL] = 0
_SCALAR_GARBAGE[SCC] = 1
_SCALARS_UNSET: Final = sum(1 << code for code, value in enumerate(_SCALAR_GARBAGE) if value)


class Registers:
    """All that an ALU instruction sees. `s` is indexed by operand code, so it holds VCC, M0, EXEC and SCC too."""

    __slots__ = ("active", "all_lanes", "exec", "s", "size", "v")

    def __init__(self, size: int, s: list[int], v: list[Lanes]) -> None:
        self.size = size
        self.all_lanes = (1 << size) - 1
        self.s = s
        self.v = v
        self.exec = 0
        self.active: Lanes | None = None  # EXEC as booleans; None when every lane is on
        self.sync_exec()

    def sync_exec(self) -> None:
        """Call after writing EXEC in `s`."""
        self.enable((self.s[EXEC] | self.s[EXEC + 1] << 32) & self.all_lanes)

    def enable(self, lanes: int) -> None:
        self.exec = lanes
        self.active = None if lanes == self.all_lanes else lanes_of(lanes, self.size)

    def write(self, index: int, value: Lanes) -> None:
        """Set a VGPR in the active lanes."""
        active = self.active
        self.v[index] = value if active is None else np.where(active, value, self.v[index])


class Workgroup:
    __slots__ = ("arrived", "barriers_passed", "id", "lds", "memory", "wave_count")

    def __init__(self, id: tuple[int, int, int], wave_count: int, memory: GlobalMemory, lds: Region) -> None:
        self.id = id
        self.wave_count = wave_count
        self.memory = memory
        self.lds = lds
        self.arrived = 0  # waves that have signalled the current barrier
        self.barriers_passed = 0


@cache
def _vector_garbage(size: int) -> list[Lanes]:
    return list(garbage((MAX_VGPRS + 1) * size).reshape(-1, size))


class Wave(Registers):
    __slots__ = (
        "barriers_awaited", "ended", "group", "mode", "number", "pc", "pending", "s_marked", "s_marks", "scratch",
        "v_marked", "v_marks",
    )  # fmt: skip

    def __init__(self, group: Workgroup, number: int, size: int, scratch: Region, withhold: bool) -> None:
        super().__init__(size, _SCALAR_GARBAGE[:], _vector_garbage(size)[:])
        self.group = group
        self.number = number
        self.scratch = scratch
        self.pending = Pending() if withhold else None
        self.pc = 0
        self.mode = 0  # the MODE register
        self.ended = False
        self.barriers_awaited = 0
        # The common case, that nothing is marked, is decided on ints. A mark counts only where these have a bit:
        self.s_marked = _SCALARS_UNSET  # one for each scalar register
        self.v_marked = [self.all_lanes] * len(self.v)  # one for each lane of each VGPR
        self.s_marks = self.s[:]
        self.v_marks = self.v[:]

    def set_scalars(self, first: int, values: Sequence[int], marks: Sequence[int] | None = None) -> None:
        count = len(values)
        self.s[first : first + count] = values
        self.s_marked &= ~((1 << count) - 1 << first)
        for code, mark in enumerate(marks or (), first):
            self.mark_scalar(code, mark)

    def mark_scalar(self, code: int, mark: int) -> None:
        self.s_marks[code] = mark
        self.s_marked = self.s_marked | 1 << code if mark else self.s_marked & ~(1 << code)

    def marks_of(self, index: int) -> Lanes:
        marked = self.v_marked[index]
        if not marked:
            return splat(0, self.size)
        marks = self.v_marks[index]
        return marks if marked == self.all_lanes else marks * lanes_of(marked, self.size)

    def mark_vector(self, index: int, marks: Lanes) -> None:
        self.v_marks[index] = marks
        self.v_marked[index] = mask_of(marks)

    def set_vectors(
        self, indices: Sequence[int], values: Lanes, marks: Lanes | None, lanes: int, bits: int = WORD
    ) -> None:
        """Set some bits, in some lanes, of a VGPR for each row of `values`."""
        v = self.v
        if marks is None and bits == WORD:
            chosen = None if lanes == self.all_lanes else lanes_of(lanes, self.size)
            for index, value in zip(indices, values):
                v[index] = value if chosen is None else np.where(chosen, value, v[index])
                self.v_marked[index] &= ~lanes
            return
        written = lanes_of(lanes, self.size) * np.uint32(bits)
        for row, (index, value) in enumerate(zip(indices, values)):
            v[index] = v[index] & ~written | value & written
            kept = self.marks_of(index) & ~written
            self.mark_vector(index, kept if marks is None else kept | marks[row] & written)

    def return_vectors(
        self, counters: tuple[str, ...], indices: Sequence[int], values: Lanes, marks: Lanes | None, bits: int = WORD
    ) -> None:
        """Hand over a load's result: now, or at its wait if results are withheld."""
        lanes = self.exec
        if self.pending is None:
            self.set_vectors(indices, values, marks, lanes, bits)
            return
        junk = garbage(values.size).reshape(values.shape)
        self.set_vectors(indices, junk, junk, lanes, bits)
        self.pending.issue(counters, lambda: self.set_vectors(indices, values, marks, lanes, bits))

    def return_scalars(self, counter: str, first: int, values: list[int], marks: list[int] | None = None) -> None:
        if self.pending is None:
            self.set_scalars(first, values, marks)
            return
        junk = [values[0] ^ 1] if first == SCC else _SCALAR_GARBAGE[first : first + len(values)]
        self.set_scalars(first, junk, [1] if first == SCC else junk)
        self.pending.issue((counter,), lambda: self.set_scalars(first, values, marks), kind=None, scc=first == SCC)

    def with_marks_flipped(self, step: Step) -> Registers:
        """The registers that an instruction would see, had never-set storage held zeros."""
        other = Registers(self.size, self.s[:], self.v[:])
        for code in step.s_reads:
            if self.s_marked >> code & 1:
                other.s[code] ^= self.s_marks[code]
        for index in step.v_reads + step.v_writes:
            if self.v_marked[index]:
                other.v[index] = self.v[index] ^ self.marks_of(index)
        return other

    def run_both_ways(self, step: Step) -> None:
        """Run an ALU instruction that has a marked source."""
        other = self.with_marks_flipped(step)
        step.execute(other)
        step.execute(self)
        for code in step.s_writes:
            # Control flow follows the garbage, so EXEC is never marked.
            self.mark_scalar(code, 0 if code | 1 == EXEC + 1 else other.s[code] ^ self.s[code])
        for index in step.v_writes:
            self.mark_vector(index, other.v[index] ^ self.v[index])
