"""Right code that looks wrong: the verifiers accept it."""

import pytest
from lane_kernel import LANE, run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def test_the_verifier_accepts_a_phi_that_is_undefined_on_every_edge(chip):
    """An irreducible cycle's second entry has a value only from outside, so the one latch carries none for it."""
    body = """
      %odd = trunc i32 %x to i1
      br i1 %odd, label %second, label %first
    first:
      %a = phi i32 [ %x, %entry ], [ %next, %both ]
      %never = icmp eq i32 %a, 1000
      br i1 %never, label %second, label %both
    second:
      %b = phi i32 [ %x, %entry ], [ poison, %first ]
      br label %both
    both:
      %c = phi i32 [ %a, %first ], [ %b, %second ]
      %next = add i32 %c, 10
      %again = icmp ult i32 %next, 40
      br i1 %again, label %first, label %done
    done:
      %result = add i32 %next, 0
    """
    assert run(chip, body) == (40 + LANE % 10).tolist()


def test_the_verifier_does_not_take_null_for_a_register_that_a_call_clobbers(chip):
    before = "@c = addrspace(4) constant i32 5\ndefine internal void @f() noinline { ret void }\n"
    body = """
      %wide = zext i32 %x to i64
      %far = shl i64 %wide, 31
      %sum = add i64 %far, 4294967295
      store volatile i64 %sum, ptr addrspace(1) %data
      call void @f()
      %result = load volatile i32, ptr addrspace(4) @c
    """
    assert run(chip, body, before=before) == [5] * 32
