"""Machine instructions and their operands, as the compiler makes them and the decoder finds them."""

from __future__ import annotations

from typing import Final

from dagisel.isa.table import Opcode

# Operand codes are the hardware's 9-bit source codes: s0 is 0, v0 is 256.
VCC: Final = 106
TTMP: Final = 108
NULL: Final = 124
M0: Final = 125
EXEC: Final = 126
SHARED_BASE: Final = 235
PRIVATE_BASE: Final = 237
SCC: Final = 253
LITERAL: Final = 255
VGPR: Final = 256
UNASSIGNED: Final = -1
OFF: Final = -2  # an address operand that the addressing mode leaves out

# Banks.
SCALAR: Final = 0
VECTOR: Final = 1
CONSTANT: Final = 2


class Operand:
    """`size` registers from `code` up, an inline constant, or a literal whose 32 bits are `value`."""

    __slots__ = ("bank", "code", "size", "value")

    def __init__(self, bank: int, code: int, size: int = 1, value: int = 0) -> None:
        self.bank = bank
        self.code = code
        self.size = size
        self.value = value


class Address(Operand):
    """A literal holding half of the distance from the end of the last s_getpc_b64 to `target`, plus `value`.

    With `got`, the distance is to the symbol's entry in the global offset table.
    """

    __slots__ = ("got", "high", "target")

    def __init__(self, target: str | Label, high: bool, got: bool = False, value: int = 0) -> None:
        super().__init__(CONSTANT, LITERAL, 1, value)
        self.target = target
        self.high = high
        self.got = got


def register(code: int, size: int = 1) -> Operand:
    return Operand(VECTOR if code >= VGPR else SCALAR, code, size)


NO_ADDRESS: Final = Operand(CONSTANT, OFF, 0)
NO_FIELDS: Final[dict[str, int]] = {}


class Inst:
    """One instruction. `defs` and `uses` follow the row's results and sources; any further ones are not encoded.

    `fields` holds the encoding's other fields by name, as raw numbers; one that is absent has its neutral value.
    It may be shared, so replace it and never change it. The names:

        SOPP, SOPK   simm16, which also holds the message of s_sendmsg_rtn
        VALU         neg, abs, op_sel (a bit for each source; op_sel bit 3 is the result), clamp, omod;
                     in VOP3P also neg_hi and op_sel_hi (absent: all ones, but zero on v_fma_mix*,
                     where neg_hi means abs); e64 keeps a VOP1, VOP2 or VOPC row in its VOP3 form
        DPP          dpp_ctrl, row_mask, bank_mask, bound_ctrl, fi; or dpp8, fi
        memory       offset (signed); glc, slc, dlc on gfx11; th, scope on gfx12; length on s_prefetch*
        DS           offset, or offset0 and offset1
        buffer       offen, idxen, tfe, format
        image        dmask, dim, unorm, r128, a16, d16, tfe, lwe; isa/images.py has the operands' widths
        VINTERP      neg, op_sel, clamp, wait_exp
        LDSDIR       attribute (four times its number, plus the channel), wait_va_vdst; wait_vm_vsrc on gfx12
        EXP          target, done, row_en; a source that is off is not enabled

    A VOPD instruction is its X half, with the Y half in `partner`.
    """

    __slots__ = ("defs", "fields", "op", "partner", "target", "uses")

    def __init__(
        self, op: Opcode, defs: list[Operand], uses: list[Operand], fields: dict[str, int] = NO_FIELDS
    ) -> None:
        self.op = op
        self.defs = defs
        self.uses = uses
        self.fields = fields
        self.target: Label | None = None  # of a branch that the compiler made; a decoded one has simm16
        self.partner: Inst | None = None


class Label:
    """A run of instructions that branches can name."""

    __slots__ = ("index", "insts")

    def __init__(self, index: int) -> None:
        self.index = index  # unique in its function
        self.insts: list[Inst] = []
