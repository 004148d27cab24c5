"""When a kernel that names no mode runs in CU mode."""

import re

import pytest
from oracles import CHIPS

import dagisel

pytestmark = pytest.mark.parametrize("chip", CHIPS)

KERNEL = """@tile = addrspace(3) global [{size} x i8] poison, align 16
define void @helper() noinline {{ ret void }}
define amdgpu_kernel void @k(ptr addrspace(1) %out {arguments}) "amdgpu-flat-work-group-size"="64,64" {attributes} {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr <4 x i32>, ptr addrspace(3) @tile, i32 %lane
  %in = load <4 x i32>, ptr addrspace(1) %out
  store <4 x i32> %in, ptr addrspace(3) %own
  fence syncscope("{scope}") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("{scope}") acquire
  %x = load <4 x i32>, ptr addrspace(3) @tile
  store <4 x i32> %x, ptr addrspace(1) %out
  {more}
  ret void
}}"""
DEFAULTS = {"size": 4096, "arguments": "", "attributes": "", "scope": "workgroup", "more": ""}
DIVISIONS = "\n".join(
    f"%q{at} = udiv i32 {at + 1000}, %lane\nstore volatile i32 %q{at}, ptr addrspace(1) %out" for at in range(60)
)


def mode_and_invalidates(chip, mattr="", **changes):
    asm = dagisel.compile(KERNEL.format(**DEFAULTS | changes), chip, mattr=mattr, verify=True).asm
    is_wgp = re.search(r"amdhsa_workgroup_processor_mode (\d)", asm)[1] == "1"
    return "wgp" if is_wgp else "cu", re.findall(r"\w+_inv\b.*", asm)


@pytest.mark.parametrize("size", [4096, 0], ids=["static", "dynamic"])
def test_it_is_chosen_and_the_barrier_invalidates_nothing(size, chip):
    assert mode_and_invalidates(chip, size=size) == ("cu", [])


def test_a_wider_scope_keeps_its_invalidates(chip):
    mode, invalidates = mode_and_invalidates(chip, scope="agent")
    assert mode == "cu" and invalidates and invalidates == mode_and_invalidates(chip, "-cumode", scope="agent")[1]


@pytest.mark.parametrize(
    "reason",
    [
        {"mattr": "-cumode"},
        {"attributes": '"target-features"="-cumode"'},
        {"size": 40000},
        {"arguments": ", ptr addrspace(3) %dynamic", "more": "store i32 0, ptr addrspace(3) %dynamic"},
        {"size": 0, "more": "store i32 0, ptr addrspace(3) getelementptr (i8, ptr addrspace(3) @tile, i32 9000)"},
        {"more": "call void @helper()"},
        {"more": DIVISIONS},
    ],
    ids=["option", "attribute", "occupancy", "argument", "dynamic", "call", "arithmetic"],
)
def test_it_is_not_chosen(reason, chip):
    mode, invalidates = mode_and_invalidates(chip, **reason)
    assert mode == "wgp" and len(invalidates) == 1
