"""The registers that an allocated instruction reads and writes, as bit sets by operand code."""

from typing import Final

from dagisel.isa.inst import CONSTANT, EXEC, M0, NULL, SCC, VCC, VGPR, Inst, Operand
from dagisel.isa.table import EXEC_IN, EXEC_OUT, M0_IN, SCC_IN, SCC_OUT, SWAPS, TIED, VALU, VCC_IN, WRITES_RAY
from dagisel.mir.model import IS_ASSEMBLY, MachineInst

SCC_BIT: Final = 1 << SCC
EXEC_BITS: Final = 3 << EXEC
VCC_BITS: Final = 3 << VCC
SGPR_BITS: Final = (1 << VCC + 2) - 1  # with VCC
VGPR_BITS: Final = (1 << 256) - 1 << VGPR
_ONE_BIT: Final = [1 << code for code in range(2 * VGPR)]  # since making a long integer is slow
_IMPLICIT: Final = SCC_IN | SCC_OUT | VCC_IN | M0_IN | EXEC_IN | EXEC_OUT | TIED | SWAPS | WRITES_RAY


def bits_of(operands: list[Operand]) -> int:
    bits = 0
    for operand in operands:
        if operand.bank != CONSTANT and operand.code != NULL:
            own = _ONE_BIT[operand.code] if operand.size == 1 else (1 << operand.size) - 1 << operand.code
            bits = bits | own if bits else own
    return bits


def noted(inst: Inst) -> MachineInst:
    """Fills in `reads` and `writes`. The EXEC that every vector instruction reads is left out."""
    assert isinstance(inst, MachineInst)
    reads, writes = bits_of(inst.uses), bits_of(inst.defs)
    effects = inst.op.effects
    if effects & _IMPLICIT:
        reads |= (SCC_BIT if effects & SCC_IN else 0) | (1 << M0 if effects & M0_IN else 0)
        reads |= (EXEC_BITS if effects & EXEC_IN else 0) | (
            VCC_BITS if effects & VCC_IN and not reads & VCC_BITS else 0
        )
        writes |= (SCC_BIT if effects & SCC_OUT else 0) | (EXEC_BITS if effects & EXEC_OUT else 0)
        reads |= bits_of(inst.defs[:1]) if effects & SWAPS or effects & TIED and inst.op.unit <= VALU else 0
        writes |= bits_of(inst.uses[:1]) if effects & SWAPS else 0
        writes |= bits_of(inst.uses[2:4]) if effects & WRITES_RAY else 0
    if inst.flags & IS_ASSEMBLY and (effects & TIED or "dpp_ctrl" in inst.fields or "dpp8" in inst.fields):
        reads |= bits_of(inst.defs[:1])  # its text leaves unsaid whether the old value matters
    if inst.partner is not None:
        partner = noted(inst.partner)
        reads, writes = reads | partner.reads, writes | partner.writes
    inst.reads, inst.writes = reads, writes
    return inst
