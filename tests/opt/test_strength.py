"""Strength reduction changes the code, and not its results."""

import operator
import re
from random import Random

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, run
from oracles import CHIPS

import dagisel

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize("counter", ["i64", "i32"])
def test_a_product_of_the_counter_is_stepped(counter, chip):
    body = f"""
      %stride = zext i32 %x to i64
      %limit = {"zext" if counter == "i64" else "bitcast"} i32 %n to {counter}
      br label %loop
    loop:
      %i = phi {counter} [ -2, %entry ], [ %next, %loop ]
      %sum = phi i32 [ 0, %entry ], [ %result, %loop ]
      %wide = {"add i64 %i, 0" if counter == "i64" else "sext i32 %i to i64"}
      %product = mul i64 %wide, %stride
      %address = getelementptr i32, ptr addrspace(1) null, i64 %product
      %number = ptrtoint ptr addrspace(1) %address to i64
      %high = lshr i64 %number, 30
      %term = trunc i64 %high to i32
      %result = add i32 %sum, %term
      %next = add nsw {counter} %i, 3
      %again = icmp slt {counter} %next, %limit
      br i1 %again, label %loop, label %done
    done:
    """
    x = LANE * np.uint32(0x7654321)
    assert run(chip, body, x, n=20) == [sum(4 * i * v >> 30 for i in range(-2, 20, 3)) % 2**32 for v in x.tolist()]
    for disable, multiplies in (((), False), ("reduce-strength", True)):
        asm = dagisel.compile(KERNEL.format(body=body), chip, disable=disable).asm
        assert bool(re.search("_mul_|_mad_", asm.partition("\n.LBB")[2])) == multiplies


def in_loop(ir, chip, **options):
    """The instructions from the first label of a loop to its branch back."""
    asm = dagisel.compile(ir, chip, verify=True, **options).asm
    return re.search(r"\n(\.LBB\w+):[^\n]*\n(.*?)s_cbranch\w+ \1\b", asm, re.S)[2]


LOOP = """define amdgpu_kernel void @k(ptr addrspace(1) %a, ptr addrspace(8) %r, i32 %n, i32 %m) {{
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  {before}
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  {body}
  %next = add nuw nsw i32 %i, 1
  %again = icmp ne i32 %next, %m
  br i1 %again, label %loop, label %done
done:
  ret void
}}"""


@pytest.mark.parametrize(("flag", "is_scalar"), [("nsw", True), ("", False)])
def test_a_base_is_stepped_in_sgprs_only_if_the_index_cannot_wrap(flag, is_scalar, chip):
    body = f"""%row = mul nsw i32 %i, %n
      %index = add {flag} i32 %row, %lane
      %address = getelementptr inbounds i32, ptr addrspace(1) %a, i32 %index
      store i32 %lane, ptr addrspace(1) %address"""
    code = in_loop(LOOP.format(before="", body=body), chip)
    assert ("\tv_" not in code, bool(re.search(r"global_store_b32 v\d+, v\d+, s\[", code))) == (is_scalar, is_scalar)


def test_counters_in_lockstep_become_one_and_offsets(chip):
    before = "%base = shl i32 %lane, 4\n" + "\n".join(
        f"%first{k} = or disjoint i32 %base, {k}" for k in range(0, 16, 2)
    )
    phis = [f"%p{k} = phi i32 [ %first{k}, %entry ], [ %q{k}, %loop ]" for k in range(0, 16, 2)]
    uses = [
        f"%o{k} = shl i32 %p{k}, 2\n%q{k} = add i32 %p{k}, 65536\n"
        f"call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 %lane, ptr addrspace(8) %r, i32 %o{k}, i32 0, i32 0)"
        for k in range(0, 16, 2)
    ]
    code = in_loop(LOOP.format(before=before, body="\n".join(phis + uses)), chip)
    assert code.count("\tv_") == 1 and "offset:56" in code


