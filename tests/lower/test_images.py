"""The image and ray intrinsics, against llc's code in the simulator and against llvm-mc."""

import runpy
from pathlib import Path

import msgpack
import pytest
from image_kernels import Kernel, names
from lane_kernel import LANE, run
from llc_code import assemble, link, llc_object
from oracles import CHIPS, ROOT, missing, run_tool

import dagisel
from dagisel import views
from dagisel.check.checker import check_code
from dagisel.loader.elf import Elf
from dagisel.sim.run import run_case

_PARTS = 4


def code_of(data):
    return [section.data for section in Elf(data).sections if section.is_code]


def agree(kernel, chip, mattr="", **options):
    result = dagisel.compile(kernel.ir, chip, verify=True, mattr=mattr, **options)
    assert [str(finding) for finding in check_code(result.hsaco) if finding.is_error] == []
    assert code_of(assemble(result.asm, chip, f"-mattr={mattr}")) == code_of(result.object)
    theirs = run_case(kernel.case(), link(llc_object(kernel.ir, chip, f"-mattr={mattr}"))).buffers["out"]
    assert theirs.any()
    assert run_case(kernel.case(), result.hsaco, withhold=True).buffers["out"].tolist() == theirs.tolist()


@pytest.mark.parametrize("part", range(_PARTS))
@pytest.mark.parametrize("chip", CHIPS)
def test_every_intrinsic_agrees_with_llc(chip, part):
    kernel = Kernel(names(chip)[part::_PARTS], f"{chip} {part}")
    agree(kernel, chip, "+wavefrontsize64" * (part == 1), opt_level=0 if part == 2 else 2)


@pytest.mark.parametrize("chip", CHIPS)
def test_machine_ir_with_images_goes_through_its_text(chip):
    calls = ["sample.c.d.cl.o", "gather4.b", "load.mip", "store", "atomic.cmpswap", "atomic.add", *names(chip)[-3:]]
    faults = runpy.run_path(ROOT / "tools/round_trip.py")["faults"]
    passes = ("select", "memory-model", "allocate", "peephole", "waits")
    assert list(faults(Kernel(calls, 5).ir, chip, passes)) == []


def sample(name, addresses, image):
    operands = f"i32 1, {addresses}, <8 x i32> {image}, <4 x i32> zeroinitializer, i1 0, i32 0, i32 0"
    return f"call float @llvm.amdgcn.image.{name}({operands})"


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("name", "addresses"),
    [
        ("sample.2d", "float %s, float %t"), ("sample.2d", "float %s, float 2.0"), ("sample.2d", "half %u, half %v"),
        ("sample.c.b.cl.o.3d", "i32 %x, float %s, float %t, float %t, float %s, float %t, float %s"),
    ],
)  # fmt: skip
def test_derivatives_hold_where_descriptors_differ_within_a_quad(chip, level, name, addresses):
    start = """%s = uitofp i32 %x to float
      %t = fmul float %s, %s
      %u = fptrunc float %s to half
      %v = fptrunc float %t to half
      %odd = and i32 %lane, 1"""

    def texels(word):
        body = f"""{start}
          %image = insertelement <8 x i32> splat (i32 7), i32 {word}, i32 2
          %texel = {sample(name, addresses, "%image")}
          %result = bitcast float %texel to i32"""
        return run(chip, body, LANE * 3, opt_level=level)

    even, odd = texels(0), texels(1)
    assert even != odd
    assert texels("%odd") == [(even, odd)[lane & 1][lane] for lane in range(32)]


