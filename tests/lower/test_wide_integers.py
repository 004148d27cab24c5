"""Sums, products and quotients of wide integers, against Python's."""

from random import Random

import numpy as np
import pytest
from oracles import CHIPS

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

pytestmark = pytest.mark.parametrize("chip", CHIPS)
KERNEL = """
define amdgpu_kernel void @kernel(ptr addrspace(1) noalias %in, ptr addrspace(1) noalias %out) {{
  %id = call i32 @llvm.amdgcn.{id}.id.x()
  %a.at = getelementptr [2 x [{size} x i8]], ptr addrspace(1) %in, i32 %id, i32 0
  %b.at = getelementptr [2 x [{size} x i8]], ptr addrspace(1) %in, i32 %id, i32 1
  %a = load T, ptr addrspace(1) %a.at, align 4
  %b = load T, ptr addrspace(1) %b.at, align 4
  {body}
  %to = getelementptr [{size} x i8], ptr addrspace(1) %out, i32 %id
  store T %result, ptr addrspace(1) %to, align 4
  ret void
}}"""


def run(chip, width, body, pairs, uniform=False):
    """%result for each pair %a and %b, and how often each instruction ran."""
    size, count = (width + 31) // 32 * 4, len(pairs)
    ir = KERNEL.format(id="workgroup" if uniform else "workitem", size=size, body=body).replace("T", f"i{width}")
    hsaco = dagisel.compile(ir, chip, verify=True).hsaco
    assert [str(finding) for finding in check_code(hsaco)] == []
    data = b"".join(number.to_bytes(size, "little") for pair in pairs for number in pair)
    buffers = {"in": np.frombuffer(data, np.uint8).copy(), "out": np.zeros(size * count, np.uint8)}
    grid = [(count, 1, 1), (1, 1, 1)][:: 1 if uniform else -1]
    report = run_case(Case("kernel", *grid, [Buffer("in"), Buffer("out")], buffers, {"out": Output()}), hsaco)
    rows = report.buffers["out"].reshape(count, size)
    return [int.from_bytes(row.tobytes(), "little") % (1 << width) for row in rows], report.by_name


