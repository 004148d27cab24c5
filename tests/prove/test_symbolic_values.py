"""The prover's own parts: symbols mean what Python's integers do, in each form that is put to the solver."""

import operator
from fractions import Fraction
from itertools import product
from random import Random

import numpy as np
import pytest
import z3

from dagisel.ir.floats import float_value, rounded
from dagisel.ir.types import BF16, F16, F32, F64, FLOAT, I1, I16, I32, I64
from dagisel.prove import arrays
from dagisel.prove.forms import Algebra
from dagisel.prove.integers import Integers
from dagisel.prove.known import types_of
from dagisel.prove.reals import Formula, Rounded
from dagisel.prove.rounding import on_bits
from dagisel.prove.solver import LEMMAS, every_value, solve
from dagisel.prove.symbols import Symbol, all_of, as_signed, bit_at, greater, lesser, merged, symbols_in, unknown
from dagisel.prove.vectors import Vectors
from dagisel.rules.operations import OPERATIONS
from dagisel.verify import floats
from dagisel.verify.floats import is_nan
from dagisel.verify.instances import value_for
from dagisel.verify.meaning import Arithmetic, has_meaning

STEPS = [
    *[getattr(operator, name) for name in "add sub mul and_ or_ xor lt le eq ne".split()],
    lesser,
    greater,
    lambda a, b: a << b if 0 <= b < 40 else ~a,
    lambda a, b: a >> (b & 63),
    lambda a, b: a >> 32,
    lambda a, b: a & 0xFFFFFFFF | b << 32,
    lambda a, b: a & -0x1F00 ^ 5,
    lambda a, b: as_signed(a, 32) * 3 - as_signed(b, 7),
    lambda a, b: abs(a) // abs(b) + abs(a) % abs(b) if b else -a,
    lambda a, b: a.bit_length() - (b & 0xFF).bit_count(),
    lambda a, b: b if a > 5 and b != 3 else a,
]


def is_satisfiable(script, condition):
    solver = z3.Solver()
    solver.from_string(script.asserting(script.truth(condition)))
    return solver.check() == z3.sat


def model_of(pairs):
    """Wide unknowns are made of dwords."""
    leaves = [(sorted((s for s in symbols_in(x) if s.op == "unknown"), key=hash), bits) for x, bits in pairs]
    return {leaf.serial: bits >> 32 * at & 0xFFFFFFFF for dwords, bits in leaves for at, leaf in enumerate(dwords)}


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_keep_their_values(seed):
    random = Random(seed)
    for _ in range(40):
        numbers = [value_for(random, type, []) for type in (I64, I32, I16, I1)]
        symbols = [unknown(width) for width in (64, 32, 16, 1)]
        pairs = list(zip(symbols, numbers, strict=True))
        for _ in range(5):
            step, i, j = random.choice(STEPS), random.randrange(len(numbers)), len(numbers) - random.randint(1, 4)
            numbers.append(step(numbers[i], numbers[j]) + 0)
            symbols.append(merged(lambda: step(symbols[i], symbols[j]) + 0))  # noqa: B023
        model, given = model_of(pairs), all_of(symbol == number for symbol, number in pairs)
        for symbol, number in zip(symbols, numbers, strict=True):
            assert arrays.value_in(model, symbol) == number
            assert not isinstance(symbol, Symbol) or symbol.low <= number <= symbol.high
            assert arrays.value_in(model, bit_at(symbol, symbols[2] & 63)) == number >> (numbers[2] & 63) & 1
        # An inexact form may allow too much, but never too little.
        is_right = all_of(symbol == number for symbol, number in zip(symbols, numbers, strict=True))
        assert not is_satisfiable(Vectors(), given & (is_right == 0))
        assert all(is_satisfiable(form, is_right) for form in (Vectors(), Vectors(("mul", "div", "mod")), Integers()))


@pytest.mark.parametrize("lemmas", LEMMAS)
def test_the_lemmas_about_products_are_true(lemmas):
    triples = [(a, b, a * b) for a, b in product(range(-9, 10), repeat=2)]
    assert all(lemmas([one, other]) for one, other in product(triples, triples[::23]))
    assert not all(lemmas([(a, b, product + 2), (a, b, product)]) for a, b, product in triples)


