"""Small loops that make four trips at once."""

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, count, run
from oracles import CHIPS

import dagisel

pytestmark = pytest.mark.parametrize("chip", CHIPS)

TESTS = {
    "slt": lambda a, b: a ^ 2**31 < b ^ 2**31, "ult": lambda a, b: a < b, "ne": lambda a, b: a != b,
    "eq": lambda a, b: a != b, "sge": lambda a, b: a ^ 2**31 < b ^ 2**31,
}  # fmt: skip


def loop(op="slt", step=1, tested="%next", more="", hint=""):
    """From %n to each lane's %x."""
    targets = "label %done, label %loop" if op in ("eq", "sge") else "label %loop, label %done"
    return f"""br label %loop
    loop:
      %i = phi i32 [ %n, %entry ], [ %next, %loop ]
      %sum = phi i32 [ 1, %entry ], [ %mixed, %loop ]
      %earlier = phi i32 [ 0, %entry ], [ %sum, %loop ]
      %place = and i32 %i, 31
      %address = getelementptr i32, ptr addrspace(1) %data, i32 %place
      %loaded = load i32, ptr addrspace(1) %address
      {more}
      %tripled = mul i32 %sum, 3
      %mixed = add i32 %tripled, %loaded
      %next = add i32 %i, {step}
      %test = icmp {op} i32 {tested}, %x
      br i1 %test, {targets} {hint}
    done:
      %both = xor i32 %mixed, %earlier
      %result = add i32 %both, %next"""


@pytest.mark.parametrize("tested", ["%next", "%i"])
@pytest.mark.parametrize(
    ("op", "step", "first"),
    [("slt", 1, 2**31), ("sge", 3, 2**32 - 20), ("ult", 2, 0), ("ult", 1, 9), ("ne", 2, 2**32 - 8), ("eq", -1, 5)],
)
def test_each_count_of_trips(op, step, first, tested, chip):
    counts = LANE.astype(np.int64) % 14 + 1
    limits = ((first + (counts * step if op in ("ne", "eq") else counts * 2 - 2 - (first == 9) * 3)) % 2**32).tolist()
    expected = []
    for limit in limits:
        i, total, earlier = first, 1, 0
        while True:
            mixed, following = (3 * total + limits[i % 32]) % 2**32, (i + step) % 2**32
            if not TESTS[op](following if tested == "%next" else i, limit):
                break
            i, total, earlier = following, mixed, total
        expected.append(((mixed ^ earlier) + following) % 2**32)
    body = loop(op, step, tested)
    assert run(chip, body, limits, first) == expected
    assert dagisel.compile(KERNEL.format(body=body), chip).asm.count("_load_b32") >= 6


@pytest.mark.parametrize(
    "changes",
    [
        {"more": "store i32 %i, ptr addrspace(1) %own"},
        {"more": "%mask = call i32 @llvm.amdgcn.ballot(i1 true)"},
        {"hint": ', !llvm.loop !{!{!"llvm.loop.unroll.disable"}}'},
    ],
    ids=["store", "convergent", "nounroll"],
)
def test_it_is_left_alone(changes, chip):
    assert count(chip, loop(**changes), "") == count(chip, loop(**changes), "", disable="overlap-trips")


@pytest.mark.parametrize("is_wide", [False, True], ids=["int", "int in 64 bits"])
@pytest.mark.parametrize("op", ["slt", "sge", "ult"])
@pytest.mark.parametrize("trips", [1, 3, 4, 7, 9])
def test_a_stride_that_is_no_constant(trips, op, is_wide, chip):
    """Half of the lanes make one more trip. Unsigned, a test ahead of the last trip wraps round and would pass."""
    stride = 2**28 + 1 if op == "ult" and trips < 7 else 5
    first = 2**32 - 1 - (trips + 1) * stride if op == "ult" else 2**32 - 12
    limits = [(first + (trips + lane % 2) * stride) % 2**32 for lane in LANE.tolist()]
    expected = []
    for lane in LANE.tolist():
        total = mixed = 1
        for trip in range(trips + lane % 2):
            earlier, total = total if trip else 0, mixed
            mixed = (3 * total + limits[(first + trip * stride) % 32]) % 2**32
        expected.append(((mixed ^ earlier) + limits[lane]) % 2**32)
    body = loop(op, "%n").replace("[ %n, %entry ]", f"[ {first}, %entry ]")
    if is_wide:
        body = body.replace(f"%i = phi i32 [ {first}, %entry ], [ %next,", f"%w = phi i64 [ {first}, %entry ], [ %far,")
        body = body.replace("%place =", "%i = trunc i64 %w to i32\n%place =")
        step = "%up = shl i64 %w, 32\n%down = ashr exact i64 %up, 32\n%far = add nsw i64 %down, %wide_n\n"
        body = "%wide_n = zext i32 %n to i64\n" + body.replace("add i32 %i, %n", "trunc i64 %far to i32")
        body = body.replace("%next =", step + "%next =")
    assert run(chip, body, limits, stride) == expected
    assert dagisel.compile(KERNEL.format(body=body), chip).asm.count("_load_b32") >= 5


def test_a_test_of_what_was_loaded_is_not_made_ahead(chip):
    body = loop(step="%loaded")
    assert count(chip, body, "") == count(chip, body, "", disable="overlap-trips")
