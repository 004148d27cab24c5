"""What is assumed of a loop's counter holds on its last trip too."""

import pytest
from lane_kernel import run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def test_a_loop_may_count_to_the_largest_integer(chip):
    body = """
      %start = or i32 %n, 2147483392
      %first = and i32 %start, 2147483647
      br label %loop
    loop:
      %i = phi i32 [ %first, %entry ], [ %next, %loop ]
      %sum = phi i32 [ 0, %entry ], [ %result, %loop ]
      %result = add i32 %sum, 1
      %next = add nsw i32 %i, 1
      %more = icmp ne i32 %i, 2147483647
      br i1 %more, label %loop, label %done
    done:
    """
    assert run(chip, body, n=250) == [6] * 32
