"""Indices that differ by constants share work, and are right where they wrap."""

import numpy as np
import pytest
from lane_kernel import LANE, count, folded, run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


LARGEST = 2**31 - 1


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
