"""Tells the sequencer which instructions would wait for an operand.

The sequencer checks no ALU operands. An instruction that comes too soon waits inside the ALU, and every wave's
instructions wait behind it. After a hint only its own wave waits, and the others go on.

    v_add_f32 v1, v0, v0         v_add_f32 v1, v0, v0
    v_mul_f32 v2, v1, v1    ->   s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_1)
    v_sub_f32 v3, v2, v0         v_mul_f32 v2, v1, v1
                                 v_sub_f32 v3, v2, v0

No result depends on a hint. A taken branch lasts long enough for all but the slowest results, so only the path that
falls through is followed.
"""

from typing import Final

from dagisel.isa.costs import costs_of
from dagisel.isa.counters import unpack_depctr
from dagisel.isa.inst import Inst
from dagisel.isa.syntax import DELAY_FIELDS
from dagisel.isa.table import BRANCH, CALL, CONDITIONAL, DOUBLE, ENDS, LDS, SALU, TRANS, VALU, VMEM, WAIT, WMMA
from dagisel.mir.model import IS_ASSEMBLY, MachineFunction, MachineInst
from dagisel.mir.registers import SCC_BIT, SGPR_BITS, VCC_BITS, VGPR_BITS, bits_of

_IDS: Final = DELAY_FIELDS["instid0"][2]
_LAST_VALU: Final = _IDS.index("VALU_DEP_1")
_LAST_TRANS: Final = _IDS.index("TRANS32_DEP_1")
_ONE_SALU_CYCLE: Final = _IDS.index("SALU_CYCLE_1")
# How far back a hint can name an instruction, and how many cycles it can ask of the scalar ALU.
_VALU_REACH: Final = 4
_TRANS_REACH: Final = 3
_SALU_REACH: Final = 3
_SKIP_SHIFT: Final = DELAY_FIELDS["instskip"][0]
_SECOND_SHIFT: Final = DELAY_FIELDS["instid1"][0]
_LONGEST_SKIP: Final = len(DELAY_FIELDS["instskip"][2]) - 1


class _Unit:
    """The latest instructions of one ALU, last first: what each writes, and when that is ready."""

    def __init__(self, reach: int) -> None:
        self.reach = reach
        self.written: list[int] = []
        self.ready: list[int] = []
        self.idle = 0  # when all are

    def issue(self, written: int, ready: int) -> None:
        self.written.insert(0, written)
        self.ready.insert(0, ready)
        if len(self.ready) > self.reach:
            self.written.pop()
            self.ready.pop()
        if ready > self.idle:
            self.idle = ready

    def awaited(self, reads: int, now: int) -> int:
        """How far back the latest is whose result would be late, or -1."""
        if self.idle > now:
            for back, ready in enumerate(self.ready):
                if ready > now and self.written[back] & reads:
                    return back
        return -1


def insert_delays(machine: MachineFunction) -> None:
    costs, hint = costs_of(machine.subtarget.chip), machine.subtarget.isa["s_delay_alu"]
    delays = costs.delays
    passes = machine.subtarget.wave_size // 32
    vector, trans, scalar = _Unit(_VALU_REACH), _Unit(_TRANS_REACH), _Unit(_SALU_REACH)
    # Assembly with more than vector arithmetic may count its own bytes or instructions.
    written = [inst.op.unit for inst in machine.instructions() if inst.flags & IS_ASSEMBLY]
    untouched = 0 if all(unit == VALU for unit in written) else IS_ASSEMBLY
    now = 0
    settled = {"va_vcc": 0, "va_sdst": 0}  # when a wait for the vector ALU's scalar results would end
    for label in machine.labels:
        out: list[Inst] = []
        half_full = -1  # the place of a hint with room for a second
        for inst in label.insts:
            assert isinstance(inst, MachineInst)
            op = inst.op
            unit, effects = op.unit, op.effects
            if unit == VALU or unit == SALU and not effects & (WAIT | CALL | ENDS):
                ids: list[int] = []
                reads = inst.reads
                if unit == VALU:
                    reads = _awaited_by_vector(inst)
                    if (back := trans.awaited(reads, now)) >= 0:
                        ids.append(_LAST_TRANS + back)
                        now = trans.ready[back]
                    if (back := vector.awaited(reads, now)) >= 0:
                        ids.append(_LAST_VALU + back)
                        now = vector.ready[back]
                if (back := scalar.awaited(reads, now)) >= 0:
                    ids.append(_ONE_SALU_CYCLE + min(scalar.ready[back] - now, _SALU_REACH) - 1)
                    now = scalar.ready[back]
                if ids and not inst.flags & untouched:
                    skip = len(out) - half_full - 1
                    if len(ids) == 1 and half_full >= 0 and skip <= _LONGEST_SKIP:
                        first = out[half_full].fields["simm16"]
                        out[half_full].fields = {"simm16": first | skip << _SKIP_SHIFT | ids[0] << _SECOND_SHIFT}
                        half_full = -1
                    else:
                        half_full = len(out) if len(ids) == 1 else -1
                        value = ids[0] if len(ids) == 1 else ids[0] | ids[1] << _SECOND_SHIFT
                        out.append(MachineInst(hint, [], [], {"simm16": value}).at(inst))
                pipe, latency = costs.of(op)
                if unit == VALU and inst.writes & SGPR_BITS:
                    counter = "va_vcc" if inst.writes & VCC_BITS else "va_sdst"
                    settled[counter] = now + delays["valu_write_to_depctr"]
                if unit == SALU:
                    scalar.issue(inst.writes & ~SCC_BIT, now + latency)  # SCC is forwarded at once
                    now += pipe
                elif effects & (TRANS | DOUBLE) == TRANS:
                    trans.issue(inst.writes, now + latency + pipe * (passes - 1))
                    now += passes
                else:
                    vector.issue(inst.writes, now + latency + pipe * (passes - 1))
                    now += pipe * passes
            elif op.name == "s_waitcnt_depctr":
                counts = unpack_depctr(inst.fields["simm16"])
                now = max([now, *[time for counter, time in settled.items() if not counts[counter]]])
                if not counts["sa_sdst"]:
                    now = max(now, scalar.idle - costs.classes["salu"].latency + delays["salu_write_to_depctr"])
                if not counts["va_vdst"]:
                    now = max(now, vector.idle, trans.idle)
            elif unit == VMEM or unit == LDS or effects & (BRANCH | CALL | ENDS) and not effects & CONDITIONAL:
                now = max(now, vector.idle, trans.idle) + 1
            else:
                now += delays["branch_not_taken"] if effects & BRANCH else delays["wait"] if effects & WAIT else 1
            out.append(inst)
        label.insts = out


def _awaited_by_vector(inst: MachineInst) -> int:
    """A lane mask is forwarded at once, and so is a WMMA's sum."""
    op = inst.op
    if op.effects & WMMA:
        return bits_of(inst.uses[:2])
    if op.sources and op.sources[-1].is_mask or inst.partner is not None:
        return inst.reads & VGPR_BITS
    return inst.reads
