"""Random bit fields, sums and packed operands, which are rearranged and folded, against NumPy's values."""

from random import Random

import numpy as np
import pytest
from lane_kernel import count, run
from oracles import CHIPS

import dagisel

pytestmark = pytest.mark.parametrize("chip", CHIPS)
X = np.array([0, 2**32 - 1, *Random(0).choices(range(2**32), k=30)], np.uint32)
N = 0x8BADF00D
OPERATIONS = {
    "add": np.add, "mul": np.multiply, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "shl": np.left_shift, "lshr": np.right_shift, "ashr": lambda a, b: (a.view(np.int32) >> b).astype(np.uint32),
}  # fmt: skip


class Program:
    """Lines of IR, and each lane's value of each."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.lines = []
        self.values = {"%x": X, "%n": np.full(32, N, np.uint32)}
        self.sources = ["%x", self.op("mul", "%x", 0x9E3779B1), self.op("mul", "%x", "%x"), "%n"]

    def line(self, text, value):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        self.values[name] = value
        return name

    def op(self, op, a, b):
        second = np.uint32(b) if isinstance(b, int) else self.values[b]
        return self.line(f"{op} i32 {a}, {b}", OPERATIONS[op](self.values[a], second))

    def field(self, source, start, width, place):
        if self.random.getrandbits(1):
            return self.op("shl", self.op("and", self.op("lshr", source, start), (1 << width) - 1), place)
        moved = self.op("lshr", source, start - place) if start > place else self.op("shl", source, place - start)
        return self.op("and", moved, (1 << width) - 1 << place)

    def joined(self, terms, ops):
        terms = list(terms)
        while len(terms) > 1:
            a, b = (terms.pop(self.random.randrange(len(terms))) for _ in range(2))
            terms.append(self.op(self.random.choice(ops), a, b))
        return terms[0]

    def check(self, chip, results):
        total = results[0]
        for result in results[1:]:
            total = self.op("xor", self.op("mul", total, 0x01000193), result)
        body = "\n".join([*self.lines, f"%result = add i32 {total}, 0"])
        assert run(chip, body, X, N) == self.values[total].tolist()
        return body


@pytest.mark.parametrize("seed", range(4))
def test_fields_that_become_floats(seed, chip):
    program = Program(seed)
    random, results = program.random, []
    for _ in range(8):
        widths = random.choice(([4], [8], [4, 1], [4, 2], [3, 2, 3], [5, 4]))
        layout = [(random.choice(program.sources), random.randrange(9 - width), width) for width in widths]
        bias, sign = random.choice((0, 0, 3, 2**32 - 32)), random.choice("us")
        for byte in random.sample(range(4), 3):
            fields = [
                program.field(source, 8 * (byte + at * (seed % 2) & 3) + start, width, sum(widths[:at]))
                for at, (source, start, width) in enumerate(layout)
            ]
            whole = program.op("add", program.joined(fields, ["or", "add"]), bias)
            value = program.values[whole].view(np.int32 if sign == "s" else np.uint32).astype(np.float32)
            number = program.line(f"{sign}itofp i32 {whole} to float", value)
            results.append(program.line(f"bitcast float {number} to i32", value.view(np.uint32)))
    assert count(chip, program.check(chip, results), "v_cvt_f32_ubyte") >= 4


@pytest.mark.parametrize("seed", range(4))
def test_bytes_that_are_put_together(seed, chip):
    program = Program(seed)
    random, results = program.random, []
    for _ in range(16):
        fields = [
            program.field(random.choice(program.sources), random.choice((0, 8, 16, 24, 24, 4)), width, 8 * place)
            for place in random.sample(range(4), random.randint(2, 4))
            for width in [random.choice((8, 8, 8, 8, 7))]
        ]
        results.append(program.joined(fields, ["or"]))
    assert count(chip, program.check(chip, results), "v_perm_b32")


@pytest.mark.parametrize("seed", range(4))
def test_trees_of_sums(seed, chip):
    program = Program(seed)
    random, known = program.random, list(program.sources)
    for _ in range(12):
        terms = [
            program.op(op, random.choice(known), random.choice((3, 1000) if op == "mul" else (2, 7)))
            if (op := random.choice(("shl", "xor", "mul", "add", "", "")))
            else random.choice(known)
            for _ in range(random.randint(3, 11))
        ]
        known.append(program.joined(terms, random.choice((["add"], ["xor"], ["add", "add", "xor"]))))
    program.check(chip, known)


@pytest.mark.parametrize("signs", ["uu", "us", "su", "ss"])
@pytest.mark.parametrize("places", [(0, 1, 2, 3), (0, 2, 3), (0, 1, 1, 3)], ids=str)
def test_dot_products_of_bytes(places, signs, chip):
    program = Program(0)

    def byte(source, sign, at):
        if sign == "s":
            return program.op("ashr", program.op("shl", source, 24 - 8 * at), 24)
        return program.op("and", program.op("lshr", source, 8 * at), 255)

    x, y = program.sources[::2]
    products = [program.op("mul", byte(x, signs[0], at), byte(y, signs[1], at)) for at in places]
    total = program.joined([*products, "%n"], ["add"])
    assert count(chip, program.check(chip, [total]), "v_dot4") == 1


@pytest.mark.parametrize("seed", range(2))
def test_halves_that_packed_operations_pick(seed, chip):
    program = Program(seed)
    random, results = program.random, []

    def operand():
        source, picks = random.choice(program.sources), random.choices((0, 1), k=2)
        halves = program.line(f"bitcast i32 {source} to <2 x i16>", program.values[source].view(np.uint16))
        mask = f"<2 x i32> <i32 {picks[0]}, i32 {picks[1]}>"
        value = program.values[halves].reshape(-1, 2)[:, picks].flatten()
        return program.line(f"shufflevector <2 x i16> {halves}, <2 x i16> poison, {mask}", value)

    for _ in range(16):
        a, b, c = operand(), operand(), operand()
        product = program.line(f"mul <2 x i16> {a}, {b}", program.values[a] * program.values[b])
        op, function = random.choice((("add", np.add), ("sub", np.subtract)))
        total = program.line(f"{op} <2 x i16> {product}, {c}", function(program.values[product], program.values[c]))
        results.append(program.line(f"bitcast <2 x i16> {total} to i32", program.values[total].view(np.uint32)))
    assert count(chip, program.check(chip, results), "v_perm_b32") == 0


def test_a_join_knows_the_bits_that_every_edge_brings(chip):
    body = """
      %odd = trunc i32 %lane to i1
      br i1 %odd, label %then, label %join
    then:
      %low = and i32 %x, 4095
      br label %join
    join:
      %either = phi i32 [ {}, %entry ], [ %low, %then ]
      %result = and i32 %either, 65535
    """
    assert run(chip, body.format(7), X) == [int(x) & 4095 if lane % 2 else 7 for lane, x in enumerate(X)]
    assert run(chip, body.format("%x"), X) == [int(x) & (4095 if lane % 2 else 65535) for lane, x in enumerate(X)]
    assert count(chip, body.format(7), "v_and_b32", disable="pair") + 1 == count(
        chip, body.format("%x"), "v_and_b32", disable="pair"
    )


def test_a_float_test_of_a_folded_vector_compiles(chip):
    ir = """define amdgpu_kernel void @k(ptr addrspace(1) %out, i64 %b) {
      %zero = mul i64 0, %b
      %halves = bitcast i64 %zero to <4 x half>
      %nan = fcmp uno <4 x half> %halves, %halves
      %chosen = select <4 x i1> %nan, <4 x half> splat (half 1.5), <4 x half> %halves
      store <4 x half> %chosen, ptr addrspace(1) %out
      ret void
    }"""
    assert "global_store_b64" in dagisel.compile(ir, chip).asm
