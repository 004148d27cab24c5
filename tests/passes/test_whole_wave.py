"""Whole-wave mode in kernels and functions: what the lanes that are off give, and what they must keep."""

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, run
from oracles import CHIPS

import dagisel
from dagisel.views import dump

X = LANE * 7 % 23 + 1
IS_ON = X % 3 != 0
OPTIONS = [{}, {"opt_level": 0}, {"max_vgprs": 6, "max_sgprs": 16}]


def row_sum(name, value):
    """%name is the sum of `value` over the lanes of its row that are on."""
    lines = [f"%{name}0 = call i32 @llvm.amdgcn.set.inactive(i32 {value}, i32 0)"]
    for step in range(4):
        moved = f"i32 0, i32 %{name}{step}, i32 {0x160 + (1 << step)}, i32 15, i32 15, i1 0"
        lines += [f"%{name}.far{step} = call i32 @llvm.amdgcn.update.dpp({moved})"]
        lines += [f"%{name}{step + 1} = add i32 %{name}{step}, %{name}.far{step}"]
    return "\n".join([*lines, f"%{name} = call i32 @llvm.amdgcn.strict.wwm(i32 %{name}4)"])


def summed(values, is_on):
    return np.repeat((values * is_on).reshape(2, 16).sum(axis=1), 16)


def under_branch(body, otherwise="%x"):
    """%result is %inner in the lanes of IS_ON. `body` may end in a block of its own, named `last`."""
    return f"""%rest = urem i32 %x, 3
%on = icmp ne i32 %rest, 0
br i1 %on, label %then, label %join
then:
{body}
br label %join
join:
%result = phi i32 [ %inner, %{"last" if "last:" in body else "then"} ], [ {otherwise}, %entry ]"""


def agrees(body, expected, **more):
    for chip, options in zip([*CHIPS, CHIPS[0]], OPTIONS, strict=True):
        assert run(chip, body, X, **options, **more) == (np.asarray(expected) & 0xFFFFFFFF).tolist()


def test_waiting_lanes_keep_their_values():
    many = [f"%kept{at} = mul i32 %x, {at + 3}" for at in range(12)]
    pinned = [f'call void asm sideeffect "", "v"(i32 %kept{at})' for at in range(12)]
    total = ["%t0 = add i32 %x, 0", *(f"%t{at + 1} = add i32 %t{at}, %kept{at}" for at in range(12))]
    body = "\n".join([*many, *pinned, "%rest = urem i32 %x, 3\n%on = icmp ne i32 %rest, 0"])
    body += f"\nbr i1 %on, label %then, label %else\nthen:\n{row_sum('a', '%x')}\nbr label %join\nelse:\n"
    body += "\n".join([*total, row_sum("b", "%t12"), "br label %join\njoin:"])
    body += "\n%result = phi i32 [ %a, %then ], [ %b, %else ]"
    agrees(body, np.where(IS_ON, summed(X, IS_ON), summed(X * (1 + sum(range(3, 15))), ~IS_ON)))