def samples(width, count=32):
    random, top = Random(width), 1 << width

    def number():
        dwords = [random.choice((0, 1, 2**32 - 1, 2**32 - 1, random.getrandbits(32))) for _ in range(width // 32 + 1)]
        return sum(dword << 32 * at for at, dword in enumerate(dwords)) % top >> random.choice((0, 0, width // 2))

    edges = [(top - 1, top - 1), (top >> 1, 1), (top >> 1, top - 1), (top >> 2, 2), (top >> 2, top - 2), (top - 1, 1)]
    return edges + [(number(), number()) for _ in range(count - len(edges))]


def signed(number, width):
    return number - (number >> width - 1 << width)


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("width", [96, 128, 256, 409])
def test_straight_sums_products_and_comparisons(width, uniform, chip):
    body = """
      %p = mul T %a, %b
      %s = add T %p, %a
      %d = sub T %s, %b
      %q = udiv T %a, 1000003
      %below = icmp ult T %a, %b
      %e = xor T %d, %q
      %result = select i1 %below, T %e, T %s"""
    pairs = samples(width, 12 if uniform else 32)
    wanted = [((a * b + a - b) ^ a // 1000003 if a < b else a * b + a) % (1 << width) for a, b in pairs]
    assert run(chip, width, body, pairs, uniform)[0] == wanted


@pytest.mark.parametrize("width", [65, 128, 256, 257])
@pytest.mark.parametrize("op", ["udiv", "urem", "sdiv", "srem"])
def test_long_division(op, width, chip):
    top = 1 << width
    pairs = [(0, 1), (0, top - 1), (1, 1), (5, top >> 1), (top - 1, top >> 1), *samples(width, 40)]
    pairs = [(a, b) for a, b in pairs if b and (a, b) != (top >> 1, top - 1)][:32]
    wanted = []
    for a, b in pairs:
        x, y = (signed(a, width), signed(b, width)) if op[0] == "s" else (a, b)
        quotient = abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)
        wanted.append((quotient if op.endswith("div") else x - quotient * y) % top)
    assert run(chip, width, f"%result = {op} T %a, %b", pairs)[0] == wanted


def test_a_short_quotient_takes_few_steps(chip):
    short, long = (run(chip, 128, "%result = udiv T %a, %b", [(1 << 127, b)])[1] for b in (1 << 124, 1))
    assert 5 * sum(short.values()) < sum(long.values())


@pytest.mark.parametrize("width", [513, 1024, 1100])
def test_a_product_in_a_loop(width, chip):
    pairs = samples(width)
    assert run(chip, width, "%result = mul T %a, %b", pairs)[0] == [a * b % (1 << width) for a, b in pairs]


@pytest.mark.parametrize("width", [128, 520, 544])
@pytest.mark.parametrize("sign", "us")
def test_a_product_that_may_overflow(sign, width, chip):
    body = f"""
      %both = call {{T, i1}} @llvm.{sign}mul.with.overflow(T %a, T %b)
      %value = extractvalue {{T, i1}} %both, 0
      %flag = extractvalue {{T, i1}} %both, 1
      %bit = zext i1 %flag to T
      %result = xor T %value, %bit"""
    pairs = samples(width)
    read = (lambda x: signed(x, width)) if sign == "s" else (lambda x: x)
    products = [read(a) * read(b) for a, b in pairs]
    assert run(chip, width, body, pairs)[0] == [p % (1 << width) ^ (read(p % (1 << width)) != p) for p in products]


def test_a_256_bit_product_takes_one_multiplication_for_each_pair_of_dwords(chip):
    ran = run(chip, 256, "%result = mul T %a, %b", samples(256))[1]
    assert 36 <= ran["v_mad_u64_u32"] + ran["v_mul_lo_u32"] <= 39  # with the addresses
    assert not any(name.startswith("v_cmp") for name in ran)


IDIOMS = {
    "intrinsics": """
      %first{k} = call {{L, i1}} @llvm.u{op}.with.overflow(L %x{k}, L %y{k})
      %part{k} = extractvalue {{L, i1}} %first{k}, 0
      %one{k} = extractvalue {{L, i1}} %first{k}, 1
      %second{k} = call {{L, i1}} @llvm.u{op}.with.overflow(L %part{k}, L %c{k})
      %r{k} = extractvalue {{L, i1}} %second{k}, 0
      %other{k} = extractvalue {{L, i1}} %second{k}, 1
      %either{k} = or i1 %one{k}, %other{k}
      %c{n} = zext i1 %either{k} to L""",
    "comparisons": """
      %part{k} = {op} L %x{k}, %y{k}
      %r{k} = {op} L %part{k}, %c{k}
      %one{k} = icmp ult L {one}
      %other{k} = icmp ult L {other}
      %either{k} = or i1 %one{k}, %other{k}
      %c{n} = zext i1 %either{k} to L""",
    "long sums": """
      %wx{k} = zext L %x{k} to i64
      %wy{k} = zext L %y{k} to i64
      %wc{k} = zext L %c{k} to i64
      %part{k} = add i64 %wx{k}, %wc{k}
      %sum{k} = add i64 %part{k}, %wy{k}
      %r{k} = trunc i64 %sum{k} to L
      %high{k} = lshr i64 %sum{k}, 32
      %c{n} = trunc i64 %high{k} to L""",
}


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize(
    ("idiom", "op", "limb"),
    [(idiom, op, limb) for idiom in list(IDIOMS)[:2] for op in ("add", "sub") for limb in (32, 64)]
    + [("long sums", "add", 32)],
)
def test_carries_as_c_spells_them(idiom, op, limb, uniform, chip):
    count = 256 // limb
    lines = ["%xs = bitcast T %a to V", "%ys = bitcast T %b to V", "%c0 = add L 0, 0", "%v0 = freeze V poison"]
    for k in range(count):
        tests = (f"%part{k}, %x{k}", f"%r{k}, %part{k}") if op == "add" else (f"%x{k}, %y{k}", f"%part{k}, %c{k}")
        lines += [f"%{name}{k} = extractelement V %{name}s, i32 {k}" for name in "xy"]
        lines.append(IDIOMS[idiom].format(k=k, n=k + 1, op=op, one=tests[0], other=tests[1]))
        lines.append(f"%v{k + 1} = insertelement V %v{k}, L %r{k}, i32 {k}")
    body = "\n".join([*lines, f"%result = bitcast V %v{count} to T"])
    pairs = samples(256, 12 if uniform else 32)
    results, ran = run(chip, 256, body.replace("V", f"<{count} x L>").replace("L", f"i{limb}"), pairs, uniform)
    assert results == [(a + b if op == "add" else a - b) % 2**256 for a, b in pairs]
    assert sum(times for name, times in ran.items() if name.startswith(("v_cmp", "v_cndmask"))) <= 2


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("sign", "us")
def test_a_64_bit_division_of_short_values_takes_the_short_path(sign, uniform, chip):
    body = f"%r = {sign}rem T %a, %b\n%q = {sign}div T %a, %b\n%moved = shl T %r, 7\n%result = xor T %q, %moved"

    def wanted(a, b):
        a, b = (signed(a, 64), signed(b, 64)) if sign == "s" else (a, b)
        quotient = abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)
        return (quotient ^ a - quotient * b << 7) % 2**64

    short = [(a, b or 1) for a, b in samples(32)]
    totals = []
    for pairs in (short, [*short[1:], (2**32, 3)], [(a, b or 1) for a, b in samples(64)[3:]]):
        results, ran = run(chip, 64, body, pairs, uniform)
        assert results == [wanted(a, b) for a, b in pairs]
        totals.append(ran.total() / len(pairs))
    assert totals[0] < 0.7 * totals[2]
