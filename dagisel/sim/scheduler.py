"""Runs the waves of a workgroup in turn, each until it ends, meets a barrier or has used up its turn."""

from collections import Counter
from collections.abc import Callable
from typing import Final

from dagisel.sim.fault import Fault, SimulationError, StepLimitError
from dagisel.sim.program import Program
from dagisel.sim.step import YIELD, Step
from dagisel.sim.wave import Wave

MAX_STEPS: Final = 5_000_000
# Long, so that a missing barrier shows; finite, so that a wave can spin on another.
_TURN = 20_000


class Scheduler:
    """It is an error to pass `max_steps` in all. A wave that has run `budget` instructions just stops."""

    def __init__(
        self, program: Program, max_steps: int, budget: int | None = None, watch: Callable[[Step], None] | None = None
    ) -> None:
        self.program = program
        self.max_steps = max_steps
        self.budget = budget or max_steps + 1
        self.watch = watch  # sees each instruction before it first runs
        self.steps = 0
        self.executions: Counter[Step] = Counter()

    def run_workgroup(self, waves: list[Wave]) -> list[list[Step]]:
        """Returns the instructions that each wave executed."""
        group = waves[0].group
        traces: list[list[Step]] = [[] for _ in waves]
        while live := [wave for wave in waves if not wave.ended]:
            ready = [wave for wave in live if wave.barriers_awaited <= group.barriers_passed]
            if not ready:
                absent = [str(wave.number) for wave in waves if wave.ended]
                reason = f"wave {', '.join(absent)} ended without it" if absent else "it was not signalled by all"
                fault = Fault(f"not all waves reach this barrier: {reason}")
                raise self._error(SimulationError, live[0], traces[live[0].number][-1].address, fault)
            ready = [wave for wave in ready if len(traces[wave.number]) < self.budget]
            if not ready:
                break
            for wave in ready:
                if self.steps >= self.max_steps:
                    fault = Fault(f"the kernel is still running after {self.max_steps} instructions")
                    raise self._error(StepLimitError, wave, wave.pc, fault)
                trace = traces[wave.number]
                before = len(trace)
                self._take_turn(wave, trace, min(_TURN, self.max_steps - self.steps, self.budget - before))
                self.steps += len(trace) - before
        for trace in traces:
            self.executions.update(trace)
        return traces

    def _take_turn(self, w: Wave, trace: list[Step], length: int) -> None:
        """The inner loop of the simulator."""
        steps, record, v_marked, pc = self.program.steps(w.mode), trace.append, w.v_marked, w.pc
        try:
            for _ in range(length):
                step = steps.get(pc) or self._prepare(pc, w.mode)
                record(step)
                if step.act is not None:
                    target = step.act(w)
                    pc = step.end if target is None or target == YIELD else target
                    if target == YIELD:
                        break
                    continue
                lanes = w.exec
                marked = 0
                for index in step.v_reads:
                    marked |= v_marked[index]
                if marked & (lanes | step.other_lanes) or w.s_marked & step.s_read_set:
                    w.run_both_ways(step)
                else:
                    step.execute(w)
                    if step.s_writes:
                        w.s_marked &= step.s_kept
                    for index in step.v_writes:
                        v_marked[index] &= ~lanes
                pc = step.end
        except Fault as fault:
            raise self._error(SimulationError, w, pc, fault) from None
        w.pc = pc

    def _prepare(self, address: int, mode: int) -> Step:
        step = self.program.prepare(address, mode)
        if self.watch:
            self.watch(step)
        return step

    def _error(self, kind: type[SimulationError], wave: Wave, address: int, fault: Fault) -> SimulationError:
        lane = "" if fault.lane is None else f", lane {fault.lane}"
        return kind(
            f"{fault.message}\n  at {self.program.describe(address)}\n"
            f"  in workgroup {wave.group.id}, wave {wave.number}{lane}"
        )
