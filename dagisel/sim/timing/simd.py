"""One SIMD, which replays waves' events. The oldest wave that is ready issues, and each unit takes one a cycle.

A wave is a generator. It runs ahead for as long as no other wave could come first, and otherwise yields a request.
"""

from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Final, TypeAlias

from dagisel.sim.pending import COUNTERS
from dagisel.sim.timing.costs import MEMORY, SCALAR, VA_SSRC, VECTOR, VM_VSRC
from dagisel.sim.timing.stream import CLOCKS, Event
from dagisel.target.chips import Chip

# A wave yields twice the time when it could issue, plus one if it needs the vector ALU. It is sent when it does.
Replay: TypeAlias = Generator[int, int, None]
AT_BARRIER: Final = -1

_AGE_BITS: Final = 20
_NEVER: Final = 1 << 60
_VECTOR_QUEUE: Final = 8  # instructions that can be issued and unfinished
_SCALAR_BACKLOG: Final = 2  # cycles
_MEMORY_QUEUE: Final = 9
_TRANSFER_DELAY: Final = 3  # before a memory instruction sends its VGPRs, and again before the wave hears of it
# How far a port can be behind before it refuses more.
_LDS_BACKLOG: Final = 12
_CACHE_BACKLOG: Final = 128
_PREFETCH: Final = 26  # cycles that instruction fetch can run ahead
_BARRIER_LATENCY: Final = 16
# On gfx11 a chain that waits in the ALU loses its forwarding after some links.
_FORWARDED_LINKS: Final = {11: 4, 12: _NEVER}
_UNFORWARDED: Final = 4


@dataclass
class Group:
    """The waves of a workgroup that are on this SIMD."""

    running: int
    start: int = 0
    last_issue: int = 0
    end: int = 0  # when its stores have landed too
    released_vgprs: bool = False
    arrived: int = 0
    barriers_passed: int = 0
    barrier_opens: int = 0
    parked: list[int] = field(default_factory=list)


