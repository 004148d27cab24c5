"""MODE is state: float work keeps its side of every write, and expansions are right in whatever mode they meet."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from oracles import CHIPS

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output, scalar
from dagisel.sim.run import run_case

pytestmark = pytest.mark.parametrize("chip", CHIPS)
ZERO, NEAREST, UP, DOWN = range(4)  # as llvm.set.rounding numbers them
FORMATS = {
    "half": (16, 10),
    "bfloat": (16, 7),
    "float": (32, 23),
    "double": (64, 52),
}  # bits, and those of the fraction
KERNEL = """
define amdgpu_kernel void @kernel(ptr addrspace(1) %data, i32 %n) {attributes} {{
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr [2 x i256], ptr addrspace(1) %data, i32 %lane
  %next = getelementptr i256, ptr addrspace(1) %own, i32 1
  %x = load {source}, ptr addrspace(1) %own
  %y = load {source}, ptr addrspace(1) %next
  {body}
  store i256 0, ptr addrspace(1) %own
  store {result} %result, ptr addrspace(1) %own
  ret void
}}
"""


def run(chip, body, pairs, source="float", result="float", n=0, before="", attributes="", **options):
    """The bits of each lane's %result, from the bits of its %x and %y."""
    text = before + KERNEL.format(body=body, source=source, result=result, attributes=attributes)
    hsaco = dagisel.compile(text, chip, verify=True, **options).hsaco
    assert [str(finding) for finding in check_code(hsaco)] == []
    raw = b"".join((value % 2**256).to_bytes(32, "little") for pair in pairs for value in pair)
    buffers, args = {"data": np.frombuffer(raw, np.uint8).copy()}, [Buffer("data"), scalar("u32", n)]
    case = Case("kernel", (1, 1, 1), (len(pairs), 1, 1), args, buffers, {"data": Output()})
    data = run_case(case, hsaco, withhold=True).buffers["data"].tobytes()
    return [int.from_bytes(data[at : at + 32], "little") for at in range(0, len(data), 64)]


def value_of(bits, type):
    width, fraction = FORMATS[type]
    exponent, bias = bits % 2 ** (width - 1) >> fraction, 2 ** (width - fraction - 2) - 1
    size = (bits % 2**fraction + (exponent > 0) * 2**fraction) * Fraction(2) ** (max(exponent, 1) - bias - fraction)
    return -size if bits >> width - 1 else size


def rounded(exact, type, rounding=NEAREST):
    """The bits of an exact value, by a search among the type's values, which are in the order of their bits."""
    width, fraction = FORMATS[type]
    below, above = 0, 2 ** (width - 1) - 2**fraction
    while above - below > 1:
        middle = (below + above) // 2
        below, above = (middle, above) if value_of(middle, type) <= abs(exact) else (below, middle)
    under, over = abs(exact) - value_of(below, type), value_of(above, type) - abs(exact)
    if rounding == NEAREST:
        is_away = under > over or under == over and below % 2
    else:
        is_away = under and rounding == (DOWN if exact < 0 else UP)
    return (above if is_away else below) | (exact < 0) << width - 1


def samples(type, count=32):
    random = np.random.default_rng(1)
    numbers = random.uniform(1, 9, (count, 2)) * random.choice([-1, 1], (count, 2))
    return [[rounded(Fraction(number), type) for number in pair] for pair in numbers.tolist()]


def expect(function, pairs, type, rounding):
    return [rounded(function(value_of(x, type), value_of(y, type)), type, rounding) for x, y in pairs]


PAIRS = samples("float")
SET_UP = "define void @up() noinline {\ncall void @llvm.set.rounding(i32 2)\nret void\n}\n"
SET_UP += "define void @outer() noinline {\ncall void @up()\nret void\n}\n"
WAYS_UP = {
    "setreg": "call void @llvm.amdgcn.s.setreg(i32 2049, i32 1)",
    "set.rounding": "call void @llvm.set.rounding(i32 2)",
    "fpenv": "%old = call i64 @llvm.get.fpenv()\n%new = or i64 %old, 1\ncall void @llvm.set.fpenv(i64 %new)",
    "fpmode": "%old = call i32 @llvm.get.fpmode()\n%new = or i32 %old, 1\ncall void @llvm.set.fpmode(i32 %new)",
    "assembly": 'call void asm sideeffect "s_round_mode 1", ""()',
    "call": "call void @outer()",
}
UP_NOW = WAYS_UP["setreg"]
BOTH = "%both = insertelement <2 x float> poison, float %a, i32 0\n"
BOTH += "%result = insertelement <2 x float> %both, float %b, i32 1"


@pytest.mark.parametrize("way", WAYS_UP)
def test_equal_operations_keep_their_sides_of_a_write(chip, way):
    body = f"%a = fmul float %x, %y\n{WAYS_UP[way]}\n%b = fmul float %x, %y\n{BOTH}"
    halves = zip(*[expect(operator.mul, PAIRS, "float", rounding) for rounding in (NEAREST, UP)], strict=True)
    assert run(chip, body, PAIRS, result="<2 x float>", before=SET_UP) == [a | b << 32 for a, b in halves]


