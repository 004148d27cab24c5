"""Indices that differ by constants share work, and are right where they wrap."""

import numpy as np
import pytest
from lane_kernel import LANE, folded, run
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
