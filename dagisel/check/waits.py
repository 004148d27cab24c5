"""Finds missing waits on the memory counters.

The state holds each operation that may still be in flight, once for each of its counters, with its age: the fewest
later operations on that counter along any path. A wait for N ends those of age N or more, if they complete in order.
"""

from typing import Final

from dagisel.check.finding import Finding
from dagisel.check.paths import Report, flow_forward
from dagisel.check.routine import Routine
from dagisel.check.step import EXEC_BITS, SCC_BIT, SGPRS, VCC_BITS, VGPRS, Step, first_register
from dagisel.isa.counters import LARGEST, unpack_combined, unpack_waitcnt
from dagisel.isa.inst import NULL
from dagisel.isa.syntax import SCOPE_SYS
from dagisel.isa.table import (
    BVH,
    CALL,
    EXPORT,
    INVALIDATE,
    LDS,
    LDS_DIRECT,
    MESSAGE,
    SAMPLES,
    SMEM,
    STORE,
    VMEM,
    WAIT,
    WRITEBACK,
)

LOADS: Final = 0
STORES: Final = 1
DS: Final = 2
SCALAR: Final = 3  # shares lgkmcnt with DS where the counters are not split
EXPORTS: Final = 4
SAMPLED: Final = 5  # this and the next count as LOADS where the counters are not split
RAYS: Final = 6
_NAMES: Final = ("loadcnt", "storecnt", "dscnt", "kmcnt", "expcnt", "samplecnt", "bvhcnt")
_LARGEST: Final = [LARGEST[name] for name in _NAMES]
_FIXES: Final = (
    "s_waitcnt vmcnt({})", "s_waitcnt_vscnt null, {}", "s_waitcnt lgkmcnt({})", "s_waitcnt lgkmcnt({})",
    "s_waitcnt expcnt({})",
)  # fmt: skip
POSITIONS: Final = range(12, 17)  # targets of exports
_POINT_SAMPLES: Final = ("image_sample", "image_sample_l", "image_sample_lz")
_SINGLE_WAITS: Final[dict[str, tuple[int, ...]]] = {
    "s_waitcnt_vmcnt": (LOADS,), "s_waitcnt_vscnt": (STORES,), "s_waitcnt_lgkmcnt": (DS, SCALAR),
    "s_waitcnt_expcnt": (EXPORTS,), **{f"s_wait_{name}": (counter,) for counter, name in enumerate(_NAMES)},
}  # fmt: skip

# A counter, the operation, and the registers that wait for it. What a caller or callee leaves in flight has the
# function's entry or the call as its operation.
Flight = tuple[int, Step, int]


def counters_of(step: Step, split: bool) -> tuple[int, ...]:
    op = step.op
    if op.unit == VMEM:
        if op.effects & (INVALIDATE | WRITEBACK):
            return (STORES,) if op.effects & WRITEBACK else (LOADS,) if split else ()
        if split and op.effects & (SAMPLES | BVH):
            return (RAYS,) if op.effects & BVH else (SAMPLED,)
        counter = LOADS if step.inst.defs else STORES
        return (counter, DS) if op.format == "FLAT" else (counter,)
    if op.unit == LDS:
        return (DS,)
    if op.unit == SMEM or op.effects & MESSAGE:
        return (SCALAR,)
    return (EXPORTS,) if op.unit in (EXPORT, LDS_DIRECT) else ()


def counts_waited_for(step: Step) -> dict[int, int]:
    name, value = step.op.name, step.immediate
    if name == "s_waitcnt":
        vmcnt, lgkmcnt, expcnt = unpack_waitcnt(value)
        return {LOADS: vmcnt, DS: lgkmcnt, SCALAR: lgkmcnt, EXPORTS: expcnt}
    if name in ("s_wait_loadcnt_dscnt", "s_wait_storecnt_dscnt"):
        memory, dscnt = unpack_combined(value)
        return {LOADS if "load" in name else STORES: memory, DS: dscnt}
    if name == "s_wait_idle":
        return dict.fromkeys(range(len(_LARGEST)), 0)
    if step.inst.uses and step.inst.uses[0].code != NULL:
        return {}  # a register adds to the count
    return dict.fromkeys(_SINGLE_WAITS.get(name, ()), value)


