"""Adds the module's variables and symbols to a program."""

import re
from typing import Final

from dagisel.emit import program
from dagisel.ir.model import Global, Module, Unsupported, Value
from dagisel.ir.reader import UnreadableLine
from dagisel.ir.types import FLAT, LOCAL, PRIVATE, REGION, VECTOR, signed

_MAX_DATA_BYTES: Final = 1 << 30
_MAX_ZEROED_BYTES: Final = 1 << 40
_MAX_ALIGN: Final = 1 << 24


def symbol_of(value: Global) -> program.Symbol:
    is_weak = value.linkage.startswith(("weak", "linkonce", "extern_weak", "common"))
    return program.Symbol(value.name, "local" if value.is_local else "weak" if is_weak else "global", value.visibility)


def add_data(module: Module, result: program.Program) -> None:
    """Variables, aliases, and the symbols that are named but defined elsewhere."""
    result.assembly = module.assembly
    named = {symbol for function in module.functions for symbol in function.globals}
    for symbol in module.globals.values():
        if symbol.initializer is not None and _is_emitted(symbol):
            try:
                targets = _add_alias(symbol, result) if symbol.text == "alias" else _add_variable(symbol, result)
            except Unsupported as error:
                raise UnreadableLine(str(error), symbol.name, None) from None
            named.update([module.globals[name] for name in targets])
    defined = {function.name for function in module.functions} | {alias.symbol.name for alias in result.aliases}
    defined.update(variable.symbol.name for variable in result.variables)
    result.undefined = [
        symbol_of(symbol)
        for symbol in module.globals.values()
        if symbol in named and symbol.name not in defined and _is_emitted(symbol)
    ]


def _is_emitted(symbol: Global) -> bool:
    """Annotations' strings, and LLVM's own lists, are for the compiler alone."""
    return symbol.type.space != LOCAL and not symbol.name.startswith("llvm.") and symbol.section != "llvm.metadata"


def _add_alias(symbol: Global, result: program.Program) -> list[str]:
    """Returns the names that it refers to, as `_add_variable` does."""
    assert symbol.initializer is not None
    target, offset = _address(symbol.initializer)
    if target is None:
        raise Unsupported("an alias of a number is not supported")
    result.aliases.append(program.Alias(symbol_of(symbol), target.name, signed(offset, 64)))
    return [target.name]


def _add_variable(symbol: Global, result: program.Program) -> list[str]:
    assert symbol.initializer is not None
    if symbol.linkage == "available_externally":
        return []
    variable = program.Variable(symbol_of(symbol), symbol.content.size, max(symbol.align, 4), symbol.constant, b"")
    has_data = symbol.initializer.op not in ("zero", "undef")
    if variable.align > _MAX_ALIGN or variable.size > _MAX_DATA_BYTES and (has_data or variable.constant):
        raise Unsupported(f"@{symbol.name} is too large: the limits are 1 GiB of data and alignment to 16 MiB")
    if variable.size > _MAX_ZEROED_BYTES:
        raise Unsupported(f"@{symbol.name} is too large: the limit for a variable of zeros is 1 TiB")
    if has_data:
        data = bytearray(variable.size)
        _write_constant(symbol.initializer, data, 0, variable)
        variable.data = bytes(data) if any(data) or variable.pointers else b""
    if "_array" in symbol.section and re.fullmatch(program.SECTION_NAME, symbol.section):
        variable.named_section = symbol.section
    result.variables.append(variable)
    return [name for _, name, _ in variable.pointers]


def _write_constant(value: Value, data: bytearray, offset: int, variable: program.Variable) -> None:
    type, op = value.type, value.op
    if op == "const":
        data[offset : offset + type.store_size] = value.number.to_bytes(type.store_size, "little")
    elif op == "bytes":
        data[offset : offset + len(value.text)] = value.text.encode("latin-1")
    elif op == "aggregate" and type.kind == VECTOR and type.element.bits % 8:
        bits = sum(member.number << at * type.element.bits for at, member in enumerate(value.args))
        data[offset : offset + type.store_size] = bits.to_bytes(type.store_size, "little")
    elif op == "aggregate":
        for at, member in enumerate(value.args):
            place = at * member.type.store_size if type.kind == VECTOR else type.offset(at)
            _write_constant(member, data, offset + place, variable)
    elif op not in ("zero", "undef"):
        target, number = _address(value)
        if target is None:
            data[offset : offset + type.store_size] = number.to_bytes(type.store_size, "little")
        else:
            variable.pointers.append((offset, target.name, signed(number, 64)))


def _address(value: Value) -> tuple[Global | None, int]:
    """A constant as all that a loader can fill in: a number, added to a symbol's 64-bit address or to nothing."""
    op, type = value.op, value.type
    if op in ("const", "undef"):
        return None, value.number
    if isinstance(value, Global):
        if type.bits != 64:
            raise Unsupported(f"the loader cannot fill in the address of @{value.name}, in address space {type.space}")
        return value, 0
    if type.kind == VECTOR:
        raise Unsupported(f"a constant {op} of vectors is not supported")
    target, number = _address(value.args[0])
    if op == "addrspacecast" and type.bits != value.args[0].type.bits and target is None:
        if value.args[0].type.space != FLAT or number:
            raise Unsupported("a constant that casts a number between address spaces is not supported")
        number = -(type.space in (REGION, LOCAL, PRIVATE))  # what null becomes
    number += value.number
    for operand, factor in zip(value.args[1:], value.numbers or (-1 if op == "sub" else 1,)):
        other, term = _address(operand)
        if op == "xor" and target is None and other is None:
            number ^= term
            continue
        if op == "sub" and other is target:
            target = None
        elif op == "xor" or other is not None and (target is not None or factor != 1):
            raise Unsupported(f"the loader cannot work out a constant {op} on addresses")
        else:
            target = target or other
        number += signed(term, operand.type.bits) * factor
    if target is not None and type.bits != 64:
        raise Unsupported(f"the loader cannot fill in {type.bits} bits of the address of @{target.name}")
    return target, number & type.mask