class RandomLoop:
    """Sums and products of counters, near the ends of their types. A flag is written only where every lane keeps it."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        near = (0, 0, 0, 2**31 - 40, 2**31, 2**32 - 40, 2**16)
        self.n = random.choice(near) + random.randrange(40)
        self.x = [random.choice(near) + random.randrange(40) for _ in range(32)] if seed % 2 else list(range(5, 37))
        divergent = random.random() < 0.4
        self.points = [(lane, trip) for lane in range(32) for trip in range(1 + lane % 4 if divergent else 4)]
        self.values = {
            "%lane": (32, [lane for lane, _ in self.points]),
            "%x": (32, [self.x[lane] for lane, _ in self.points]),
            "%n": (32, [self.n] * len(self.points)),
        }
        self.lines = []
        for _ in range(6):
            self.operation(list(self.values), list(self.values))
        invariants, before, self.lines = list(self.values), self.lines, []
        phis = [self.counter(f"%c{at}", invariants) for at in range(3)]
        for _ in range(22):
            self.operation(list(self.values)[len(invariants) :], invariants)
        self.expected, total = [0] * 32, "%sum"
        for at, name in enumerate(random.sample(list(self.values)[len(invariants) :], 10)):
            total = self.observe(name, total, at)
        newline = "\n"
        self.body = f"""{newline.join(before)}
          %last = {"and i32 %lane, 3" if divergent else "add i32 0, 3"}
          br label %loop
        loop:
          %trip = phi i32 [ 0, %entry ], [ %next, %loop ]
          %sum = phi i32 [ 0, %entry ], [ %result, %loop ]
          {newline.join(phis + self.lines)}
          %result = add i32 {total}, 0
          %next = add i32 %trip, 1
          %again = icmp ult i32 %trip, %last
          br i1 %again, label %loop, label %done
        done:"""

    def operand(self, names, bits):
        names = [name for name in names if self.values[name][0] == bits]
        if names and self.random.random() < 0.5:
            name = self.random.choice(names)
            return name, self.values[name][1]
        number = self.random.choice((1, 2, 3, 4, 16, 64, 100, 4096, -1, -16))
        return str(number), [number % 2**bits] * len(self.points)

    def binary(self, name, op, bits, left, right):
        apply = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "shl": operator.lshift}.get(
            op, operator.or_
        )
        pairs, half = list(zip(left[1], right[1], strict=True)), 2 ** (bits - 1)
        holds = {
            "nuw": op != "or" and all(0 <= apply(a, b) < 2 * half for a, b in pairs),
            "nsw": op != "or" and all(-half <= apply((a ^ half) - half, (b ^ half) - half) < half for a, b in pairs),
            "disjoint": op == "or" and not any(a & b for a, b in pairs),
        }
        flags = " ".join(flag for flag, kept in holds.items() if kept and self.random.random() < 0.8)
        self.lines.append(f"{name} = {op} {flags} i{bits} {left[0]}, {right[0]}")
        self.values[name] = bits, [apply(a, b) % 2**bits for a, b in pairs]

    def operation(self, names, invariants):
        random, name = self.random, f"%v{len(self.values)}"
        source = random.choice(names)
        bits, numbers = self.values[source]
        op = random.choice(("add", "add", "add", "sub", "mul", "shl", "or", "cast", "cast"))
        if op == "cast":
            op = "trunc" if bits == 64 else random.choice(("sext", "zext"))
            self.lines.append(f"{name} = {op} i{bits} {source} to i{96 - bits}")
            sign = 2**31 * (op == "sext")
            self.values[name] = 96 - bits, [((number ^ sign) - sign) % 2 ** (96 - bits) for number in numbers]
        else:
            amount = random.randrange(1, 7)
            other = self.operand(invariants + names[: 3 * (op != "mul")], bits)
            self.binary(name, op, bits, (source, numbers), (amount, [amount] * len(numbers)) if op == "shl" else other)

    def counter(self, name, invariants):
        bits = self.random.choice((32, 32, 64))
        first, step = self.operand(invariants, bits), self.operand(invariants, bits)
        numbers = [(a + trip * b) % 2**bits for a, b, (_, trip) in zip(first[1], step[1], self.points, strict=True)]
        self.values[name] = bits, numbers
        self.binary(name + ".next", "add", bits, (name, numbers), step)
        return f"{name} = phi i{bits} [ {first[0]}, %entry ], [ {name}.next, %loop ]"

    def observe(self, name, total, at):
        """Adds in both halves of an address that the value indexes."""
        bits, numbers = self.values[name]
        self.lines.append(f"""%a{at} = getelementptr i32, ptr addrspace(1) null, i{bits} {name}
          %w{at} = ptrtoint ptr addrspace(1) %a{at} to i64
          %h{at} = lshr i64 %w{at}, 29
          %m{at} = xor i64 %w{at}, %h{at}
          %t{at} = trunc i64 %m{at} to i32
          %s{at} = add i32 {total}, %t{at}""")
        for (lane, _), number in zip(self.points, numbers, strict=True):
            address = 4 * ((number ^ 2 ** (bits - 1)) - 2 ** (bits - 1)) % 2**64
            self.expected[lane] = (self.expected[lane] + (address ^ address >> 29)) % 2**32
        return f"%s{at}"


def test_random_loops_keep_their_values(chip):
    start = 30 * CHIPS.index(chip)
    for seed in range(start, start + 30):
        loop = RandomLoop(seed)
        assert run(chip, loop.body, loop.x, loop.n) == loop.expected, seed


def test_a_constant_that_may_carry_is_added(chip):
    phis = "\n".join(f"%q{k} = phi i32 [ %f{k}, %entry ], [ %n{k}, %loop ]" for k in (0, 1, 2))
    body = f"""%f0 = add i32 %lane, 0
      %f1 = add i32 %lane, 1
      %f2 = add i32 %lane, 2
      br label %loop
    loop:
      %i = phi i32 [ 0, %entry ], [ %next, %loop ]
      {phis}
      %n0 = add i32 %q0, 64
      %n1 = add i32 %q1, 64
      %n2 = add i32 %q2, 64
      %product = mul i32 %q0, %q1
      %result = mul i32 %product, %q2
      %next = add i32 %i, 1
      %again = icmp ne i32 %next, %n
      br i1 %again, label %loop, label %done
    done:"""
    assert run(chip, body, n=3) == [v * (v + 1) * (v + 2) for v in range(128, 160)]
