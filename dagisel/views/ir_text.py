"""The project's own IR as text. It reads like LLVM's, with the differences that `ir.model.Value` lists."""

from collections.abc import Iterator

from dagisel.dag.text import constant_text, flag_words, printable
from dagisel.ir.model import DIVERGENT, Function, Global, Value
from dagisel.ir.types import VOID, signed
from dagisel.views.names import Names, key_of, symbol_name
from dagisel.views.nodes import LEVELS, values_of


def ir_lines(function: Function, names: Names, with_levels: bool) -> Iterator[str]:
    """A value that a pass added is named %.N."""
    spelled: dict[Value, str] = {}
    for number, value in enumerate(values_of(function)):
        original = names.values.get(key_of(value))
        is_written = original is not None and value.name and original.name == value.name
        spelled[value] = names.name(key_of(value)) or value.name if is_written else value.name or f"%.{number}"

    def operand(value: Value) -> str:
        if value in spelled:
            return spelled[value]
        if isinstance(value, Global):
            return symbol_name(value.name)
        if value.op == "const":
            return constant_text(value.type, value.number)
        return f"({operation(value)})" if value.args else value.op

    def operation(value: Value) -> str:
        words = [operand(arg) for arg in value.args]
        targets = [names.block(target) for target in value.targets]
        if value.op == "phi":
            words = [f"[{word}, {target}]" for word, target in zip(words, targets, strict=True)]
        elif value.op == "getelementptr":
            scaled = [f"{scale} * {word}" for scale, word in zip(value.numbers, words[1:])]
            offset = [str(signed(value.number & (1 << 64) - 1, 64))] if value.number else []
            words = [" + ".join([words[0], *scaled, *offset])]
        else:
            words += targets + ([str(list(value.numbers))] if value.numbers else [])
            if value.op in ("load", "store", "atomicrmw", "cmpxchg", "alloca", "slice"):
                words.append(f"{'offset' if value.op == 'slice' else 'align'} {value.number}")
        type = value.type.name if value.type is not VOID else ""
        atomic = "atomic" if value.ordering is not None else ""
        return " ".join(filter(None, [value.op, value.text, atomic, *flag_words(value.flags), type, ", ".join(words)]))

    arguments = ", ".join(f"{argument.type} {spelled[argument]}" for argument in function.args)
    yield printable(f"define {function.convention} {function.result} {symbol_name(function.name)}({arguments}) {{")
    for block in function.blocks:
        notes = [f"loop depth {block.loop.depth}"] if block.loop else []
        notes += ["lanes wait here"] if with_levels and block.is_masked else []
        yield f"{names.block(block)}:" + (f"  ; {', '.join(notes)}" if notes else "")
        for value in block.phis + block.insts:
            text = operation(value) if value.type is VOID else f"{spelled[value]} = {operation(value)}"
            has_level = with_levels and (value.type is not VOID or value.targets and value.level == DIVERGENT)
            yield "  " + printable(text) + (f"  ; {LEVELS[value.level]}" if has_level else "")
    yield "}"
