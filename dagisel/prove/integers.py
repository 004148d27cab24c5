"""Symbols as SMT-LIB integers, for claims about products. No solver can compare two wide multipliers bit by bit.

Each symbol becomes a polynomial in *atoms*: unknowns, quotients by powers of two, and whatever else is no polynomial.
With x = l + 2³²h, `x >> 32` is just h, and the two sides of a rule that multiplies by halves come out nearly alike.
Of a bitwise operation on two unknowns only bounds are kept, so this can prove a claim but never refute one.
"""

from collections import Counter

from dagisel.prove.symbols import Inexpressible, Number, Symbol, bounds, is_boolean
from dagisel.prove.vectors import WIDEST, Script

Polynomial = dict[tuple[str, ...], int]  # the coefficient of each product of atoms


def _constant(value: int) -> Polynomial:
    return {(): value} if value else {}


def _sum(a: Polynomial, b: Polynomial, factor: int = 1) -> Polynomial:
    terms = {atoms: a.get(atoms, 0) + factor * b.get(atoms, 0) for atoms in a | b}
    return {atoms: coefficient for atoms, coefficient in terms.items() if coefficient}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    terms: Counter[tuple[str, ...]] = Counter()
    for left, x in a.items():
        for right, y in b.items():
            terms[tuple(sorted(left + right))] += x * y
    return _sum(terms, {})


def _numeral(value: int) -> str:
    if value.bit_length() > WIDEST:
        raise Inexpressible("a number is too wide")
    return str(value) if value >= 0 else f"(- {-value})"


