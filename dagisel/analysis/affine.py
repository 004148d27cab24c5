"""Integers and addresses in a loop as polynomials: a first value, and what each trip adds to it.

A polynomial is taken modulo 2**bits, where wrapping changes nothing. Only an extension needs care: it is moved inside
a sum or a product only if that cannot wrap, by its flags or by the bits of its operands.

    %i = phi i32 [ %k, ... ], [ %i + 2 nsw, ... ]
    getelementptr float, %p, sext (%i * %n nsw)      first: p + 4 sext(k) sext(n)      step: 8 sext(n)
"""

from typing import Final, NamedTuple

from dagisel.analysis.divergence import level_in
from dagisel.analysis.ranges import KnownBits
from dagisel.ir.model import DISJOINT, NSW, NUW, Loop, Value
from dagisel.ir.types import POINTER, signed

Factor = tuple[Value, str]  # with "sext" or "zext" if it is narrower than the polynomial
Polynomial = dict[tuple[Factor, ...], int]  # each product's coefficient, never 0; the constant's product is empty
Key = frozenset[tuple[tuple[Factor, ...], int]]

_DEEPEST_SEARCH: Final = 80
_MOST_TERMS: Final = 10
_MOST_FACTORS: Final = 4
_SMALL: Final = 1 << 26  # an index that is likely to stay within 32 bits when scaled


class Evolution(NamedTuple):
    first: Polynomial
    step: Polynomial


def key_of(polynomial: Polynomial) -> Key:
    return frozenset(polynomial.items())


def plus(
    left: Polynomial, right: Polynomial, bits: int, scale: int = 1, factors: tuple[Factor, ...] = ()
) -> Polynomial:
    """left + right * scale * factors"""
    total = dict(left)
    mask = (1 << bits) - 1
    for product, coefficient in right.items():
        product += factors
        number = total.get(product, 0) + coefficient * scale & mask
        if number:
            total[product] = signed(number, bits)
        else:
            total.pop(product, None)
    return total


