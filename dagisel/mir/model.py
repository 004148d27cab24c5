"""Machine IR (docs/machine-ir.md). It holds all that the passes after selection need, and points into nothing else.

Every value is one dword, a `Temp`. An operand of several dwords is a `Group` of them, which the allocator brings
together. Allocation fills in each one's `code`, so instructions need no rewriting.
"""

from __future__ import annotations

from typing import Final

from dagisel.emit.program import Symbol
from dagisel.ir.debug import SourceFrame
from dagisel.ir.model import KERNEL_CONVENTIONS, is_entry_convention
from dagisel.isa.inst import NO_FIELDS, UNASSIGNED, VECTOR, Inst, Label, Operand
from dagisel.isa.table import (
    ATOMIC,
    BARRIER,
    CALL,
    CONTROL,
    INVALIDATE,
    LOAD,
    MESSAGE,
    MODE_OUT,
    NEEDS_LANES,
    PSEUDO,
    SCC_IN,
    STORE,
    WAIT,
    WRITEBACK,
    Opcode,
)
from dagisel.mir.abi import ARGUMENT_VGPRS, CALLEE_SAVED_VGPRS, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER
from dagisel.mir.access import Access
from dagisel.mir.causes import Cause, Causes
from dagisel.mir.location import Location
from dagisel.target.subtarget import Subtarget

# Parallel moves: `inputs` from the registers in `moves` to its results, `outputs` from its operands to the registers
# in `moves`, and `edge` from its operands to the phis in `moves`.
INPUTS: Final = Opcode("inputs", "PSEUDO", "-", "-", 0, "0")
OUTPUTS: Final = Opcode("outputs", "PSEUDO", "-", "-", 0, "0")
EDGE: Final = Opcode("edge", "PSEUDO", "-", "-", 0, "0")
# A block's last instruction until `exec`. The first of its successors is for SCC set, or for the lanes in the mask.
JUMP: Final = Opcode("jump", "PSEUDO", "-", "-", 0, "0")
BRANCH_SCC: Final = Opcode("branch_scc", "PSEUDO", "-", "-", SCC_IN, "0")
BRANCH_LANES: Final = Opcode("branch_lanes", "PSEUDO", "-", "m", 0, "0")
TERMINATORS: Final = (JUMP, BRANCH_SCC, BRANCH_LANES)
# No access or other effect moves across it. With a memory operand, `memory-model` gives it its waits.
FENCE: Final = Opcode("fence", "PSEUDO", "-", "-", 0, "0")
# The field "slot" is the first dword of the frame for VGPRs, and a lane of `lane_vgprs` for an SGPR.
SPILL: Final = Opcode("spill", "PSEUDO", "-", "-", 0, "0")
RELOAD: Final = Opcode("reload", "PSEUDO", "-", "-", 0, "0")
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

# The flags of an instruction.
GLUED: Final = 1  # the scheduler keeps it straight after the one before
ORDERED: Final = 2  # it has an effect that its row does not show
IS_SPILL: Final = 4
IS_RELOAD: Final = 8
IS_COPY: Final = 16  # it only brings a value to the register or the bank where it is wanted
IS_ASSEMBLY: Final = 32  # the user wrote it
MASKED: Final = 64  # an access whose last two sources are the lanes that make it, and a copy of EXEC
EXACT: Final = 128  # it runs for the live lanes alone, and not for the helpers
QUADS: Final = 256  # it runs for every lane of each quad that has one on
WAVE: Final = 512  # it runs for every lane

NO_OPERANDS: Final[list[Operand]] = []
_KEEPS_ORDER: Final = WAIT | BARRIER | CALL | MESSAGE | INVALIDATE | WRITEBACK | ATOMIC


