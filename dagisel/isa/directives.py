"""The assembler's work on text, before any instruction is read: comments, symbols, conditions, repeats and macros.

.set step, 4
.irp n, 0, 1                                ->     v_add_nc_u32 v0, 4 * 0, v0
  v_add_nc_u32 v\\n, step * \\n, v\\n                  v_add_nc_u32 v1, 4 * 1, v1
.endr
"""

import re
from typing import Final, NamedTuple

from dagisel.errors import AssemblyError
from dagisel.isa.expressions import read_integer

NAME: Final = r"[A-Za-z_.$][\w.$]*"
STRING: Final = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT: Final = re.compile(rf"({STRING})|/\*.*?(?:\*/|\Z)|(?:;|//|^[ \t]*#)[^\n]*", re.DOTALL | re.MULTILINE)
_LABEL: Final = re.compile(rf"\s*({NAME}|[0-9]+):(?!:)")
_ASSIGNMENT: Final = rf"(?:\.(?:set|equ|equiv)\s+({NAME})\s*,|({NAME})\s*=(?!=))\s*(.*)"
_CLOSERS: Final = {
    ".macro": ".endm", ".rept": ".endr", ".irp": ".endr", ".if": ".endif", ".ifdef": ".endif", ".ifndef": ".endif",
}  # fmt: skip
_SIZES: Final = {
    ".byte": 1, ".short": 2, ".hword": 2, ".2byte": 2, ".long": 4, ".int": 4, ".4byte": 4, ".quad": 8, ".8byte": 8,
}  # fmt: skip
_MOST_STEPS: Final = 1 << 18
_MOST_CHARACTERS: Final = 1 << 24
_DEEPEST_NESTING: Final = 64
_MOST_FILLED_BYTES: Final = 1 << 20


class Line(NamedTuple):
    """One label, with its colon, or one instruction or directive."""

    number: int
    text: str

    @property
    def head(self) -> str:
        return self.text.split(None, 1)[0]

    @property
    def rest(self) -> str:
        return self.text[len(self.head) :].strip()


class _Macro(NamedTuple):
    parameters: dict[str, str]  # with their defaults
    body: list[Line]


class Expander:
    """After an error, `number` is the line at fault."""

    def __init__(self) -> None:
        self.number = 0
        self.lines: list[Line] = []
        self.symbols: dict[str, int] = {}
        self.macros: dict[str, _Macro] = {}
        self._steps = self._characters = self._uses = 0

    def expand(self, text: str) -> list[Line]:
        """A symbol that is set to anything but a number is left as a `.set` line."""
        plain = _COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
        lines, number = [], 0
        for line in plain.split("\n"):
            number = 0 if line == ".line 1" else number + 1
            lines += [Line(number, line.strip())] if line.strip() and number else []
        self._run(lines, 0)
        return self.lines

    def definitions(self) -> str:
        """Text that gives other text these symbols and macros, and keeps its line numbers."""
        lines = [f".set {name}, {value}" for name, value in self.symbols.items()]
        for name, macro in self.macros.items():
            parameters = ", ".join([f"{key}={value}" for key, value in macro.parameters.items()])
            lines += [f".macro {name} {parameters}", *[line.text for line in macro.body], ".endm"]
        return "\n".join([*lines, ".line 1\n"]) if lines else ""

    def _run(self, lines: list[Line], depth: int) -> None:
        self._steps += 1 + len(lines)
        if depth > _DEEPEST_NESTING or self._steps > _MOST_STEPS:
            raise AssemblyError("the macros and repeats expand too far")
        pending = lines[::-1]
        while pending:
            line = pending.pop()
            self.number = line.number
            if label := _LABEL.match(line.text):
                self.lines.append(Line(line.number, label[1] + ":"))
                rest = line.text[label.end() :].strip()
                pending += [Line(line.number, rest)] if rest else []
            elif line.head in _CLOSERS:
                self._block(line, _take_body(line, pending), depth + 1)
            elif line.head in self.macros:
                self._run(self._use(line), depth + 1)
            elif line.head == ".purgem":
                self.macros.pop(line.rest, None)
            elif line.head in (".error", ".err"):
                raise AssemblyError(line.text)
            elif ("=" in line.text or line.text[0] == ".") and (match := re.fullmatch(_ASSIGNMENT, line.text)):
                self._assign(match[1] or match[2], self._substituted(match[3]))
            elif self.symbols and line.head not in (".globl", ".global", ".weak"):
                self.lines.append(Line(line.number, f"{line.head} {self._substituted(line.rest)}".rstrip()))
            else:
                self.lines.append(line)

    def _substituted(self, text: str) -> str:
        """A name before a colon is a modifier's, except in a range of registers."""
        words = rf"{STRING}|(?<![\w.$@]){NAME}(?![\w.$])(?:(?!:)|(?=:[^\[\]]*\]))"
        return re.sub(words, lambda match: str(self.symbols.get(match[0], match[0])), text)

    def _assign(self, name: str, value: str) -> None:
        if re.match(NAME, value):
            self.lines.append(Line(self.number, f".set {name}, {value}"))
        else:
            self.symbols[name] = read_integer(value)

    def _block(self, line: Line, body: list[Line], depth: int) -> None:
        if line.head == ".macro":
            self._define(line, body)
        elif line.head == ".rept":
            for _ in range(read_integer(self._substituted(line.rest), 0, _MOST_STEPS)):
                self._run(body, depth)
        elif line.head == ".irp":
            name, *values = _arguments(line.rest)
            for value in values or [""]:
                self._run(self._filled(body, {name: value}), depth)
        else:
            self._run(self._chosen(line, body), depth)

    def _define(self, line: Line, body: list[Line]) -> None:
        name, *written = _arguments(re.sub(rf"^({NAME})\s+(?!,)", r"\1,", line.rest))
        parameters = [word.replace(":req", "").partition("=") for word in written]
        if not all(re.fullmatch(NAME, word) for word in (name, *[each[0] for each in parameters])):
            raise AssemblyError(f"cannot read `{line.text}`")
        self.macros[name] = _Macro({key: default for key, _, default in parameters}, body)

    def _use(self, line: Line) -> list[Line]:
        macro = self.macros[line.head]
        given = _arguments(line.rest) if line.rest else []
        if len(given) > len(macro.parameters):
            raise AssemblyError(f"the macro {line.head} has too many arguments")
        values = macro.parameters | {"@": str(self._uses)}
        self._uses += 1
        for name, word in zip(macro.parameters, given):
            key, is_named, value = word.partition("=")
            values.update({key: value} if is_named and key in values else {name: word} if word else {})
        return [Line(line.number, each.text) for each in self._filled(macro.body, values)]

    def _filled(self, body: list[Line], values: dict[str, str]) -> list[Line]:
        def value_of(match: re.Match[str]) -> str:
            value = "" if match[1] == "()" else values.get(match[1], match[0])
            self._characters += len(value)
            if self._characters > _MOST_CHARACTERS:
                raise AssemblyError("the macros and repeats expand too far")
            return value

        lines = [Line(line.number, re.sub(r"\\(\(\)|@|[\w.$]+)", value_of, line.text).strip()) for line in body]
        return [line for line in lines if line.text]

    def _chosen(self, test: Line, body: list[Line]) -> list[Line]:
        """The lines of the first arm whose test holds."""
        arms: list[tuple[Line, list[Line]]] = [(test, [])]
        depth = 0
        for line in body:
            depth += line.head.startswith(".if") - (line.head == ".endif")
            if not depth and line.head in (".else", ".elseif"):
                arms.append((line, []))
            else:
                arms[-1][1].append(line)
        return next((lines for line, lines in arms if self._holds(line)), [])

    def _holds(self, test: Line) -> bool:
        if test.head in (".ifdef", ".ifndef"):
            is_defined = test.rest in self.symbols or any(line.text == test.rest + ":" for line in self.lines)
            return is_defined == (test.head == ".ifdef")
        return test.head == ".else" or read_integer(self._substituted(test.rest)) != 0