def test_a_product_is_not_fused_into_a_sum_across_a_write(chip):
    body = f"%a = fmul contract float %x, %y\n{UP_NOW}\n%result = fadd contract float %a, 0.0"
    assert run(chip, body, PAIRS) == expect(operator.mul, PAIRS, "float", NEAREST)


@pytest.mark.parametrize("write_first", [False, True])
def test_nothing_is_hoisted_out_of_a_loop_that_writes(chip, write_first):
    steps = ["%result = fmul float %x, %y", UP_NOW]
    body = f"""br label %loop
    loop:
      %i = phi i32 [0, %entry], [%j, %loop]
      {steps[write_first]}
      {steps[not write_first]}
      %j = add i32 %i, 1
      %again = icmp ult i32 %j, %n
      br i1 %again, label %loop, label %done
    done:"""
    assert run(chip, body, PAIRS, n=2) == expect(operator.mul, PAIRS, "float", UP)


def test_nothing_sinks_past_a_loop_that_writes(chip):
    body = f"""%result = fmul float %x, 3.0
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%j, %loop]
      {UP_NOW}
      %j = add i32 %i, 1
      %again = icmp ult i32 %j, %n
      br i1 %again, label %loop, label %done
    done:"""
    assert run(chip, body, PAIRS, n=2) == expect(lambda x, y: x * 3, PAIRS, "float", NEAREST)


@pytest.mark.parametrize("number", ["%x", "%uniform"])
def test_a_branch_does_not_compare_again_after_a_write(chip, number):
    body = f"""%uniform = bitcast i32 %n to float
      %positive = fcmp ogt float {number}, 0.0
      call void @llvm.amdgcn.s.setreg(i32 2305, i32 0)
      br i1 %positive, label %then, label %done
    then:
      store volatile i32 0, ptr addrspace(1) %next
      br label %done
    done:
      %result = load i32, ptr addrspace(1) %next"""
    assert run(chip, body, [(1, 7)], result="i32", n=1) == [0]


def test_constants_are_not_folded_in_the_default_mode(chip):
    body = f"{UP_NOW}\n%result = uitofp i32 16777217 to float"
    assert run(chip, body, PAIRS[:1]) == [rounded(2**24 + 1, "float", UP)]


def test_adding_negative_zero_is_not_dropped(chip):
    body = "call void @llvm.set.rounding(i32 3)\n%result = fadd float %x, -0.0"
    assert run(chip, body, [(0, 0)]) == [1 << 31]


@pytest.mark.parametrize(("attributes", "denormals"), [("", 0), ('"denormal-fp-math"="preserve-sign"', 3)])
def test_division_restores_what_the_program_set(chip, attributes, denormals):
    body = f"""call void @llvm.amdgcn.s.setreg(i32 2305, i32 {denormals})
      %a = fdiv float %x, %y
      %b = fmul float %a, 0x3730000000000000
      {BOTH}"""
    quotients = expect(operator.truediv, PAIRS, "float", NEAREST)
    tiny = [rounded(value_of(q, "float") / 2**140, "float") if denormals else q & 1 << 31 for q in quotients]
    results = run(chip, body, PAIRS, result="<2 x float>", attributes=attributes)
    assert results == [a | b << 32 for a, b in zip(quotients, tiny, strict=True)]


def test_a_callee_restores_what_its_caller_set(chip):
    flushing = '"denormal-fp-math"="preserve-sign"'
    callee = f"define float @f(float %x) noinline {flushing} {{\n%q = fdiv float 3.0, %x\nret float %q\n}}"
    body = """call void @llvm.amdgcn.s.setreg(i32 2305, i32 3)
      %q = call float @f(float %x)
      %result = call i32 @llvm.amdgcn.s.getreg(i32 2305)"""
    assert run(chip, body, PAIRS[:1], result="i32", before=callee, attributes=flushing) == [3]


def root(x, y):
    return Fraction(math.isqrt(int(abs(x) * 4**700)), 2**700)


