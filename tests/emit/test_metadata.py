"""The metadata note says all that llc's says, key by key."""

import re

import msgpack
import pytest
from llc_code import assemble, llc_object
from oracles import corpus_cases, on_one_chip

import dagisel
from dagisel import views
from dagisel.loader.elf import Elf
from dagisel.sim.launch import load_case

# These follow from the code, so only their presence is compared. llc takes most callees to recur.
RESOURCES = (
    ".group_segment_fixed_size .private_segment_fixed_size .sgpr_count .sgpr_spill_count .vgpr_count .vgpr_spill_count "
    ".uses_dynamic_stack .workgroup_processor_mode"
).split()
RICH = r"""
@handle = addrspace(1) global [2 x i64] zeroinitializer, section ".amdgpu.kernel.runtime.handle"
define amdgpu_kernel void @opencl(ptr addrspace(4) %a, ptr addrspace(1) noalias readonly %b, ptr addrspace(1) %c,
    ptr addrspace(3) align 16 %d, ptr addrspace(4) %e, ptr addrspace(1) noalias writeonly %f, ptr addrspace(1) %g)
    "amdgpu-max-num-workgroups"="8,4294967295,2" "uniform-work-group-size"="true" !kernel_arg_name !0
    !kernel_arg_type !1 !kernel_arg_base_type !1 !kernel_arg_access_qual !2 !kernel_arg_type_qual !3
    !work_group_size_hint !4 !reqd_work_group_size !4 !vec_type_hint !5 !associated !9 {
  ret void
}
define amdgpu_kernel void @start(i32 %"a \22b\22", i8 %0) "device-init" !vec_type_hint !10 { ret void }
define amdgpu_kernel void @end(ptr addrspace(4) byref([3 x i16]) %s) "device-fini" !vec_type_hint !11 { ret void }
!opencl.ocl.version = !{!6}
!llvm.printf.fmts = !{!7, !8}
!0 = !{!"picture", !"in", !"queue", !"shared", !"sampler", !"", !"true"}
!1 = !{!"image2d_array_depth_t", !"struct a, b*", !"queue_t", !"float4*", !"sampler_t", !"int*", !"int"}
!2 = !{!"read_write", !"none", !"none", !"none", !"none", !"none", !"write_only"}
!3 = !{!"", !"restrict const", !"", !"volatile", !"", !"restrict", !"pipe"}
!4 = !{i32 8, i32 4, i32 2}
!5 = !{<4 x i16> poison, i32 0}
!6 = !{i32 2, i32 0}
!7 = !{!"1:1:4:item %d; \22caf\C3\A9\22, #1\5Cn"}
!8 = !{!"2:0:]\0A...\0A.end_amdgpu_metadata"}
!9 = !{ptr addrspace(1) @handle}
!10 = !{i64 poison, i32 1}
!11 = !{<2 x half> poison, i32 0}
"""


def note_of(data):
    (packed,) = [contents for _, _, contents in Elf(data).notes()]
    return msgpack.unpackb(packed)


def comparable(data):
    note = note_of(data)
    note["amdhsa.kernels"] = {
        kernel[".name"]: {key: key in RESOURCES or value for key, value in kernel.items()}
        for kernel in note["amdhsa.kernels"]
    }
    return note


@pytest.mark.parametrize(("folder", "chip"), on_one_chip(corpus_cases("*/*/")))
def test_the_corpus_has_llcs_metadata(folder, chip):
    ir = load_case(folder).ir_path(chip).read_bytes()
    for_llc = re.sub(rb'("uniform-work-group-size")(?!=)', rb'\1="true"', ir)  # as LLVM 22 spells it
    assert comparable(dagisel.compile(ir, chip).object) == comparable(llc_object(for_llc, chip))


@pytest.mark.parametrize("version", [4, 5, 6])
def test_every_key_that_llc_writes(version):
    ours = dagisel.compile(RICH, "gfx1100", code_object_version=version)
    theirs = llc_object(RICH, "gfx1100", f"-amdhsa-code-object-version={version}")
    assert comparable(ours.object) == comparable(theirs) == comparable(assemble(ours.asm, "gfx1100"))
    assert Elf(ours.object).abi_version == Elf(theirs).abi_version


def test_assembly_and_machine_ir_carry_it_all():
    result = dagisel.compile(RICH, "gfx1200")
    assert note_of(assemble(result.asm, "gfx1200")) == note_of(result.object)
    assert dagisel.compile(views.dump(RICH, "gfx1200", stop_after="select")).object == result.object


@pytest.mark.parametrize(("value", "expected"), [("", 1), ('="true"', 1), ('="false"', None)])
def test_uniform_workgroups(value, expected):
    ir = f'define amdgpu_kernel void @k() "uniform-work-group-size"{value} {{ ret void }}'
    (kernel,) = note_of(dagisel.compile(ir, "gfx1100").object)["amdhsa.kernels"]
    assert kernel.get(".uniform_work_group_size") == expected


def test_an_alias_of_a_kernel_has_its_descriptor():
    ir = "@other = alias void (), ptr @k\ndefine private amdgpu_kernel void @k() { ret void }"
    result = dagisel.compile(ir, "gfx1100")
    for data in (result.hsaco, assemble(result.asm, "gfx1100")):
        symbols = {symbol.name: (symbol.value, symbol.section, symbol.type) for symbol in Elf(data).symbols}
        assert symbols["other.kd"] == symbols["k.kd"]
