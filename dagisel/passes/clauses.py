"""Keeps a wave's neighbouring loads together, so that no other wave's come between them and evict their lines.

Short clauses have been measured to beat both long ones and none. Only loads from one address register are joined,
since others are unlikely to share a line.

    global_load_b128 v[4:7], v0, s[0:1]                      s_clause 0x1
    global_load_b128 v[8:11], v0, s[0:1] offset:16     ->    global_load_b128 v[4:7], v0, s[0:1]
                                                             global_load_b128 v[8:11], v0, s[0:1] offset:16
"""

from typing import Final

from dagisel.isa.inst import Inst
from dagisel.isa.table import ATOMIC, BVH, LOAD, SAMPLES, VMEM, Opcode
from dagisel.mir.model import IS_ASSEMBLY, MachineFunction, MachineInst

_LONGEST: Final = 4


def _is_alike(one: Opcode, other: Opcode) -> bool:
    return one.format == other.format and not (one.effects ^ other.effects) & (SAMPLES | BVH)


def form_clauses(machine: MachineFunction) -> None:
    clause = machine.subtarget.isa["s_clause"]
    for label in machine.labels:
        out: list[Inst] = []
        first: MachineInst | None = None
        length = 0
        for inst in label.insts:
            op = inst.op
            if op.unit != VMEM or op.effects & (LOAD | ATOMIC) != LOAD or op.format == "SCRATCH":
                first = None
            elif isinstance(inst, MachineInst):
                if inst.flags & IS_ASSEMBLY:
                    first = None
                elif first is None or not _is_alike(first.op, op) or first.reads != inst.reads or length == _LONGEST:
                    first, length = inst, 1
                else:
                    if length == 1:
                        out.insert(-1, MachineInst(clause, [], []).at(first))
                    out[-1 - length].fields = {"simm16": length}
                    length += 1
            out.append(inst)
        label.insts = out
