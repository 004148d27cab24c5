"""Separates instructions that the hardware does not keep apart by itself. docs/hazards.md lists the hazards."""

from functools import reduce
from operator import or_
from typing import Final, NamedTuple

from dagisel.isa.counters import pack_depctr
from dagisel.isa.inst import SCALAR, Inst, register
from dagisel.isa.table import CALL, ENDS, EXEC_OUT, LDS, PERMLANE, SALU, SMEM, TRANS, VALU, VCC_IN, VMEM, WMMA, Opcode
from dagisel.mir.causes import Cause
from dagisel.mir.flow import falls_through, rewrite_forward
from dagisel.mir.model import MachineFunction, MachineInst
from dagisel.mir.registers import EXEC_BITS, SGPR_BITS, VCC_BITS, VGPR_BITS, bits_of, noted

_RUNS_ON: Final = Opcode("runs_on", "PSEUDO", "-", "-", ENDS, "0")  # into the code that takes a shader's results
_TRANS_WINDOW: Final = 6
_NO_TRANS: Final[tuple[int, ...]] = (0,) * _TRANS_WINDOW
_FORWARDING_WINDOW: Final = 8
_EVEN: Final = sum(1 << code for code in range(0, 108, 2))


class _State(NamedTuple):
    trans: tuple[int, ...] = _NO_TRANS  # what the latest VALUs wrote, if they were TRANS
    before_exec: int = 0  # VGPRs written by recent VALUs, before a scalar write of EXEC
    recent: int = 0  # those written since
    quiet: int = 0  # how many more VALUs `before_exec` matters for
    masks: int = 0  # SGPRs that a VALU has read as a lane mask
    after_cmpx: bool = False
    matrix: int = 0  # the result of a WMMA, if that was the last VALU
    marked: int = 0  # SGPR pairs that a VALU has read
    by_salu: int = 0  # marked SGPRs with a write pending
    by_valu: int = 0


def _join(a: _State, b: _State) -> _State:
    return _State(
        tuple([x | y for x, y in zip(a.trans, b.trans)]), a.before_exec | b.before_exec,
        a.recent | b.recent, max(a.quiet, b.quiet), a.masks | b.masks, a.after_cmpx or b.after_cmpx,
        a.matrix | b.matrix, a.marked | b.marked, a.by_salu | b.by_salu, a.by_valu | b.by_valu,
    )  # fmt: skip


def fix_hazards(machine: MachineFunction) -> None:
    hazards = _Hazards(machine)
    entry = _State() if machine.is_entry else _State(masks=hazards.unknown_masks, marked=SGPR_BITS)
    runs_on = machine.is_entry and machine.has_results and falls_through(machine.labels[-1])
    if runs_on:
        machine.labels[-1].insts.append(MachineInst(_RUNS_ON, [], []))
    rewrite_forward(machine.labels, entry, hazards.transfer, _join)
    if runs_on:
        machine.labels[-1].insts.pop()


