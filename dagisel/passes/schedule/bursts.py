"""Gathers a block's accesses into bursts: loads as early as the registers allow, and stores as late.

An access waits until every vector result before it has landed, and vector work then waits for the access to be sent.
A burst pays for both once, and its loads' latencies overlap.

    a = address; x = load a; store f(x)         a = address; b = address
    b = address; y = load b; store f(y)    ->   x = load a; y = load b
                                                f(x); f(y); store; store
"""

from typing import Final

from dagisel.isa.inst import VECTOR
from dagisel.isa.table import CALL, SMEM, VALU, VMEM
from dagisel.mir.model import MASKED, Temp, temps_in
from dagisel.passes.schedule.pressure import Block, Order, position_of
from dagisel.passes.schedule.target import Target
from dagisel.passes.schedule.units import Unit

_FURTHEST_RISE: Final = 600  # units
_LARGEST_ADDRESS: Final = 32  # units that a load takes up with it
_MOST_PASSED: Final = 16  # loads that cannot go yet
_ARITHMETIC: Final = 12  # cycles; a result that is this late is no reason to leave a load out
_RETRY: Final = 12  # units between attempts
_MOST_STORES: Final = 32
_MOST_SCALARS_AHEAD: Final = 48
_FEWEST_BASES: Final = 16  # SGPRs


