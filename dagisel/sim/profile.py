"""What a run cost: estimated cycles, where they went, the kernel's resources, and its hottest loop."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Final

from dagisel.isa.table import BRANCH, CONDITIONAL, CONTROL, ENDS, EXPORT, LDS, LDS_DIRECT, SALU, SMEM, VALU, VMEM, WMMA
from dagisel.sim.fault import Fault
from dagisel.sim.performance import Performance, Recording, estimate
from dagisel.sim.program import Program
from dagisel.sim.step import Step

_UNIT_NAMES: Final = {
    VALU: "VALU",
    SALU: "SALU",
    SMEM: "SMEM",
    LDS: "LDS",
    VMEM: "VMEM",
    CONTROL: "control",
    EXPORT: "export",
    LDS_DIRECT: "LDS",
}
_HOT_SPOTS: Final = 8
_LONGEST_LATCH: Final = 256


@dataclass(frozen=True)
class Loop:
    """One typical trip round a loop."""

    instructions: int  # without waits, nops, delays and clauses
    wmmas: int


@dataclass(frozen=True)
class Profile:
    cycles: int  # an estimate, for all the waves on one SIMD
    performance: Performance  # of one wave
    waves: int
    occupancy: int  # waves for each SIMD
    vgprs: int  # as the descriptor rounds them
    lds_bytes: int
    scratch_bytes: int
    code_bytes: int  # of the kernel and the functions that it called
    by_unit: dict[str, int]  # instructions executed, without waits, nops, delays and clauses
    hottest_loop: Loop | None  # among those with WMMA, if the kernel has any
    hot_spots: list[tuple[float, str]]  # the instructions that waves waited longest to issue, with their share

    def __str__(self) -> str:
        units = ", ".join(f"{count} {unit}" for unit, count in self.by_unit.items())
        wave = self.performance
        loads = sorted(wave.units.items(), key=lambda unit: -unit[1])
        busy = ", ".join(f"{unit} {cycles / wave.throughput:.0%}" for unit, cycles in loads if cycles)
        lines = [
            f"estimated cycles  {self.cycles} ({self.waves} waves on one SIMD; a model, not a measurement)",
            f"latency           {wave.latency:.0f} cycles for a wave alone ({wave.stalls:.0f} stalled in the ALU)",
            f"throughput        {wave.throughput:.0f} cycles a wave on a full SIMD ({busy})",
            f"                  at least {wave.dram_bound:.0f} if the data streams from DRAM",
            f"instructions      {sum(self.by_unit.values())} ({units})",
            f"occupancy         {self.occupancy} waves ({self.vgprs} VGPRs, {self.lds_bytes} bytes of LDS)",
            f"scratch           {self.scratch_bytes} bytes a lane, {wave.scratch_traffic:.0f} moved",
            f"code              {self.code_bytes} bytes",
        ]
        if loop := self.hottest_loop:
            wmmas = f", {loop.wmmas} of them WMMA" if loop.wmmas else ""
            lines.append(f"hottest loop      {loop.instructions} instructions a trip{wmmas}")
        lines.append("estimated share of a lone wave's time spent waiting at:")
        return "\n".join(lines + [f"  {share:5.1%}  {text}" for share, text in self.hot_spots])


def make_profile(recording: Recording) -> Profile:
    dispatch, executions = recording.dispatch, recording.scheduler.executions
    program, descriptor = dispatch.program, dispatch.kernel.descriptor
    traces = [trace for waves in recording.workgroups for trace, _ in waves]
    timing = estimate(recording)
    by_unit: Counter[str] = Counter()
    for step, count in executions.items():
        if step.is_work:
            by_unit[_UNIT_NAMES[step.inst.op.unit]] += count
    offsets = {step.address - program.base for step in executions}
    called = {f.value: f.size for f in program.code.functions if f.value in offsets}
    total = max(timing.spent.total(), 1)
    return Profile(
        cycles=round(max(timing.latency, timing.throughput * len(traces))),
        performance=timing,
        waves=len(traces),
        occupancy=timing.occupancy,
        vgprs=descriptor.vgprs,
        lds_bytes=dispatch.lds_bytes,
        scratch_bytes=descriptor.scratch_bytes,
        code_bytes=sum(called.values()),
        by_unit=dict(by_unit.most_common()),
        hottest_loop=_hottest_loop(program, traces, executions),
        hot_spots=[(n / total, program.describe(step.address)) for step, n in timing.spent.most_common(_HOT_SPOTS)],
    )


def _hottest_loop(program: Program, traces: list[list[Step]], executions: Counter[Step]) -> Loop | None:
    """The median trip from the commonest instruction back to itself, which does not depend on the layout of blocks."""
    wmmas = [step for step in executions if _is_wmma(step)]
    anchor = max(wmmas or executions, key=executions.__getitem__)
    trips = []
    for trace in traces:
        visits = [position for position, step in enumerate(trace) if step is anchor]
        trips += [_count(trace[start:end]) for start, end in pairwise(visits)]
    if wmmas and not trips:
        single = (loop for trace in traces for loop in _single_trips(program, trace) if loop.wmmas)
        return min(single, key=lambda loop: loop.instructions, default=None)
    return sorted(trips, key=lambda loop: loop.instructions)[(len(trips) - 1) // 2] if trips else None


def _single_trips(program: Program, trace: list[Step]) -> Iterator[Loop]:
    """Loops that a wave left after one trip: the way that a branch did not take leads straight back into the trace."""
    positions: dict[int, int] = {}
    for position, (step, following) in enumerate(pairwise(trace)):
        positions[step.address] = position
        if not step.inst.op.effects & CONDITIONAL:
            continue
        address = step.target if following.address == step.end else step.end
        latch: list[Step] = []
        with suppress(Fault):
            while address not in positions and len(latch) < _LONGEST_LATCH:
                latch.append(last := program.decode(address))
                if last.inst.op.effects & (CONDITIONAL | ENDS):
                    break
                address = last.target if last.inst.op.effects & BRANCH else last.end
        if address in positions:
            yield _count(trace[positions[address] : position + 1] + latch)


def _is_wmma(step: Step) -> bool:
    return bool(step.inst.op.effects & WMMA)


def _count(trip: list[Step]) -> Loop:
    return Loop(sum(step.is_work for step in trip), sum(map(_is_wmma, trip)))
