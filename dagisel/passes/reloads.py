"""Gathers the accesses of spills once registers are known, so that their latencies overlap and neighbours merge."""

from typing import Final

from dagisel.isa.inst import Inst, Operand, register
from dagisel.isa.table import CALL, INVALIDATE, LDS, SALU, VALU, VMEM
from dagisel.mir.abi import SCRATCH_SGPRS
from dagisel.mir.model import IS_RELOAD, IS_SPILL, MachineFunction, MachineInst
from dagisel.mir.registers import EXEC_BITS, noted

_FURTHEST_RISE: Final = 48
_MOST_DWORDS: Final = 4


def gather_spill_accesses(machine: MachineFunction) -> None:
    if not any(machine.spills):
        return
    for label in machine.labels:
        out: list[MachineInst] = []
        for inst in label.insts:
            assert isinstance(inst, MachineInst)
            if inst.flags & IS_RELOAD and inst.op.name == "v_readlane_b32":
                out.insert(_place_of_lane_reload(out, inst), inst)
                continue
            if not _is_spill_access(inst):
                out.append(inst)
                continue
            place = len(out)
            while inst.defs and place > max(len(out) - _FURTHEST_RISE, 0) and not _must_precede(out[place - 1], inst):
                place -= 1
            if not (place and _merge(machine, out[place - 1], inst)):
                out.insert(place, inst)
        label.insts = list(out)


def _place_of_lane_reload(out: list[MachineInst], reload: MachineInst) -> int:
    """A scalar instruction waits for every SGPR that the vector unit has yet to write, so these go in runs."""
    floor = max(len(out) - _FURTHEST_RISE, 0)
    place = len(out)
    while place > floor and not _must_precede(out[place - 1], reload):
        place -= 1
    for at in range(place, len(out)):
        if out[at].flags & IS_RELOAD and out[at].op is reload.op:
            return at + 1
    while place < len(out) and out[place].op.unit != VALU:
        place += 1
    return place


def _is_spill_access(inst: MachineInst) -> bool:
    return inst.flags & (IS_SPILL | IS_RELOAD) != 0 and inst.op.format == "SCRATCH"


def _data(access: Inst) -> Operand:
    return access.defs[0] if access.defs else access.uses[1]


def _must_precede(earlier: MachineInst, reload: MachineInst) -> bool:
    op = earlier.op
    if (earlier.reads | earlier.writes) & reload.writes or earlier.writes & (reload.reads | EXEC_BITS):
        return True
    if _is_spill_access(earlier) and _is_spill_access(reload):
        if earlier.defs:  # loads return in order, so the one needed first stays first
            return True
        distance = reload.fields.get("offset", 0) - earlier.fields.get("offset", 0)
        return (
            earlier.uses[-1].code != reload.uses[-1].code
            or -4 * _data(reload).size < distance < 4 * _data(earlier).size
        )
    return op.unit not in (SALU, VALU, VMEM, LDS) or op.effects & (CALL | INVALIDATE) != 0


def _merge(machine: MachineFunction, first: MachineInst, second: MachineInst) -> bool:
    if (
        not _is_spill_access(first)
        or bool(first.defs) != bool(second.defs)
        or first.uses[-1].code != second.uses[-1].code
    ):
        return False
    data = _data(first)
    follows = (
        _data(second).code == data.code + data.size
        and second.fields.get("offset", 0) == first.fields.get("offset", 0) + 4 * data.size
    )
    if not follows or data.size + _data(second).size > _MOST_DWORDS or first.uses[-1].code == SCRATCH_SGPRS:
        return False
    wider = register(data.code, data.size + _data(second).size)
    first.op = machine.subtarget.isa[f"scratch_{'load' if first.defs else 'store'}_b{32 * wider.size}"]
    first.defs, first.uses = ([wider], first.uses) if first.defs else ([], [first.uses[0], wider, first.uses[2]])
    noted(first)
    return True
