"""A decoded instruction at its address, with the registers that it reads and writes as sets of operand codes."""

from __future__ import annotations

from typing import Final

from dagisel.isa.decode import decode
from dagisel.isa.inst import EXEC, M0, NULL, SCC, VCC, VGPR, Inst, Operand
from dagisel.isa.printer import format_inst, register_name
from dagisel.isa.table import (
    EXEC_IN,
    EXEC_OUT,
    LOAD,
    M0_IN,
    SCC_IN,
    SCC_OUT,
    SWAPS,
    TIED,
    VCC_IN,
    WRITES_RAY,
    InstructionSet,
)
from dagisel.loader.elf import Section

VGPRS: Final = (1 << 256) - 1 << VGPR
SGPRS: Final = (1 << VCC) - 1
VCC_BITS: Final = 3 << VCC
EXEC_BITS: Final = 3 << EXEC
SCC_BIT: Final = 1 << SCC
_RETURN_ADDRESS: Final = 30
_DEALLOC_VGPRS: Final = 3


def bits_of(operand: Operand) -> int:
    code = operand.code
    if code >= VGPR or (0 <= code < 128 and code != NULL):
        return (1 << operand.size) - 1 << code
    return SCC_BIT if code == SCC else 0


def first_register(bits: int) -> str:
    code = (bits & -bits).bit_length() - 1
    return "SCC" if code == SCC else register_name(code)


class Step:
    __slots__ = (
        "address", "halves", "inst", "isa", "leaves", "op", "predecessors", "reads", "runs_on", "size",
        "successors", "writes",
    )  # fmt: skip

    def __init__(self, isa: InstructionSet, section: Section, address: int, wave_size: int) -> None:
        offset = address - section.address
        inst, size = decode(isa, section.data, offset, wave_size)
        self.isa = isa
        self.address = address
        self.size = size
        self.inst = inst
        self.op = inst.op
        self.halves = [inst] if inst.partner is None else [inst, inst.partner]
        self.reads = 0  # without the EXEC that every vector instruction reads
        self.writes = 0
        self.leaves = False  # by a return, a tail call or a jump to an unknown place
        self.runs_on = False  # past the end of a shader, into the epilogue that a driver puts there
        self.successors: list[Step] = []
        self.predecessors: list[Step] = []
        for half in self.halves:
            self._add_registers(half, 1 if wave_size == 32 else 3)

    def _add_registers(self, inst: Inst, lane_mask: int) -> None:
        reads = writes = 0
        for operand in inst.uses:
            reads |= bits_of(operand)
        for operand in inst.defs:
            writes |= bits_of(operand)
        effects = inst.op.effects
        if effects:
            # A load into half of a register is tied only so that the other half survives.
            reads |= bits_of(inst.defs[0]) if effects & (TIED | LOAD) == TIED else 0
            reads |= lane_mask << VCC if effects & VCC_IN else 0
            reads |= lane_mask << EXEC if effects & EXEC_IN else 0
            reads |= 1 << M0 if effects & M0_IN else 0
            reads |= SCC_BIT if effects & SCC_IN else 0
            writes |= bits_of(inst.uses[0]) if effects & SWAPS else 0
            writes |= bits_of(inst.uses[2]) | bits_of(inst.uses[3]) if effects & WRITES_RAY else 0
            writes |= lane_mask << EXEC if effects & EXEC_OUT else 0
            writes |= SCC_BIT if effects & SCC_OUT else 0
        self.reads |= reads
        self.writes |= writes

    @property
    def immediate(self) -> int:
        return self.inst.fields.get("simm16", 0)

    @property
    def branch_target(self) -> int:
        return self.address + self.size + 4 * ((self.immediate ^ 0x8000) - 0x8000)

    @property
    def returns(self) -> bool:
        return self.leaves and self.inst.uses[0].code == _RETURN_ADDRESS

    @property
    def frees_vgprs(self) -> bool:
        return self.op.name == "s_sendmsg" and self.immediate == _DEALLOC_VGPRS

    def text(self, reference: str = "") -> str:
        return format_inst(self.inst, self.isa, reference)

    def __str__(self) -> str:
        return f"`{self.text()}` at {self.address:#x}"
