"""The assembler's integer expressions. As in GNU's, `|` binds tighter than `+`, and a comparison that holds is -1."""

import re
from collections.abc import Callable
from typing import Final

from dagisel.errors import AssemblyError

_NUMBER: Final = r"0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9][0-9]{0,19}"
_INTEGER: Final = re.compile(rf"-?(?:{_NUMBER})")
_MOST_TOKENS: Final = 400  # which bounds the recursion
_MASK: Final = (1 << 64) - 1


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_UNARY: Final[dict[str, Callable[[int], int]]] = {
    "-": lambda a: -a, "+": lambda a: a, "~": lambda a: ~a, "!": lambda a: int(not a),
}  # fmt: skip
_BINARY: Final[dict[str, tuple[int, Callable[[int, int], int]]]] = {
    "||": (1, lambda a, b: int(bool(a or b))), "&&": (2, lambda a, b: int(bool(a and b))),
    "==": (3, lambda a, b: -(a == b)), "!=": (3, lambda a, b: -(a != b)), "<": (3, lambda a, b: -(a < b)),
    "<=": (3, lambda a, b: -(a <= b)), ">": (3, lambda a, b: -(a > b)), ">=": (3, lambda a, b: -(a >= b)),
    "+": (4, lambda a, b: a + b), "-": (4, lambda a, b: a - b),
    "|": (5, lambda a, b: a | b), "&": (5, lambda a, b: a & b), "^": (5, lambda a, b: a ^ b),
    "*": (6, lambda a, b: a * b), "/": (6, _quotient), "%": (6, lambda a, b: a - b * _quotient(a, b)),
    "<<": (6, lambda a, b: a << (b & 63)), ">>": (6, lambda a, b: (a & _MASK) >> (b & 63)),
}  # fmt: skip


def read_integer(text: str, lowest: int = -(1 << 63), highest: int = _MASK) -> int:
    """A number, or an expression in numbers, which is worked out in 64 signed bits."""
    value = _number(text) if _INTEGER.fullmatch(text) else _Expression(text).whole()
    if not lowest <= value <= highest:
        raise AssemblyError(f"{text} is not between {lowest} and {highest}")
    return value


def _number(word: str) -> int:
    digits = word.removeprefix("-")
    return int(word, 8 if digits[0] == "0" and digits.isdigit() else 0)


def _wrapped(value: int) -> int:
    return (value + (1 << 63) & _MASK) - (1 << 63)


class _Expression:
    def __init__(self, text: str) -> None:
        self.fault = AssemblyError(f"cannot read `{text}`")
        self.pending: list[str] = ["", *reversed(re.findall(r"[\w.$]+|<<|>>|&&|\|\||[<>=!]=|\S", text))]

    def whole(self) -> int:
        if len(self.pending) > _MOST_TOKENS:
            raise self.fault
        value = self._above(0)
        if self.pending[-1]:
            raise self.fault
        return value

    def _above(self, weakest: int) -> int:
        """What stands before the next operator that binds no tighter than this."""
        value = self._operand()
        while self.pending[-1] in _BINARY and _BINARY[self.pending[-1]][0] > weakest:
            sign = self.pending.pop()
            strength, apply = _BINARY[sign]
            right = self._above(strength)
            if sign in ("/", "%") and not right:
                raise self.fault
            value = _wrapped(apply(value, right))
        return value

    def _operand(self) -> int:
        word = self.pending.pop()
        if word in _UNARY:
            return _wrapped(_UNARY[word](self._operand()))
        if word == "(":
            value = self._above(0)
            if self.pending.pop() == ")":
                return value
        elif _INTEGER.fullmatch(word):
            return _wrapped(_number(word))
        raise self.fault
