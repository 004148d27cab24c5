"""The timing model's figures for a kernel, from as little of its launch as they need. See docs/simulator.md."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import Final

import numpy as np

from dagisel.loader.code_object import CodeObject
from dagisel.sim.dispatch import Dispatch
from dagisel.sim.launch import Case
from dagisel.sim.scheduler import MAX_STEPS, Scheduler
from dagisel.sim.step import Step
from dagisel.sim.timing.accesses import LINE_BYTES, Log, Watcher
from dagisel.sim.timing.stream import Lowering
from dagisel.sim.timing.throughput import EFFORT, UNITS, Machine, Sample, mean, replay_alone
from dagisel.sim.wave import Wave
from dagisel.target.chips import MAX_LDS_BYTES, MAX_WAVES_PER_SIMD

WAVES: Final = 4
_LDS_GRANULE: Final = 512
_DRAM_BYTES_A_CYCLE: Final = 2.5  # one SIMD's part of the bus


@dataclass(frozen=True)
class Performance:
    """Each figure is for one wave: the mean of those that were run."""

    latency: float  # cycles from start to end, with the SIMD to itself
    throughput: float  # cycles of a SIMD that is kept as full as the occupancy allows
    occupancy: int  # waves for each SIMD
    instructions: float  # executed, without waits, nops, delays and clauses
    scratch_traffic: float  # bytes that a lane moves to and from scratch
    complete: bool  # false if the budget cut a wave short, so that the figures are for its beginning
    units: dict[str, float]  # the cycles that it keeps each unit of a busy SIMD from other waves
    stalls: float  # the further cycles in which, alone, it waits inside the vector ALU for want of a hint
    dram_bound: float  # the least that `throughput` could be, were every line touched to cross the DRAM bus once
    spent: Counter[Step] = field(repr=False, compare=False)  # where the waves waited when alone, in cycles


class Recording:
    """What the waves of some workgroups executed, each up to `budget` instructions."""

    def __init__(self, dispatch: Dispatch, max_steps: int = MAX_STEPS, budget: int | None = None) -> None:
        self.dispatch = dispatch
        self.watcher = Watcher(dispatch.program)
        self.scheduler = Scheduler(dispatch.program, max_steps, budget, self.watcher.watch)
        self.workgroups: list[list[tuple[list[Step], Log]]] = []
        self.complete = True

    def run_workgroup(self, waves: list[Wave]) -> None:
        traces = self.scheduler.run_workgroup(waves)
        self.workgroups.append([(trace, self.watcher.logs[number]) for number, trace in enumerate(traces)])
        self.watcher.logs.clear()
        self.complete &= all(wave.ended for wave in waves)


def measure(case: Case, hsaco: bytes | CodeObject, waves: int = WAVES, budget: int | None = None) -> Performance:
    """Checks no output. Raises SimulationError if the kernel faults."""
    return estimate(record(case, hsaco, waves, budget))


def record(case: Case, hsaco: bytes | CodeObject, waves: int = WAVES, budget: int | None = None) -> Recording:
    """Runs the first workgroups, enough to hold `waves` waves, and stops each wave after `budget` instructions."""
    if waves < 1 or (budget is not None and budget < 1):
        raise ValueError("the number of waves and the budget must be positive")
    dispatch = Dispatch(case, hsaco if isinstance(hsaco, CodeObject) else CodeObject(hsaco), False)
    recording = Recording(dispatch, budget=budget)
    with np.errstate(all="ignore"):
        for workgroup in islice(dispatch.workgroups(), -(-waves // dispatch.wave_count)):
            recording.run_workgroup(workgroup)
    return recording


def estimate(recording: Recording, occupancy: int | None = None, effort: int = EFFORT) -> Performance:
    """Runs no instruction. `occupancy` stands in for the kernel's own, and `effort` caps the replay of a full SIMD."""
    dispatch = recording.dispatch
    machine = _machine(dispatch, occupancy)
    lowering = Lowering(machine.chip, dispatch.program.wave_size, dispatch.wave_count > 1)
    waves = [wave for workgroup in recording.workgroups for wave in workgroup]
    count = len(waves)
    sample = Sample(machine, count, dispatch.wave_count, recording.scheduler.steps / count, effort)
    demands = []
    spent: Counter[Step] = Counter()
    for number, (trace, log) in enumerate(waves):
        events = lowering.events(trace, log.accesses)
        demands.append(replay_alone(events, machine))
        for event in events:
            spent[event.cost.step] += event.spent
        sample.offer(number, events, demands[-1])
    demand = mean(demands)
    return Performance(
        latency=demand.latency,
        throughput=sample.throughput(demand),
        occupancy=machine.occupancy,
        instructions=sum(n for step, n in recording.scheduler.executions.items() if step.is_work) / count,
        scratch_traffic=sum(log.scratch_bytes for _, log in waves) / count,
        complete=recording.complete,
        units=dict(zip(UNITS, demand.units, strict=True)),
        stalls=demand.stalls,
        dram_bound=len(recording.watcher.lines) * LINE_BYTES / _DRAM_BYTES_A_CYCLE / count,
        spent=spent,
    )


def _machine(dispatch: Dispatch, occupancy: int | None) -> Machine:
    descriptor, chip = dispatch.kernel.descriptor, dispatch.program.code.chip
    units = 1 if descriptor.cu_mode else 2  # each compute unit brings two SIMDs and its LDS
    by_vgprs, by_lds = chip.waves_for_vgprs(descriptor.vgprs, descriptor.wave_size), MAX_WAVES_PER_SIMD
    if dispatch.lds_bytes:
        groups = units * MAX_LDS_BYTES // (dispatch.lds_bytes + _LDS_GRANULE - 1 & -_LDS_GRANULE)
        by_lds = min(by_lds, -(-groups * dispatch.wave_count // (2 * units)))
    return Machine(chip, occupancy or min(by_vgprs, by_lds), 2 * units, by_vgprs < by_lds)