@pytest.mark.parametrize("type", FORMATS)
@pytest.mark.parametrize("rounding", range(4))
def test_quotients_and_roots_round_as_the_mode_says(chip, type, rounding):
    exact = [[rounded(Fraction(k * k), type), rounded(Fraction(k), type)] for k in range(1, 16)]
    largest = rounded(2**2000, type, ZERO)
    out_of_range = [[largest, 3], [3, largest], [largest, 3 | 1 << FORMATS[type][0] - 1]]
    pairs = samples(type, 46) + exact + out_of_range
    operations = {f"%result = fdiv {type} %x, %y": operator.truediv}
    if type != "half":  # whose root is the hardware's
        operations[f"%size = call {type} @llvm.fabs({type} %x)\n%result = call {type} @llvm.sqrt({type} %size)"] = root
    for operation, function in operations.items():
        results = run(chip, f"call void @llvm.set.rounding(i32 %n)\n{operation}", pairs, type, type, n=rounding)
        assert results == expect(function, pairs, type, rounding), operation


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("rounding", [ZERO, UP, DOWN])
def test_integer_division_is_exact_in_any_mode(chip, bits, rounding):
    random = np.random.default_rng(2)
    divisors = [int(y) >> 64 - bits + at % bits | 1 for at, y in enumerate(random.integers(0, 2**64, 256, np.uint64))]
    pairs = [(2**bits - 1, y) for y in divisors]
    body = f"call void @llvm.set.rounding(i32 %n)\n%result = udiv i{bits} %x, %y"
    assert run(chip, body, pairs, f"i{bits}", f"i{bits}", n=rounding) == [x // y for x, y in pairs]


@pytest.mark.parametrize("type", FORMATS)
@pytest.mark.parametrize("bits", [32, 64, 96, 128, 256])
@pytest.mark.parametrize("rounding", [None, UP])
def test_an_integer_is_rounded_once(chip, type, bits, rounding):
    """Each number is on a tie of the type, or as near to one as it can be."""
    fraction = FORMATS[type][1]
    tops = [top for top in (12, 15, 25, 30, 54, 62, 70, 94, 100, 126, 200) if fraction < top < bits - 1]
    sizes = [2**top + (odd << top - fraction - 1) + off for top in tops for odd in (1, 3) for off in (-1, 0, 1)]
    for op, numbers in (("uitofp", [0, 2**bits - 1, *sizes]), ("sitofp", [0, -1, *sizes, *[-size for size in sizes]])):
        body = (
            f"call void @llvm.set.rounding(i32 {rounding})\n" * bool(rounding) + f"%result = {op} i{bits} %x to {type}"
        )
        results = run(chip, body, [(number, 0) for number in numbers], f"i{bits}", type)
        assert results == [rounded(number, type, rounding or NEAREST) for number in numbers], op


@pytest.mark.parametrize("type", ["half", "bfloat"])
@pytest.mark.parametrize("rounding", [None, ZERO, NEAREST, UP, DOWN])
def test_a_double_is_narrowed_once(chip, type, rounding):
    ties = [1 + Fraction(half_steps, 2 ** (FORMATS[type][1] + 1)) for half_steps in range(4)]
    numbers = [sign * (tie + Fraction(off, 2**50)) for tie in ties for off in (-1, 0, 1) for sign in (1, -1)]
    body = "call void @llvm.set.rounding(i32 %n)\n" * (rounding is not None) + f"%result = fptrunc double %x to {type}"
    rounding = NEAREST if rounding is None else rounding
    results = run(chip, body, [(rounded(number, "double"), 0) for number in numbers], "double", type, n=rounding)
    assert results == [rounded(number, type, rounding) for number in numbers]


def test_narrowing_to_nearest_ignores_the_mode_and_keeps_it(chip):
    body = f"""{UP_NOW}
      %narrow = call bfloat @llvm.fptrunc.round(float %x, metadata !"round.tonearest")
      %wide = fpext bfloat %narrow to float
      %result = fmul float %wide, %y"""
    product = lambda x, y: value_of(rounded(x, "bfloat"), "bfloat") * y  # noqa: E731
    assert run(chip, body, PAIRS) == expect(product, PAIRS, "float", UP)


@pytest.mark.parametrize(("number", "bits"), [(0, 15), (1, 0), (2, 5), (3, 10), (8, 4), (11, 1), (15, 6), (19, 11)])
def test_rounding_modes_are_numbered_as_llc_numbers_them(chip, number, bits):
    body = """call void @llvm.set.rounding(i32 %n)
      %number = call i32 @llvm.get.rounding()
      %bits = call i32 @llvm.amdgcn.s.getreg(i32 6145)
      %high = shl i32 %number, 8
      %result = or i32 %high, %bits"""
    assert run(chip, body, PAIRS[:1], result="i32", n=number) == [number << 8 | bits]


def test_fp16_ovfl_turns_overflow_into_the_largest_half(chip):
    body = """%a = fptrunc float %x to half
      call void @llvm.amdgcn.s.setreg(i32 1473, i32 1)
      %b = fptrunc float %x to half
      %both = insertelement <2 x half> poison, half %a, i32 0
      %result = insertelement <2 x half> %both, half %b, i32 1"""
    pairs = [(rounded(10**6, "float"), 0), (rounded(-(10**6), "float"), 0), (0x7F800000, 0)]
    assert run(chip, body, pairs, result="<2 x half>") == [0x7BFF7C00, 0xFBFFFC00, 0x7C007C00]


def test_a_rounding_mode_that_nothing_sets_is_refused(chip):
    body = """%result = call float @llvm.experimental.constrained.fadd(float %x, float %y,
      metadata !"round.upward", metadata !"fpexcept.strict") strictfp"""
    with pytest.raises(dagisel.CompileError, match="names a rounding mode that nothing has set"):
        run(chip, body, PAIRS, attributes="strictfp")
    assert run(chip, f"{UP_NOW}\n{body}", PAIRS, attributes="strictfp") == expect(operator.add, PAIRS, "float", UP)
