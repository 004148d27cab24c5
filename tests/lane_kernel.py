"""Runs a few lines of IR in each lane of one wave."""

import numpy as np

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output, scalar
from dagisel.sim.run import run_case
from dagisel.testing import instructions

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
    return launch(hsaco, x, n)


def launch(hsaco, x, n):
    data = np.resize(np.asarray(x, np.uint32), len(LANE))
    case = Case("kernel", (1, 1, 1), (32, 1, 1), [Buffer("data"), scalar("u32", n)], {"data": data}, {"data": Output()})
    return run_case(case, hsaco, withhold=True).buffers["data"].tolist()


def count(chip, body, prefix, **options):
    """How many of the instructions for `body` start with `prefix`."""
    return sum(line.startswith(prefix) for line in instructions(KERNEL.format(body=body), chip, **options))


def folded(terms):
    """%result is the sum of these values."""
    lines = [f"%sum{at + 1} = add i32 {f'%sum{at}' if at else 0}, {term}" for at, term in enumerate(terms)]
    return "\n".join([*lines, f"%result = add i32 %sum{len(terms)}, 0"])
