"""What a node holds beside its operands, if it is not an operation of targets/operations.txt.

| node                             | payload                                                        |
| -------------------------------- | -------------------------------------------------------------- |
| any opaque one, and `constant`   | the IR's `Value`, until legalization                           |
| load, store, atomic, fence       | `Access`, the memory operand                                   |
| symbol                           | the `Global` whose address it is                               |
| machine, relative, lanes         | `MachineOp`                                                    |
| input, set_register              | `FixedRegister`                                                |
| call, ret                        | `Transfer`                                                     |
| asm                              | `InlineAssembly`                                               |
| const                            | none: its value is `Node.bits`                                 |
| phi                              | none: its values are in `Dag.edges`                            |
| leave                            | none: each lane's last value of its operand, which a loop made |
| register, trap, token and `none` | none                                                           |
"""

from typing import NamedTuple

from dagisel.ir.model import Value
from dagisel.isa.inst import SCALAR
from dagisel.mir.access import Access


class FixedRegister(NamedTuple):
    """The register that an `input` arrives in, or that a `set_register` writes."""

    code: int


class MachineOp(NamedTuple):
    """Of a `machine` node: one instruction, whose operands are the node's."""

    name: str
    fields: dict[str, int]


class Transfer(NamedTuple):
    """Of a `call` or a `ret`: the register that each operand goes in."""

    registers: list[int]
    results: int = 0


class Constraint(NamedTuple):
    """Where one operand goes."""

    bank: int = SCALAR
    dwords: int = 0
    code: int = -1  # of a named register
    tied: int = -1  # the output whose registers an input shares
    early: bool = False
    text: str = ""  # of a constant
    high: bool = False  # it is the high half of the named VGPR

    @property
    def registers(self) -> int:
        return (1 << self.dwords) - 1 << self.code if self.code >= 0 else 0


class InlineAssembly(NamedTuple):
    """Of an `asm` node, whose operands are the inputs' dwords and whose result is the outputs'."""

    outputs: list[Constraint]
    inputs: list[Constraint]
    clobbers: int  # a bit for each operand code
    clobber_names: list[str]  # the text can name these as operands too, after the inputs


Payload = Value | Access | MachineOp | FixedRegister | Transfer | InlineAssembly | None
