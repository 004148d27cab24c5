"""What an instruction costs wherever it stands: what it waits for, how long it runs, and what it holds up.

The sequencer has no scoreboard. Between units it waits on counters, which know nothing of registers, so a load waits
for every VALU result in flight. Within an ALU it checks nothing: an instruction waits for its operands in the pipe.
"""

import re
from typing import Final

from dagisel.isa.counters import unpack_depctr
from dagisel.isa.inst import EXEC, M0, NULL, SCC, VCC, VGPR, Inst
from dagisel.isa.table import (
    BARRIER,
    BRANCH,
    CALL,
    DOUBLE,
    ENDS,
    EXPORT,
    LDS,
    LDS_DIRECT,
    MAD64,
    SALU,
    SLOW,
    SMEM,
    TRANS,
    VALU,
    VCC_IN,
    VMEM,
    WAIT,
    WMMA,
)
from dagisel.sim.pending import COUNTERS, counters_of, limits_of
from dagisel.sim.step import Step
from dagisel.target.chips import Chip

# Kinds. A HINT takes no cycle of its own.
VECTOR, SCALAR, MEMORY, SEQUENCER, HINT = range(5)

# A wave has a clock for each register, which says when its value is ready, and these, which say when a counter is zero.
VA_VDST, VA_SDST, VA_VCC, VA_EXEC, VA_SSRC, SA_SDST, SA_EXEC, VM_VSRC, FIRST_FREE_CLOCK = range(2 * VGPR, 2 * VGPR + 9)
_DEPCTR_CLOCKS: Final = {
    "va_vdst": VA_VDST, "va_sdst": VA_SDST, "va_vcc": VA_VCC, "va_ssrc": VA_SSRC, "sa_sdst": SA_SDST,
    "vm_vsrc": VM_VSRC,
}  # fmt: skip

# From the time that a result can be used in its own ALU until its counter drops.
_VGPR_RETIRES: Final = 13
_SGPR_RETIRES: Final = 12
_SALU_RETIRES: Final = 7
# From a VALU instruction's issue until it has read its scalar sources.
_SGPR_READ: Final = 7
_VCC_READ: Final = 5
_SGPR_FETCH: Final = 2  # what a scalar instruction saves if it reads no SGPR
_WMMA_RETIRES: Final = 10
_RETIRES: Final = 3  # from the end of a vector instruction's last pass until it leaves the ALU's queue
_SGPR_BANKS: Final = 8
_SLEEP_UNIT: Final = 64
_DEALLOCATE: Final = 3  # a message


