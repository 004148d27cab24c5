"""The cu-mode pass: a kernel that is bound by LDS keeps each workgroup on one compute unit.

LDS then moves about twice the bytes in a cycle, and the waves share a cache, which a barrier need not invalidate. Code
that is right across two units is right on one, so the choice can wait until the registers are counted. It is made only
if the IR and the options name no mode, the kernel calls nothing, and no fewer workgroups fit. A launch that adds LDS
is taken to add no more than the code can address.
"""

from typing import Final

from dagisel.ir.types import align_up
from dagisel.isa.inst import VGPR, Inst
from dagisel.isa.table import LDS, VALU
from dagisel.mir.model import IS_ASSEMBLY, MachineFunction, MachineInst
from dagisel.passes.memory_model import WORKGROUP
from dagisel.passes.resources import used_registers
from dagisel.target.chips import LDS_GRANULE, MAX_LDS_BYTES

_TRIPS: Final = 8  # that a loop is taken to make
_CYCLES_A_DWORD: Final = 4  # of LDS, for one SIMD of four that all want it


def choose_cu_mode(machine: MachineFunction) -> None:
    subtarget, launch = machine.subtarget, machine.launch
    if not (subtarget.mode_is_open and (launch.lds_bytes or launch.lds_reach)) or machine.frame.has_calls:
        return
    if machine.is_kernel and _is_bound_by_lds(machine) and _keeps_occupancy(machine):
        subtarget.cu_mode, subtarget.mode_is_open = True, False
        for label in machine.labels:
            label.insts = _without_workgroup_invalidates(label.insts)


def _is_bound_by_lds(machine: MachineFunction) -> bool:
    """Whether LDS is busy for at least half as long as the vector unit."""
    labels = machine.labels
    places = {label: at for at, label in enumerate(labels)}
    starts: list[int] = []  # of the loops around a label
    balance = 0
    for at in range(len(labels) - 1, -1, -1):
        insts = labels[at].insts
        starts = [start for start in starts if start <= at]
        if insts and insts[-1].target is not None and places[insts[-1].target] <= at:
            starts.append(places[insts[-1].target])
        cycles = 0
        for inst in insts:
            if inst.op.unit == LDS:
                cycles += 2 * _CYCLES_A_DWORD * sum([operand.size for operand in inst.defs + inst.uses[1:]])
            cycles -= inst.op.unit == VALU
        balance += cycles * _TRIPS ** len(starts)
    return balance > 0


def _keeps_occupancy(machine: MachineFunction) -> bool:
    """Each of the two units must hold half of the workgroups, at whatever size they are launched."""
    subtarget = machine.subtarget
    slots = subtarget.chip.waves_for_vgprs((used_registers(machine) >> VGPR).bit_length(), subtarget.wave_size)
    lds = align_up(max(machine.launch.lds_bytes, machine.launch.lds_reach), LDS_GRANULE)
    most = -(-subtarget.max_workgroup_size // subtarget.wave_size)
    for waves in [most] if subtarget.required_size else [most, *[1 << power for power in range(most.bit_length())]]:
        on_one, on_two = [min(2 * units * slots // waves, units * MAX_LDS_BYTES // lds) for units in (1, 2)]
        if machine.launch.lds_reach:  # it may be less, and then more might fit on two
            on_two = 4 * slots // waves
        if not on_one or 2 * on_one < on_two:
            return False
    return True


def _without_workgroup_invalidates(insts: list[Inst]) -> list[Inst]:
    kept = []
    is_wider = False  # an invalidate of L1 awaits that of L0
    for inst in insts:
        name = inst.op.name
        is_needless = name == "global_inv" and inst.fields.get("scope") == WORKGROUP
        if name.startswith("buffer_gl"):
            is_needless, is_wider = name == "buffer_gl0_inv" and not is_wider, name == "buffer_gl1_inv"
        if not is_needless or isinstance(inst, MachineInst) and inst.flags & IS_ASSEMBLY:
            kept.append(inst)
    return kept
