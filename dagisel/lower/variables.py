"""Adds the module's variables and symbols to a program."""

from typing import Final

from dagisel.emit import program
from dagisel.ir.edit import constant
from dagisel.ir.model import Global, Module, Unsupported, Value
from dagisel.ir.types import FLAT, LOCAL, PRIVATE, REGION, VECTOR, signed

_MAX_DATA_BYTES: Final = 1 << 30
_MAX_ZEROED_BYTES: Final = 1 << 40
_MAX_ALIGN: Final = 1 << 24


def symbol_of(value: Global) -> program.Symbol:
    is_weak = value.linkage.startswith(("weak", "linkonce", "extern_weak", "common"))
    return program.Symbol(value.name, "local" if value.is_local else "weak" if is_weak else "global", value.visibility)


def add_data(module: Module, result: program.Program) -> None:
    """Variables, aliases, and the symbols that are named but defined elsewhere."""
    named = {symbol for function in module.functions for symbol in function.globals}
    for symbol in module.globals.values():
        if symbol.type.space == LOCAL or symbol.name.startswith("llvm.") or symbol.section == "llvm.metadata":
            if symbol.name in ("llvm.global_ctors", "llvm.global_dtors") and symbol.content.count:
                raise Unsupported(f"@{symbol.name} is not supported: nothing would run them")
        elif symbol.text == "alias":
            if not isinstance(symbol.initializer, Global):
                raise Unsupported(f"the alias @{symbol.name} of a constant expression is not supported")
            named.add(symbol.initializer)
            result.aliases.append((symbol_of(symbol), symbol.initializer.name))
        elif symbol.initializer is not None and symbol.linkage != "available_externally":
            variable = program.Variable(
                symbol_of(symbol), symbol.content.size, max(symbol.align, 4), symbol.constant, b""
            )
            has_data = symbol.initializer.op not in ("zero", "undef")
            if variable.align > _MAX_ALIGN or variable.size > _MAX_DATA_BYTES and (has_data or variable.constant):
                raise Unsupported(f"@{symbol.name} is too large: the limits are 1 GiB of data and alignment to 16 MiB")
            if variable.size > _MAX_ZEROED_BYTES:
                raise Unsupported(f"@{symbol.name} is too large: the limit for a variable of zeros is 1 TiB")
            if has_data:
                data = bytearray(variable.size)
                _write_constant(symbol.initializer, data, 0, variable)
                variable.data = bytes(data) if any(data) or variable.pointers else b""
            named.update(module.globals[name] for _, name, _ in variable.pointers)
            result.variables.append(variable)
    defined = {function.name for function in module.functions} | {alias.name for alias, _ in result.aliases}
    defined.update(variable.symbol.name for variable in result.variables)
    result.undefined = [
        symbol_of(symbol)
        for symbol in module.globals.values()
        if symbol in named and symbol.name not in defined and symbol.type.space != LOCAL
    ]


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
        addend = 0
        if op == "addrspacecast" and value.args[0].op in ("const", "zero") and type.bits != value.args[0].type.bits:
            if value.args[0].type.space != FLAT or value.args[0].number:
                raise Unsupported(f"the initializer of @{variable.symbol.name} casts a number between address spaces")
            value = constant(type, -(type.space in (REGION, LOCAL, PRIVATE)))  # what null becomes
        while (
            value.op in ("getelementptr", "addrspacecast", "bitcast", "ptrtoint", "inttoptr") and len(value.args) == 1
        ):
            addend += value.number
            value = value.args[0]
        if value.op == "const" and type.bits == value.type.bits:
            data[offset : offset + type.store_size] = (value.number + addend & type.mask).to_bytes(
                type.store_size, "little"
            )
        elif isinstance(value, Global) and type.bits == 64 == value.type.bits:
            variable.pointers.append((offset, value.name, signed(addend & type.mask, 64)))
        else:
            raise Unsupported(f"the initializer of @{variable.symbol.name} has a {op} that the loader cannot work out")