class Cost:
    __slots__ = (
        "awaits_barrier", "banked", "busy", "counters", "holds", "is_lds", "issue", "kind", "latency", "lead",
        "limits", "operands", "pause", "posts", "queued", "reads_scalars", "releases_vgprs", "signals_barrier", "step",
        "trans", "transfer", "waits",
    )  # fmt: skip

    def __init__(self, step: Step, chip: Chip, wave_size: int) -> None:
        inst, op = step.inst, step.inst.op
        self.step = step
        self.kind = SEQUENCER
        self.waits: tuple[int, ...] = ()  # the clocks that hold it back from issuing
        self.operands: tuple[int, ...] = ()  # the clocks that hold it up in its ALU, and all behind it
        self.posts: tuple[tuple[int, int], ...] = ()  # the clocks that it sets, and how long after it starts
        self.issue = 1  # cycles in which no wave issues to its unit
        self.busy = 1  # cycles in its ALU
        self.queued = 0  # cycles from its start until it leaves the ALU's queue
        self.latency = 0
        self.lead = 0  # how much sooner than usual it starts
        self.trans = 0  # cycles in the transcendental unit
        self.reads_scalars = 0  # cycles until it has
        self.banked: frozenset[int] = frozenset()  # the VGPRs that compete for banks
        self.transfer = 0  # the VGPRs that it sends to memory
        self.is_lds = op.unit in (LDS, LDS_DIRECT)
        self.pause = 0  # extra cycles before the wave's next instruction
        self.holds: tuple[tuple[int, int], ...] = ()  # of s_delay_alu: each id, and how many instructions later
        self.counters = tuple(map(COUNTERS.index, counters_of(inst, chip)))
        self.limits: tuple[tuple[int, int], ...] = ()
        self.signals_barrier = bool(op.effects & BARRIER) and op.name != "s_barrier_wait"
        self.awaits_barrier = bool(op.effects & BARRIER) and not inst.uses
        self.releases_vgprs = op.name == "s_sendmsg" and inst.fields["simm16"] == _DEALLOCATE
        if op.unit == VALU:
            self._describe_vector(chip, wave_size // 32)
        elif op.unit in (LDS, VMEM, EXPORT, LDS_DIRECT):
            self.kind, self.transfer = MEMORY, len(step.v_reads) * wave_size // 32
            self.waits = (VA_VDST, SA_EXEC) if self.is_lds else (VA_VDST, SA_EXEC, SA_SDST)
        elif op.unit == SMEM:
            self.kind, self.waits = SCALAR, (SA_SDST, VA_SDST, VA_VCC)
        elif op.effects & (BRANCH | CALL | ENDS):
            self.waits = (SA_EXEC, VA_EXEC, *_vector_writers(step.s_reads), *[SA_SDST] * bool(step.s_reads))
        elif op.unit == SALU and not op.effects & (WAIT | BARRIER):
            self._describe_scalar()
        else:
            self._describe_control(inst)

    def _describe_vector(self, chip: Chip, passes: int) -> None:
        step = self.step
        inst, op = step.inst, step.inst.op
        self.kind = VECTOR
        busy, latency = _vector_rate(inst, chip)
        if busy == 1 and len(step.s_reads) > 1 and _shares_sgpr_bank(inst):
            busy = 2
        if op.effects & WMMA or not (step.v_reads or step.v_writes):
            passes = 1
        self.busy, self.latency = busy * passes, latency + busy * (passes - 1)
        self.issue = 1 if op.effects & WMMA else self.busy
        self.queued = self.busy + (_WMMA_RETIRES if op.effects & WMMA else _RETIRES)
        if op.effects & (TRANS | DOUBLE) == TRANS:
            self.trans = 4 * passes if step.v_writes else 1
        # A lane mask is forwarded at once, and so is a WMMA's sum.
        halves = (inst, inst.partner) if inst.partner else (inst,)
        masks = {u.code for half in halves for u, s in zip(half.uses, half.op.sources) if s.is_mask}
        vectors = set(step.v_reads) - set(step.v_writes) if op.effects & WMMA else step.v_reads
        self.operands = (*(code for code in step.s_reads if code not in masks), *(VGPR + index for index in vectors))
        if busy == 1 and len(step.v_reads) > 2:
            self.banked = frozenset(step.v_reads)
        if step.s_reads:
            self.reads_scalars = _VCC_READ if set(step.s_reads) <= {VCC, VCC + 1} else _SGPR_READ
        scalars = [*step.s_writes, *(result.code for result in inst.defs if result.code == NULL)]
        self.waits = (VM_VSRC, SA_EXEC, *[SA_SDST] * any(code < EXEC for code in scalars))
        self.waits += (VA_VCC,) * bool(op.effects & VCC_IN) + (VA_EXEC,) * (op.name == "v_readfirstlane_b32")
        self.posts = (
            *((code, self.latency) for code in (*step.s_writes, *(VGPR + index for index in step.v_writes))),
            *((clock, self.latency + _SGPR_RETIRES) for clock in _vector_writers(scalars)),
            (VA_VDST, self.latency + (_VGPR_RETIRES if step.v_writes and not scalars else _SGPR_RETIRES)),
        )

    def _describe_scalar(self) -> None:
        step = self.step
        op = step.inst.op
        self.kind = SCALAR
        if any("f" in slot.type for slot in op.results + op.sources):
            self.latency = 4
        elif op.name.startswith("s_mul"):
            self.busy, self.latency = (5, 6) if op.name == "s_mul_u64" else (2, 3)
        else:
            self.busy, self.latency = 1 + _shares_sgpr_bank(step.inst), 2
        self.lead = 0 if any(code < NULL for code in step.s_reads) else _SGPR_FETCH
        self.operands = step.s_reads
        self.waits = (*_vector_writers(step.s_reads + step.s_writes), *[VA_SSRC] * any(c < NULL for c in step.s_writes))
        counters = {SA_EXEC if code | 1 == EXEC + 1 else SA_SDST for code in step.s_writes}
        self.posts = (
            *((code, self.latency) for code in step.s_writes),
            *((clock, self.latency + _SALU_RETIRES) for clock in counters),
        )

    def _describe_control(self, inst: Inst) -> None:
        value = inst.fields.get("simm16", 0)
        if inst.op.effects & WAIT:
            self.limits = tuple((COUNTERS.index(name), limit) for name, limit in limits_of(inst).items())
        match inst.op.name:
            case "s_delay_alu":
                self.kind, self.holds = HINT, ((value & 15, 0), (value >> 7 & 15, value >> 4 & 7))
            case "s_waitcnt_depctr":
                counts = unpack_depctr(value)
                self.kind, self.waits = HINT, tuple(clock for name, clock in _DEPCTR_CLOCKS.items() if not counts[name])
            case "s_nop":
                self.pause, self.waits = value & 127, (VM_VSRC,)
            case "s_sleep":
                self.pause = (value & 127) * _SLEEP_UNIT


def _vector_writers(codes: tuple[int, ...] | list[int]) -> set[int]:
    """The counters of the VALU's writes to some scalar registers."""
    special = {VCC: VA_VCC, VCC + 1: VA_VCC, EXEC: VA_EXEC, EXEC + 1: VA_EXEC}
    return {special.get(code, VA_SDST) for code in codes if code not in (SCC, M0)}


def _shares_sgpr_bank(inst: Inst) -> bool:
    """Each aligned pair of SGPRs lies in one of eight banks, which gives one source a cycle."""
    sources = zip(inst.uses, inst.op.sources)
    banks = [use.code // 2 % _SGPR_BANKS for use, slot in sources if 0 <= use.code < VCC and not slot.is_mask]
    return len(set(banks)) < len(banks)


def _vector_rate(inst: Inst, chip: Chip) -> tuple[int, int]:
    """Cycles in the ALU, and latency, in wave32."""
    op = inst.op
    if op.effects & WMMA:
        cycles = _wmma_cycles(op.name, chip)
        return cycles, cycles + 4
    if op.effects & DOUBLE:
        return 32, 40 if op.effects & TRANS else 38
    if op.effects & TRANS:
        return 1, 10 if op.results[0].takes_vgpr else 7
    if op.effects & SLOW:
        return 4, 7 if op.effects & MAD64 else 8
    if "dpp8" in inst.fields or any(slot.type == "b64" for slot in op.sources):
        return 2, 6
    return 1, 6 if op.name.startswith("v_dot") else 5


def _wmma_cycles(name: str, chip: Chip) -> int:
    """Narrower elements go faster: from four bits on gfx11, and from eight on gfx12. Sparsity halves the work."""
    *_, depth, bits = map(int, re.findall(r"\d+", name.replace("_fp8_", "_").replace("_bf8_", "_")))
    if "repeated_matrices" in chip.features:
        return 16 if bits == 4 else 32
    return max(depth * bits // (32 if "swmmac" in name else 16), 8)
