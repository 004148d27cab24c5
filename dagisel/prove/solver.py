"""Asks Z3 whether a condition can hold, in each of the forms that may suit it."""

import itertools
from collections.abc import Iterator
from typing import Final, NamedTuple

import z3

from dagisel.prove.integers import Integers
from dagisel.prove.symbols import Inexpressible, Number, Symbol, all_of, greater, implies, size_of, symbols_in
from dagisel.prove.vectors import Vectors

# Z3 counts its own steps, so that a verdict does not depend on how busy the machine is.
_STEPS_PER_SECOND: Final = {Vectors: 10_000_000, Integers: 1_000_000}
_SLOWEST: Final = 30  # not every loop of Z3's counts steps, so the clock stops it at this multiple of its time

Products = list[tuple[Number, Number, Number]]  # two factors, and their product
Model = dict[int, int]  # the unknowns' values, by their serials; any other is 0


class Answer(NamedTuple):
    is_impossible: bool = False
    model: Model | None = None  # with neither, the solver could not tell


def low_bits_lemmas(products: Products) -> Number:
    """A product's low bits follow from its factors'."""
    lemmas = []
    for ((a, b, product), (c, d, other)), mask in itertools.product(
        itertools.permutations(products, 2), (2**32 - 1, 2**64 - 1)
    ):
        is_alike = ((a ^ c | b ^ d) & mask == 0) | ((a ^ d | b ^ c) & mask == 0)
        lemmas.append(implies(is_alike, (product ^ other) & mask == 0))
    return all_of(lemmas)


def power_lemmas(products: Products) -> Number:
    """A product by a power of two is a shift."""
    pairs = [(a, b, product) for x, y, product in products for a, b in ((x, y), (y, x))]
    return all_of(
        implies((b > 0) & (b & b - 1 == 0), product == a << greater(b.bit_length() - 1, 0)) for a, b, product in pairs
    )


def size_lemmas(products: Products) -> Number:
    """A product is at most that of the powers of two at or above its factors, and has their signs."""
    lemmas = []
    for a, b, product in products:
        size_a, size_b, size = (greater(abs(number) - 1, 0).bit_length() for number in (a, b, product))
        lemmas += [size <= size_a + size_b, implies(product != 0, (product < 0) == (a < 0) ^ (b < 0))]
        lemmas.append((product == 0) == (a == 0) | (b == 0))
    return all_of(lemmas)


def order_lemmas(products: Products) -> Number:
    """Larger factors make a larger product, and it ends in the zeros of both."""
    lemmas = []
    for a, b, product in products:
        low_a, low_b, low = a & -a, b & -b, product & -product
        lemmas += [
            (product == 0) == (a == 0) | (b == 0),
            implies(product != 0, low.bit_length() + 1 == low_a.bit_length() + low_b.bit_length()),
            implies((a == low_a) & (b == low_b), product == low),
        ]
    for (a, b, product), (c, d, other) in itertools.permutations(products, 2):
        is_below = (a <= c) & (b <= d) | (a <= d) & (b <= c)
        lemmas.append(implies((a >= 0) & (b >= 0) & is_below, product <= other))
    return all_of(lemmas)


LEMMAS: Final = (low_bits_lemmas, power_lemmas, order_lemmas, size_lemmas)  # each is true of any products


def _attempts(condition: Symbol, seconds: float) -> Iterator[tuple[Vectors | Integers, Number, float]]:
    symbols = [s for s in symbols_in(condition) if s.op == "float" or all(isinstance(arg, Symbol) for arg in s.args)]
    ops = {symbol.op for symbol in symbols}
    products = [(symbol.args[0], symbol.args[1], symbol) for symbol in symbols if symbol.op == "mul"]
    if ops & {"div", "mod", "float"}:
        yield Vectors(("div", "mod", "float")), condition, seconds / 4
    if "float" not in ops:
        if not products:
            yield Vectors(), condition, seconds / 20
        yield Integers(), condition, seconds / 8
    if products:
        yield Vectors(), condition, seconds / 20
    for lemmas in LEMMAS if 0 < len(products) <= 4 else ():
        yield Vectors(("mul",)), condition & lemmas(products), seconds
    if ops & {"mul", "div", "mod"} and "float" not in ops:
        yield Integers(), condition, seconds / 2
    yield Vectors(), condition, seconds


def solve(condition: Number, seconds: float) -> Answer:
    """The time is that of one attempt on an idle machine, roughly."""
    if not isinstance(condition, Symbol):
        return Answer(model={}) if condition else Answer(is_impossible=True)
    for script, claim, share in _attempts(condition, seconds):
        try:
            text = script.asserting(script.truth(claim))
        except Inexpressible:
            continue
        if "to_fp" in text:  # its steps are slower, and it seldom succeeds where part of the claim is opaque
            share /= 3 if script.is_exact else 15
        if isinstance(script, Integers):
            solver = z3.SimpleSolver()
        else:
            solver = z3.SolverFor("QF_FP" if "to_fp" in text else "QF_BV")
        solver.set(
            rlimit=int(share * _STEPS_PER_SECOND[type(script)]) + 1, timeout=int(1000 * _SLOWEST * max(share, 0.1))
        )
        solver.from_string(text)
        outcome = solver.check()
        if outcome == z3.unsat:
            return Answer(is_impossible=True)
        if outcome == z3.sat and script.is_exact:
            model = solver.model()
            names = [(script.unknowns.get(name.name()), name) for name in model.decls()]
            return Answer(model={symbol.serial: model[name].as_long() for symbol, name in names if symbol is not None})
    return Answer()


def every_value(number: Symbol, condition: Number, most: int) -> list[int] | None:
    """Those that an unsigned number may have under a condition, if there are at most so many."""
    script, width = Vectors(), size_of(number)
    try:
        name = script.declare(f"(_ BitVec {width})")
        script.facts.append(f"(= {name} {script.bits(number, width)})")
        text = script.asserting(script.truth(condition))
    except Inexpressible:
        return None
    solver, constant, values = z3.SolverFor("QF_FD"), z3.BitVec(name, width), list[int]()
    solver.set(rlimit=_STEPS_PER_SECOND[Vectors] // 10)
    solver.from_string(text)
    while (outcome := solver.check()) == z3.sat and len(values) < most:
        values.append(solver.model().eval(constant, model_completion=True).as_long())
        solver.add(constant != values[-1])
    return sorted(values) if outcome == z3.unsat else None
