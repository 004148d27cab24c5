"""Machine code before registers are assigned.

Every value is one dword, a `Temp`. An operand of several dwords is a `Group` of them, which the allocator brings
together. Allocation fills in each one's `code`, so instructions need no rewriting.
"""

from __future__ import annotations

from typing import Final

from dagisel.ir.model import Function, Value, convention_in
from dagisel.isa.inst import NO_FIELDS, UNASSIGNED, Inst, Label, Operand
from dagisel.isa.table import CALL, NEEDS_LANES, Opcode
from dagisel.mir.abi import (
    FRAME_POINTER,
    RETURN_ADDRESS,
    STACK_POINTER,
    preserved_sgprs,
)
from dagisel.target.subtarget import Subtarget

# Parallel moves: `inputs` from the registers in `moves` to its results, `outputs` from its operands to the registers
# in `moves`, and `edge` from its operands to the phis in `moves`.
INPUTS: Final = Opcode("inputs", "PSEUDO", "-", "-", 0, "0")
OUTPUTS: Final = Opcode("outputs", "PSEUDO", "-", "-", 0, "0")
EDGE: Final = Opcode("edge", "PSEUDO", "-", "-", 0, "0")
# A call's slot in the allocator: only callee-saved registers live across it. Its target is in SCRATCH_SGPRS.
CALL_SITE: Final = Opcode("call", "PSEUDO", "-", "-", CALL | NEEDS_LANES, "0")
RETURN: Final = Opcode("return", "PSEUDO", "-", "-", NEEDS_LANES, "0")
TRAP: Final = Opcode("trap", "PSEUDO", "-", "-", NEEDS_LANES, "0")
# The memory model's wait, for the counters in the field "counters". Those known to be zero are left out.
ORDER: Final = Opcode("order", "PSEUDO", "-", "-", 0, "0")
LOADS: Final = 1
STORES: Final = 2
LDS_ACCESSES: Final = 4
SCALAR_LOADS: Final = 8
SYSTEM: Final = 3  # the widest scope of an access


NO_OPERANDS: Final[list[Operand]] = []
NO_RANGES: Final[list[int]] = []


class Temp(Operand):
    __slots__ = ("block", "end", "fixed", "hint", "lane", "like", "number", "ranges", "start", "unit", "web")

    def __init__(self, bank: int, number: int) -> None:
        self.bank = bank
        self.code = UNASSIGNED
        self.size = 1
        self.value = 0
        self.number = number
        self.hint = -1  # a register that would save a move or a longer encoding
        self.like: Temp | None = None  # a temp whose register would
        self.fixed = False  # it must have its hint, and lives too briefly for another to be in the way
        # For the scheduler.
        self.unit: object = None
        # For the allocator.
        self.start = -1
        self.end = -1
        self.block = -1
        self.ranges = NO_RANGES
        self.web: object = None
        self.lane = 0

    def __repr__(self) -> str:
        return f"%{'sv'[self.bank]}{self.number}"


class Group(Operand):
    __slots__ = ("parts",)

    def __init__(self, parts: list[Temp]) -> None:
        self.bank = parts[0].bank
        self.code = UNASSIGNED
        self.size = len(parts)
        self.value = 0
        self.parts = parts

    def __repr__(self) -> str:
        return repr(self.parts)


def temps_in(operands: list[Operand]) -> list[Temp]:
    temps = []
    for operand in operands:
        if isinstance(operand, Temp):
            temps.append(operand)
        elif isinstance(operand, Group):
            temps += operand.parts
    return temps


class MachineInst(Inst):
    __slots__ = ("moves", "reads", "tied", "writes")

    def __init__(
        self, op: Opcode, defs: list[Operand], uses: list[Operand], fields: dict[str, int] = NO_FIELDS
    ) -> None:
        self.op = op
        self.defs = defs
        self.uses = uses
        self.fields = fields
        self.target = None
        self.partner = None
        self.origin = None
        self.tied = -1  # the operand that must be in the first result's registers
        self.moves = NO_OPERANDS
        self.reads = 0  # after allocation: its registers, a bit for each operand code
        self.writes = 0


class MachineBlock:
    """The code of an IR block. Each label is straight-line code, with branches only at its end."""

    __slots__ = ("index", "labels", "loop_last", "phis", "succs", "tail_start")

    def __init__(self, index: int, entry: Label) -> None:
        self.index = index
        self.labels = [entry]
        self.tail_start = 0  # just after selection: the labels from here on are the terminator's code
        self.phis: list[Temp] = []
        self.succs: list[int] = []  # where lanes go next; the wave itself follows the branches
        self.loop_last = -1  # of a loop's header: the latch


def is_tail_call(inst: Inst) -> bool:
    """A call that is handed a return address does not come back, so nothing reaches the code after it."""
    return inst.op is CALL_SITE and any(use.code == RETURN_ADDRESS for use in inst.uses)


class Frame:
    """A function's private memory: stack arguments, then allocas, then spills."""

    def __init__(self, function: Function, tail_calls: tuple[Value, ...] = ()) -> None:
        self.tail_calls = tail_calls  # these are jumps
        self.has_calls = False  # that come back
        self.kept_sgprs = -1  # by every such call
        for block in function.blocks if "call" in function.ops else ():
            for inst in block.insts:
                if inst.op == "call" and inst not in tail_calls:
                    self.has_calls = True
                    convention = convention_in(inst.attributes[0].words)
                    self.kept_sgprs &= preserved_sgprs(convention) & -(1 << RETURN_ADDRESS)  # the rest take arguments
        self.is_dynamic = function.grows_stack
        self.moves_stack = self.has_calls or self.is_dynamic
        # An entry function's frame starts at address zero.
        self.base = -1 if function.is_entry else FRAME_POINTER if self.moves_stack else STACK_POINTER
        self.size = 0
        self.outgoing = 0  # the most that a call's arguments take, past the frame's end

    def reserve(self, size: int, align: int) -> int:
        self.size += -self.size % align + size
        return self.size - size


class MachineFunction:
    def __init__(self, function: Function, subtarget: Subtarget, frame: Frame) -> None:
        self.function = function
        self.subtarget = subtarget
        self.frame = frame
        self.blocks: list[MachineBlock] = []
        self.labels: list[Label] = []  # the code, once blocks no longer matter
        self.temp_count = 0
        self.label_count = 0
        self.spills = [0, 0]  # by bank
        self.lane_vgprs: list[int] = []  # their lanes hold SGPRs: spills, and from `first_save_lane` on `saved_sgprs`
        self.first_save_lane = 0
        self.saved_sgprs: list[int] = []  # for the caller
        self.named = 0  # the registers that inline assembly names or clobbers
        self.used = 0  # registers, a bit for each operand code

    def temp(self, bank: int) -> Temp:
        self.temp_count += 1
        return Temp(bank, self.temp_count)

    def label(self) -> Label:
        self.label_count += 1
        return Label(self.label_count - 1)