class Temp(Operand):
    __slots__ = ("number",)

    def __init__(self, bank: int, number: int) -> None:
        self.bank = bank
        self.code = UNASSIGNED
        self.size = 1
        self.value = 0
        self.number = number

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
    __slots__ = ("access", "flags", "location", "moves", "reads", "reason", "tied", "writes")

    def __init__(
        self, op: Opcode, defs: list[Operand], uses: list[Operand], fields: dict[str, int] = NO_FIELDS, flags: int = 0
    ) -> None:
        self.op = op
        self.defs = defs
        self.uses = uses
        self.fields = fields
        self.target = None
        self.partner = None
        self.flags = flags
        self.access: Access | None = None
        self.location: Location | None = None
        self.reason = ""  # the rule that made it; in a compilation that is watched, failing that, the pass
        self.tied = -1  # the operand that must be in the first result's registers
        self.moves = NO_OPERANDS
        self.reads = 0  # from `frame` on: its registers, a bit for each operand code
        self.writes = 0

    def phis(self) -> list[Temp]:
        return temps_in(self.moves)

    def at(self, other: MachineInst) -> MachineInst:
        """Takes the other's place in the program as its own."""
        self.location = other.location
        return self

    def stands_for(self, other: MachineInst) -> MachineInst:
        """Takes over the reason for the other too."""
        self.location, self.reason = other.location, other.reason
        return self


def machine_inst(written: Inst, flags: int = 0) -> MachineInst:
    """Of one that the assembler made."""
    inst = MachineInst(written.op, written.defs, written.uses, written.fields, flags)
    inst.partner = written.partner and machine_inst(written.partner, flags)
    return inst


def keeps_order(inst: MachineInst) -> bool:
    """Whether it stays in order with every access, and with all others of its kind."""
    op = inst.op
    if inst.flags & ORDERED or op.effects & _KEEPS_ORDER or op.unit == PSEUDO:
        return True
    if op.effects & (LOAD | STORE):
        return inst.access is None or not inst.access.is_simple
    return op.unit == CONTROL and not op.effects & MODE_OUT or op.format == "SOPK" and "etreg" in op.name


def is_tail_call(inst: Inst) -> bool:
    """A call that is handed a return address does not come back, so nothing reaches the code after it."""
    return inst.op is CALL_SITE and any(use.code == RETURN_ADDRESS for use in inst.uses)


class MachineBlock:
    """Each label is straight-line code, with branches only at its end.

    Selection leaves one label. From `exec` on, the first is the head, which sets EXEC; the second is the body; and the
    rest are the tail, which leaves the block.
    """

    __slots__ = ("diverges", "index", "labels", "loop_last", "phis", "succs")

    def __init__(self, index: int, entry: Label) -> None:
        self.index = index
        self.labels = [entry]
        self.phis: list[Temp] = []
        self.succs: list[int] = []  # where lanes go next; the wave itself follows the branches
        self.diverges = False  # from `exec` on: its lanes may go different ways
        self.loop_last = -1  # of a loop's header: the latch


class Frame:
    """A function's private memory: stack arguments, then allocas, then spills."""

    def __init__(self, is_entry: bool) -> None:
        self.is_entry = is_entry
        self.has_calls = False  # that come back
        self.kept_sgprs = -1  # by every such call
        # Registers that a result takes, if more than the arguments may: its own, and the largest of a callee's.
        self.own_results = 0
        self.call_results = 0
        self.is_dynamic = False
        self.size = 0
        self.outgoing = 0  # the most that a call's arguments take, past the frame's end

    @property
    def moves_stack(self) -> bool:
        return self.has_calls or self.is_dynamic

    @property
    def base(self) -> int:
        """The register that holds its address, or -1: an entry function's frame starts at address zero."""
        return -1 if self.is_entry else FRAME_POINTER if self.moves_stack else STACK_POINTER

    def kept_in(self, bank: int) -> int:
        """The registers of a bank that survive every call, a bit for each number."""
        return CALLEE_SAVED_VGPRS & -(1 << self.call_results) if bank else self.kept_sgprs

    def note_results(self, count: int, is_own: bool) -> None:
        if count > ARGUMENT_VGPRS.bit_length() and is_own:
            self.own_results = count
        elif count > ARGUMENT_VGPRS.bit_length():
            self.call_results = max(self.call_results, count)

    def lasting_vgprs(self) -> int:
        """Those that keep their lanes through calls, and are clear of a called function's arguments and results."""
        lasting = self.kept_in(VECTOR) if self.has_calls else -1 if self.is_entry else ~ARGUMENT_VGPRS
        return lasting & -(1 << self.own_results)

    def reserve(self, size: int, align: int) -> int:
        self.size += -self.size % align + size
        return self.size - size


