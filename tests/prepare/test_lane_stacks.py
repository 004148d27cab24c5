"""Allocas whose size or number only a run shows. The simulator gives each lane 16 KiB for them."""

import pytest
from lane_results import LANES, kernel, results
from oracles import CHIPS

# It saves a VGPR on the stack for every lane, even those that are off, to hold its return address.
CALLEES = """
define internal void @leaf() { ret void }
define internal void @scribble() {
  call void @leaf()
  %cells = alloca [8 x i32], addrspace(5)
  store volatile <8 x i32> splat (i32 -1), ptr addrspace(5) %cells, align 4
  ret void
}"""
SAVE = "%sp = call ptr addrspace(5) @llvm.stacksave.p5()"
RESTORE = "call void @llvm.stackrestore.p5(ptr addrspace(5) %sp)"
# Each lane leaves on its own trip and keeps that trip's array, while the others free theirs and call.
LEAVERS_KEEP_THEIRS = f"""br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %again ]
  {SAVE}
  %a = alloca i32, i32 SIZE, addrspace(5)
  store volatile i32 %i, ptr addrspace(5) %a
  %leaves = icmp eq i32 %i, %id
  br i1 %leaves, label %done, label %again
again:
  {RESTORE}
  CALL
  %next = add i32 %i, 1
  br label %loop
done:
  %result = load volatile i32, ptr addrspace(5) %a"""
# The lanes free the same array in two places, and the later ones read it first.
FREED_ON_BOTH_SIDES = f"""br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  {SAVE}
  %a = alloca i32, i32 SIZE, addrspace(5)
  store volatile i32 %id, ptr addrspace(5) %a
  %odd = trunc i32 %id to i1
  br i1 %odd, label %first, label %second
first:
  {RESTORE}
  CALL
  %b = alloca i32, i32 SIZE, align 64, addrspace(5)
  store volatile i32 -1, ptr addrspace(5) %b
  {RESTORE}
  br label %latch
second:
  %kept = load volatile i32, ptr addrspace(5) %a
  {RESTORE}
  br label %latch
latch:
  %result = phi i32 [ %id, %first ], [ %kept, %second ]
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, 20
  br i1 %more, label %loop, label %done
done:"""


@pytest.mark.parametrize(("chip", "opt_level"), [(CHIPS[0], 2), (CHIPS[1], 0)])
@pytest.mark.parametrize("call", ["", "call void @scribble()"], ids=["leaf", "calls"])
@pytest.mark.parametrize("size", ["500", "%size"])
@pytest.mark.parametrize("body", [LEAVERS_KEEP_THEIRS, FREED_ON_BOTH_SIDES], ids=["leavers", "both-sides"])
def test_each_lane_frees_its_own_memory(body, size, call, chip, opt_level):
    body = "%few = and i32 %id, 3\n%size = add i32 %few, 500\n" + body.replace("SIZE", size).replace("CALL", call)
    assert results(CALLEES + kernel(body), chip, opt_level=opt_level) == list(LANES)


@pytest.mark.parametrize("chip", CHIPS)
def test_an_alloca_that_no_lane_reaches_takes_nothing(chip):
    body = """%never = icmp eq i32 %id, 99
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %size = add i32 %group, 100000
  br i1 %never, label %huge, label %done
huge:
  %a = alloca i8, i32 %size, addrspace(5)
  br label %done
done:
  %p = phi ptr addrspace(5) [ %a, %huge ], [ null, %entry ]
  call void @scribble()
  %result = ptrtoint ptr addrspace(5) %p to i32"""
    assert results(CALLEES + kernel(body), chip) == [0] * len(LANES)
