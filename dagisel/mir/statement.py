"""A statement of inline assembly as one instruction, which it stays until its operands have registers."""

import re
from functools import lru_cache
from typing import Final

from dagisel.isa.inst import VGPR, Operand
from dagisel.isa.table import CALL, COMMUTES, MODE_IN, NEEDS_LANES, SLOW, TIED, TRANS, VALU, InstructionSet, Opcode
from dagisel.mir.abi import FRAME_POINTER, SCRATCH_SGPRS, STACK_POINTER
from dagisel.mir.model import Frame, MachineInst

# Like a call, it may change SCC and memory, and nothing moves across it.
ASSEMBLY: Final = Opcode("assembly", "PSEUDO", "-", "-", CALL | NEEDS_LANES, "0")
_ONE_INSTRUCTION: Final = r"\s*(v_\w+?)(?:_e32|_e64)?\s+\$0(?:\s*,\s*[$-]?\d\w*)+[\s;]*"
_HARMLESS: Final = COMMUTES | MODE_IN | SLOW | TIED | TRANS


class Statement(MachineInst):
    """Operands in named registers get there by parallel moves on either side, as a call's do."""

    __slots__ = ("early", "places", "taken_after", "taken_before", "text", "ties")

    def __init__(self, text: str) -> None:
        super().__init__(ASSEMBLY, [], [])
        self.text = text
        self.places: list[str | int] = []  # of $0, $1...: a constant's text, a use's position, or a def's complement
        self.ties: dict[int, int] = {}  # a use that must be in a def's registers, both by position
        self.early: list[int] = []  # the defs that are written before every use has been read
        # The registers that no temp may hold as it starts and as it ends, a bit for each operand code.
        self.taken_before = 0
        self.taken_after = 0

    def early_results(self) -> list[Operand]:
        return [self.defs[at] for at in self.early]

    def arithmetic(self, isa: InstructionSet) -> Opcode | None:
        """Its instruction, if that only works out one VGPR operand from the others, and it clobbers nothing."""
        if self.taken_before | self.taken_after or "memory" in self.places or len(self.defs) != 1:
            return None
        return _arithmetic(self.text, isa)


@lru_cache(maxsize=256)
def _arithmetic(text: str, isa: InstructionSet) -> Opcode | None:
    written = re.fullmatch(_ONE_INSTRUCTION, text.lower())
    op = isa.get(written[1]) if written else None
    if op is None or op.unit != VALU or op.effects & ~_HARMLESS or any(slot.is_mask for slot in op.sources):
        return None
    return op if [slot.kind for slot in op.results] == ["v"] else None


def stand_ins(frame: Frame, taken: int) -> dict[int, int]:
    """For each register of the stack that a statement takes, the one that holds its operand outside the text.

    The two change places just before the text and just after, so that spills and reloads always find the stack.
    """
    stack = [STACK_POINTER, FRAME_POINTER] if frame.moves_stack else [frame.base] if frame.base >= 0 else []
    return {code: SCRATCH_SGPRS + code - STACK_POINTER for code in stack if taken >> code & 1}


def in_bank(registers: int, bank: int) -> int:
    """The part of a set of registers that is in one bank, counted from that bank's first."""
    return registers >> VGPR if bank else registers & (1 << VGPR) - 1
