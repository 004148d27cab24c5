"""Asks Z3 whether a condition can hold, in each of the forms that may suit it."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Final, NamedTuple

import z3

from dagisel.prove.integers import Integers
from dagisel.prove.symbols import Inexpressible, Number, Symbol, all_of, greater, implies, size_of, symbols_in
from dagisel.prove.vectors import Vectors

# Z3 counts its own steps, so that a verdict does not depend on how busy the machine is.
_STEPS_PER_SECOND: Final = {Vectors: 10_000_000, Integers: 1_000_000}
_CONFLICTS_PER_SECOND: Final = 30_000  # where it takes one amount at a time, its steps grow slower
_SLOWEST: Final = 30  # not every loop of Z3's counts steps, so the clock stops it at this multiple of its time
_MOST_AMOUNTS: Final = 300
_MOST_ROUNDINGS: Final = 7
_HARD: Final = ("div", "mod", "float")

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


class Attempt(NamedTuple):
    share: float  # of the time
    opaque: tuple[str, ...] | None = ()  # None for polynomials in place of bit-vectors
    lemmas: Callable[[Products], Number] | None = None
    splits: bool = False  # it takes one amount of a shift at a time
    keeps_sums: bool = False  # as they are, so that like parts stay alike


def _attempts(ops: set[str], products: Products) -> Iterator[Attempt]:
    if ops.intersection(_HARD):
        yield Attempt(1 / 8, _HARD)
    if "mod" in ops and products:
        yield Attempt(1 / 8, ("div", "mod", "mul"))
    if "float" not in ops:
        if not products:
            yield Attempt(1 / 20)
            yield Attempt(1 / 20, keeps_sums=True)
        yield Attempt(1 / 8, None)
    if products:
        yield Attempt(1 / 20)
    for lemmas in LEMMAS if 0 < len(products) <= 4 else ():
        yield Attempt(1, ("mul",), lemmas)
    if ops & {"mul", "div", "mod"} and "float" not in ops:
        yield Attempt(1 / 2, None)
        yield Attempt(1 / 3)
        return
    yield Attempt(1 / 8 if "float" in ops else 1)
    if ops & {"shl", "shr", "float"}:
        yield Attempt(1 if "float" in ops else 2, splits=True)


def _counted(solver: z3.Solver, what: str) -> int:
    return int(dict(iter(solver.statistics())).get(what, 0))


def _choices(script: Vectors) -> list[list[z3.BoolRef]]:
    """One for each amount of the script's first shift that varies. Together they leave nothing out."""
    if not script.amounts:
        return [[]]
    amount = min(script.amounts.values(), key=lambda symbol: sum(1 for _ in symbols_in(symbol)))
    if amount.high > _MOST_AMOUNTS:
        return [[]]
    width, literals = size_of(amount), []
    for at in range(width):
        name = script.declare("Bool")
        script.facts.append(f"(= {name} {script.truth(amount >> at & 1)})")
        literals.append((z3.Not(z3.Bool(name)), z3.Bool(name)))
    return [[literals[at][value >> at & 1] for at in range(width)] for value in range(amount.low, amount.high + 1)]


def _try(attempt: Attempt, condition: Symbol, products: Products, seconds: float) -> Answer:
    script = Integers() if attempt.opaque is None else Vectors(attempt.opaque)
    truth = script.truth(condition & attempt.lemmas(products) if attempt.lemmas else condition)
    seconds *= attempt.share
    choices = _choices(script) if attempt.splits and isinstance(script, Vectors) else [[]]
    if attempt.keeps_sums:
        solver = z3.Then(z3.With("simplify", flat=False), "bit-blast", "sat").solver()
    elif attempt.opaque is None:
        solver = z3.SimpleSolver()
    else:
        solver = z3.SolverFor("QF_FD" if choices[0] else "QF_BV")
    solver.from_string(script.asserting(truth))
    last_step = _counted(solver, "rlimit count") + int(seconds * _STEPS_PER_SECOND[type(script)])
    solver.set(timeout=int(1000 * _SLOWEST * max(seconds, 0.1)))
    for assumptions in choices:
        solver.set(rlimit=max(last_step - _counted(solver, "rlimit count"), 1))
        if assumptions:
            solver.set(max_conflicts=max(int(seconds * _CONFLICTS_PER_SECOND) - _counted(solver, "sat conflicts"), 1))
        outcome = solver.check(*assumptions)
        if outcome == z3.sat and script.is_exact:
            model = solver.model()
            names = [(script.unknowns.get(name.name()), name) for name in model.decls()]
            return Answer(model={symbol.serial: model[name].as_long() for symbol, name in names if symbol is not None})
        if outcome != z3.unsat:
            return Answer()
    return Answer(is_impossible=True)


def solve(condition: Number, seconds: float, successes: list[Attempt] | None = None) -> Answer:
    """The time is that of one attempt on an idle machine, roughly. Like conditions may share a list of `successes`."""
    if not isinstance(condition, Symbol):
        return Answer(model={}) if condition else Answer(is_impossible=True)
    symbols = [s for s in symbols_in(condition) if s.op == "float" or s.args and isinstance(s.args[-1], Symbol)]
    products = [(symbol.args[0], symbol.args[1], symbol) for symbol in symbols if symbol.op == "mul"]
    ops, roundings = {symbol.op for symbol in symbols}, [symbol.detail for symbol in symbols if symbol.op == "float"]
    is_hopeless = len(roundings) > _MOST_ROUNDINGS or any(rounding.estimate for rounding in roundings)
    attempts = [Attempt(1 / 8, _HARD)] if is_hopeless else _attempts(ops, products)  # to work the floats out
    successes = [] if successes is None else successes
    for attempt in sorted(attempts, key=lambda each: each not in successes[-1:]):
        with suppress(Inexpressible, RecursionError):
            if (answer := _try(attempt, condition, products, seconds)) != Answer():
                successes.append(attempt)
                return answer
    return Answer()


def every_value(number: Symbol, condition: Number, most: int) -> list[int] | None:
    """All that an unsigned number may have under a condition, if there are at most so many. Some may be spare."""
    script, width = Vectors(_HARD), size_of(number)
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