@pytest.mark.parametrize("op", [op for op in OPERATIONS if has_meaning(op)])
def test_an_operation_means_the_same_to_numbers_the_solver_and_arrays(op):
    random = Random(op)
    every = list(types_of(op, (I1, I16, I32, I64, F16, BF16, F32, F64)))
    for type, *kinds in random.sample(every, min(len(every), 4)):
        symbols, flushes = [unknown(kind.bits) for kind in kinds], random.random() < 0.3
        made = Algebra(flushes).apply(op, type, kinds, symbols)
        every_symbol = list(symbols_in(made.bits, made.is_poison))
        if any(symbol.op == "arbitrary" for symbol in every_symbol):
            continue
        for _ in range(24):
            numbers = []
            for kind in kinds:
                numbers.append(value_for(random, kind, list(zip(kinds, numbers, strict=False))))
            wanted = Arithmetic(flushes).apply(op, type, kinds, numbers)
            is_same = (
                is_nan(made.bits, type)
                if type.kind == FLOAT and is_nan(wanted.bits, type)
                else made.bits == wanted.bits
            )
            is_right = (made.is_poison == wanted.is_poison) & (wanted.is_poison | is_same)
            rounds = [symbol for symbol in symbols_in(is_right) if symbol.op == "float"]
            if not rounds:
                assert arrays.value_in(model_of(zip(symbols, numbers, strict=True)), is_right), (type, kinds, numbers)
                continue
            values = model_of(zip(symbols, numbers, strict=True))
            for symbol in rounds:
                operands = tuple([arrays.value_in(values, arg) for arg in symbol.args])
                values[symbol.serial] = on_bits(symbol.detail, operands, 0)
                if values[symbol.serial] is None:
                    break
            else:
                assert arrays.value_in(values, is_right), (type, kinds, numbers)
            if max(kind.bits for kind in (type, *kinds)) <= 32 and all(s.detail.type is not F64 for s in rounds):
                values = {key: np.array([bits]) for key, bits in model_of(zip(symbols, numbers, strict=True)).items()}
                with np.errstate(all="ignore"):
                    assert arrays.array_of(is_right, values) == 1, (type, kinds, numbers)


def in_mode(exact, type, mode):
    """Rounds to nearest, upward, downward or toward zero."""
    if mode == 0 or not isinstance(exact, Fraction):
        return rounded(exact, type)
    bits = rounded(exact, type, toward_zero=True)
    return bits + (mode == (1 if exact > 0 else 2) and float_value(bits, type) != exact)


@pytest.mark.parametrize("type", [F16, BF16, F32, F64])
@pytest.mark.parametrize(
    ("name", "kinds", "function"),
    [
        ("add", "FF", lambda a, b: floats.fma(a, 1.0, b)),
        ("multiply", "FF", lambda a, b: floats.fma(a, b, -0.0)),
        ("fma", "FFF", floats.fma),
        ("divide", "FF", floats.divide),
        ("root", "F", floats.root),
        ("scale", "FI", floats.scale),
        ("convert", "D", lambda a: floats.scale(a, 0)),
        ("convert", "I", Fraction),
    ],
)
def test_floats_on_bit_patterns_round_as_fractions_do(type, name, kinds, function):
    random, kinds = Random(name), [{"F": type, "D": F64, "I": None}[letter] for letter in kinds]
    symbols = [unknown(kind.bits) if kind else as_signed(unknown(64), 64) for kind in kinds] + [unknown(2)]
    made, columns, wanted = on_bits(Rounded(Formula(name, tuple(kinds)), type, ""), symbols, 0), {}, []
    while len(wanted) < 300:
        known, mode = [], 0 if name == "root" else random.randrange(4)
        for kind in kinds:
            known.append((kind or I64, value_for(random, kind or I64, known)))
        exact = function(*[float_value(bits, t) if t is not I64 else as_signed(bits, 64) for t, bits in known])
        bits = in_mode(exact, type, mode)
        if exact == 0 and mode == 2 and name in ("add", "fma"):  # rounding downward, only +0 and +0 make +0
            signs = [bits >> type.bits - 1 for _, bits in known]
            bits = (sum(signs[:-1]) % 2 | signs[-1]) << type.bits - 1
        wanted.append(bits)
        for serial, part in model_of(zip(symbols, [*[bits for _, bits in known], mode], strict=True)).items():
            columns.setdefault(serial, []).append(part)
    values = {serial: np.array(column) for serial, column in columns.items()}
    assert [arrays.array_of(symbol, values) for symbol in symbols_in(made)][-1].tolist() == wanted


def test_a_search_finds_the_one_input():
    x, y = unknown(9), unknown(7)
    assert arrays.search((x * y == 509 * 127) & (x > y)) == {x.serial: 509, y.serial: 127}
    assert arrays.search(x * y == 509 * 127 + 1) is None


def test_a_search_of_32_bits_runs_only_the_blocks_that_the_solver_leaves():
    x = unknown(32)
    root = Algebra().apply("amdgcn.sqrt", F32, [F32], [x]).bits
    condition = (root == 0x3FB504F3) & (x >> 24 == 0x40) & (x & 1 == 0)
    blocks = every_value(arrays.position(condition) >> arrays.BLOCK_BITS, condition, 512)
    assert blocks == [0x80, 0x81] and arrays.search(condition, blocks) == {x.serial: 0x40000000}


def test_a_solver_that_runs_out_of_time_proves_nothing():
    x, y = unknown(32), unknown(32)
    answer = solve((x * y == 4294967291 * 4294967279) & (x > 1) & (y > 1) & (x < 4294967290), 0.001)
    assert not answer.is_impossible


def test_the_few_values_of_a_constant_are_all_found():
    c = unknown(32)
    assert every_value(c, c.bit_count() == 1, 40) == [1 << at for at in range(32)]
    assert every_value(c, c.bit_count() == 1, 31) is None