def _take_body(opener: Line, pending: list[Line]) -> list[Line]:
    closer, depth = _CLOSERS[opener.head], 1
    body: list[Line] = []
    while pending:
        line = pending.pop()
        depth += (_CLOSERS.get(line.head) == closer) - (line.head.removesuffix("acro") == closer)
        if not depth:
            return body
        body.append(line)
    raise AssemblyError(f"{opener.head} has no {closer}")


def _arguments(text: str) -> list[str]:
    """Parted by commas, or by spaces that have no operator beside them, outside brackets."""
    return split_words(re.sub(r"\s*([-+*/%&|^<>=,:])\s+|\s+([*/%&^<>=,:])", r"\1\2", " ".join(text.split())))


def split_words(text: str) -> list[str]:
    """At each comma and space that is outside brackets."""
    words, depth = [""], 0
    for char in text:
        depth += (char in "([") - (char in ")]")
        if depth == 0 and char in ", ":
            words.append("")
        else:
            words[-1] += char
    return words


def is_data(line: Line) -> bool:
    return line.head in _SIZES or line.head in (".fill", ".zero", ".space", ".skip")


def read_data(line: Line) -> bytes | None:
    """The bytes of a directive that gives some."""
    head, words = line.head, [word.strip() for word in line.rest.split(",")]
    if head in _SIZES:
        return b"".join([_little_endian(word, _SIZES[head]) for word in words])
    if head == ".fill" and len(words) <= 3:
        count, size, value = words + ["", "1", "0"][len(words) :]
        one = _little_endian(value, min(4, read_integer(size, 1, 8))).ljust(read_integer(size), b"\0")
        return one * read_integer(count, 0, _MOST_FILLED_BYTES // len(one))
    if head in (".zero", ".space", ".skip") and len(words) <= 2:
        return _little_endian([*words, "0"][1], 1) * read_integer(words[0], 0, _MOST_FILLED_BYTES)
    if head in (".ascii", ".asciz", ".string") and re.fullmatch(rf"{STRING}(?:\s*,\s*{STRING})*", line.rest):
        return b"".join([_string(text[1:-1]) + b"\0" * (head != ".ascii") for text in re.findall(STRING, line.rest)])
    return None


def _little_endian(word: str, size: int) -> bytes:
    return (read_integer(word, -(1 << 8 * size - 1), (1 << 8 * size) - 1) % (1 << 8 * size)).to_bytes(size, "little")


def _string(text: str) -> bytes:
    if re.search(r'\\(?![0-3][0-7]{0,2}|x[0-9a-fA-F]{2}(?![0-9a-fA-F])|[bfnrt"])', text.replace("\\\\", "")):
        raise AssemblyError(f'an escape in "{text}" is not supported')
    return text.encode("utf-8", "surrogateescape").decode("unicode_escape").encode("latin-1")