@pytest.mark.parametrize(
    ("chip", "call", "message"),
    [
        ("gfx1100", "float @llvm.amdgcn.image.atomic.add.flt.1d(float 1.0, i32 0, {}, i32 0, i32 0)", "no instruction"),
        ("gfx1200", "float @llvm.amdgcn.image.sample.cd.1d(i32 1, half 0.0, half 0.0, half 0.0, {}, {})", "no instr"),
        ("gfx1200", "float @llvm.amdgcn.image.sample.b.1d(i32 1, float 1.0, half 1.0, {}, {})", "mixes the widths"),
        ("gfx1200", "<4 x float> @llvm.amdgcn.image.gather4.2d(i32 3, float 1.0, float 1.0, {}, {})", "one channel"),
        ("gfx1200", "double @llvm.amdgcn.image.load.1d(i32 3, i32 0, {}, i32 0, i32 0)", "cannot move double"),
        ("gfx1200", "float @llvm.amdgcn.image.load.1d(i32 1, i32 0, {}, i32 4, i32 0)", "texfailctrl"),
        ("gfx1200", "float @llvm.amdgcn.image.load.1d(i32 1, i32 0, <4 x i32> poison, i32 0, i32 0)", "eight dwords"),
    ],
)  # fmt: skip
def test_what_the_chip_cannot_do_is_refused(chip, call, message):
    call = call.format("<8 x i32> zeroinitializer", "<4 x i32> zeroinitializer, i1 0, i32 0, i32 0")
    with pytest.raises(dagisel.CompileError, match=message):
        dagisel.compile(f"define void @f() {{\n  call {call}\n  ret void\n}}", chip)


@pytest.mark.parametrize(
    "name", ["sample", "sample.o.c.2d", "sample.2dmsaa", "load.4d", "store.1d.x", "atomic.nand.1d"]
)
def test_a_name_that_llvm_does_not_know_is_refused(name):
    with pytest.raises(dagisel.CompileError, match="not supported|no instruction|[Ii]ntrinsic"):
        callee = f"void @llvm.amdgcn.image.{name}(i32"
        dagisel.compile(f"declare {callee})\ndefine void @f(i32 %x) {{\n call {callee} %x)\n ret void\n}}", "gfx1200")


def test_the_views_say_what_a_sample_reads():
    ir = """define amdgpu_cs float @f(<8 x i32> inreg %image, <4 x i32> inreg %sampler, half %s) {
      %texel = call <4 x float> @llvm.amdgcn.image.sample.l.2darray(
          i32 14, half %s, half %s, half %s, half %s, <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 0, i32 0)
      %z = extractelement <4 x float> %texel, i32 1
      ret float %z
    }"""
    options = {"mtriple": "amdgcn-amd-amdpal"}
    assert "2D_ARRAY image, channels yzw, a16" in views.dag(ir, "gfx1200", **options).to_text()
    told = views.explain(ir, "gfx1200", "%texel", **options)
    assert "It takes 3 coordinates and the level of detail, with 16-bit ones packed in pairs." in told
    assert "Of the channels yzw, only z is read, so its dmask is 0x4." in told


OPENCL = """
constant sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
kernel void blend(read_only image2d_t a, read_only image3d_t b, sampler_t own, write_only image2d_array_t out) {
  int x = get_global_id(0);
  float4 sum = read_imagef(a, own, (float2)(x, 1)) + read_imagef(b, nearest, (int4)(x, get_image_width(a), 2, 0));
  write_imagef(out, (int4)(x, 0, 1, 0), sum);
}"""
LIBRARIES = [Path("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode", f"{name}.bc") for name in ("opencl", "ockl", "ocml")]


def test_opencl_images_compile_with_the_arguments_that_llc_describes():
    if not LIBRARIES[0].exists():
        missing("rocm-device-libs is not installed")
    flags = "-x cl -cl-std=CL2.0 -target amdgcn-amd-amdhsa -mcpu=gfx1200 -nogpulib -O2 -S -emit-llvm -o - -"
    ir = run_tool("clang-22", *flags.split(), input=OPENCL)
    result = dagisel.compile(ir, link=LIBRARIES, optimize=True, internalize=True, verify=True)
    used = [line.split()[0] for line in result.asm.splitlines() if line.startswith("\timage_")]
    assert used == ["image_sample_lz", "image_sample_lz", "image_store"]
    assert check_code(result.hsaco) == []

    def arguments(data):
        (kernel,) = msgpack.unpackb(next(iter(Elf(data).notes()))[2])["amdhsa.kernels"]
        return kernel[".args"][:4]

    assert arguments(result.object) == arguments(llc_object(ir, "gfx1200"))
    assert [each[".value_kind"] for each in arguments(result.object)] == ["image", "image", "sampler", "image"]