class Launch:
    """What a kernel or a shader is started with."""

    def __init__(self) -> None:
        self.arguments: list[dict[str, int | str | bool]] = []  # as the metadata has them
        self.kernarg_bytes = 0
        self.kernarg_align = 4
        self.lds_bytes = 0
        self.lds_reach = 0  # if the launch adds LDS: a bound on all that the code can address
        self.user_sgprs = ["kernarg_segment_ptr"]
        self.workgroup_ids = ["x"]
        self.workitem_ids = 0  # 0, 1 or 2 for x, xy or xyz
        self.uniform_workgroups = False
        self.input_registers = [0, 0]  # of a shader: the SGPRs and the VGPRs that the hardware fills
        self.pixel_inputs = [0, 0]  # those that are enabled, and those that have registers
        self.properties: dict[str, object] = {}  # the metadata's other entries, which no pass reads


class MachineFunction:
    def __init__(self, symbol: Symbol, convention: str, subtarget: Subtarget, frame: Frame) -> None:
        self.symbol = symbol
        self.convention = convention
        self.is_kernel = convention in KERNEL_CONVENTIONS
        self.is_entry = is_entry_convention(convention)
        self.subtarget = subtarget
        self.frame = frame
        self.launch = Launch()
        self.source: SourceFrame | None = None  # if it has debug information
        self.has_results = False
        self.callees: list[str] = []  # those of this module that it calls by name
        self.calls_unknown = False
        self.address_taken = False
        self.blocks: list[MachineBlock] = []
        self.labels: list[Label] = []  # the code from `moves` on, in place of the blocks
        self.label_names: dict[Label, str] = {}  # of the IR blocks that they start
        self.causes: Causes | None = None  # a view sets it, to watch
        self.lane_causes: dict[Inst, Cause] = {}  # likewise: why each instruction runs for the lanes that it does
        self.is_graphics = False  # it may have exports, helper lanes, kills or whole-wave code
        self.wide_vgprs = 0  # those that hold values for lanes that are off, a bit for each operand code
        self.temp_count = 0
        self.label_count = 0
        self.spills = [0, 0]  # by bank
        self.lane_vgprs: list[int] = []  # their lanes hold SGPRs: spills, and from `first_save_lane` on `saved_sgprs`
        self.first_save_lane = 0
        self.saved_sgprs: list[int] = []  # for the caller
        self.has_assembly = False
        self.named = 0  # the registers that inline assembly names or clobbers
        self.used = 0  # registers, a bit for each operand code
        self.unsaved = 0  # callee-saved registers that none of its callers needs
        self.needed_across_calls = -1  # known only while its callees are being allocated

    def all_labels(self) -> list[Label]:
        return self.labels or [label for block in self.blocks for label in block.labels]

    def instructions(self) -> list[MachineInst]:
        return [inst for label in self.all_labels() for inst in label.insts if isinstance(inst, MachineInst)]

    def give_reason(self, reason: str) -> None:
        """To each instruction that has none."""
        for inst in self.instructions():
            inst.reason = inst.reason or reason
            if isinstance(inst.partner, MachineInst):
                inst.partner.reason = inst.partner.reason or reason

    def temp(self, bank: int) -> Temp:
        self.temp_count += 1
        return Temp(bank, self.temp_count)

    def label(self) -> Label:
        self.label_count += 1
        return Label(self.label_count - 1)
