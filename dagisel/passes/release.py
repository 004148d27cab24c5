"""Gives a wave's VGPRs back as it ends. Otherwise it keeps them until its stores have landed, hundreds of cycles later.

That pays only where VGPRs limit the occupancy. It is wrong while a store to scratch is in flight, and a flat store or
a callee may make one.

    global_store_b32 v0, v1, s[0:1]          global_store_b32 v0, v1, s[0:1]
    s_endpgm                           ->    s_nop 0
                                             s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)
                                             s_endpgm
"""

from typing import Final

from dagisel.isa.inst import VGPR
from dagisel.isa.table import ATOMIC, CALL, STORE, VMEM
from dagisel.mir.model import MachineFunction, MachineInst
from dagisel.passes.resources import used_registers, waves_for_lds
from dagisel.target.chips import MAX_WAVES_PER_SIMD

_DEALLOC_VGPRS: Final = 3  # a message


def release_vgprs(machine: MachineFunction) -> None:
    subtarget = machine.subtarget
    if not machine.is_kernel or machine.has_assembly or machine.frame.size or machine.frame.is_dynamic:
        return
    waves = subtarget.chip.waves_for_vgprs((used_registers(machine) >> VGPR).bit_length(), subtarget.wave_size)
    if waves >= min(waves_for_lds(machine), MAX_WAVES_PER_SIMD):
        return
    ops = {inst.op for label in machine.labels for inst in label.insts}
    formats = {op.format for op in ops if op.unit == VMEM and op.effects & (STORE | ATOMIC)}
    if not formats or formats & {"SCRATCH", "FLAT"} or any(op.effects & CALL for op in ops):
        return
    for label in machine.labels:
        if label.insts and label.insts[-1].op.name == "s_endpgm":
            steps = (("s_nop", 0), ("s_sendmsg", _DEALLOC_VGPRS))
            label.insts[-1:-1] = [MachineInst(subtarget.isa[name], [], [], {"simm16": value}) for name, value in steps]