class Simd:
    """`neighbours` is how many SIMDs, busy with the same work, share each port: of the compute unit, and of the LDS."""

    __slots__ = (
        "_asleep", "_bank_sharers", "_cache_free", "_forwarded_links", "_groups", "_lds_free", "_memory_queue",
        "_port_sharers", "_ready", "_scalar_done", "_transfer_free", "_vector_queue", "_waves", "horizon",
        "memory_free", "scalar_free", "stalled", "trans_free", "vector_done", "vector_free",
    )  # fmt: skip

    def __init__(self, chip: Chip, neighbours: tuple[int, int] = (1, 1)) -> None:
        self._port_sharers, self._bank_sharers = neighbours
        self._forwarded_links = _FORWARDED_LINKS[chip.generation]
        # When each unit can next be issued to.
        self.vector_free = self.trans_free = self.scalar_free = self.memory_free = 0
        # When each ALU, bus and port has dealt with all that it was given.
        self.vector_done = self._scalar_done = self._transfer_free = self._lds_free = self._cache_free = 0
        self._vector_queue = deque([0] * _VECTOR_QUEUE, _VECTOR_QUEUE)
        self._memory_queue = deque([0] * _MEMORY_QUEUE, _MEMORY_QUEUE)
        self.stalled = 0  # cycles that the vector ALU has spent waiting for operands
        # Before this time no sleeping wave wakes. It stays negative if `run` is not used, as when a trace is followed:
        # then waves ask before every instruction, and issue just when they are told.
        self.horizon = -_NEVER
        self._waves: list[Replay] = []  # by age
        self._groups: list[Group] = []  # the same
        self._asleep = [_NEVER << _AGE_BITS + 1]  # a heap of the time, the age, and whether the vector ALU is needed
        self._ready: list[int] = []  # a heap of the waves that wait only for the vector ALU

    def start(self, streams: list[list[Event]], time: int) -> Group:
        group = Group(len(streams), time)
        for events in streams:
            age = len(self._waves)
            self._waves.append(wave := self.replay(events, age, group))
            self._groups.append(group)
            next(wave)
            self._sleep(age, time)
        return group

    def run(self, on_end: Callable[[Group], bool]) -> None:
        """Go on until all waves have ended, or `on_end` returns true. It hears of each group, and may start others."""
        asleep, ready, waves = self._asleep, self._ready, self._waves
        shift, ages = _AGE_BITS + 1, (1 << _AGE_BITS) - 1
        while ready or len(asleep) > 1:
            time = self.vector_free
            if ready and time < asleep[0] >> shift:
                age = heappop(ready)
            else:
                key = heappop(asleep)
                age = key >> 1 & ages
                if key & 1 and (ready or key >> shift < time):
                    heappush(ready, age)
                    continue
                time = key >> shift
            self.horizon = asleep[0] >> shift
            try:
                request = waves[age].send(time)
            except StopIteration:
                if not self._groups[age].running and on_end(self._groups[age]):
                    return
                continue
            if request != AT_BARRIER:
                heappush(asleep, request >> 1 << shift | age << 1 | request & 1)

    def _sleep(self, age: int, time: int) -> None:
        heappush(self._asleep, (time << _AGE_BITS | age) << 1)
        self.horizon = min(self.horizon, time)

    def replay(self, events: list[Event], age: int, group: Group) -> Replay:
        """Its first request is for the time when it starts. This is the inner loop of the model."""
        clocks = [0] * CLOCKS
        completions: list[list[int]] = [[] for _ in COUNTERS]
        rivals, queue = self._ready, self._vector_queue
        links = barrier = 0
        fetched = now = yield 0
        for event in events:
            cost = event.cost
            kind = cost.kind
            time = now + event.gap
            for clock in event.waits:
                if clocks[clock] > time:
                    time = clocks[clock]
            if event.fetch:
                time = max(time, fetched - _PREFETCH)
                fetched = max(time, fetched) + event.fetch
            if kind == VECTOR:
                if cost.trans and self.trans_free > time:
                    time = self.trans_free
                free = self.vector_free
                if time >= self.horizon or free >= self.horizon or (rivals and (time > free or rivals[0] < age)):
                    time = yield 2 * time + 1
                elif free > time:
                    time = free
                start = unhindered = time if time > self.vector_done else self.vector_done
                for clock in cost.operands:
                    if clocks[clock] > start:
                        start = clocks[clock]
                if start > unhindered:
                    links += 1
                    if links > self._forwarded_links:
                        start += _UNFORWARDED
                    self.stalled += start - unhindered
                    event.spent += start - unhindered
                else:
                    links = 0
                self.vector_done = start + event.busy
                start += event.busy - cost.busy
                queue.append(start + cost.queued)
                free = time + cost.issue
                self.vector_free = free if free > queue[0] else queue[0]
                clocks[event.hint_clock] = time + cost.latency
                if cost.reads_scalars:
                    clocks[VA_SSRC] = time + cost.reads_scalars
                if cost.trans:
                    start = max(start, self.trans_free)
                    self.trans_free = max(time, self.trans_free) + cost.trans
            else:
                for counter, limit in cost.limits:
                    if len(completions[counter]) > limit:
                        time = max(time, completions[counter][-1 - limit])
                if not event.in_clause or self.horizon < 0:
                    if time >= self.horizon or (rivals and time > self.vector_free):
                        time = yield 2 * time
                if kind == SCALAR:
                    time = max(time, self.scalar_free) if self.horizon >= 0 else time
                    start = max(time - cost.lead, self._scalar_done)
                    for clock in cost.operands:
                        if clocks[clock] > start:
                            start = clocks[clock]
                    self._scalar_done = start + cost.busy
                    self.scalar_free = max(time + 1, self._scalar_done - _SCALAR_BACKLOG)
                    clocks[event.hint_clock] = time + cost.latency
                elif kind == MEMORY:
                    time = max(time, self.memory_free) if self.horizon >= 0 else time
                    start, clocks[VM_VSRC] = self._send_to_memory(event, time)
                else:
                    start = time
                    if cost.signals_barrier:
                        barrier = group.barriers_passed + 1
                        group.arrived += 1
                        self._open_barrier(group, time)
                    if cost.awaits_barrier:
                        if group.barriers_passed < barrier:
                            group.parked.append(age)
                            yield AT_BARRIER
                        time = max(time, group.barrier_opens - 1)
                    group.released_vgprs |= cost.releases_vgprs
                for counter in cost.counters:
                    done, earlier = start + event.access.latency, completions[counter]
                    earlier.append(max(done, earlier[-1]) if earlier else done)
            for clock, delay in cost.posts:
                if start + delay > clocks[clock]:
                    clocks[clock] = start + delay
            event.spent += time - now
            now = time
        group.running -= 1
        group.last_issue = max(group.last_issue, now)
        group.end = max(group.end, now, *[earlier[-1] for earlier in completions if earlier])
        self._open_barrier(group, now)

    def _send_to_memory(self, event: Event, time: int) -> tuple[int, int]:
        """When an access gets its port, and when its wave may touch VGPRs again."""
        cost, access = event.cost, event.access
        if cost.is_lds:
            sent = max(time, self._transfer_free, self._lds_free - _LDS_BACKLOG)
            start = max(sent, self._lds_free)
            self._lds_free = start + self.port_cycles(event)
        else:
            sent = max(time, self._transfer_free, self._cache_free - _CACHE_BACKLOG)
            start = max(sent, self._cache_free)
            self._cache_free = start + access.port * self._port_sharers
        self._transfer_free = sent + cost.transfer * self._port_sharers
        read = sent + cost.transfer + 2 * _TRANSFER_DELAY
        self._memory_queue.append(read)
        self.memory_free = max(time + 1, self._memory_queue[0])
        return start, read

    def port_cycles(self, event: Event) -> int:
        return max(event.access.port * self._port_sharers, event.access.banks * self._bank_sharers)

    def _open_barrier(self, group: Group, time: int) -> None:
        if group.arrived and group.arrived >= group.running:
            group.arrived = 0
            group.barriers_passed += 1
            group.barrier_opens = time + _BARRIER_LATENCY
            for age in group.parked:
                self._sleep(age, group.barrier_opens - 1)
            group.parked.clear()
