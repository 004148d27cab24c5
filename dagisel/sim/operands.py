"""Closures that read and write an instruction's operands."""

from collections.abc import Callable
from typing import Final, TypeAlias

import numpy as np

from dagisel.isa.inst import CONSTANT, EXEC, LITERAL, NULL, PRIVATE_BASE, SCC, SHARED_BASE, VGPR, Operand
from dagisel.sim.fault import Fault
from dagisel.sim.lanes import WORD, Lanes, join, sign_extend, splat
from dagisel.sim.memory import PRIVATE_APERTURE, SHARED_APERTURE
from dagisel.sim.wave import DISCARDED, Registers

ReadScalar: TypeAlias = Callable[[Registers], int]
WriteScalar: TypeAlias = Callable[[Registers, int], None]
Read: TypeAlias = Callable[[Registers], Lanes]
Write: TypeAlias = Callable[[Registers, Lanes], None]

_FIXED: Final = {
    NULL: 0,
    SHARED_BASE: SHARED_APERTURE, SHARED_BASE + 1: SHARED_APERTURE + WORD,
    PRIVATE_BASE: PRIVATE_APERTURE, PRIVATE_BASE + 1: PRIVATE_APERTURE + WORD,
}  # fmt: skip


def width_of(type: str) -> int:
    """The bits in an operand of one of the table's types."""
    return 32 if type[0] == "p" else int(type.lstrip("bf"))


def constant_of(operand: Operand, type: str, signed: bool = False) -> int | None:
    """The bits of an operand that is no register."""
    wide = operand.size == 2
    if operand.code == LITERAL and wide:
        if type == "f64":
            return operand.value << 32
        return int(sign_extend(operand.value, 32)) % (1 << 64) if signed else operand.value
    if operand.bank == CONSTANT:
        return operand.value
    if operand.code in _FIXED:
        return _FIXED[operand.code] if wide else _FIXED[operand.code] & WORD
    if 128 <= operand.code < VGPR and operand.code != SCC:
        raise Fault(f"source code {operand.code} is reserved")
    return None


def scalar_reader(operand: Operand, type: str = "", signed: bool = False) -> ReadScalar:
    """Reads 32 or 64 bits as an unsigned number. `signed` says how a literal is extended."""
    value, code = constant_of(operand, type, signed), operand.code
    if value is not None:
        return lambda r: value
    if code >= VGPR:
        raise Fault("a VGPR stands where a scalar must")
    if operand.size == 2:
        return lambda r: r.s[code] | r.s[code + 1] << 32
    return lambda r: r.s[code]


def scalar_writer(operand: Operand) -> WriteScalar:
    """Cuts any int to the operand's size."""
    code = DISCARDED if operand.code == NULL else operand.code
    if code >= 128 and code != DISCARDED:
        raise Fault(f"destination code {code} is reserved")

    def write32(r: Registers, value: int) -> None:
        r.s[code] = value & WORD

    def write64(r: Registers, value: int) -> None:
        r.s[code] = value & WORD
        r.s[code + 1] = value >> 32 & WORD

    write = write64 if operand.size == 2 else write32

    def write_exec(r: Registers, value: int) -> None:
        write(r, value)
        r.sync_exec()

    return write_exec if code | 1 == EXEC + 1 else write


def bits_reader(operand: Operand, type: str, count: int, high_half: bool = False, signed: bool = False) -> Read:
    """Reads an operand of 16, 32 or 64 bits as unsigned lanes."""
    width = width_of(type)
    shift, mask = 16 * (high_half and width == 16), (1 << width) - 1
    index = operand.code - VGPR
    if index < 0:
        value = constant_of(operand, type, signed)
        if value is not None:
            lanes = splat(value >> shift & mask, count, width)
            return lambda r: lanes
        read = scalar_reader(operand)
        return lambda r: splat(read(r) >> shift & mask, count, width)
    if width == 64:
        return lambda r: join(r.v[index], r.v[index + 1])
    if width == 32:
        return lambda r: r.v[index]
    if high_half:
        return lambda r: (r.v[index] >> 16).astype(np.uint16)
    return lambda r: r.v[index].astype(np.uint16)


def bits_writer(operand: Operand, width: int, high_half: bool = False) -> Write:
    """Writes unsigned lanes of this width where EXEC is on. A scalar destination takes the first lane."""
    index = operand.code - VGPR
    if index < 0:
        write = scalar_writer(operand)
        return lambda r, value: write(r, int(value[0]))

    def write16(r: Registers, value: Lanes) -> None:
        old = r.v[index]
        r.write(index, old & 0xFFFF | value.astype(np.uint32) << 16 if high_half else old & 0xFFFF0000 | value)

    def write32(r: Registers, value: Lanes) -> None:
        active = r.active
        r.v[index] = value if active is None else np.where(active, value, r.v[index])

    def write64(r: Registers, value: Lanes) -> None:
        words = value.view(np.uint32)
        r.write(index, words[0::2])
        r.write(index + 1, words[1::2])

    return write32 if width == 32 else write16 if width == 16 else write64