def check_waits(routine: Routine) -> list[Finding]:
    initial: dict[Flight, int] = {}
    entry = routine.entry
    if routine.is_callable and entry is not None:
        # A caller waits for nothing, so any register may be the target of a load.
        for counter, registers in ((LOADS, VGPRS), (DS, VGPRS), (SCALAR, SGPRS | VCC_BITS), (STORES, 0)):
            initial[counter, entry, registers] = 0
        for counter in (EXPORTS, SAMPLED, RAYS) if "split_counters" in routine.features else (EXPORTS,):
            initial[counter, entry, VGPRS] = 0
    return flow_forward(routine, initial, _Waits(routine).run, min)


class _Waits:
    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self.split = "split_counters" in routine.features

    def run(self, block: list[Step], flights: dict[Flight, int]) -> tuple[dict[Flight, int], list[Report]]:
        reports: list[Report] = []
        busy = _registers(flights)
        for step in block:
            op = step.op
            if op.format == "VINTERP":
                flights = self._wait(flights, {EXPORTS: step.inst.fields.get("wait_exp", 0)})
            if op.effects & WAIT:
                flights = self._wait(flights, counts_waited_for(step))
            elif op.name == "s_barrier_wait":
                flights = {flight: age for flight, age in flights.items() if not _signals(flight, step)}
            else:
                if busy & (step.reads | step.writes) or (busy and step.returns):
                    reports += self._missing_waits(step, flights)
                counters = counters_of(step, self.split)
                if counters:
                    reports += self._memory_hazards(step, flights)
                    flights = _issue(flights, step, counters)
                elif op.effects & CALL:
                    flights = {(STORES, step, 0): 0}
                else:
                    continue
            busy = _registers(flights)
        if block[-1].runs_on:
            reports += self._left_to_epilogue(block[-1], flights)
        return flights, reports

    def _left_to_epilogue(self, step: Step, flights: dict[Flight, int]) -> list[Report]:
        reports = []
        for flight in flights:
            if flight[2]:
                message = (
                    f"ends the shader while {flight[1]} may be in flight; put {self._fix(flight[0], 0)} at the end"
                )
                reports.append((flight[1], self.routine.finding("missing-wait", step, message)))
        return reports

    def _unordered(self, flights: dict[Flight, int]) -> list[int]:
        """The counters on which only a wait for zero proves anything."""
        counters = [SCALAR]
        if not self.split and any(counter == SCALAR for counter, _, _ in flights):
            counters.append(DS)
        if len({_kind_of_export(step) for counter, step, _ in flights if counter == EXPORTS}) > 1:
            counters.append(EXPORTS)
        return counters

    def _wait(self, flights: dict[Flight, int], counts: dict[int, int]) -> dict[Flight, int]:
        unordered = self._unordered(flights)
        useful = {
            counter: count
            for counter, count in counts.items()
            if count < _LARGEST[counter] and not (count and counter in unordered)
        }
        return {flight: age for flight, age in flights.items() if flight[0] not in useful or age < useful[flight[0]]}

    def _fix(self, counter: int, count: int) -> str:
        return f"`s_wait_{_NAMES[counter]} {count}`" if self.split else f"`{_FIXES[counter].format(count)}`"

    def _describe(self, flight: Flight) -> str:
        counter, cause, registers = flight
        if cause.op.effects & CALL:
            return f"a store in the function that {cause} calls"
        if registers.bit_count() > 64 or not counters_of(cause, self.split):
            return (
                f"{'an export' if counter == EXPORTS else 'a load' if registers else 'a store'} that the caller issued"
            )
        return str(cause)

    def _writes_after(self, step: Step, earlier: Step) -> bool:
        """Where one counter serves them, loads that go the same way write their registers in the order of issue."""
        if self.split or step.op.unit != VMEM or step.op.format == "FLAT":
            return False
        if "point_sample_hazard" in self.routine.features and {step.op.name, earlier.op.name} & set(_POINT_SAMPLES):
            return False  # such a sample may go either way
        return not (step.op.effects ^ earlier.op.effects) & (SAMPLES | BVH)

    def _missing_waits(self, step: Step, flights: dict[Flight, int]) -> list[Report]:
        unordered = self._unordered(flights)
        reports = []
        for flight, age in sorted(flights.items(), key=lambda item: item[1]):
            counter, cause, registers = flight
            reads = 0 if cause.op.unit == EXPORT else step.reads & registers
            writes = 0 if counter == LOADS and self._writes_after(step, cause) else step.writes & registers
            if cause.op.unit == EXPORT and _gives_up(step):
                continue
            if reads or writes:
                action = f"reads {first_register(reads)}" if reads else f"writes {first_register(writes)}"
            elif registers and step.returns:
                action = "returns"
            else:
                continue
            fix = self._fix(counter, 0 if counter in unordered else age)
            message = f"{action} while {self._describe(flight)} may be in flight; put {fix} before it"
            reports.append((cause, self.routine.finding("missing-wait", step, message)))
        return reports

    def _memory_hazards(self, step: Step, flights: dict[Flight, int]) -> list[Report]:
        if step.frees_vgprs:
            kernel = self.routine.kernel
            for flight in flights if kernel is None or kernel.descriptor.scratch_enabled else ():
                if flight[0] == STORES and _may_be_scratch(flight[1]):
                    message = f"frees the VGPRs while {flight[1]} may be in flight; leave the message out"
                    return [(step, self.routine.finding("dealloc-vgprs", step, message))]
        is_system_store = step.op.effects & STORE and step.inst.fields.get("scope") == SCOPE_SYS
        if is_system_store and "system_store_hazard" in self.routine.features:
            return self._system_store(step, [flight for flight in flights if flight[0] not in (DS, EXPORTS)])
        return []

    def _system_store(self, step: Step, pending: list[Flight]) -> list[Report]:
        """An atomic store is exempt and has the same bytes. The wait that follows a volatile store hints at which."""
        may_be_atomic = step.op.format in ("GLOBAL", "FLAT")
        is_awaited = any(s.op.name == "s_wait_storecnt" and s.immediate == 0 for s in step.successors)
        if not pending or (may_be_atomic and not is_awaited):
            return []
        fixes = ", ".join([self._fix(counter, 0) for counter in sorted({flight[0] for flight in pending})])
        message = f"is issued while {self._describe(pending[-1])} may be in flight; put {fixes} before it"
        if may_be_atomic:
            message += ", unless it is atomic"
        return [(step, self.routine.finding("system-store", step, message, not may_be_atomic))]


