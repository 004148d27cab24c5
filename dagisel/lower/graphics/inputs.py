"""Which of a pixel shader's sixteen inputs the hardware provides, as llc chooses them."""

from typing import Final, NamedTuple

from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import Function, Unsupported, Value
from dagisel.ir.types import VOID

_INPUTS: Final = 16
_WEIGHTS: Final = 0x7F  # the inputs that are interpolation weights
_PERSPECTIVE_WEIGHTS: Final = 0xF
_POSITION_W: Final = 1 << 11


class PixelInputs(NamedTuple):
    enabled: int  # SPI_PS_INPUT_ENA: those that are filled in
    placed: int  # SPI_PS_INPUT_ADDR: those that have registers
    padding: int  # VGPRs before the first argument
    dropped: list[Value]  # the arguments that have no registers


def _would_hang(inputs: int) -> bool:
    return not inputs & _WEIGHTS or inputs & _POSITION_W != 0 and not inputs & _PERSPECTIVE_WEIGHTS


def _needed(function: Function) -> set[Value]:
    pending = [inst for block in function.blocks for inst in block.insts if _has_effect(inst)]
    needed = set(pending)
    for value in pending:
        fresh = [arg for arg in dict.fromkeys(value.args) if arg not in needed]
        needed.update(fresh)
        pending += fresh
    return needed


def _has_effect(inst: Value) -> bool:
    if inst.op == "intrinsic":
        return intrinsic_of(inst).effect not in ("pure", "lanes")
    return inst.type is VOID or inst.op in ("load", "call", "asm", "atomicrmw", "cmpxchg", "alloca")


def pixel_inputs(function: Function, is_final: bool) -> PixelInputs:
    """Unless they are final, the driver may enable more of those that are placed."""
    text = function.attributes.get("InitialPSInputAddr") or "0"
    try:
        asked = int(text, 0) & (1 << _INPUTS) - 1
    except ValueError:
        raise Unsupported(f'the attribute "InitialPSInputAddr"="{text}" is not a number') from None
    used = _needed(function)
    inputs = [argument for argument in function.args if "inreg" not in argument.attributes[0].words][:_INPUTS]
    enabled = sum([1 << at for at, argument in enumerate(inputs) if argument in used])
    placed = asked | enabled
    dropped = [argument for at, argument in enumerate(inputs) if not placed >> at & 1]
    is_padded = _would_hang(placed)
    enabled, placed = enabled | is_padded, placed | is_padded
    if is_final and _would_hang(enabled):
        enabled |= placed & -placed
    return PixelInputs(enabled, placed, 2 * is_padded, dropped)
