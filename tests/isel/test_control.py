"""Barriers and skip branches, on both generations."""

import numpy as np
import pytest

import dagisel
from dagisel.sim.launch import Buffer, Case
from dagisel.sim.run import run_case
from dagisel.testing import GENERATIONS, wrap_kernel

GFX11, GFX12 = GENERATIONS
BARRIER = "call void @llvm.amdgcn.s.barrier()"
IS_FIRST = """
define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %group
  store volatile i32 0, ptr addrspace(1) %at
  %first = call i1 @llvm.amdgcn.s.barrier.signal.isfirst(i32 -1)
  %value = select i1 %first, i32 7, i32 9
  store i32 %value, ptr addrspace(1) %at
  call void @llvm.amdgcn.s.barrier.wait(i16 -1)
  ret void
}"""


def test_a_single_wave_loses_the_barrier_but_keeps_its_fences(isel):
    fenced = f'fence syncscope("workgroup") release\n{BARRIER}\nfence syncscope("workgroup") acquire'
    ir = wrap_kernel(f"store i32 %tid, ptr addrspace(3) %lds\n{fenced}", '"amdgpu-flat-work-group-size"="1,32"')
    waited = ["ds_store_b32", r"s_wait.*(lgkmcnt\(0\)|dscnt 0x0)", "buffer_gl0_inv|global_inv"]
    isel(ir, has=waited, lacks="s_barrier.*")
    isel(ir, has="s_barrier.*", opt_level=0)


def test_isfirst_sets_scc_before_and_waits_after(isel):
    isel(IS_FIRST, GFX12, has=["s_cmp_eq_u32 0, 0", "s_barrier_signal_isfirst -1", "s_wait_kmcnt 0x0", "s_cselect_b32"])


def test_isfirst_is_true_where_the_hardware_skips_the_barrier():
    case = Case("k", (1, 1, 1), (32, 1, 1), [Buffer("out")], {"out": np.zeros(1, np.int32)})
    assert run_case(case, dagisel.compile(IS_FIRST, GFX12).hsaco).buffers["out"].tolist() == [7]


def divergent_if(body):
    """The store before it leaves something for a fence to wait for."""
    return f"""
define amdgpu_cs float @f(i32 %x, ptr addrspace(1) %p, ptr addrspace(3) %lds, ptr addrspace(4) inreg %const) {{
entry:
  store i32 %x, ptr addrspace(1) %p
  store i32 %x, ptr addrspace(3) %lds
  %odd = icmp ugt i32 %x, 5
  br i1 %odd, label %then, label %done
then:
  {body}
  br label %done
done:
  %merged = phi i32 [ %v, %then ], [ %x, %entry ]
  store i32 %merged, ptr addrspace(3) %lds
  %result = bitcast i32 %merged to float
  ret float %result
}}"""


LDS_FENCE = 'fence syncscope("workgroup") release, !mmra !{!"amdgpu-synchronize-as", !"local"}'
CHEAP = "%v = xor i32 %x, 77"
LONG = (
    "%v0 = add i32 %x, 1\n" + "".join(f"%v{n + 1} = mul i32 %v{n}, %v{n}\n" for n in range(20)) + "%v = add i32 %v20, 1"
)


def test_a_short_cheap_region_has_no_skip(isel):
    ir = divergent_if(f"store i8 0, ptr addrspace(3) %lds\n{CHEAP}")
    isel(ir, has="v_xor_b32", lacks="s_cbranch_execz")
    isel(ir, has=["s_cbranch_execz", "v_xor_b32"], disable=["skips"])


@pytest.mark.parametrize(
    ("body", "instruction"),
    [
        (LONG, "v_mul_lo_u32"),
        ("%v = atomicrmw add ptr addrspace(1) %p, i32 %x monotonic", "global_atomic_add_u32"),
        ("%v = load i32, ptr addrspace(4) %const", "s_load_b32"),
        (f"{BARRIER}\n{CHEAP}", "s_barrier.*"),
        (f'fence syncscope("workgroup-one-as") release\n{CHEAP}', "s_waitcnt_vscnt|s_wait_storecnt"),
        (f"{LDS_FENCE}\n{CHEAP}", "s_waitcnt|s_wait_dscnt"),
        ("%v = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %x)", "v_readfirstlane_b32"),
        (f"call void @llvm.amdgcn.s.sendmsg(i32 1, i32 0)\n{CHEAP}", "s_sendmsg"),
    ],
    ids=lambda text: text[:24],
)  # fmt: skip
def test_the_skip_stays(isel, body, instruction):
    isel(divergent_if(body), has=["s_cbranch_execz", instruction])


@pytest.mark.parametrize("counter", ["loadcnt", "storecnt", "dscnt", "kmcnt", "samplecnt", "bvhcnt", "expcnt"])
def test_the_skip_stays_over_each_gfx12_wait(isel, counter):
    ir = divergent_if(f"call void @llvm.amdgcn.s.wait.{counter}(i16 0)\n{CHEAP}")
    isel(ir, GFX12, has=["s_cbranch_execz", f"s_wait_{counter}"])


def test_the_skip_stays_over_a_gfx11_wait(isel):
    isel(divergent_if(f"call void @llvm.amdgcn.s.waitcnt(i32 0)\n{CHEAP}"), GFX11, has=["s_cbranch_execz", "s_waitcnt"])