class Integers(Script):
    is_exact = False

    def __init__(self) -> None:
        super().__init__()
        self._bounds: dict[str, tuple[int, int]] = {}
        self._ranges: dict[frozenset[object], tuple[int, int]] = {}  # of polynomials
        self._atoms: dict[object, str] = {}
        self._values: dict[tuple[int, int], Polynomial] = {}
        self._truths: dict[int, str] = {}

    def truth(self, number: Number) -> str:
        if not isinstance(number, Symbol):
            return "true" if number else "false"
        if number.serial not in self._truths:
            op, args = number.op, number.args
            if op in ("less", "equal"):
                difference = _sum(self.value(args[0]), self.value(args[1]), -1)
                text = f"({'<' if op == 'less' else '='} {self._text(difference)} 0)"
            elif op in ("and", "or", "xor", "choose") and all(map(is_boolean, args)):
                text = f"({'ite' if op == 'choose' else op} {' '.join(map(self.truth, args))})"
            else:
                text = f"(= 1 {self._text(self.value(number))})"
            self._truths[number.serial] = self.define(text)
        return self._truths[number.serial]

    def value(self, number: Number, width: int = 0) -> Polynomial:
        """With a `width`, any number that has the same low bits."""
        if not isinstance(number, Symbol):
            return _constant(number)
        if (number.serial, width) not in self._values:
            self._values[number.serial, width] = self._value(number, width)
            if not width:
                self._narrow(self._values[number.serial, 0], number.low, number.high)
        return self._values[number.serial, width]

    def _value(self, symbol: Symbol, width: int) -> Polynomial:
        op, args = symbol.op, symbol.args
        if op in ("less", "equal") or op in ("and", "or", "xor") and all(map(is_boolean, args)):
            return self._choice(self.truth(symbol), _constant(1), {})
        if op in ("unknown", "arbitrary", "float"):
            return self._atom(symbol.serial, symbol.low, symbol.high)
        if op == "choose":
            return self._choice(self.truth(args[0]), self.value(args[1]), self.value(args[2]), bounds(symbol))
        a, b = args
        if op in ("add", "sub"):
            return _sum(self.value(a, width), self.value(b, width), 1 if op == "add" else -1)
        if op in ("mul", "shl"):
            return _product(self.value(a, width), self.value(b, width) if op == "mul" else self._power(b))
        if op == "signed":
            if 0 < width <= b:
                return self.value(a, width)
            bits = self._low(self.value(a, b), b)
            return _sum(bits, self._high(bits, b - 1), -1 << b)
        if op == "shr" and not isinstance(b, Symbol):
            return self._high(self.value(a, width and width + b), b)
        if op in ("shr", "div", "mod"):
            dividend, divisor = self.value(a), self._power(b) if op == "shr" else self.value(b)
            limit = max(map(abs, bounds(a)))
            quotient = self._quotient(dividend, divisor, -limit if bounds(a)[0] < 0 else 0, limit)
            return _sum(dividend, _product(quotient, divisor), -1) if op == "mod" else quotient
        if op == "and" and not isinstance(b, Symbol) and b > 0 and b & b + 1 == 0:
            size = b.bit_length()
            return self.value(a, width) if 0 < width <= size else self._low(self.value(a, size), size)
        x, y = self.value(a), self.value(b)
        both = self._and(x, y)
        return both if op == "and" else _sum(_sum(x, y), both, -1 if op == "or" else -2)

    def _text(self, value: Polynomial) -> str:
        terms = [f"(* {_numeral(factor)} {self._monomial(atoms)})" for atoms, factor in sorted(value.items())]
        return f"(+ 0 0 {' '.join(terms)})"

    def _monomial(self, atoms: tuple[str, ...]) -> str:
        if len(atoms) < 2:
            return atoms[0] if atoms else "1"
        return self._atom_name(atoms, *self._range({atoms: 1}), f"(= @ (* {' '.join(atoms)}))")

    def _range(self, value: Polynomial) -> tuple[int, int]:
        low = high = 0
        for atoms, factor in value.items():
            corners = [factor]
            for atom in atoms:
                corners = [corner * end for corner in corners for end in self._bounds[atom]]
            low, high = low + min(corners), high + max(corners)
        known_low, known_high = self._ranges.get(frozenset(value.items()), (low, high))
        return max(low, known_low), min(high, known_high)

    def _narrow(self, value: Polynomial, low: int, high: int) -> Polynomial:
        """Notes bounds that its terms alone do not show."""
        old_low, old_high = self._range(value)
        self._ranges[frozenset(value.items())] = max(low, old_low), min(high, old_high)
        return value

    def _atom_name(self, key: object, low: int, high: int, fact: str = "true") -> str:
        """In the fact, @ stands for the atom."""
        if key not in self._atoms:
            name = self._atoms[key] = self.declare("Int")
            self._bounds[name] = low, high
            self.facts.append(f"(<= {_numeral(low)} @ {_numeral(high)}) {fact}".replace("@", name))
        return self._atoms[key]

    def _atom(self, key: object, low: int, high: int, fact: str = "true") -> Polynomial:
        return _constant(low) if low == high else {(self._atom_name(key, low, high, fact),): 1}

    def _choice(self, truth: str, a: Polynomial, b: Polynomial, known: tuple[int, int] | None = None) -> Polynomial:
        if set(a) | set(b) == {()} and (a, b) != (_constant(1), {}):
            return _sum(b, _product(_sum(a, b, -1), self._choice(truth, _constant(1), {})))
        text = f"(= @ (ite {truth} {self._text(a)} {self._text(b)}))"
        return self._atom((text, known), *(known or (0, 1)), text)

    def _power(self, n: Number) -> Polynomial:
        if not isinstance(n, Symbol):
            return _constant(1 << n)
        count = self._text(self.value(n))
        cases = [f"(= (= {count} {at}) (= @ {1 << at}))" for at in range(min(n.high, 128) + 1)]
        return self._atom(("power", count), 1, 1 << min(n.high, 2 * WIDEST), f"(and {' '.join(cases)})")

    def _quotient(self, a: Polynomial, b: Polynomial, low: int, high: int) -> Polynomial:
        key = (self._text(a), self._text(b))
        is_new, quotient = key not in self._atoms, self._atom(key, low, high)
        if is_new:
            rest = self._text(_sum(a, _product(quotient, b), -1))
            self.facts.append(f"(<= 0 {rest}) (< {rest} {key[1]})")
        return quotient

    def _high(self, value: Polynomial, count: int) -> Polynomial:
        """Shifted right."""
        if not count:
            return value
        half = 1 << count - 1
        whole = _sum({atoms: factor + (half - 1 if atoms else 0) >> count for atoms, factor in value.items()}, {})
        rest = _sum(value, whole, -1 << count)
        low, high = (end >> count for end in self._range(rest))
        if low == high:
            return _sum(whole, _constant(low))
        # Small terms matter only by what they carry into the large ones. Cutting at dwords makes halves look alike.
        for step in sorted({(factor & -factor).bit_length() - 1 for factor in rest.values()} - {0}, reverse=True):
            small = {atoms: factor for atoms, factor in rest.items() if factor % (1 << step)}
            if step % 32 == 0 or {end >> step for end in self._range(small)} == {0}:
                large = {atoms: factor >> step for atoms, factor in rest.items() if atoms not in small}
                return _sum(whole, self._high(_sum(large, self._high(small, step)), count - step))
        return _sum(whole, self._quotient(rest, _constant(1 << count), low, high))

    def _low(self, value: Polynomial, count: int) -> Polynomial:
        reduced = _sum({atoms: factor % (1 << count) for atoms, factor in value.items()}, {})
        if {end >> count for end in self._range(reduced)} == {0}:
            return reduced
        return self._narrow(_sum(value, self._high(value, count), -1 << count), 0, (1 << count) - 1)

    def _and(self, a: Polynomial, b: Polynomial) -> Polynomial:
        for x, y in ((a, b), (b, a)):
            if self._range(y)[1] < 0:
                return _sum(x, self._and(x, _sum(_constant(-1), y, -1)), -1)
            if set(y) <= {()}:
                return self._masked(x, y.get((), 0))
        for x, y in ((a, b), (b, a)):
            low, high = self._range(x)
            if low >= 0 and all(factor % (1 << high.bit_length()) == 0 for factor in y.values()):
                return {}
            if len(y) == 1 and {self._bounds[atom] for atom in min(y)} == {(0, 1)}:  # a mask, or zero
                return _product({min(y): 1}, self._and(x, _constant(y[min(y)])))
        x_text, y_text = sorted((self._text(a), self._text(b)))
        limit = 1 << max(abs(end) for end in (*self._range(a), *self._range(b))).bit_length()
        facts = " ".join(f"(=> (<= 0 {text}) (<= 0 @ {text}))" for text in (x_text, y_text))
        return self._atom(("and", x_text, y_text), -limit, limit, f"(and {facts})")

    def _masked(self, value: Polynomial, mask: int) -> Polynomial:
        """Each run of ones is the difference of two remainders."""
        result: Polynomial = {}
        edges = mask ^ mask << 1
        for at in range(1, edges.bit_length()):
            if edges >> at & 1:
                result = _sum(result, self._low(value, at), -1 if mask >> at & 1 else 1)
        return result
