"""Symbols as SMT-LIB bit-vectors. Each is made only as wide as its users need, so a 32-bit product has 32 bits."""

from typing import Final

from dagisel.prove.reals import lemma_about
from dagisel.prove.rounding import on_bits
from dagisel.prove.symbols import Inexpressible, Number, Symbol, bounds, implies, is_boolean, size_of, unknown

WIDEST: Final = 1100
_PLAIN: Final = ("add", "sub", "mul", "and", "or", "xor")  # their low bits need only their operands' low bits


class Script:
    """The text of one question."""

    def __init__(self) -> None:
        self.unknowns: dict[str, Symbol] = {}
        self.facts: list[str] = []
        self._declarations: list[str] = []
        self._names: dict[str, str] = {}

    def define(self, text: str) -> str:
        return self._names.setdefault(text, f"t{len(self._names)}")

    def declare(self, sort: str) -> str:
        name = f"u{len(self._declarations)}"
        self._declarations.append(f"(declare-const {name} {sort})")
        return name

    def asserting(self, truth: str) -> str:
        lets = [f"(let (({name} {text}))" for text, name in self._names.items()]
        return "\n".join(
            [*self._declarations, "(assert", *lets, "(and true", *self.facts, truth, ")" * (len(lets) + 2)]
        )


class Vectors(Script):
    """An operation in `opaque` is any function of its operands. What is proved so holds for the real one too."""

    def __init__(self, opaque: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.opaque = opaque
        self.is_exact = True  # no opaque function has been used
        self.amounts: dict[int, Symbol] = {}  # of the shifts that vary
        self._bits: dict[tuple[int, int], str] = {}
        self._truths: dict[int, str] = {}
        self._calls: dict[object, list[Symbol]] = {}  # of each opaque function

    def truth(self, number: Number) -> str:
        if not isinstance(number, Symbol):
            return "true" if number else "false"
        if number.serial not in self._truths:
            self._truths[number.serial] = self.define(self._truth(number))
        return self._truths[number.serial]

    def _truth(self, symbol: Symbol) -> str:
        op, args = symbol.op, symbol.args
        if op in ("less", "equal"):
            return self._compare(op, *args)
        if _is_logic(symbol):
            return f"({'ite' if op == 'choose' else op} {' '.join(map(self.truth, args))})"
        return f"(= #b1 {self.bits(symbol, 1)})"

    def _compare(self, op: str, *pair: Number) -> str:
        is_signed = any(bounds(number)[0] < 0 for number in pair)
        width = max(size_of(number) + (is_signed and bounds(number)[0] >= 0) for number in pair)
        relation = "=" if op == "equal" else "bvslt" if is_signed else "bvult"
        return f"({relation} {self.bits(pair[0], width)} {self.bits(pair[1], width)})"

    def bits(self, number: Number, width: int) -> str:
        """Its low bits."""
        if width > WIDEST:
            raise Inexpressible("a number is too wide")
        if not isinstance(number, Symbol):
            return f"(_ bv{number % (1 << width)} {width})"
        key, size = (number.serial, width), size_of(number)
        if key not in self._bits:
            if width > size:
                text = f"((_ {'sign' if number.low < 0 else 'zero'}_extend {width - size}) {self.bits(number, size)})"
            else:
                text = self._low_bits(number, width)
            self._bits[key] = self.define(text)
        return self._bits[key]

    def _low_bits(self, symbol: Symbol, width: int) -> str:
        op, args, size = symbol.op, symbol.args, size_of(symbol)
        if op in ("less", "equal") or _is_logic(symbol):
            return f"(ite {self.truth(symbol)} #b1 #b0)"
        is_opaque = op in self.opaque and (op == "float" or isinstance(args[1], Symbol))
        if is_opaque or op in ("unknown", "arbitrary", "float"):
            return _cut(self.bits(symbol, size), width) if width < size else self._whole(symbol, is_opaque)
        if op in _PLAIN:
            return f"(bv{op} {self.bits(args[0], width)} {self.bits(args[1], width)})"
        if op == "signed":
            return self.bits(args[0], width)
        if op == "choose":
            return f"(ite {self.truth(args[0])} {self.bits(args[1], width)} {self.bits(args[2], width)})"
        a, b = args
        if op == "shl" and not isinstance(b, Symbol):
            return f"(concat {self.bits(a, width - b)} {self.bits(0, b)})" if b < width else self.bits(0, width)
        if op == "shr" and not isinstance(b, Symbol):
            return _cut(self.bits(a, width + b), width, b)
        if op in ("shl", "shr"):
            self.amounts.setdefault(b.serial, b)
        wide = max(width, size_of(b), 0 if op == "shl" else size_of(a))
        name = {"shl": "shl", "shr": "ashr" if bounds(a)[0] < 0 else "lshr", "div": "udiv", "mod": "urem"}[op]
        return _cut(f"(bv{name} {self.bits(a, wide)} {self.bits(b, wide)})", width)

    def _whole(self, symbol: Symbol, is_opaque: bool) -> str:
        size = size_of(symbol)
        sort = f"(_ BitVec {size})"
        if symbol.op in ("unknown", "arbitrary"):
            self.unknowns[name := self.declare(sort)] = symbol
            return name
        if not is_opaque and (bits := on_bits(symbol.detail, symbol.args, unknown(size))) is not None:
            return self.bits(bits, size)
        self.is_exact = False
        calls, name = self._calls.setdefault((symbol.op, symbol.detail), []), self.declare(sort)
        self._bits[symbol.serial, size] = name
        self.facts += [
            f"(not {self._compare('less', *pair)})" for pair in ((symbol, symbol.low), (symbol.high, symbol))
        ]
        calls.append(symbol)
        for other in calls[:-1]:
            for args in (symbol.args, symbol.args[::-1])[: 1 + (symbol.op == "mul")]:
                alike = [self._compare("equal", a, b) for a, b in zip(args, other.args, strict=True)]
                self.facts.append(f"(=> (and {' '.join(alike)}) {self._compare('equal', symbol, other)})")
        if symbol.op == "float":
            self.facts.append(self.truth(lemma_about(symbol)))
        if symbol.op in ("div", "mod"):
            a, b = symbol.args
            self.facts.append(self.truth((symbol <= a) & implies(a < b, symbol == (a if symbol.op == "mod" else 0))))
            if symbol.op == "mod":
                self.facts.append(self.truth((symbol < b) & ("mul" not in self.opaque or symbol + a // b * b == a)))
        return name


def _is_logic(symbol: Symbol) -> bool:
    return symbol.op in ("and", "or", "xor", "choose") and all(map(is_boolean, symbol.args))


def _cut(text: str, width: int, start: int = 0) -> str:
    return f"((_ extract {start + width - 1} {start}) {text})"
