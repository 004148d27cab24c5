"""Rounding, held against exact rational arithmetic and the host's own division."""

from fractions import Fraction

import numpy as np
import pytest
from llc_code import link, llc_object
from oracles import CHIPS

from dagisel.sim import floats
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

TYPES = {"half": np.float16, "float": np.float32, "double": np.float64}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def awkward(rng, type, count):
    """Finite numbers of every size, many with few bits set, many near the ends of the range."""
    info = np.finfo(type)
    fraction = 1 + rng.integers(0, 1 << info.nmant, count) * 2.0**-info.nmant
    sparse = 1 + 2.0 ** -rng.integers(1, info.nmant + 1, count)
    lowest = info.minexp - info.nmant
    ranges = [(lowest, info.maxexp), (-3, 3), (lowest, info.minexp + info.nmant), (info.maxexp - 4, info.maxexp)]
    power = np.choose(rng.integers(0, 4, count), [rng.integers(*bounds, count) for bounds in ranges])
    return (np.ldexp(np.where(rng.random(count) < 0.5, fraction, sparse), power) * rng.choice([-1, 1], count)).astype(
        type
    )


def triples(type, count):
    rng = np.random.default_rng(1)
    a, b, c = (awkward(rng, type, count) for _ in range(3))
    cancelling = -(a * b)
    return a, b, np.where((rng.random(count) < 0.3) & np.isfinite(cancelling), cancelling, c)


def is_rounding_of(exact, value, rounding):
    def rational(x):
        return Fraction(float(x)) if np.isfinite(x) else int(np.sign(x)) * Fraction(2) ** int(np.finfo(x).maxexp)

    if rational(value) == exact:
        return True
    above = rational(value) > exact if np.isfinite(value) else value > 0
    other = np.nextafter(value, type(value)(-np.inf if above else np.inf))
    if np.isfinite(other) and (rational(other) >= exact if above else rational(other) <= exact):
        return False
    if rounding != floats.NEAREST:
        return above == {floats.UPWARD: True, floats.DOWNWARD: False, floats.TOWARD_ZERO: exact < 0}[rounding]
    own, others = abs(rational(value) - exact), abs(rational(other) - exact)
    return own < others or (own == others and not floats.bits(np.array([value]))[0] & 1)


@pytest.mark.parametrize("type", TYPES.values())
@pytest.mark.parametrize("rounding", range(4))
def test_fma_rounds_once(type, rounding):
    a, b, c = triples(type, 500 if rounding else 3000)
    if rounding:
        results = floats.rounded_fma(a, b, c, 0, floats.width(a), rounding)
    else:
        results = np.concatenate([floats.fma(a[i : i + 4], b[i : i + 4], c[i : i + 4]) for i in range(0, len(a), 4)])
    for x, y, z, result in zip(a.tolist(), b.tolist(), c.tolist(), results, strict=True):
        assert is_rounding_of(Fraction(x) * Fraction(y) + Fraction(z), result, rounding), (x, y, z, result)


def test_fma_escapes_double_rounding():
    a, b, c = (np.array([x], np.float32) for x in (1 + 2**-12, 1 + 2**-12, 2**-80))
    assert floats.fma(a, b, c)[0] == 1 + 2**-11 + 2**-23
    assert floats.fma(a, b, -c)[0] == 1 + 2**-11


@pytest.mark.parametrize("format", ["fp8", "bf8"])
def test_byte_floats_round_trip_and_ties_go_to_even(format):
    values = floats.byte_floats(format)
    codes = np.flatnonzero(~np.isnan(values))
    assert (floats.to_byte_float(values[codes], format) == codes).all()
    assert values[np.isfinite(values)].max() == {"fp8": 448, "bf8": 57344}[format]
    below = np.arange(100)
    assert (floats.to_byte_float((values[below] + values[below + 1]) / 2, format) == below + below % 2).all()


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", TYPES)
def test_llc_s_division_and_square_root_are_correctly_rounded(name, chip):
    type, count = TYPES[name], 4096
    a, b, _ = triples(type, count)
    special = np.array(
        [0, -0.0, np.inf, -np.inf, np.nan, 1, np.finfo(type).max, np.finfo(type).smallest_subnormal], type
    )
    a[:64], b[:64] = special.repeat(8), np.tile(special, 8)
    ir = f"""
    define amdgpu_kernel void @k(ptr addrspace(1) %a, ptr addrspace(1) %b) {{
      %item = call i32 @llvm.amdgcn.workitem.id.x()
      %group = call i32 @llvm.amdgcn.workgroup.id.x()
      %first = mul i32 %group, 256
      %i = add i32 %first, %item
      %p = getelementptr {name}, ptr addrspace(1) %a, i32 %i
      %q = getelementptr {name}, ptr addrspace(1) %b, i32 %i
      %x = load {name}, ptr addrspace(1) %p
      %y = load {name}, ptr addrspace(1) %q
      %quotient = fdiv {name} %x, %y
      %root = call {name} @llvm.sqrt({name} %y)
      store {name} %quotient, ptr addrspace(1) %p
      store {name} %root, ptr addrspace(1) %q
      ret void
    }}"""
    outputs = {"a": Output(a / b), "b": Output(np.sqrt(b))}
    case = Case("k", (count // 256, 1, 1), (256, 1, 1), [Buffer("a"), Buffer("b")], {"a": a, "b": b}, outputs)
    assert run_case(case, link(llc_object(ir, chip))).mismatches == []
