"""Reads single words of assembly text: numbers, registers, constants, modifiers and scalar immediates."""

import re
import struct
from functools import cache
from typing import Final

from dagisel.errors import AssemblyError
from dagisel.host import NO_FORK
from dagisel.isa import syntax
from dagisel.isa.constants import FIRST_FLOAT_CODE, constant, inline_constant
from dagisel.isa.counters import DEPCTR, DEPCTR_NO_WAIT, WAITCNT, pack_waitcnt
from dagisel.isa.expressions import read_integer
from dagisel.isa.inst import CONSTANT, LITERAL, NULL, TTMP, VCC, VGPR, Operand, register
from dagisel.isa.table import InstructionSet, Opcode

_FLOAT: Final = re.compile(r"-?([0-9]+\.[0-9]*([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_REGISTER: Final = re.compile(r"(v|s|ttmp)(?:([0-9]{1,3})|\[([^:]+)(?::([^:]+))?\])")
_CALL: Final = re.compile(r"(\w+)\(([^()]*)\)")
_FILES: Final = {"s": (0, VCC), "ttmp": (TTMP, NULL), "v": (VGPR, 2 * VGPR)}
_NAMED_REGISTERS: Final = (
    {name: (code, 1) for code, name in syntax.SPECIAL_REGISTERS.items()}
    | {name.removeprefix("src_"): (code, 1) for code, name in syntax.SPECIAL_REGISTERS.items()}
    | {name: (code, 2) for code, name in syntax.REGISTER_PAIRS.items()}
)
_FLAGS: Final = frozenset("glc slc dlc tfe offen idxen clamp done row_en unorm r128 a16 d16 lwe".split())
_NUMBERS: Final = frozenset(
    "offset offset0 offset1 format row_mask bank_mask bound_ctrl fi dmask target attribute wait_exp wait_va_vdst "
    "wait_vm_vsrc".split()
)
_BIT_LISTS: Final = {"op_sel_hi": "op_sel_hi", "neg_lo": "neg", "neg_hi": "neg_hi"}


def read_register(word: str) -> Operand | None:
    if word in _NAMED_REGISTERS:
        code, size = _NAMED_REGISTERS[word]
        return register(code, size)
    match = _REGISTER.fullmatch(word)
    if match is None:
        return None
    start, stop = _FILES[match[1]]
    first = int(match[2]) if match[2] else read_integer(match[3])
    last = read_integer(match[4]) if match[4] else first
    if not 0 <= first <= last < stop - start:
        raise AssemblyError(f"there is no register {word}")
    return register(start + first, last - first + 1)


def read_constant(word: str, type: str, always_literal: bool = False) -> Operand:
    size = 2 if type.endswith("64") else 1
    if word.startswith("lit(") and word.endswith(")"):
        word, always_literal = word[4:-1], True
    if _FLOAT.fullmatch(word):
        inline = None if always_literal else _inline_float(float(word), type)
        operand = inline or constant(_float_bits(word, type), type)
        if operand is None:
            raise AssemblyError(f"{word} does not fit in a 32-bit literal")
        value = operand.value >> 32 if type == "f64" and operand.code != LITERAL else operand.value
        return Operand(CONSTANT, LITERAL, size, value) if always_literal else operand
    width = 64 if size == 2 else 16 if type in ("b16", "f16", "bf16") else 32
    value = read_integer(word, -(1 << width - 1), (1 << width) - 1)
    operand = constant(value, type)
    if operand is not None and not always_literal and (operand.code != LITERAL or value >> 32 > 0):
        return operand
    if not -(1 << 31) <= value < 1 << 32:
        raise AssemblyError(f"{word} does not fit in a 32-bit literal")
    return Operand(CONSTANT, LITERAL, size, value & 0xFFFFFFFF)


def _inline_float(value: float, type: str) -> Operand | None:
    for index, text in enumerate(syntax.FLOATS):
        is_inverse_two_pi = text == syntax.FLOATS[-1]
        if value == float(syntax.INVERSE_TWO_PI_F64 if is_inverse_two_pi and type.endswith("64") else text):
            return inline_constant(FIRST_FLOAT_CODE + index, type)
    return None


def _float_bits(word: str, type: str) -> int:
    code = "<d" if type.endswith("64") else "<e" if type.endswith("16") and "bf" not in type else "<f"
    try:
        bits = int.from_bytes(struct.pack(code, float(word)), "little")
    except OverflowError:
        raise AssemblyError(f"{word} is too large for its operand") from None
    return bits + 0x7FFF + (bits >> 16 & 1) >> 16 if "bf" in type else bits


def is_modifier(word: str) -> bool:
    return word in _FLAGS or word in syntax.DPP_MIRRORS.values() or re.match(r"\w+:", word) is not None


def read_modifier(word: str, op: Opcode) -> tuple[str, int]:
    """The field that it sets, and the value."""
    name, _, text = word.partition(":")
    if word in _FLAGS:
        return word, 1
    if name in _NUMBERS:
        return name, read_integer(text)
    if name == "wait_vdst":
        return "wait_va_vdst", read_integer(text)
    if name == "dim":
        with NO_FORK:
            from dagisel.isa.graphics import read_dimension

        return name, read_dimension(text)
    if word in syntax.OUTPUT_MODIFIERS:
        return "omod", syntax.OUTPUT_MODIFIERS.index(word)
    if name == "scope" and text in syntax.SCOPES:
        return name, syntax.SCOPES.index(text)
    for th in range(8) if name == "th" else ():
        if text in (syntax.hint_name(op, th, 0), syntax.hint_name(op, th, syntax.SCOPE_SYS)):
            return name, th
    if name in _BIT_LISTS and op.format == "VOP3P":
        return _BIT_LISTS[name], _read_list(text, 1, 1, len(op.sources))
    spelling, bits = syntax.op_sel_spelling(op)
    if name == spelling:
        number = _read_list(text, 1, 1, 4) if name == "op_sel" else read_integer(text, 0, (1 << len(bits)) - 1)
        if not number >> len(bits):
            return "op_sel", sum([(number >> place & 1) << bit for place, bit in enumerate(bits)])
    if name == "dpp8":
        return name, _read_list(text, 3, 8, 8)
    return "dpp_ctrl", _read_dpp_control(word, name, text)


def _read_list(text: str, width: int, fewest: int, most: int) -> int:
    items = text[1:-1].split(",")
    if text[:1] + text[-1:] != "[]" or not fewest <= len(items) <= most:
        raise AssemblyError(f"expected a list of {most} numbers, not `{text}`")
    return sum([read_integer(item, 0, (1 << width) - 1) << width * index for index, item in enumerate(items)])


def _read_dpp_control(word: str, name: str, text: str) -> int:
    if name == "quad_perm":
        return _read_list(text, 2, 4, 4)
    for row, first, lowest, highest in syntax.DPP_ROWS:
        if name == row:
            return first + read_integer(text, lowest, highest)
    for control, mirror in syntax.DPP_MIRRORS.items():
        if word == mirror:
            return control
    raise AssemblyError(f"unknown modifier `{word}`")


def read_immediate(kind: str, words: list[str], isa: InstructionSet) -> int:
    """The simm16 of a scalar instruction, spelled as syntax.immediate_kind says."""
    calls = [_CALL.fullmatch(part) for word in words for part in re.split(r"[&|]", word) if part]
    pairs = [(call[1], call[2]) for call in calls if call is not None]
    if not pairs or len(pairs) < len(calls):
        return read_integer(" ".join(words), -0x8000, 0xFFFF) & 0xFFFF
    if kind == "waitcnt":
        return _read_counts(pairs, WAITCNT, "", pack_waitcnt())
    if kind == "depctr":
        return _read_counts(pairs, DEPCTR, "depctr_", DEPCTR_NO_WAIT)
    if kind == "delay" and all(text in syntax.DELAY_FIELDS.get(name, (0, 0, ()))[2] for name, text in pairs):
        fields = syntax.DELAY_FIELDS
        return sum([fields[name][2].index(text) << fields[name][0] for name, text in dict(pairs).items()])
    name, text = pairs[0]
    if (kind, name, len(pairs)) == ("message", "sendmsg", 1):
        named = [number for number, message in syntax.MESSAGES.items() if message == text]
        return named[0] if named else read_integer(text, 0, 255)
    parts = text.split(",")
    if (kind, name, len(pairs)) == ("hwreg", "hwreg", 1) and len(parts) in (1, 3):
        number = _hardware_registers(isa.chip.generation).get(parts[0]) or read_integer(parts[0], 0, 63)
        offset, size = parts[1:] or ["0", "32"]
        return number | read_integer(offset, 0, 31) << 6 | read_integer(size, 1, 32) - 1 << 11
    raise AssemblyError(f"cannot read `{' '.join(words)}`")


def _read_counts(pairs: list[tuple[str, str]], layout: dict[str, tuple[int, int]], prefix: str, value: int) -> int:
    for name, text in pairs:
        if not name.startswith(prefix) or name[len(prefix) :] not in layout:
            raise AssemblyError(f"unknown counter `{name}`")
        shift, largest = layout[name[len(prefix) :]]
        value = value & ~(largest << shift) | read_integer(text, 0, largest) << shift
    return value


@cache
def _hardware_registers(generation: int) -> dict[str, int]:
    names = syntax.HARDWARE_REGISTERS[generation].items()
    return {f"HW_REG_{spelling}": n for n, name in names for spelling in (name, name.removeprefix("WAVE_"))}
