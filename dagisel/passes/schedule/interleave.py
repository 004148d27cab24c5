"""The list scheduler: while the next unit of an order would wait, later arithmetic goes first.

Accesses and effects keep their order. It follows one wave cycle by cycle, with the waits between the hardware's units,
which hold for unrelated registers too. So scalar work gathers in runs, and so do comparisons where their readers must
wait. A unit goes early only if the registers that it takes are free all the way to its old place.

    a = x * x; b = a + 1; c = y * y; d = c + 1    ->    a = x * x; c = y * y; b = a + 1; d = c + 1
"""

from bisect import insort
from heapq import heappop, heappush
from typing import Final

from dagisel.isa.inst import VECTOR
from dagisel.isa.table import BARRIER, CALL, LDS, SALU, SMEM, VALU, VMEM
from dagisel.mir.model import Temp
from dagisel.passes.schedule.pressure import Block, Order
from dagisel.passes.schedule.target import Target
from dagisel.passes.schedule.units import Unit

_CANDIDATES: Final = 10
_FURTHEST_RISE: Final = 256  # units
_SHORT_STALL: Final = 2  # not worth leaving the scalar ALU for
_NEVER: Final = 1 << 60


class Wave:
    """One wave's clock, which runs on from block to block."""

    def __init__(self, target: Target) -> None:
        self.target = target
        delays = target.costs.delays
        self.valu_to_memory, self.memory_to_valu = delays["valu_to_memory"], delays["memory_to_valu"]
        self.valu_write_to_salu, self.valu_read_to_salu = delays["valu_write_to_salu"], delays["valu_read_to_salu"]
        self.salu_to_memory, self.salu_to_valu_write = delays["salu_to_memory"], delays["salu_to_valu_write"]
        self.valu_write_to_depctr, self.salu_write_to_depctr = (
            delays["valu_write_to_depctr"],
            delays["salu_write_to_depctr"],
        )
        self.mask_to_valu = delays["mask_to_valu"]
        self.barrier = delays["barrier"]
        self.trans_pipe = target.costs.classes["trans"].pipe
        self.now = 0
        self.arrivals: dict[Temp, int] = {}
        # When each kind of instruction can next start.
        self.vector = self.scalar = self.memory = self.trans = 0
        self.lds_lands = 0
        self.after_scalar = -_NEVER  # the last scalar write
        # With the hazard on SGPRs: those that a reader must wait for, and until when.
        self.by_vector: set[Temp] = set()
        self.by_scalar: set[Temp] = set()
        self.vector_settles = 0

    def start_of(self, unit: Unit) -> int:
        time, kind = unit.ready, unit.kind
        if kind == VALU:
            time = max(time, self.vector)
            if unit.is_trans:
                time = max(time, self.trans)
            if unit.writes_sgprs:
                time = max(time, self.after_scalar + self.salu_to_valu_write)
            if unit.reads_sgprs:
                if self.by_vector and not self.by_vector.isdisjoint(unit.inputs):
                    time = max(time, self.vector_settles)
                if self.by_scalar and not self.by_scalar.isdisjoint(unit.inputs):
                    time = max(time, self.after_scalar + self.salu_write_to_depctr)
            return time
        if kind == SALU:
            return max(time, self.scalar)
        if unit.awaits_lds:
            return max(time, self.lds_lands)
        if kind == SMEM or kind == VMEM:
            time = max(time, self.after_scalar + self.salu_to_memory)
        return max(time, self.memory) if kind == VMEM or kind == LDS else time

    def issue(self, unit: Unit, start: int) -> None:
        kind = unit.kind
        arrival = start + unit.latency
        self.now = start + unit.cycles
        for temp in unit.outputs:
            self.arrivals[temp] = arrival
        if kind == VALU:
            self.memory = self.now - 1 + self.valu_to_memory
            if unit.is_trans:
                self.trans = start + self.trans_pipe
            if unit.reads_sgprs:
                self.scalar = max(self.scalar, start + self.valu_read_to_salu)
                if self.by_vector and not self.by_vector.isdisjoint(unit.inputs):
                    self.by_vector.clear()
                if self.by_scalar and not self.by_scalar.isdisjoint(unit.inputs):
                    self.by_scalar.clear()
            if unit.writes_sgprs:
                self._write_sgprs(unit, start)
        elif kind == SALU:
            self.after_scalar = self.now - 1
            if self.target.waits_for_sgprs:
                self.by_scalar.update(unit.outputs)
        elif kind == VMEM or kind == LDS:
            self.vector = self.now - 1 + self.memory_to_valu
            if kind == LDS:
                self.lds_lands = arrival
        elif unit.effects & BARRIER and not unit.insts[-1].uses:  # not one that only signals
            self.now += self.barrier

    def _write_sgprs(self, unit: Unit, start: int) -> None:
        self.scalar = start + self.valu_write_to_salu
        self.vector_settles = start + self.valu_write_to_depctr
        results = unit.insts[-1].op.results
        for temp in unit.outputs:
            if temp.bank != VECTOR:
                if self.target.waits_for_sgprs:
                    self.by_vector.add(temp)
                elif results and results[-1].is_mask:
                    self.arrivals[temp] = self.now - 1 + self.mask_to_valu


