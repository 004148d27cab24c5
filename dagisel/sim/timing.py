"""Estimates the cycles of a launch by replaying its waves' instructions on one SIMD. See docs/simulator.md.

The latencies are LLVM's scheduling figures, not measurements, so the estimate serves to compare two codes for one
kernel and does not predict a time.
"""

import heapq
from collections import Counter, deque
from dataclasses import dataclass
from typing import Final

from dagisel.isa.counters import unpack_depctr
from dagisel.isa.inst import EXEC, VGPR
from dagisel.isa.table import BARRIER, DOUBLE, EXEC_IN, LDS, SLOW, SMEM, TRANS, VALU, VMEM, WAIT
from dagisel.sim.pending import counters_of, limits_of
from dagisel.sim.step import Step
from dagisel.target.chips import Chip

SCALAR_LATENCY: Final = 2
SCALAR_FLOAT_LATENCY: Final = 4
VECTOR_LATENCY: Final = 5
WIDE_INTEGER_LATENCY: Final = 6
SCALAR_TRANS_LATENCY: Final = 7
QUARTER_RATE_LATENCY: Final = 8
TRANS_LATENCY: Final = 10
DOUBLE_LATENCY: Final = 38
DOUBLE_TRANS_LATENCY: Final = 40
MEMORY_LATENCY: Final = {SMEM: 20, LDS: 20, VMEM: 320}
JUMP_LATENCY: Final = 32

# Each pipe takes one instruction at a time, from any wave. Waits and the like use none.
_SCALAR_PIPE, _VECTOR_PIPE, _TRANS_PIPE, _LDS_PIPE, _MEMORY_PIPE, _NO_PIPE = range(6)
# Beyond the registers, the scoreboard tells when all results of a kind are in, which s_waitcnt_depctr can ask.
_SALU_RESULTS, _VALU_SGPR_RESULTS, _VALU_VGPR_RESULTS = range(2 * VGPR, 2 * VGPR + 3)
_DEPCTR_FIELDS: Final = {
    "sa_sdst": _SALU_RESULTS, "va_sdst": _VALU_SGPR_RESULTS, "va_vcc": _VALU_SGPR_RESULTS,
    "va_vdst": _VALU_VGPR_RESULTS,
}  # fmt: skip


def _vector_latency(step: Step) -> int:
    op = step.inst.op
    if op.effects & DOUBLE:
        return DOUBLE_TRANS_LATENCY if op.effects & TRANS else DOUBLE_LATENCY
    if op.effects & TRANS:
        return TRANS_LATENCY if step.v_writes else SCALAR_TRANS_LATENCY
    if op.effects & SLOW:
        return QUARTER_RATE_LATENCY
    return WIDE_INTEGER_LATENCY if any(slot.type == "b64" for slot in op.sources) else VECTOR_LATENCY