class Bursts:
    def __init__(
        self, block: Block, order: Order, target: Target, budget: int, arrivals: dict[Temp, int], now: int
    ) -> None:
        """`arrivals` says when the loads of earlier blocks land, on the clock that reads `now`."""
        self.block, self.order, self.target, self.arrivals, self.now = block, order, target, arrivals, now
        self.budget = budget  # of VGPRs
        self.result: list[Unit] = []
        self.is_tight = False  # more VGPRs would have made a burst longer
        self.loads = [unit for unit in reversed(order.units) if unit.is_load]
        self.far = [unit for unit in self.loads if unit.kind == VMEM]  # worth looking further for
        self.calls = [unit for unit in reversed(order.units) if unit.effects & CALL]
        self.stores: list[Unit] = []  # those that are put off; they count as done
        self.stored = 0  # the VGPRs that these keep
        self.ahead = 0  # the VGPRs taken by units that went early
        self.scalars_ahead = 0
        self.spare_sgprs = max(target.sgprs - order.scalar_peak, _FEWEST_BASES)  # for the addresses of a burst
        self.scalar_room = min(target.sgprs - order.scalar_peak, _MOST_SCALARS_AHEAD)
        self.last_size = 0  # of the last burst, in VGPRs
        self.landed = now + 1 if now else 0  # when every vector load will have

    def run(self) -> list[Unit]:
        order, budget = self.order, self.budget
        order.start()
        for unit in self.loads:
            unit.blocker = None
        retry = 0
        for position, unit in enumerate(order.units):
            if not unit.done and self.loads and (position >= retry or unit.is_load):
                while self._burst(position) and not unit.done:
                    pass
                retry = position + _RETRY
            if unit.done:
                if unit.kind == SMEM:
                    self.scalars_ahead -= unit.sgprs
                self.ahead -= unit.held
                continue
            if unit.is_store:
                unit.done = True
                self.stores.append(unit)
                self.stored += max((order.vgprs[position - 1] if position else 0) - order.vgprs[position], 0)
                if len(self.stores) == _MOST_STORES:
                    self._send_stores()
                retry = 0
                continue
            if self.stores and (order.vgprs[position] + self.ahead + self.stored > budget or self._needs_stores(unit)):
                self._send_stores()
            before = self.now
            self._emit(unit)
            if unit.is_root or self.now > before + unit.cycles:
                retry = 0
        self._send_stores()
        return self.result

    def _emit(self, unit: Unit) -> None:
        unit.done = True
        self.result.append(unit)
        self.now = self._arrival(unit) + unit.cycles
        if unit.kind == VMEM:
            for temp in unit.outputs:
                self.arrivals[temp] = self.now + unit.latency

    def _arrival(self, unit: Unit) -> int:
        time = self.now
        for temp in unit.inputs:
            arrival = self.arrivals.get(temp, 0)
            if arrival > time and not (temp is unit.other_half and self.target.fills_halves_in_order(unit)):
                time = arrival
        return time

    def _needs_stores(self, unit: Unit) -> bool:
        return any(earlier.is_store and earlier in self.stores for earlier in unit.after)

    def _send_stores(self) -> None:
        for store in self.stores:
            self._emit(store)
        self.stores, self.stored = [], 0

    def _address(self, load: Unit, burst: list[Unit], patience: int) -> list[Unit] | None:
        """The arithmetic that a load still needs, now marked done; or None if it must wait for more than that."""
        if load.blocker is not None and not load.blocker.done:
            return None
        needed = [load]
        for unit in needed:
            if self._arrival(unit) > patience + _ARITHMETIC:
                return None
            for earlier in unit.after:
                if earlier.done:
                    if earlier.is_load and earlier in burst and self._waits_for(unit, earlier):
                        return None
                elif earlier.kind > VALU or len(needed) > _LARGEST_ADDRESS:
                    load.blocker = earlier
                    return None
                elif earlier not in needed:
                    needed.append(earlier)
        return needed[1:]

    def _waits_for(self, unit: Unit, load: Unit) -> bool:
        return unit.other_half is not load.outputs[0] or not self.target.fills_halves_in_order(unit)

    def _burst(self, front: int) -> bool:
        """Sends the loads that can go now, if that pays or the first of them is due."""
        loads, calls, units, profile = self.loads, self.calls, self.order.units, self.order.vgprs
        readers = self.block.readers
        while loads and loads[-1].done:
            loads.pop()
        while calls and calls[-1].done:
            calls.pop()
        is_due = units[front].is_load
        patience = self._arrival(units[front]) if is_due else self.now
        end = min(front + _FURTHEST_RISE, calls[-1].position if calls else len(units))
        while self.far and self.far[-1].done:
            self.far.pop()
        last_far = self.far[0].position if self.far and self.far[-1].position <= end else 0
        burst: list[Unit] = []
        arithmetic: list[Unit] = []
        level = self.ahead + self.stored  # over the profile, at the position `scanned`
        scanned = front
        at_start = peak = (profile[front - 1] if front else profile[0]) + level
        size = scalars = bases = passed = 0
        is_cut = needs_stores = False
        for at in range(len(loads) - 1, -1, -1):
            load = loads[at]
            if load.position > end or passed > _MOST_PASSED and load.position > last_far or passed > 2 * _MOST_PASSED:
                break
            if load.done or passed > _MOST_PASSED and load.kind != VMEM:
                continue
            is_forced = load.position == front
            address = self._address(load, burst, patience)
            if address is None:
                passed += 1
                continue
            follows_stores = bool(self.stores) and self._needs_stores(load)
            if follows_stores and not is_forced and any(self._arrival(store) > patience for store in self.stores):
                passed += 1
                continue
            if load.kind == SMEM and not is_forced and self.scalars_ahead + scalars + load.sgprs > self.scalar_room:
                passed += 1
                continue
            bases += sum([unit.sgprs for unit in address if unit.sgprs and unit in load.after])
            if bases > self.spare_sgprs and burst:
                break
            if load.kind == SMEM and address and not is_forced and any(map(_is_argument, burst)):
                continue  # scalar loads are waited for together, and this one may miss the cache
            # An address that only this load reads lasts until the burst; any other result until its old place.
            held, passing = load.vgprs, 0
            for unit in address:
                is_private = len(unit.followers) == 1
                unit.held = 0 if is_private else unit.vgprs
                held += unit.held
                passing += unit.vgprs if is_private and unit.followers[0] is load else 0
            freed = sum([1 for temp in load.inputs if temp.bank == VECTOR and readers[temp] == 1]) - passing
            freed = min(max(freed, 0), load.vgprs)
            while scanned < load.position:
                if units[scanned].done and scanned not in (front,) and units[scanned] not in burst:
                    level -= units[scanned].held if units[scanned] not in arithmetic else 0
                peak = max(peak, profile[scanned] + level)
                scanned += 1
            held -= freed
            at_start += held + max(passing - load.vgprs, 0)
            peak += held
            if held > 0 and not is_forced and max(peak, at_start) > self.budget:
                is_cut = True
                break
            load.held = load.vgprs - freed
            size += held
            scalars += load.sgprs
            needs_stores |= follows_stores
            burst.append(load)
            arithmetic += address
            load.done = True
            for unit in address:
                unit.done = True
        self.is_tight |= is_cut
        if burst and not is_due and is_cut and not self._is_worth_part(burst, size):
            for unit in burst + arithmetic:
                unit.done = False
            return False
        if not burst:
            return False
        self.ahead += sum([unit.held for unit in burst + arithmetic])
        self.scalars_ahead += scalars
        self.last_size = size
        for unit in sorted(arithmetic, key=position_of):
            self._emit(unit)
        if needs_stores:
            self._send_stores()
        for load in _in_sending_order(burst):
            self._emit(load)
        if burst[-1].kind != SMEM and all(self._arrival(store) <= self.now for store in self.stores):
            self._send_stores()
        return True

    def _is_worth_part(self, burst: list[Unit], size: int) -> bool:
        """Only a long latency is worth a burst that a later one would make fuller."""
        return any(load.kind == VMEM for load in burst) and 2 * size >= self.last_size


def _is_argument(unit: Unit) -> bool:
    access = unit.insts[-1].access if unit.kind == SMEM else None
    return access is not None and access.target == "kernarg"


def _in_sending_order(burst: list[Unit]) -> list[Unit]:
    """Scalar loads need not wait for vector results. Then the slower go first, those of a mask together.

    If a vector load waits for the arguments, other scalar loads follow it, or it would wait for them too.
    """
    is_first = any(load.kind == VMEM and any(map(_is_argument, load.after)) for load in burst)
    groups: dict[tuple[int, Temp | None], list[Unit]] = {}
    for load in burst:
        inst = load.insts[-1]
        mask = temps_in(inst.uses[-2:])[0] if inst.flags & MASKED else None
        rank = 4 * is_first if load.kind == SMEM else 3 if load.kind != VMEM else 2 if load.other_half else 1
        groups.setdefault((rank, mask), []).append(load)
    return [load for key in sorted(groups, key=lambda key: key[0]) for load in groups[key]]