class _Hazards:
    def __init__(self, machine: MachineFunction) -> None:
        features = machine.subtarget.features
        self.isa = machine.subtarget.isa
        self.trans_use = "trans_use_hazard" in features
        self.forwarding = "partial_forwarding_hazard" in features and "wave64" in features
        self.mask_write = "mask_write_hazard" in features and "wave64" in features
        self.sgpr_read = "sgpr_read_hazard" in features
        self.unknown_masks = SGPR_BITS if self.mask_write else 0
        self.causes = machine.causes

    def _fix(self, fix: MachineInst, causes: list[Cause]) -> MachineInst:
        if self.causes is not None:
            self.causes[fix] = causes
        return fix

    def _wait(self, waits: list[tuple[str, Cause]]) -> MachineInst:
        fields = {"simm16": pack_depctr(**{name: 0 for name, _ in waits})}
        return self._fix(MachineInst(self.isa["s_waitcnt_depctr"], [], [], fields), [cause for _, cause in waits])

    def transfer(self, insts: list[Inst], state: _State) -> tuple[list[Inst], _State]:
        trans, before_exec, recent, quiet, masks, after_cmpx, matrix, marked, by_salu, by_valu = state
        none = _NO_TRANS
        any_trans = trans != none
        last_trans = -1  # the place in `trans` of the latest, if that is in this label and so on every path
        out: list[Inst] = []
        waits: list[tuple[str, Cause]] = []
        for inst in insts:
            assert isinstance(inst, MachineInst)
            unit, effects, reads, writes = inst.op.unit, inst.op.effects, inst.reads, inst.writes
            leaves = effects & (CALL | ENDS) and inst.op.name != "s_endpgm"
            if unit == VALU:
                if after_cmpx and effects & PERMLANE:
                    source = register(inst.uses[0].code)
                    move = noted(MachineInst(self.isa["v_mov_b32"], [source], [source]))
                    fixed, state = self.transfer([self._fix(move, [Cause("cmpx-permlane", inst)])], _State(trans))
                    out += fixed
                if effects & WMMA and matrix & bits_of(inst.uses[: 3 if "swmmac" in inst.op.name else 2]):
                    out.append(self._fix(MachineInst(self.isa["v_nop"], [], []), [Cause("wmma", inst, matrix & reads)]))
                if any_trans and any(written & reads for written in trans):
                    waits.append(("va_vdst", Cause("trans-use", inst, reduce(or_, trans) & reads)))
                elif reads & before_exec and reads & recent:
                    waits.append(("va_vdst", Cause("partial-forwarding", inst, reads & (before_exec | recent))))
            elif leaves and (any_trans or before_exec):
                waits.append(("va_vdst", Cause("trans-use" if any_trans else "partial-forwarding", inst)))
            if waits or unit == VMEM or unit == LDS:
                trans, any_trans, before_exec, recent, quiet = none, False, 0, 0, 0
            if self.sgpr_read:
                if unit == SMEM or inst.op.format in ("MUBUF", "MTBUF") or inst.op.is_image:
                    by_salu = by_valu = 0
                elif unit != VMEM and unit != LDS:
                    exposed = -1 if leaves else reads
                    if by_salu & exposed:
                        waits.append(("sa_sdst", Cause("sgpr-read", inst, by_salu & exposed)))
                        by_salu = 0
                    if by_valu & exposed and (unit == VALU or leaves):
                        for name, kind in (("va_vcc", VCC_BITS), ("va_sdst", ~VCC_BITS)):
                            if by_valu & exposed & kind:
                                waits.append((name, Cause("sgpr-read", inst, by_valu & exposed & kind)))
                                by_valu &= ~kind
                    if unit == VALU:
                        if scalars := reads & SGPR_BITS:
                            pairs = (scalars | scalars >> 1) & _EVEN
                            marked |= pairs | pairs << 1
                        by_valu |= writes & marked
                    else:
                        by_salu |= writes & marked
            if waits:
                out.append(self._wait(waits))
                waits = []
            out.append(inst)
            if unit == VALU:
                if self.trans_use and (any_trans or effects & TRANS):
                    if effects & TRANS and last_trans > 0:  # two of them are enough after an earlier one
                        trans = none[:last_trans] + trans[last_trans:]
                    trans = (*trans[1:], writes & VGPR_BITS if effects & TRANS else 0)
                    last_trans = _TRANS_WINDOW - 1 if effects & TRANS else last_trans - 1
                    any_trans = any(trans)
                if self.forwarding:
                    recent, quiet = recent | writes & VGPR_BITS, max(quiet - 1, 0)
                    before_exec = before_exec if quiet else 0
                after_cmpx = effects & EXEC_OUT != 0 or after_cmpx and inst.op.name == "v_nop"
                matrix = writes if effects & WMMA else 0
            elif self.forwarding and unit == SALU and writes & EXEC_BITS:
                before_exec, recent, quiet = before_exec | recent, recent if before_exec else 0, _FORWARDING_WINDOW
            if self.mask_write:
                if writes & masks and unit in (SALU, VALU) and not effects & CALL:
                    name = "sa_sdst" if unit == SALU else "va_vcc" if writes & VCC_BITS else "va_sdst"
                    out.append(self._wait([(name, Cause("mask-write", inst, writes & masks))]))
                    masks &= ~writes
                # A carry that is read and written in one register still counts as read.
                if unit == VALU and (effects & VCC_IN or inst.op.sources and inst.op.sources[-1].is_mask):
                    masks |= bits_of([use for use in inst.uses[-1:] if use.bank == SCALAR]) & SGPR_BITS
            if effects & CALL:
                marked, masks, by_salu, by_valu = SGPR_BITS, self.unknown_masks, 0, 0
        return out, _State(trans, before_exec, recent, quiet, masks, after_cmpx, matrix, marked, by_salu, by_valu)