class _Cost:
    """What one instruction waits for, and what it holds up."""

    __slots__ = ("busy", "counters", "gap", "is_barrier", "latency", "limits", "pipe", "reads", "writes")

    def __init__(self, step: Step, chip: Chip, wave_size: int) -> None:
        inst, op = step.inst, step.inst.op
        self.reads = [*step.s_reads, *(VGPR + index for index in step.v_reads)]
        self.writes = [*step.s_writes, *(VGPR + index for index in step.v_writes)]
        if op.unit in (VALU, LDS, VMEM) or op.effects & EXEC_IN:
            self.reads.append(EXEC)
        self.counters = counters_of(inst, chip)
        self.limits = list(limits_of(inst).items()) if op.effects & WAIT else []
        self.is_barrier = bool(op.effects & BARRIER) and not inst.uses  # a signal alone holds nothing up
        self.busy = 1  # cycles of its pipe
        self.gap = 1  # cycles until its wave's next instruction
        self.latency = SCALAR_LATENCY
        if not step.is_work and op.unit != VALU:
            self.pipe, self.busy = _NO_PIPE, 0
            if op.name == "s_nop":
                self.gap += inst.fields["simm16"] & 127
            elif op.name == "s_waitcnt_depctr":
                counts = unpack_depctr(inst.fields["simm16"])
                self.reads += [entry for name, entry in _DEPCTR_FIELDS.items() if counts[name] == 0]
            elif not op.effects & WAIT:
                self.gap = 0
        elif op.unit == VALU:
            self.latency = _vector_latency(step)
            self.pipe = _TRANS_PIPE if op.effects & TRANS and not op.effects & DOUBLE else _VECTOR_PIPE
            # Each cycle of latency beyond the usual is another pass through the pipe: 8 cycles is quarter rate.
            self.busy = (self.latency - VECTOR_LATENCY + 1) * (wave_size // 32 if step.v_reads or step.v_writes else 1)
            self.writes += [_VALU_SGPR_RESULTS] * bool(step.s_writes) + [_VALU_VGPR_RESULTS] * bool(step.v_writes)
        elif op.unit in MEMORY_LATENCY:
            self.pipe = {SMEM: _SCALAR_PIPE, LDS: _LDS_PIPE, VMEM: _MEMORY_PIPE}[op.unit]
            self.latency = MEMORY_LATENCY[op.unit]
            self.writes = []  # only a wait holds a reader back
        else:
            self.pipe = _SCALAR_PIPE
            if any("f" in slot.type for slot in op.results + op.sources):
                self.latency = SCALAR_FLOAT_LATENCY
            self.writes += [_SALU_RESULTS] * bool(step.s_writes)


class _Group:
    __slots__ = ("at_barrier", "running")

    def __init__(self, running: int) -> None:
        self.running = running
        self.at_barrier: list[_Replay] = []


class _Replay:
    """One wave's progress."""

    __slots__ = ("completions", "group", "last_issue", "position", "ready", "trace")

    def __init__(self, trace: list[Step], group: _Group, start: int) -> None:
        self.trace = trace
        self.group = group
        self.position = 0
        self.last_issue = start
        self.ready = [0] * (_VALU_VGPR_RESULTS + 1)  # when each register's last write lands
        self.completions: dict[str, list[int]] = {"load": [], "store": [], "ds": [], "km": []}

    def earliest(self, cost: _Cost, time: int) -> int:
        """When an instruction could issue, were its pipe free."""
        for code in cost.reads:
            if self.ready[code] > time:
                time = self.ready[code]
        for counter, limit in cost.limits:
            completions = self.completions[counter]
            if len(completions) > limit:
                time = max(time, completions[-1 - limit])
        return time


@dataclass
class Timing:
    cycles: int
    spent: Counter[Step]  # the waves' cycles, each charged to the instruction that its wave was waiting to issue


def estimate(workgroups: list[list[list[Step]]], chip: Chip, wave_size: int, occupancy: int) -> Timing:
    """`workgroups` holds what each wave executed. A workgroup starts when all of it fits, or when the SIMD is empty."""
    return _Simd(workgroups, chip, wave_size, occupancy).run()


class _Simd:
    def __init__(self, workgroups: list[list[list[Step]]], chip: Chip, wave_size: int, occupancy: int) -> None:
        steps = {step for traces in workgroups for trace in traces for step in trace}
        self.costs = {step: _Cost(step, chip, wave_size) for step in steps}
        self.waiting = deque(workgroups)
        self.occupancy = occupancy
        self.resident = 0
        self.queue: list[tuple[int, int, _Replay]] = []  # by the time a wave is ready, then first come, first served
        self.tickets = 0

    def run(self) -> Timing:
        free = [0] * (_NO_PIPE + 1)
        spent: Counter[Step] = Counter()
        end = 0
        self._admit(0)
        while self.queue:
            time, _, wave = heapq.heappop(self.queue)
            step = wave.trace[wave.position]
            cost = self.costs[step]
            time = max(time, free[cost.pipe])
            free[cost.pipe] = time + cost.busy
            spent[step] += time - wave.last_issue
            wave.last_issue = time
            done = time + cost.latency
            for code in cost.writes:
                wave.ready[code] = max(wave.ready[code], done)
            for counter in cost.counters:
                completions = wave.completions[counter]
                completions.append(max(done, completions[-1]) if completions else done)
            wave.position += 1
            if wave.position == len(wave.trace):
                end = max(end, time + 1)
                wave.group.running -= 1
                self.resident -= 1
                self._release(wave.group, time + 1)
                self._admit(time + 1)
            elif cost.is_barrier:
                wave.group.at_barrier.append(wave)
                self._release(wave.group, time + 1)
            else:
                self._resume(wave, time + (cost.gap if wave.trace[wave.position].address == step.end else JUMP_LATENCY))
        return Timing(end, spent)

    def _resume(self, wave: _Replay, time: int) -> None:
        self.tickets += 1
        heapq.heappush(self.queue, (wave.earliest(self.costs[wave.trace[wave.position]], time), self.tickets, wave))

    def _admit(self, time: int) -> None:
        while self.waiting and (not self.resident or self.resident + len(self.waiting[0]) <= self.occupancy):
            traces = self.waiting.popleft()
            self.resident += len(traces)
            group = _Group(len(traces))
            for trace in traces:
                self._resume(_Replay(trace, group, time), time)

    def _release(self, group: _Group, time: int) -> None:
        if len(group.at_barrier) >= group.running:
            for wave in group.at_barrier:
                self._resume(wave, time)
            group.at_barrier.clear()
