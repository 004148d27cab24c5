"""The names and lines of a function's values as the user wrote them, which LLVM's parser may have renumbered."""

import re
from typing import Final

from dagisel.dag.text import printable
from dagisel.emit.assembly import quote_name
from dagisel.ir.model import Block, Function, Value
from dagisel.ir.source import Source
from dagisel.ir.tokens import unquote

NO_KEY: Final = -1
_NAME: Final = r'(?:"[^"]*"|[-\w.$]+)'
_COMMENT: Final = re.compile(r'("[^"]*")|;.*')
_LABEL: Final = re.compile(rf'^[ \t]*({_NAME}):|"[^"]*"', re.MULTILINE)
_NUMBERED_ARGUMENT: Final = re.compile(r'"[^"]*"|(?<![(,]) +(%\d+)(?=\s*[,)])')


def key_of(value: Value) -> int:
    """Identifies a written instruction or an argument across compilations. What a pass derives from it shares it."""
    return -2 - value.number if value.op == "argument" else value.ordinal


def symbol_name(name: str) -> str:
    return "@" + quote_name(name)


def bare(name: str) -> str:
    """A name without its sigil and quotes, for comparing two spellings."""
    name = name[1:] if name.startswith(("%", "@")) else name
    return unquote(name) if len(name) > 1 and name[0] == name[-1] == '"' else name


class Names:
    """`function` is as it was read, before any pass."""

    def __init__(self, source: Source, function: Function) -> None:
        self.function = function
        insts = [inst for block in function.blocks for inst in block.phis + block.insts]
        self.values = {key_of(value): value for value in function.args + insts}
        self.text = source.text.split("\n")
        self.first_line, *_ = (places := source.places(function.name) or [(0, "")])[0]
        if len(places) == len(insts) + 1:
            self._places = dict(enumerate(places[1:]))
        else:  # the parser upgraded an old intrinsic to several instructions, so only names can be matched
            lines = {name: line for line, name in places if name}
            self._places = {inst.ordinal: (lines.get(inst.name, 0), inst.name) for inst in insts}
        self.last_line = max(line for line, _ in places)
        self._blocks: dict[str, str] = {}
        self._read_header_and_labels(places[min(1, len(places) - 1)][0])

    def _read_header_and_labels(self, body_line: int) -> None:
        function = self.function
        lines = self.text[self.first_line - 1 : self.last_line] if self.first_line else []
        code = _COMMENT.sub(lambda match: match[1] or "", "\n".join(lines))
        header = "\n".join(code.split("\n")[: max(body_line - self.first_line, 1)])
        written = [name for name in _NUMBERED_ARGUMENT.findall(header) if name]
        numbered = [argument.name for argument in function.args if argument.name[1:].isdigit()]
        renamed = dict(zip(numbered, written, strict=True)) if len(written) == len(numbered) else {}
        for argument in function.args:
            self._places[key_of(argument)] = (self.first_line, renamed.get(argument.name, argument.name))
        labels = [label for label in _LABEL.findall(code) if label]
        if len(function.blocks) - len(labels) in (0, 1):  # the entry needs no label
            pairs = zip(reversed(function.blocks), reversed(labels))
            self._blocks = {block.name: "%" + label for block, label in pairs}

    def line(self, key: int) -> int:
        return self._places.get(key, (0, ""))[0]

    def name(self, key: int) -> str:
        """Empty for an instruction with no result."""
        return printable(self._places.get(key, (0, ""))[1])

    def written(self, key: int) -> str:
        """The instruction's line, without its metadata."""
        if key < 0 or not self.line(key):
            return self.name(key)
        code = _COMMENT.sub(lambda match: match[1] or "", self.text[self.line(key) - 1])
        return printable(re.sub(r"(, ![\w.]+ !\d+)+$", "", code.strip()))

    def short(self, key: int) -> str:
        return self.name(key) or (f"line {self.line(key)}" if self.line(key) else "")

    def phrase(self, key: int) -> str:
        """For a sentence: "%x (line 3)" or "the store on line 4"."""
        if key not in self.values:
            return "a value that the compiler added"
        line, op = self.line(key), self.values[key].op
        if name := self.name(key):
            return f"{name} (line {line})" if line and key >= 0 else name
        noun = {"br": "branch", "intrinsic": "call", "ret": "return"}.get(op, op)
        return f"the {noun} on line {line}" if line else f"a {noun}"

    def block(self, block: Block) -> str:
        return self.block_named(block.name)

    def block_named(self, name: str) -> str:
        return printable(self._blocks.get(name, name))

    def find(self, name: str) -> int:
        wanted = bare(name)
        return next((key for key, (_, own) in self._places.items() if own and bare(own) == wanted), NO_KEY)

    def on_line(self, line: int) -> list[int]:
        return [key for key in self.values if self.line(key) == line]
