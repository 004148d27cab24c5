"""The address of a function or a variable is its own, wherever it is named."""

import pytest
from lane_kernel import run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def test_symbols_stay_apart_when_one_is_named_again_outside_its_first_block(chip):
    functions = """
      define internal i32 @ten() noinline { ret i32 10 }
      define internal i32 @one() noinline { ret i32 1 }
    """
    body = """
      %c = icmp eq i32 %n, 0
      br i1 %c, label %then, label %join
    then:
      call i32 @ten()
      br label %join
    join:
      %a = call i32 @ten()
      %b = call i32 @one()
      %result = sub i32 %a, %b
    """
    assert run(chip, body, before=functions) == [9] * 32