class _Profile:
    """The registers of a bank that are live after each place, as units rise."""

    def __init__(self, counts: list[int], peak: int, limit: int) -> None:
        self.counts = list(counts)
        self.limit = limit
        self.bound = peak  # no count is higher, so most often none need be looked at
        self.changes: list[tuple[int, int, int]] = []  # not yet in the counts: start, end and growth

    def has_room(self, start: int, end: int, growth: int) -> bool:
        """No later call may start earlier."""
        if growth <= 0 or self.bound + growth <= self.limit:
            return True
        counts = self.counts
        for first, last, change in self.changes:
            for at in range(max(first, start), last):
                counts[at] += change
        self.changes.clear()
        return max(counts[start:end]) + growth <= self.limit

    def grow(self, start: int, end: int, growth: int) -> None:
        if growth:
            self.changes.append((start, end, growth))
            self.bound += max(growth, 0)


class Interleaver:
    def __init__(self, block: Block, order: Order, wave: Wave) -> None:
        self.order, self.units, self.wave = order, order.units, wave
        self.vgprs = _Profile(order.vgprs, order.peak, wave.target.vgprs)
        self.sgprs = _Profile(order.sgprs, order.scalar_peak, wave.target.sgprs)
        self.unread = dict(block.readers)
        self.is_tight = False  # more VGPRs would have filled a stall
        # Arithmetic that waits for no unit, by position: whose operands are there, and in a heap those still to come.
        self.vectors: list[int] = []
        self.scalars: list[int] = []
        self.sleeping: list[int] = []
        self.front = 0  # the first position that is not done
        self.fixed = -1  # the first from there that is no arithmetic
        self.call = -1
        self.start = 0  # of the unit that was chosen

    def run(self) -> list[Unit]:
        units, wave, unread, sleeping = self.units, self.wave, self.unread, self.sleeping
        count = len(units)
        self.order.start()
        for unit in units:
            if not unit.blockers:
                self._release(unit)
        result = []
        last_kind = SALU
        while self.front < count:
            head = units[self.front]
            if head.done:
                self.front += 1
                continue
            while sleeping and sleeping[0] // count <= wave.now:
                position = heappop(sleeping) % count
                if not units[position].done:
                    insort(self.vectors if units[position].kind == VALU else self.scalars, position)
            self.start = wave.start_of(head)
            unit = head
            if self.start > wave.now or last_kind == SALU and head.kind == VALU and self.scalars:
                unit = self._choose(head, last_kind == SALU)
                if sleeping and sleeping[0] // count < self.start:
                    wave.now = sleeping[0] // count
                    continue
                if unit is not head:
                    self._raise(unit)
            last_kind = unit.kind
            if last_kind <= VALU and unit.ready <= wave.now:
                (self.vectors if last_kind == VALU else self.scalars).remove(unit.position)
            wave.issue(unit, max(self.start, wave.now))
            unit.done = True
            result.append(unit)
            for temp in unit.inputs:
                unread[temp] -= 1
            for follower in unit.followers:
                follower.blockers -= 1
                if not follower.blockers:
                    self._release(follower)
        return result

    def _release(self, unit: Unit) -> None:
        wave = self.wave
        ready = 0
        for temp in unit.inputs:
            arrival = wave.arrivals.get(temp, 0)
            if arrival > ready and not (temp is unit.other_half and wave.target.fills_halves_in_order(unit)):
                ready = arrival
        unit.ready = ready
        if unit.kind <= VALU:
            if ready > wave.now:
                heappush(self.sleeping, ready * len(self.units) + unit.position)
            else:
                insort(self.vectors if unit.kind == VALU else self.scalars, unit.position)

    def _choose(self, head: Unit, in_scalar_run: bool) -> Unit:
        """The unit that can start first, without putting off the next access. Sets `start`."""
        units, wave, front = self.units, self.wave, self.front
        if self.fixed < front:
            self.fixed = next((at for at in range(front, len(units)) if units[at].kind > VALU), len(units))
        if self.call < front:
            self.call = next((at for at in range(front, len(units)) if units[at].effects & CALL), len(units))
        now, due = wave.now, self.start
        end = min(front + _FURTHEST_RISE, self.call)
        best = head
        if in_scalar_run and head.kind == VALU:
            for position in self.scalars[:_CANDIDATES]:
                if position < min(self.fixed, end) and wave.scalar <= now and self._fits(units[position]):
                    self.start = now
                    return units[position]
            if due <= now:
                return head
        for candidates in [self.scalars, self.vectors] if in_scalar_run else [self.vectors, self.scalars]:
            if candidates is self.vectors and head.kind == SALU and due <= now + _SHORT_STALL:
                continue
            for position in candidates[:_CANDIDATES]:
                if position >= end:
                    break
                unit = units[position]
                start = max(wave.start_of(unit), now)
                if start >= self.start or position > self.fixed and start + self._gap(unit, head) > due:
                    continue
                if self._fits(unit):
                    best, self.start = unit, start
                    if start == now:
                        return best
        return best

    def _gap(self, unit: Unit, head: Unit) -> int:
        """The cycles from the start of some arithmetic until the head could follow it."""
        wave, kind = self.wave, head.kind
        if unit.kind == SALU:
            if kind == SMEM or kind == VMEM:
                return unit.cycles + wave.salu_to_memory
            return unit.cycles + (wave.salu_to_valu_write if kind == VALU and head.writes_sgprs else 0)
        if kind == VMEM or kind == LDS:
            return unit.cycles + wave.valu_to_memory
        if unit.writes_sgprs and (kind != VALU or head.reads_sgprs and wave.target.waits_for_sgprs):
            return wave.valu_write_to_salu
        return wave.valu_read_to_salu if kind == SALU and unit.reads_sgprs else unit.cycles

    def _growth(self, unit: Unit) -> tuple[int, int]:
        vgprs, sgprs = unit.vgprs, unit.sgprs
        for temp in unit.inputs:
            if self.unread[temp] == 1:
                if temp.bank == VECTOR:
                    vgprs -= 1
                else:
                    sgprs -= 1
        return vgprs, sgprs

    def _fits(self, unit: Unit) -> bool:
        if unit.position == self.front:
            return True
        vgprs, sgprs = self._growth(unit)
        if not self.vgprs.has_room(self.front, unit.position, vgprs):
            self.is_tight = True
            return False
        return self.sgprs.has_room(self.front, unit.position, sgprs)

    def _raise(self, unit: Unit) -> None:
        vgprs, sgprs = self._growth(unit)
        self.vgprs.grow(self.front, unit.position, vgprs)
        self.sgprs.grow(self.front, unit.position, sgprs)