def _registers(flights: dict[Flight, int]) -> int:
    busy = 0
    for flight in flights:
        busy |= flight[2]
    return busy


def _gives_up(step: Step) -> bool:
    """Whether it clears EXEC for the empty export of a wave with no pixels left. What others it cuts short is moot."""
    clears = step.op.name.startswith("s_mov_b") and step.writes & EXEC_BITS and not step.reads
    is_empty = all(
        later.op.unit == EXPORT and not later.reads and "done" in later.inst.fields for later in step.successors
    )
    return bool(clears and step.successors and is_empty and not step.inst.uses[0].value)


def _kind_of_export(step: Step) -> tuple[bool, bool]:
    """Positions, other exports and attribute loads each keep only their own order."""
    return step.op.unit == EXPORT, step.inst.fields.get("target") in POSITIONS


def _may_be_scratch(step: Step) -> bool:
    return step.op.format in ("SCRATCH", "FLAT")


def _signals(flight: Flight, barrier_wait: Step) -> bool:
    """Whether this is a signal on the awaited barrier, whose SCC has arrived by the time the barrier opens."""
    return flight[2] == SCC_BIT and flight[1].inst.uses[0].value & 0xFFFF == barrier_wait.immediate


def _issue(flights: dict[Flight, int], step: Step, counters: tuple[int, ...]) -> dict[Flight, int]:
    after = {}
    for flight, age in flights.items():
        counter, cause, registers = flight
        if counter not in counters:
            after[flight] = age
        elif counter == EXPORTS and age + 1 == _LARGEST[counter]:
            continue  # the wave stalls while that counter is full
        elif registers or (_may_be_scratch(cause) and not _may_be_scratch(step)):  # else the newest stands for it
            after[flight] = min(age + 1, _LARGEST[counter] - 1)
    registers = step.reads | EXEC_BITS if step.op.unit == EXPORT else step.writes
    for counter in counters:
        after[counter, step, registers] = 0
    return after
