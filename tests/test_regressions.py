"""Small kernels for faults that random kernels and differential runs have found. Each one runs in the simulator."""

import numpy as np
import pytest
from oracles import CHIPS

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output, scalar
from dagisel.sim.run import run_case

pytestmark = pytest.mark.parametrize("chip", CHIPS)
LANE = np.arange(32, dtype=np.uint32)
KERNEL = """
define amdgpu_kernel void @kernel(ptr addrspace(1) %data, i32 %n) {{
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(1) %data, i32 %lane
  %x = load i32, ptr addrspace(1) %own
  {body}
  store i32 %result, ptr addrspace(1) %own
  ret void
}}
"""


def run(chip, body, x=LANE, n=0, before="", **options):
    """Each lane's %result, from its %x and the uniform %n. `before` is the rest of the module."""
    hsaco = dagisel.compile(before + KERNEL.format(body=body), chip, verify=True, **options).hsaco
    assert [str(finding) for finding in check_code(hsaco)] == []
    data = np.resize(np.asarray(x, np.uint32), len(LANE))
    case = Case("kernel", (1, 1, 1), (32, 1, 1), [Buffer("data"), scalar("u32", n)], {"data": data}, {"data": Output()})
    return run_case(case, hsaco, withhold=True).buffers["data"].tolist()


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
