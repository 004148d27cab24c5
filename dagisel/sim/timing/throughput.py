"""One wave's latency, and the cycles that a wave takes of a SIMD that is kept full.

A new group starts whenever one ends. Those that start together are not timed, as they march in step, nor is the tail
in which the SIMD empties. By Little's law a group costs its stay divided by the number that stay at once.

The work is capped by a ratio estimator. Every wave is replayed alone and in full, which gives its latency and its
demand on each unit, and so a bound on the throughput. Only evenly spaced windows of long streams are replayed together,
to find how far the SIMD falls short of the bound.
"""

from dataclasses import dataclass
from heapq import heappushpop
from itertools import cycle
from statistics import fmean
from typing import Final

from dagisel.sim.timing.costs import MEMORY, SCALAR, VECTOR
from dagisel.sim.timing.simd import Group, Simd
from dagisel.sim.timing.stream import Event
from dagisel.target.chips import MAX_WAVES_PER_SIMD, Chip

EFFORT: Final = 100_000  # about how many events are replayed together
UNITS: Final = ("vector ALU", "transcendental unit", "scalar ALU", "LDS", "cache port")
_MOST_ROUNDS: Final = 6
_WINDOWS: Final = 7
_SHORTEST_WINDOW: Final = 200
_NORM: Final = 4  # the bound is a soft maximum, since units that are nearly the busiest get in the way too


@dataclass(frozen=True)
class Machine:
    chip: Chip
    occupancy: int
    simds: int  # that a workgroup is spread over
    short_of_vgprs: bool  # nothing else limits the occupancy

    def busy_simd(self) -> Simd:
        return Simd(self.chip, (2, self.simds))


@dataclass(frozen=True)
class Demand:
    """Of one wave, or the mean of several."""

    latency: float
    stalls: float  # cycles in which it holds up the vector ALU, waiting there for operands
    units: tuple[float, ...]  # cycles of each of UNITS

    def bound(self, occupancy: int) -> float:
        limits = (self.latency / occupancy, self.units[0] + self.stalls, *self.units[1:])
        return float(sum(cycles**_NORM for cycles in limits) ** (1 / _NORM))


def mean(demands: list[Demand]) -> Demand:
    units = zip(*(demand.units for demand in demands), strict=True)
    return Demand(fmean(d.latency for d in demands), fmean(d.stalls for d in demands), tuple(map(fmean, units)))


def replay_alone(events: list[Event], machine: Machine) -> Demand:
    simd, busy = Simd(machine.chip), machine.busy_simd()
    group = simd.start([events], 0)
    simd.run(lambda _: True)
    vector = trans = scalar = lds = cache = 0
    for event in events:
        cost = event.cost
        if cost.kind == VECTOR:
            vector += event.busy
            trans += cost.trans
        elif cost.kind == SCALAR:
            scalar += event.busy
        elif cost.is_lds:
            lds += busy.port_cycles(event)
        elif cost.kind == MEMORY:
            cache += busy.port_cycles(event)
    return Demand(max(group.end, simd.vector_done, 1), simd.stalled, (vector, trans, scalar, lds, cache))


class Sample:
    """Is shown each of `count` waves, in workgroups of `size`, and keeps as much as can be replayed together."""

    def __init__(self, machine: Machine, count: int, size: int, mean_length: float, effort: int) -> None:
        self._machine = machine
        spread = min(size, machine.simds)
        self._places = max(machine.occupancy * spread // size, 1)
        rounds = effort / (self._places * size / spread * mean_length)
        self._kept = min(rounds / 2, 1)
        self._timed = self._places * min(max(int(rounds) - 1, 1), _MOST_ROUNDS)
        # A SIMD gets every fourth or every second wave of a workgroup, and which ones differs from group to group.
        shares = [range(first + n, first + size, spread) for first in range(0, count, size) for n in range(spread)]
        self._shares = _spaced(shares, self._timed, spread) if len(shares) > self._timed else shares
        self._wanted = {number for share in self._shares for number in share}
        self._streams: dict[int, list[Event]] = {}
        self._demands: dict[int, Demand] = {}

    def offer(self, number: int, events: list[Event], demand: Demand) -> None:
        if number in self._wanted:
            self._streams[number] = kept = _windows(events, self._kept)
            self._demands[number] = demand if kept is events else replay_alone(kept, self._machine)

    def throughput(self, whole: Demand) -> float:
        """`whole` is the mean demand of all the waves."""
        shares, places, occupancy = self._shares, self._places, self._machine.occupancy
        stays = _stays([[self._streams[n] for n in share] for share in shares], places, self._timed, self._machine)
        timed = [self._demands[n] for index in range(places, places + self._timed) for n in shares[index % len(shares)]]
        shortfall = stays / places / len(timed) / mean(timed).bound(occupancy)
        return max(shortfall * whole.bound(occupancy), *whole.units)


def _spaced(shares: list[range], count: int, spread: int) -> list[range]:
    """Shares of evenly spaced workgroups, taking each position in a workgroup in turn."""
    return [shares[index * len(shares) // count // spread * spread + index % spread] for index in range(count)]


def _windows(events: list[Event], kept: float) -> list[Event]:
    """The first starts with the wave and the last ends with it."""
    width = max(int(len(events) * kept / _WINDOWS), _SHORTEST_WINDOW)
    if kept == 1 or width * _WINDOWS >= len(events):
        return events
    starts = (index * (len(events) - width) // (_WINDOWS - 1) for index in range(_WINDOWS))
    return [event for start in starts for event in events[start : start + width]]


def _stays(shares: list[list[list[Event]]], places: int, timed: int, machine: Machine) -> int:
    """The cycles for which `timed` groups, those after the first `places`, keep their places."""
    simd, upcoming = machine.busy_simd(), cycle(shares)
    # A wave that has released its VGPRs waits for its stores in a slot that no other wave could have used.
    spare = [0] * ((MAX_WAVES_PER_SIMD - machine.occupancy) // len(shares[0]) if machine.short_of_vgprs else 0)
    for place in range(places):
        simd.start(next(upcoming), place)
    unfinished: set[int] = set()
    total = started = 0

    def replace(group: Group) -> bool:
        nonlocal total, started
        time = max(group.last_issue, heappushpop(spare, group.end)) if group.released_vgprs else group.end
        if id(group) in unfinished:
            unfinished.remove(id(group))
            total += time - group.start
        following = simd.start(next(upcoming), time)
        if started < timed:
            started += 1
            unfinished.add(id(following))
        return not unfinished

    simd.run(replace)
    return total
