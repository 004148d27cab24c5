"""Lane masks and uniform values survive a shortage of SGPRs."""

import numpy as np
import pytest
from lane_kernel import LANE, count, folded, run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize("max_sgprs", range(12, 18))
def test_a_wave64_mask_that_several_branches_add_to_is_spilled_whole(chip, max_sgprs):
    """Eighteen steps take turns to jump to six exits, whose masks are live all the way."""
    steps = "".join(
        f"""step{k}:
          %u{k} = call i32 asm sideeffect "s_add_i32 $0, $1, {k}", "=s,s,~{{scc}}"(i32 %n)
          %c{k} = icmp eq i32 %x, %u{k}
          br i1 %c{k}, label %exit{k % 6}, label %step{k + 1}
        """
        for k in range(18)
    )
    exits = "".join(f"exit{k}:\nstore volatile i32 {k}, ptr addrspace(1) %own\nbr label %step18\n" for k in range(6))
    body = f"br label %step0\n{steps}{exits}step18:\n%result = load volatile i32, ptr addrspace(1) %own"
    results = run(chip, body, mattr="+wavefrontsize64", max_sgprs=max_sgprs)
    assert results == np.where(LANE < 18, LANE % 6, LANE).tolist()


def test_more_uniform_values_than_sgprs_flow_into_divergent_phis(chip):
    count = 130
    make = "".join(f'%u{k} = call i32 asm "s_add_i32 $0, $1, {k}", "=s,s,~{{scc}}"(i32 %n)\n' for k in range(count))
    phis = "".join(f"%p{k} = phi i32 [ %x, %entry ], [ %u{k}, %some ]\n" for k in range(count))
    body = (
        f"%odd = trunc i32 %x to i1\nbr i1 %odd, label %some, label %join\nsome:\n{make}br label %join\njoin:\n{phis}"
    )
    body += folded([f"%p{k}" for k in range(count)])
    assert run(chip, body, n=1) == np.where(LANE % 2, count * (count + 1) // 2, count * LANE).tolist()


def test_a_burst_takes_no_more_bases_than_there_are_sgprs(chip):
    body = "%stride = sext i32 %n to i64\n%row0 = getelementptr i32, ptr addrspace(1) %data, i64 0\n"
    for k in range(64):
        body += f"""%row{k + 1} = getelementptr i32, ptr addrspace(1) %row{k}, i64 %stride
          %at{k} = getelementptr i32, ptr addrspace(1) %row{k + 1}, i32 %lane
          %v{k} = load i32, ptr addrspace(1) %at{k}
        """
    assert count(chip, body + folded([f"%v{k}" for k in range(64)]), "v_writelane") == 0