@pytest.mark.parametrize(
    ("operation", "identity", "combine"),
    [("add", 0, np.add), ("and", -1, np.bitwise_and), ("smin", 2**31 - 1, np.minimum), ("smax", -(2**31), np.maximum)],
)
@pytest.mark.parametrize("banks", [15, 6])
def test_a_step_of_a_scan_is_one_instruction(operation, identity, combine, banks):
    step = f"call i32 @llvm.{operation}(i32 %all, i32 %moved)" if "m" in operation else f"{operation} i32 %all, %moved"
    body = under_branch(f"""%all = call i32 @llvm.amdgcn.set.inactive(i32 %x, i32 13)
%moved = call i32 @llvm.amdgcn.update.dpp(i32 {identity}, i32 %all, i32 273, i32 15, i32 {banks}, i1 0)
%step = {step}
%inner = call i32 @llvm.amdgcn.strict.wwm(i32 %step)""")
    every = np.where(IS_ON, X, 13).astype(np.int64)
    moved = np.where((LANE % 16 > 0) & (banks >> LANE % 16 // 4 & 1 == 1), np.roll(every, 1), identity)
    agrees(body, np.where(IS_ON, combine(every, moved), X))
    between = dagisel.compile(KERNEL.format(body=body), CHIPS[0]).asm.split("s_or_saveexec")[1].split("exec_lo")[0]
    assert between.count("\tv_") == 2


def test_a_value_goes_round_a_uniform_loop_in_every_lane():
    body = """%start = call i32 @llvm.amdgcn.set.inactive(i32 %x, i32 100)
br label %loop
loop:
%trip = phi i32 [ 0, %then ], [ %next, %loop ]
%sum = phi i32 [ %start, %then ], [ %more, %loop ]
%older = phi i32 [ 0, %then ], [ %sum, %loop ]
%moved = call i32 @llvm.amdgcn.update.dpp(i32 %older, i32 %sum, i32 273, i32 15, i32 15, i1 0)
%more = add i32 %sum, %moved
%next = add i32 %trip, 1
%again = icmp ult i32 %next, %n
br i1 %again, label %loop, label %last
last:
%inner = call i32 @llvm.amdgcn.strict.wwm(i32 %more)"""
    total, older = np.where(IS_ON, X, 100), 0 * X
    for _ in range(3):
        total, older = total + np.where(LANE % 16, np.roll(total, 1), older), total
    agrees(under_branch(body), np.where(IS_ON, total, X), n=3)


def test_lanes_that_left_a_loop_keep_what_a_wide_instruction_gave_them():
    body = """br label %loop
loop:
%trip = phi i32 [ 0, %entry ], [ %next, %loop ]
%next = add i32 %trip, 1
%square = mul i32 %next, %next
%scaled = add i32 %square, %lane
%all = call i32 @llvm.amdgcn.set.inactive(i32 %x, i32 %scaled)
%moved = call i32 @llvm.amdgcn.update.dpp(i32 0, i32 %all, i32 177, i32 15, i32 15, i1 0)
%other = call i32 @llvm.amdgcn.strict.wwm(i32 %moved)
%again = icmp ult i32 %next, %x
br i1 %again, label %loop, label %done
done:
%high = shl i32 %scaled, 16
%result = or i32 %high, %other"""
    other = np.where(X[LANE ^ 1] >= X, X[LANE ^ 1], X * X + (LANE ^ 1))
    agrees(body, X * X + LANE << 16 | other)


def test_wide_loads_and_tuples():
    body = """%long = zext i32 %x to i64
%all = call i64 @llvm.amdgcn.set.inactive(i64 %long, i64 4294967301)
%index = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
%at = getelementptr i32, ptr addrspace(1) %data, i32 %index
%loaded = load i32, ptr addrspace(1) %at
%factor = zext i32 %loaded to i64
%product = mul i64 %all, %factor
%shifted = lshr i64 %product, 1
%moved = call i64 @llvm.amdgcn.update.dpp(i64 0, i64 %shifted, i32 177, i32 15, i32 15, i1 0)
%other = call i64 @llvm.amdgcn.strict.wwm(i64 %moved)
%inner = trunc i64 %other to i32"""
    product = np.where(IS_ON, X.astype(np.int64), 2**32 + 5) * X >> 1
    agrees(under_branch(body), np.where(IS_ON, product[LANE ^ 1], X))


def test_a_lane_that_is_off_may_need_the_long_division():
    body = """%long = zext i32 %x to i64
%all = call i64 @llvm.amdgcn.set.inactive(i64 %long, i64 30064771072)
%divisor = zext i32 %n to i64
%quotient = udiv i64 %all, %divisor
%low = trunc i64 %quotient to i32
%moved = call i32 @llvm.amdgcn.update.dpp(i32 0, i32 %low, i32 177, i32 15, i32 15, i1 0)
%inner = call i32 @llvm.amdgcn.strict.wwm(i32 %moved)"""
    quotient = np.where(IS_ON, X.astype(np.int64), 7 << 32) // 9
    agrees(under_branch(body), np.where(IS_ON, quotient[LANE ^ 1], X), n=9)


def test_a_ballot_and_a_lane_read_see_the_lanes_that_are_off():
    body = """%all = call i32 @llvm.amdgcn.set.inactive(i32 %x, i32 64)
%large = icmp ugt i32 %all, 10
%votes = call i32 @llvm.amdgcn.ballot(i1 %large)
%read = call i32 @llvm.amdgcn.readlane(i32 %all, i32 2)
%both = xor i32 %votes, %read
%inner = call i32 @llvm.amdgcn.strict.wwm(i32 %both)"""
    assert not IS_ON[2]
    votes = sum(1 << lane for lane in range(32) if X[lane] > 10 or not IS_ON[lane])
    agrees(under_branch(body), np.where(IS_ON, votes ^ 64, X))


CALLEE = f"define i32 @sum(i32 %x) noinline {{\n{row_sum('result', '%x')}\nret i32 %result\n}}"


@pytest.mark.parametrize("linkage", ["", "internal"])
def test_a_callee_keeps_the_lanes_that_its_caller_has_off(linkage):
    """The callee takes the first VGPR past the arguments, so the waiting lanes fill that one too."""
    held = '%held = call i32 asm sideeffect "v_mov_b32 $0, $1", "={v32},v"(i32 %x)\n'
    body = held + under_branch("%inner = call i32 @sum(i32 %x)", "%held")
    before = CALLEE.replace("define", f"define {linkage}")
    assert "v_cndmask_b32_e64 v32" in dagisel.compile(before + KERNEL.format(body=body), CHIPS[0]).asm
    agrees(body, np.where(IS_ON, summed(X, IS_ON), X), before=before)


def test_a_wide_value_outlives_a_call():
    body = """%all = call i32 @llvm.amdgcn.set.inactive(i32 %x, i32 9)
%sum = call i32 @sum(i32 %x)
%moved = call i32 @llvm.amdgcn.update.dpp(i32 0, i32 %all, i32 177, i32 15, i32 15, i1 0)
%other = call i32 @llvm.amdgcn.strict.wwm(i32 %moved)
%inner = add i32 %other, %sum"""
    expected = np.where(IS_ON, summed(X, IS_ON) + np.where(IS_ON, X, 9)[LANE ^ 1], X)
    agrees(under_branch(body), expected, before=CALLEE)


@pytest.mark.parametrize("stop", ["select", "lanes", "allocate", "moves", "switches"])
def test_machine_ir_goes_on_to_the_same_object(stop):
    ir = CALLEE + KERNEL.format(body=under_branch(row_sum("inner", "%x")))
    assert dagisel.compile(dump(ir, CHIPS[1], stop_after=stop)).object == dagisel.compile(ir, CHIPS[1]).object


def test_a_value_whose_lanes_would_be_lost_is_refused():
    body = under_branch(
        '%inner = call i32 @llvm.amdgcn.set.inactive(i32 %x, i32 0)\ncall void asm sideeffect "", ""()'
    ).replace("%result", "%joined")
    body += "\n%result = call i32 @llvm.amdgcn.strict.wwm(i32 %joined)"
    with pytest.raises(dagisel.CompileError, match=r":\d+: error: .*cannot pass through a divergent join"):
        dagisel.compile(KERNEL.format(body=body), CHIPS[0])
