"""A value that is poison in some lanes spoils nothing that the IR keeps apart from it."""

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, run
from oracles import CHIPS

from dagisel.testing import instructions

pytestmark = pytest.mark.parametrize("chip", CHIPS)

# Each makes an i32 %p that is known to fit a byte, and is poison in lane 0, where its register holds more.
SOURCES = {
    "cttz": "%p = call i32 @llvm.cttz.i32(i32 %x, i1 true)",
    "nsw": """%first = icmp eq i32 %x, 0
              %big = select i1 %first, i32 2147483647, i32 1
              %sum = add nsw i32 %big, 1
              %p = ashr i32 %sum, 24""",
    "shift": """%zero = icmp eq i32 %x, 0
                %by = select i1 %zero, i32 32, i32 1
                %wide = lshr i32 255, %by
                %count = call i32 @llvm.ctlz.i32(i32 %x, i1 true)
                %p = or i32 %wide, %count""",
    "range": """%less = add i32 %x, -1
                store i32 %less, ptr addrspace(1) %own
                fence acq_rel
                %p = load i32, ptr addrspace(1) %own, !range !{i32 0, i32 32}""",
}
# Each gives 7, wherever %p is poison or not.
NEIGHBOURS = {
    "bytes": """%b = trunc i32 %p to i8
                %v = insertelement <4 x i8> <i8 0, i8 1, i8 23, i8 3>, i8 %b, i32 0
                %w = xor <4 x i8> %v, splat (i8 16)
                %e = extractelement <4 x i8> %w, i32 2
                %result = zext i8 %e to i32""",
    "halves": """%h = trunc i32 %p to i16
                 %six = trunc i32 %n to i16
                 %u = insertelement <2 x i16> poison, i16 %h, i32 0
                 %v = insertelement <2 x i16> %u, i16 %six, i32 1
                 %w = add nuw <2 x i16> %v, splat (i16 1)
                 %e = extractelement <2 x i16> %w, i32 1
                 %result = zext i16 %e to i32""",
    "atomic": """%place = getelementptr [32 x i32], ptr addrspace(3) @words, i32 0, i32 %lane
                 store i32 1792, ptr addrspace(3) %place
                 %b = trunc i32 %p to i8
                 atomicrmw xchg ptr addrspace(3) %place, i8 %b monotonic
                 %second = getelementptr i8, ptr addrspace(3) %place, i32 1
                 %e = load i8, ptr addrspace(3) %second
                 %result = zext i8 %e to i32""",
    "frozen": """%f = freeze i32 %p
                 %small = icmp ult i32 %f, 256
                 %high = lshr i32 %f, 8
                 %none = icmp eq i32 %high, 0
                 %copy = call i32 asm "v_mov_b32 $0, $1", "=v,v"(i32 %f)
                 %really = icmp ult i32 %copy, 256
                 %agree = icmp eq i1 %small, %really
                 %both = icmp eq i1 %none, %really
                 %all = and i1 %agree, %both
                 %result = select i1 %all, i32 7, i32 0""",
    "frozen_test": """%limit = mul i32 %n, 50
                      %below = icmp ult i32 %p, %limit
                      %c = freeze i1 %below
                      %least = select i1 %c, i32 %p, i32 %limit
                      %high = lshr i32 %least, 8
                      %other = add i32 %high, 6
                      %result = select i1 %c, i32 7, i32 %other""",
}
WORDS = "@words = internal addrspace(3) global [32 x i32] poison\n"


@pytest.mark.parametrize("neighbour", NEIGHBOURS)
@pytest.mark.parametrize("source", SOURCES)
def test_the_good_value_survives(source, neighbour, chip):
    assert run(chip, f"{SOURCES[source]}\n{NEIGHBOURS[neighbour]}", n=6, before=WORDS) == [7] * 32


def test_a_freeze_of_what_cannot_be_poison_hides_nothing(chip):
    body = "%byte = lshr i32 %x, 24\n %f = freeze i32 %byte\n %result = mul i32 %f, %f"
    assert any(line.startswith("v_mul_u32_u24") for line in instructions(KERNEL.format(body=body), chip))


def test_a_counter_may_overflow_on_its_last_step(chip):
    body = """
      br label %loop
    loop:
      %i = phi i32 [ 2147483645, %entry ], [ %next, %loop ]
      %sum = phi i32 [ %x, %entry ], [ %result, %loop ]
      %result = add i32 %sum, %n
      %next = add nsw i32 %i, 1
      %limit = add i32 %n, 2147483646
      %last = icmp eq i32 %i, %limit
      br i1 %last, label %done, label %loop
    done:
    """
    assert run(chip, body, n=1) == (LANE + np.uint32(3)).tolist()


@pytest.mark.parametrize(("element", "count"), [("i16", 2), ("i8", 4)])
def test_a_poison_element_leaves_its_neighbours_alone(element, count, chip):
    vector = f"<{count} x {element}>"
    body = f"""
      %zeros = call i32 @llvm.ctlz(i32 %n, i1 true)
      %first = trunc i32 %zeros to {element}
      %second = trunc i32 %x to {element}
      %one = insertelement {vector} zeroinitializer, {element} %first, i32 0
      %two = insertelement {vector} %one, {element} %second, i32 1
      store volatile {vector} %two, ptr addrspace(1) %own
      %place = getelementptr {element}, ptr addrspace(1) %own, i32 1
      %back = load volatile {element}, ptr addrspace(1) %place
      %result = zext {element} %back to i32
    """
    assert run(chip, body, n=0) == LANE.tolist()
