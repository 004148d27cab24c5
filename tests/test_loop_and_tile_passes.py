"""The passes that reshape loops and tiles change the code, and not its results."""

import numpy as np
import pytest
from oracles import CHIPS
from test_regressions import KERNEL, LANE, run

from dagisel.testing import instructions

pytestmark = pytest.mark.parametrize("chip", CHIPS)
LARGEST = 2**31 - 1


def count(chip, body, prefix, **options):
    return sum(line.startswith(prefix) for line in instructions(KERNEL.format(body=body), chip, **options))


def folded(terms):
    """%result is the sum of these values."""
    lines = [f"%sum{at + 1} = add i32 {f'%sum{at}' if at else 0}, {term}" for at, term in enumerate(terms)]
    return "\n".join([*lines, f"%result = add i32 %sum{len(terms)}, 0"])


@pytest.mark.parametrize("first", [5, -3, LARGEST - 7, LARGEST - 6, LARGEST])
def test_neighbouring_indices_may_wrap(first, chip):
    """Each term is the high half of an address, which falls when its index wraps."""
    body = "%index = add i32 %x, %n\n" + "".join(
        f"""%i{k} = add i32 %index, {k}
        %p{k} = getelementptr i32, ptr addrspace(1) null, i32 %i{k}
        %a{k} = ptrtoint ptr addrspace(1) %p{k} to i64
        %h{k} = lshr i64 %a{k}, 32
        %t{k} = trunc i64 %h{k} to i32
        """
        for k in range(8)
    )
    body += folded([f"%t{k}" for k in range(8)])
    x = np.where(LANE == 9, first, 0).astype(np.int32)
    indices = (x[:, None] + np.arange(8, dtype=np.int32)).astype(np.int64)
    assert run(chip, body, x.view(np.uint32)) == (4 * indices >> 32).sum(1).astype(np.uint32).tolist()
    assert count(chip, body, "s_cbranch") > count(chip, body, "s_cbranch", disable="guard-indices")


@pytest.mark.parametrize("bound", [0, 3, -5, LARGEST, -LARGEST - 1])
def test_tests_against_one_bound_share_a_subtraction(bound, chip):
    body = "".join(
        f"%i{k} = add nsw i32 %x, {k}\n%c{k} = icmp slt i32 %i{k}, %n\n%t{k} = select i1 %c{k}, i32 {1 << k}, i32 0\n"
        for k in range(1, 9)
    )
    body += folded([f"%t{k}" for k in range(1, 9)])
    x = np.array([*range(-14, 14), LARGEST - 8, LARGEST - 9, -LARGEST, -LARGEST - 1])
    expected = [sum(1 << k for k in range(1, 9) if value + k < bound) for value in x.tolist()]
    assert run(chip, body, x.astype(np.uint32), n=bound % 2**32) == expected
    assert count(chip, body, "v_sub_nc_i32") == 1


@pytest.mark.parametrize(("trips", "loops"), [(0, 0), (1, 0), (20, 0), (333, 1), (1024, 1)])
def test_a_counted_loop_is_unrolled_wholly_or_in_part(trips, loops, chip):
    body = f"""
      br label %test
    test:
      %i = phi i32 [ 0, %entry ], [ %next, %work ]
      %result = phi i32 [ %x, %entry ], [ %mixed, %work ]
      %again = icmp slt i32 %i, {trips}
      br i1 %again, label %work, label %done
    work:
      %tripled = mul i32 %result, 3
      %mixed = xor i32 %tripled, %i
      %next = add i32 %i, 1
      br label %test
    done:
    """
    expected = LANE.copy()
    for i in range(trips):
        expected = expected * np.uint32(3) ^ np.uint32(i)
    assert run(chip, body) == expected.tolist()
    assert count(chip, body, "s_cbranch") == loops


def test_halves_are_loaded_into_place(chip):
    body = "".join(
        f"""%p{k} = getelementptr i16, ptr addrspace(1) %data, i32 {2 * k}
        %q{k} = getelementptr i16, ptr addrspace(1) %p{k}, i32 %bit
        %low{k} = load i16, ptr addrspace(1) %q{k}
        %r{k} = getelementptr i16, ptr addrspace(1) %q{k}, i32 30
        %high{k} = load i16, ptr addrspace(1) %r{k}
        %u{k} = insertelement <2 x i16> poison, i16 %low{k}, i32 0
        %v{k} = insertelement <2 x i16> %u{k}, i16 %high{k}, i32 1
        %t{k} = bitcast <2 x i16> %v{k} to i32
        """
        for k in range(12)
    )
    body = "%bit = and i32 %lane, 1\n" + body + folded([f"%t{k}" for k in range(12)])
    x = LANE * np.uint32(0x30005)
    halves = x.view(np.uint16).tolist()
    expected = [sum(halves[2 * k + n % 2] | halves[2 * k + n % 2 + 30] << 16 for k in range(12)) for n in range(32)]
    assert run(chip, body, x) == expected
    assert count(chip, body, "global_load_d16") == 24
