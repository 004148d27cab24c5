"""The timing model's figures for a kernel, from as little of its launch as they need. See docs/simulator.md."""

from dataclasses import dataclass

import numpy as np

from dagisel.loader.code_object import CodeObject
from dagisel.sim.dispatch import Dispatch
from dagisel.sim.launch import Case
from dagisel.sim.profile import _occupancy
from dagisel.sim.run import MAX_STEPS
from dagisel.sim.scheduler import Scheduler
from dagisel.sim.timing import estimate


@dataclass(frozen=True)
class Performance:
    """Each figure is for one wave: the mean of those that were run."""

    latency: float  # cycles from start to end, with the SIMD to itself
    throughput: float  # cycles of a SIMD that is kept as full as the occupancy allows
    occupancy: int  # waves for each SIMD
    instructions: float  # executed, without waits, nops, delays and clauses
    scratch_traffic: float  # bytes that a lane moves to and from scratch


def measure(case: Case, hsaco: bytes | CodeObject) -> Performance:
    """Runs the first workgroup, and checks no output. Raises SimulationError if the kernel faults."""
    dispatch = Dispatch(case, hsaco if isinstance(hsaco, CodeObject) else CodeObject(hsaco), False)
    with np.errstate(all="ignore"):
        traces = Scheduler(dispatch.program, MAX_STEPS).run_workgroup(next(dispatch.workgroups()))
    occupancy, chip, size = _occupancy(dispatch), dispatch.program.code.chip, dispatch.program.wave_size
    steps = [step for trace in traces for step in trace if step.is_work]
    scratch = sum(
        4 * (step.inst.defs or step.inst.uses[1:])[0].size for step in steps if step.inst.op.format == "SCRATCH"
    )
    return Performance(
        estimate([traces[:1]], chip, size, 1).cycles,
        estimate([traces[:1]] * occupancy, chip, size, occupancy).cycles / occupancy,
        occupancy,
        len(steps) / len(traces),
        scratch / len(traces),
    )
