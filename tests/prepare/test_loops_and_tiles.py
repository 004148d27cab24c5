"""The passes that reshape loops and tiles change the code, and not its results."""

import re

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, run
from oracles import CHIPS

import dagisel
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


def test_loads_pass_the_stores_beside_them_and_no_others(chip):
    """Lane 0 adds to four words in place, and then reads across two of them."""
    body = "%first = icmp eq i32 %lane, 0\n br i1 %first, label %update, label %done\nupdate:\n" + "".join(
        f"""%p{k} = getelementptr i32, ptr addrspace(1) %own, i32 {k}
        %old{k} = load i32, ptr addrspace(1) %p{k}
        %new{k} = add i32 %old{k}, 65537
        store i32 %new{k}, ptr addrspace(1) %p{k}
        """
        for k in range(1, 5)
    )
    body += """%across = getelementptr i8, ptr addrspace(1) %own, i32 6
      %read = load i32, ptr addrspace(1) %across, align 2
      br label %done
    done:
      %result = phi i32 [ 0, %entry ], [ %read, %update ]"""
    assert run(chip, body)[0] == 1 | 3 << 16
    assert count(chip, body, "global_load_b128") == count(chip, body, "global_store_b128") == 1


@pytest.mark.parametrize("index", [0, 3, 6, 7, 40, 2**32 - 1])
@pytest.mark.parametrize("element", ["i32", "i64"])
def test_a_uniform_index_picks_a_register_and_never_another_value_s(element, index, chip):
    vector = f"<7 x {element}>"
    body = f"""
      %wide = {"zext" if element == "i64" else "bitcast"} i32 %x to {element}
      %one = insertelement {vector} poison, {element} %wide, i32 0
      %all = shufflevector {vector} %one, {vector} poison, <7 x i32> zeroinitializer
      %row = add {vector} %all, <{", ".join(f"{element} {100 * k}" for k in range(7))}>
      %changed = insertelement {vector} %row, {element} 5, i32 %n
      %was = extractelement {vector} %row, i32 %n
      %total = call {element} @llvm.vector.reduce.add({vector} %changed)
      %both = add {element} %total, %was
      %narrow = {"trunc" if element == "i64" else "bitcast"} {element} %both to i32
      %inside = icmp ult i32 %n, 7
      %result = select i1 %inside, i32 %narrow, i32 %x
    """
    assert run(chip, body, n=index) == (7 * LANE + 2105 if index < 7 else LANE).tolist()
    assert count(chip, body, "v_movreld") and count(chip, body, "v_movrels")


def test_more_uniform_values_than_sgprs_flow_into_divergent_phis(chip):
    count = 130
    make = "".join(f'%u{k} = call i32 asm "s_add_i32 $0, $1, {k}", "=s,s,~{{scc}}"(i32 %n)\n' for k in range(count))
    phis = "".join(f"%p{k} = phi i32 [ %x, %entry ], [ %u{k}, %some ]\n" for k in range(count))
    body = (
        f"%odd = trunc i32 %x to i1\nbr i1 %odd, label %some, label %join\nsome:\n{make}br label %join\njoin:\n{phis}"
    )
    body += folded([f"%p{k}" for k in range(count)])
    assert run(chip, body, n=1) == np.where(LANE % 2, count * (count + 1) // 2, count * LANE).tolist()
