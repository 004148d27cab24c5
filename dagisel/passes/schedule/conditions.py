"""After allocation, the scalar work that ends a label moves up, clear of the branch that waits for it.

It goes to just after the last access or scalar instruction, where the vector ALU is idle anyway.

    ds_load_b32 v1, v0                 ds_load_b32 v1, v0
    v_add_f32 v2, v1, v2               s_add_i32 s0, s0, 1
    s_add_i32 s0, s0, 1          ->    s_cmp_lt_i32 s0, s1
    s_cmp_lt_i32 s0, s1                v_add_f32 v2, v1, v2
    s_cbranch_scc1 loop                s_cbranch_scc1 loop
"""

from typing import Final

from dagisel.isa.inst import Address, Inst
from dagisel.isa.table import LDS, MODE_IN, MODE_OUT, SALU, VALU, VMEM
from dagisel.mir.model import MachineFunction, MachineInst, keeps_order
from dagisel.mir.registers import EXEC_BITS

_FURTHEST_RISE: Final = 64


def raise_conditions(machine: MachineFunction) -> None:
    for label in machine.labels:
        insts = label.insts
        if len(insts) < 3 or not insts[-1].op.name.startswith("s_cbranch_scc"):
            continue
        end = start = len(insts) - 1
        reads = writes = 0
        while start and isinstance(inst := insts[start - 1], MachineInst) and _is_scalar_arithmetic(inst):
            reads, writes, start = reads | inst.reads, writes | inst.writes, start - 1
        if start < end and (place := _place(insts, start, reads, writes)) < start:
            insts[place:end] = insts[start:end] + insts[place:start]


def _is_scalar_arithmetic(inst: MachineInst) -> bool:
    if inst.op.unit != SALU or inst.op.effects & (MODE_IN | MODE_OUT) or keeps_order(inst) or inst.writes & EXEC_BITS:
        return False
    return not any(isinstance(use, Address) for use in inst.uses)


def _place(insts: list[Inst], start: int, reads: int, writes: int) -> int:
    """It passes a last burst of accesses, and then vector arithmetic."""
    place = start
    has_passed_vectors = False
    while place > max(start - _FURTHEST_RISE, 0):
        inst = insts[place - 1]
        assert isinstance(inst, MachineInst)
        unit = inst.op.unit
        if unit != VALU and (has_passed_vectors or unit not in (LDS, VMEM)) or keeps_order(inst):
            break
        if inst.writes & (reads | writes) or inst.reads & writes:
            return place if unit == VALU and not inst.writes & reads else start
        has_passed_vectors |= unit == VALU
        place -= 1
    return place if has_passed_vectors else start
