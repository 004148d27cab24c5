"""Reads the words of a line of machine IR: names, notes and values."""

import json
import re
from typing import Any, Final

from dagisel.errors import TextError
from dagisel.isa.expressions import read_integer
from dagisel.isa.words import read_register

_STRING: Final = r'"(?:\\.|[^"\\])*"'
_WORD: Final = re.compile(
    rf'(?:{_STRING}|\[(?:{_STRING}|\[(?:{_STRING}|[^]["])*\]|[^]["])*\]|\([^()]*\)|[^][\s,;"()])+'
)
_GAP: Final = re.compile(r"[\s,]*(?:;.*)?")


def split_words(line: str) -> list[str]:
    """At commas and spaces, except inside brackets and strings, and up to a comment."""
    words = []
    at = 0
    while (gap := _GAP.match(line, at)) and gap.end() < len(line):
        word = _WORD.match(line, gap.end())
        if word is None:
            raise TextError(f"a bracket or a quote has no partner in `{line[gap.end() :].strip()}`")
        words.append(word[0])
        at = word.end()
    return words


def read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise TextError(f"cannot read `{text}` as a JSON value") from None


def read_name(word: str) -> str:
    name: str = read_json(word) if word.startswith('"') else word
    return name


def read_register_set(word: str) -> int:
    registers = 0
    for name in word.split("+") if word != "none" else ():
        operand = read_register(name)
        if operand is None:
            raise TextError(f"`{name}` is no register")
        registers |= (1 << operand.size) - 1 << operand.code
    return registers


def has_shape(value: object, shape: object) -> bool:
    """A shape is a type, a range, a set of choices, a list of one shape for any number, or a tuple of shapes."""
    if isinstance(shape, list):
        return isinstance(value, list) and all(has_shape(item, shape[0]) for item in value)
    if isinstance(shape, tuple):
        return isinstance(value, list) and len(value) == len(shape) and all(map(has_shape, value, shape))
    if isinstance(shape, range):
        return type(value) is int and value in shape
    if isinstance(shape, frozenset):
        return isinstance(value, str) and value in shape
    return type(value) is shape


def read_value(text: str, shape: object, what: str) -> Any:
    value = read_json(text)
    if not has_shape(value, shape):
        raise TextError(f"{what} cannot be {text}")
    return value


class Notes:
    """Words and `key=value` pairs. Each is taken once, and any that is left is an error."""

    def __init__(self, words: list[str]) -> None:
        self.left: dict[str, str | None] = {}
        for word in words:
            key, equals, value = word.partition("=")
            if key in self.left:
                raise TextError(f"`{key}` is given twice")
            self.left[key] = value if equals else None

    def flag(self, key: str) -> bool:
        is_set = self.left.get(key, "") is None
        if is_set:
            del self.left[key]
        return is_set

    def one_of(self, keys: tuple[str, ...], default: str = "") -> str:
        return next((key for key in keys if self.flag(key)), default)

    def word(self, key: str, default: str = "") -> str:
        return (self.left.pop(key) or default) if self.left.get(key) else default

    def name(self, key: str, default: str = "") -> str:
        return read_name(self.word(key)) if self.left.get(key) else default

    def number(self, key: str, default: int, lowest: int = 0, highest: int = 0xFFFFFFFF) -> int:
        return read_integer(self.word(key, str(default)), lowest, highest)

    def value(self, key: str, shape: object) -> Any:
        """None if it is not given."""
        return read_value(self.word(key), shape, key) if self.left.get(key) else None

    def finish(self) -> None:
        for key in self.left:
            raise TextError(f"`{key}` has no meaning here")
