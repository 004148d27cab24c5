"""Runs a case on a code object, and compares the buffers with what the case expects."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from dagisel.loader.code_object import CodeObject
from dagisel.sim.dispatch import Dispatch
from dagisel.sim.launch import Case, Output
from dagisel.sim.performance import Recording
from dagisel.sim.profile import Profile, make_profile
from dagisel.sim.scheduler import MAX_STEPS, Scheduler

_EXAMPLES: Final = 4


@dataclass
class Report:
    buffers: dict[str, NDArray[Any]]  # as the kernel left them
    mismatches: list[str]  # one for each buffer that is wrong
    steps: int  # instructions executed, summed over the waves; a VOPD pair is one
    instructions: int  # the same without waits, nops, delays and clauses
    by_name: Counter[str]  # the steps, by the instruction table's names
    profile: Profile | None

    @property
    def ok(self) -> bool:
        return not self.mismatches


def run_case(
    case: Case, hsaco: bytes | CodeObject, withhold: bool = False, max_steps: int = MAX_STEPS, profile: bool = False
) -> Report:
    """With `withhold`, a load's result is never-set until its wait. Raises SimulationError if the kernel faults."""
    dispatch = Dispatch(case, hsaco if isinstance(hsaco, CodeObject) else CodeObject(hsaco), withhold)
    recording = Recording(dispatch, max_steps) if profile else None
    scheduler = recording.scheduler if recording else Scheduler(dispatch.program, max_steps)
    buffers, mismatches = {}, []
    with np.errstate(all="ignore"):
        for waves in dispatch.workgroups():
            (recording or scheduler).run_workgroup(waves)
        for name, first in case.buffers.items():
            buffers[name] = dispatch.buffers[name].data[: first.nbytes].view(first.dtype).reshape(first.shape)
            if mismatch := _compare(name, buffers[name], first, case.outputs.get(name)):
                mismatches.append(mismatch)
    by_name: Counter[str] = Counter()
    for step, count in scheduler.executions.items():
        by_name[step.inst.op.name] += count
    instructions = sum(count for step, count in scheduler.executions.items() if step.is_work)
    costs = make_profile(recording) if recording else None
    return Report(buffers, mismatches, scheduler.steps, instructions, by_name, costs)


def _compare(name: str, actual: NDArray[Any], first: NDArray[Any], output: Output | None) -> str:
    """What is wrong with a buffer, if anything."""
    expected = first if output is None else output.expected
    if expected is None or actual.tobytes() == expected.tobytes():
        return ""
    if output is None:
        right = actual.view(f"u{actual.itemsize}") == first.view(f"u{first.itemsize}")
    elif output.rtol or output.atol:
        right = np.isclose(actual.astype(np.float64), expected.astype(np.float64), output.rtol, output.atol, True)
    else:
        right = (actual == expected) | (actual != actual) & (expected != expected)
    wrong = np.argwhere(~np.atleast_1d(right))
    if not len(wrong):
        return ""
    problem = "changed, though it is no output" if output is None else "differ"
    lines = [f"{name}: {len(wrong)} of {actual.size} values {problem}"]
    for index in wrong[:_EXAMPLES].tolist():
        got, wanted = (_show(np.atleast_1d(array)[tuple(index)]) for array in (actual, expected))
        lines.append(f"  {name}{index} is {got}, expected {wanted}")
    return "\n".join(lines)


def _show(value: Any) -> str:
    return f"{value} ({value:#x})" if value.dtype.kind == "u" and value > 9 else str(value)
