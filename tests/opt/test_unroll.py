"""Unrolling changes the code, and not its results."""

import numpy as np
import pytest
from lane_kernel import LANE, count, run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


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
