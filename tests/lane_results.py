"""Kernels that store one number for each lane, and a way to run them."""

import numpy as np

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

LANES = range(48)


def kernel(body, name="k"):
    """The body makes each lane's %result from its %id."""
    return f"""
define amdgpu_kernel void @{name}(ptr addrspace(1) %out) {{
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  {body}
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store i32 %result, ptr addrspace(1) %at
  ret void
}}
"""


def run(hsaco, name="k", dynamic_lds=0):
    assert [str(finding) for finding in check_code(hsaco) if finding.is_error] == []
    buffers = {"out": np.zeros(len(LANES), np.int32)}
    case = Case(name, (1, 1, 1), (len(LANES), 1, 1), [Buffer("out")], buffers, {"out": Output()}, dynamic_lds)
    return run_case(case, hsaco, withhold=True).buffers["out"].tolist()


def results(ir, chip, **options):
    return run(dagisel.compile(ir, chip, verify=True, **options).hsaco)
