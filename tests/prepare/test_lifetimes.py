"""Allocas share memory only if no lane can have both alive."""

import pytest
from lane_kernel import KERNEL, LANE, run
from oracles import CHIPS

import dagisel
from dagisel.loader.code_object import CodeObject

ALLOCAS = "".join(f"%{name} = alloca [64 x i32], addrspace(5)\n" for name in "ab") + "%odd = trunc i32 %x to i1\n"


def start(name, value):
    return f"""call void @llvm.lifetime.start(ptr addrspace(5) %{name})
      store volatile i32 {value}, ptr addrspace(5) %{name}\n"""


def end(name, result):
    return f"""%{result} = load volatile i32, ptr addrspace(5) %{name}
      call void @llvm.lifetime.end(ptr addrspace(5) %{name})\n"""


SUM = "%result = add i32 %first, %second"
# Each body, how many of the arrays it needs, and its result.
BODIES = {
    "in turn": (start("a", "%x") + end("a", "first") + start("b", 7) + end("b", "second") + SUM, 1, LANE + 7),
    "nested": (start("a", "%x") + start("b", 7) + end("b", "second") + end("a", "first") + SUM, 2, LANE + 7),
    "one has no markers": (
        "store volatile i32 %x, ptr addrspace(5) %a\n" + start("b", 7) + end("b", "second")
        + "%first = load volatile i32, ptr addrspace(5) %a\n" + SUM, 2, LANE + 7,
    ),
    "alive together in different lanes": (
        f"""br i1 %odd, label %left, label %right
        left: {start("a", "%x")} br label %middle
        right: {start("b", 7)} br label %middle
        middle: br i1 %odd, label %left2, label %right2
        left2: {end("a", "first")} br label %done
        right2: {end("b", "second")} br label %done
        done: %result = phi i32 [ %first, %left2 ], [ %second, %right2 ]""", 1, LANE * (LANE & 1) + 7 * (~LANE & 1),
    ),
    "alive around a loop": (
        f"""br label %loop
        loop:
          %i = phi i32 [ 0, %entry ], [ %next, %latch ]
          {start("b", 7)} {end("b", "second")}
          %again = icmp ule i32 %i, %x
          br i1 %again, label %latch, label %done
        latch:
          {start("a", "%i")}
          %next = add i32 %i, 1
          br label %loop
        done: {end("a", "first")} {SUM}""", 2, LANE + 7,
    ),
}  # fmt: skip


@pytest.mark.parametrize(("chip", "opt_level"), [(CHIPS[0], 2), (CHIPS[1], 0)])
@pytest.mark.parametrize("name", BODIES)
def test_sharing(name, chip, opt_level):
    body, arrays, expected = BODIES[name]
    assert run(chip, ALLOCAS + body, opt_level=opt_level) == expected.tolist()
    hsaco = dagisel.compile(KERNEL.format(body=ALLOCAS + body), chip, opt_level=opt_level).hsaco
    assert CodeObject(hsaco).kernel("kernel").descriptor.scratch_bytes == 256 * arrays