class Affine:
    def __init__(self, loop: Loop, known: KnownBits) -> None:
        self.loop = loop
        self.known = known
        self._polynomials: dict[tuple[Value, int, str], Polynomial] = {}
        self._counters: dict[tuple[Factor, int], Evolution | None] = {}

    def is_inside(self, value: Value) -> bool:
        return value.block is not None and self.loop.contains(value.block)

    def level(self, value: Value) -> int:
        return level_in(value, self.loop.header)

    def level_of(self, polynomial: Polynomial) -> int:
        level = 0
        for product in polynomial:
            for value, _ in product:
                level |= self.level(value)
        return level

    def evolution(self, value: Value) -> Evolution | None:
        """Over values from before the loop. None if trips add different amounts."""
        return self._substituted(self._polynomial(value, value.type.bits, "", 0), value.type.bits)

    def _substituted(self, polynomial: Polynomial, bits: int) -> Evolution | None:
        first: Polynomial = {}
        step: Polynomial = {}
        for product, coefficient in polynomial.items():
            inside = [factor for factor in product if self.is_inside(factor[0])]
            if not inside:
                first = plus(first, {product: coefficient}, bits)
                continue
            counter = self._counter(inside[0], bits) if len(inside) == 1 else None
            if counter is None:
                return None
            others = tuple([factor for factor in product if factor != inside[0]])
            first = plus(first, counter.first, bits, coefficient, others)
            step = plus(step, counter.step, bits, coefficient, others)
        return Evolution(first, step)

    def _counter(self, factor: Factor, bits: int) -> Evolution | None:
        phi, extension = factor
        if phi.op != "phi" or phi.block is not self.loop.header:
            return None
        if (factor, bits) in self._counters:
            return self._counters[factor, bits]
        self._counters[factor, bits] = found = None
        entering, following = phi.args if phi.targets[0].index < self.loop.first else phi.args[::-1]
        first = self._polynomial(entering, bits, extension, 0)
        after = self._polynomial(following, bits, extension, 0)
        if after.get((factor,)) == 1:
            step = plus(after, {(factor,): 1}, bits, -1)
            if not any(self.is_inside(value) for product in step for value, _ in product):
                found = Evolution(first, step)
        elif not any(value.op == "phi" and self._follows(value) for product in after for value, _ in product):
            leader = self._substituted(after, bits)  # the phi may be another counter's last value
            if leader is not None and plus(first, leader.step, bits) == leader.first:
                found = Evolution(first, leader.step)
        self._counters[factor, bits] = found
        return found

    def _follows(self, phi: Value) -> bool:
        """Whether it is a link in a chain of phis, which may be too long to follow."""
        return self.is_inside(phi) and any(arg.op == "phi" and self.is_inside(arg) for arg in phi.args)

    def _polynomial(self, value: Value, bits: int, extension: str, depth: int) -> Polynomial:
        width = value.type.bits
        if width >= bits:
            extension = ""
        if value.op == "const" and value.type.kind != POINTER:
            return plus({}, {(): signed(value.number, width) if extension == "sext" else value.number}, bits)
        key = (value, bits, extension)
        found = self._polynomials.get(key)
        if found is None:
            found = self._opened(value, bits, extension, depth + 1) if depth < _DEEPEST_SEARCH else None
            if found is None or len(found) > _MOST_TERMS:
                found = {(self._factor(value, bits, extension),): 1}
            self._polynomials[key] = found
        return found

    def _factor(self, value: Value, bits: int, extension: str) -> Factor:
        if value.type.bits >= bits:
            return value, ""
        # A counter's flags speak of one signedness, so it keeps the extension that it came with.
        is_either = not self.is_inside(value) and self.known.is_nonnegative(value)
        return value, "zext" if is_either else extension

    def _opened(self, value: Value, bits: int, extension: str, depth: int) -> Polynomial | None:
        op, args, width = value.op, value.args, value.type.bits
        if op == "getelementptr":
            total = plus(self._polynomial(args[0], bits, "", depth), {(): value.number}, bits)
            for index, stride in zip(args[1:], value.numbers):
                total = plus(total, self._polynomial(index, bits, "sext", depth), bits, stride)
            return total
        if op == "zext" or op == "sext" and extension != "zext":
            return self._polynomial(args[0], bits, op, depth)
        if op == "trunc":
            is_whole = not extension or self.known.of(args[0]) >> width - 1 == 0
            return self._polynomial(args[0], bits, extension, depth) if is_whole else None
        if op not in ("add", "sub", "mul", "shl", "or") or not self._is_exact(value, extension):
            return None
        left, right = args
        if extension and "const" not in (left.op, right.op) and not self.is_inside(value) and not self._splits(value):
            return None
        if op == "shl":
            is_scaling = right.op == "const" and right.number < width
            return (
                plus({}, self._polynomial(left, bits, extension, depth), bits, 1 << right.number)
                if is_scaling
                else None
            )
        if op != "mul":
            first, second = [self._polynomial(arg, bits, extension, depth) for arg in args]
            return plus(first, second, bits, -1 if op == "sub" else 1)
        if left.op == "const" or (self.is_inside(right), self.level(right)) > (self.is_inside(left), self.level(left)):
            left, right = right, left
        terms = self._polynomial(left, bits, extension, depth)
        if right.op == "const":
            return plus({}, terms, bits, self._polynomial(right, bits, extension, depth).get((), 0))
        if any(len(product) == _MOST_FACTORS for product in terms):
            return None
        return plus({}, terms, bits, 1, (self._factor(right, bits, extension),))

    def _splits(self, value: Value) -> bool:
        """Whether an invariant is worth making again from wide parts, since it has a small one for each lane."""
        return value.op != "mul" and any(self.level(arg) and self.known.of(arg) < _SMALL for arg in value.args)

    def _is_exact(self, value: Value, extension: str) -> bool:
        op, known = value.op, self.known
        if op == "or":
            return value.flags & DISJOINT != 0 or not known.of(value.args[0]) & known.of(value.args[1])
        if not extension or value.flags & (NSW if extension == "sext" else NUW):
            return True
        if op == "sub":
            return False
        if value.flags & NSW and all(known.is_nonnegative(arg) for arg in value.args):
            return True
        return known.largest_result(value) >> value.type.bits - 1 == 0
