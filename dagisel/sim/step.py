"""An instruction made ready to run: a closure, and the registers that it touches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, TypeAlias

from dagisel.isa.inst import EXEC, M0, NULL, SCC, VCC, VGPR, Inst, Operand
from dagisel.isa.table import EXEC_OUT, M0_IN, SCC_IN, SCC_OUT, SWAPS, TIED, VCC_IN, WAIT, WRITES_RAY, InstructionSet
from dagisel.sim.lanes import sign_extend
from dagisel.sim.wave import Registers, Wave

Execute: TypeAlias = Callable[[Registers], None]
# Returns the address to go on at, None for the next one, or YIELD to go on there after other waves have had a turn.
Act: TypeAlias = Callable[[Wave], int | None]
YIELD: Final = -1

# Bits of the MODE register.
DX10_CLAMP: Final = 1 << 8
IEEE: Final = 1 << 9
FP16_OVFL: Final = 1 << 23

_PADDING: Final = frozenset(("s_nop", "v_nop", "s_clause", "s_delay_alu", "s_waitcnt_depctr"))


@dataclass(frozen=True)
class Context:
    """What an instruction's behaviour depends on, besides the instruction."""

    isa: InstructionSet
    wave_size: int
    mode: int

    def has(self, feature: str) -> bool:
        return feature in self.isa.chip.features

    def rounding(self, width: int) -> int:
        return self.mode >> (0 if width == 32 else 2) & 3

    def flushes_inputs(self, width: int) -> bool:
        return not self.mode >> (4 if width == 32 else 6) & 1

    def flushes_results(self, width: int) -> bool:
        return not self.mode >> (5 if width == 32 else 7) & 1

    @property
    def clamps_overflow(self) -> bool:
        return bool(self.mode & FP16_OVFL)

    @property
    def ieee(self) -> bool:
        return self.has("ieee_mode") and bool(self.mode & IEEE)

    @property
    def clamps_nan(self) -> bool:
        return not self.has("ieee_mode") or bool(self.mode & DX10_CLAMP)


def do_nothing(_: Registers) -> None:
    pass


class Step:
    """An ALU instruction has `execute`, which knows nothing of marks. Any other has `act`, which sees to them."""

    __slots__ = (
        "act", "address", "end", "execute", "inst", "other_lanes", "s_kept", "s_read_set", "s_reads", "s_writes",
        "v_reads", "v_writes",
    )  # fmt: skip

    def __init__(self, inst: Inst, address: int, size: int, wave_size: int) -> None:
        self.inst = inst
        self.address = address
        self.end = address + size
        self.execute: Execute = do_nothing
        self.act: Act | None = None
        self.other_lanes = 0  # all ones if inactive lanes are read or written too
        reads: list[int] = []
        writes: list[int] = []
        for half in (inst, inst.partner) if inst.partner else (inst,):
            effects = half.op.effects
            reads += _codes(half.uses + half.defs[:1] if effects & TIED else half.uses)
            writes += _codes(half.defs + half.uses[:1] if effects & SWAPS else half.defs)
            writes += _codes(half.uses[2:4]) if effects & WRITES_RAY else []
            mask = range(wave_size // 32)
            reads += [SCC] * bool(effects & SCC_IN) + [M0] * bool(effects & M0_IN)
            reads += [VCC + word for word in mask if effects & VCC_IN]
            writes += [SCC] * bool(effects & SCC_OUT) + [EXEC + word for word in mask if effects & EXEC_OUT]
        self.s_reads = tuple({code for code in reads if code < VGPR})
        self.s_writes = tuple({code for code in writes if code < VGPR})
        self.v_reads = tuple({code - VGPR for code in reads if code >= VGPR})
        self.v_writes = tuple({code - VGPR for code in writes if code >= VGPR})
        self.s_read_set = sum([1 << code for code in self.s_reads])
        self.s_kept = ~sum([1 << code for code in self.s_writes])

    @property
    def target(self) -> int:
        """Where a branch or an s_call_b64 goes."""
        return self.end + 4 * int(sign_extend(self.inst.fields["simm16"], 16))

    def keep_destination(self) -> None:
        """Say that the instruction may leave some of its result's bits, or active lanes, as they were."""
        self.v_reads += self.v_writes

    def cross_lanes(self) -> None:
        self.other_lanes = -1
        self.keep_destination()

    @property
    def is_work(self) -> bool:
        """False for waits, nops, delays and clauses."""
        return not self.inst.op.effects & WAIT and self.inst.op.name not in _PADDING


def _codes(operands: list[Operand]) -> list[int]:
    """The registers among some operands."""
    codes: list[int] = []
    for operand in operands:
        code = operand.code
        if code >= VGPR or (0 <= code < 128 and code != NULL):
            codes += range(code, code + operand.size)
        elif code == SCC:
            codes.append(SCC)
    return codes
