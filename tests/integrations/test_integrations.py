"""The real Triton and tinygrad compile ahead of time through dagisel, and the simulator runs the result."""

import pickle
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from llc_code import link
from oracles import CHIPS

from dagisel.check.checker import check_code
from dagisel.loader.code_object import CodeObject
from dagisel.sim.launch import Buffer, Case, Output, scalar
from dagisel.sim.run import run_case

RANDOM = np.random.default_rng(0)


def run(case, hsaco):
    assert not check_code(hsaco)
    report = run_case(case, hsaco)
    assert report.ok, report.mismatches
    return report


@pytest.fixture
def triton(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    pytest.importorskip("triton", reason="Triton is not installed")
    integration = import_module("dagisel.integrations.triton")
    integration.enable()
    yield integration
    integration.disable()


def compile_triton(name, chip, **options):
    from triton import compile, compiler
    from triton.backends.compiler import GPUTarget

    kernel = getattr(import_module("triton_samples"), name)
    pointer = "*fp16" if name == "matmul" else "*fp32"
    signature = {"out": "*fp32", "x": pointer, "y": pointer, "n": "i32"}
    return compile(compiler.ASTSource(kernel, signature), GPUTarget("hip", chip, 32), options)


def run_triton(kernel, programs, x, y, n, expected):
    """Triton appends two pointers to scratch memory, which these kernels do not use."""
    args = [Buffer("out"), Buffer("x"), Buffer("y"), scalar("i32", n), bytes(8), bytes(8)]
    buffers = {"out": np.zeros_like(expected), "x": x, "y": y}
    block = (32 * kernel.metadata.num_warps, 1, 1)
    outputs = {"out": Output(expected, rtol=1e-4, atol=1e-5)}
    case = Case(kernel.metadata.name, (programs, 1, 1), block, args, buffers, outputs, kernel.metadata.shared)
    assert "; Kernel info" not in kernel.asm["amdgcn"]  # LLVM's printer writes that
    return run(case, kernel.asm["hsaco"])


@pytest.mark.parametrize("chip", CHIPS)
def test_triton_softmax(triton, chip):
    x, y = RANDOM.normal(size=(2, 3, 100)).astype(np.float32)
    powers = np.exp(x * np.float32(0.1) + y)
    run_triton(compile_triton("softmax", chip), 3, x, y, 100, powers / powers.sum(1, keepdims=True))


@pytest.mark.parametrize("chip", CHIPS)
def test_triton_matmul(triton, chip):
    x, y = RANDOM.normal(size=(2, 32, 32)).astype(np.float16)
    report = run_triton(compile_triton("matmul", chip), 1, x, y, 32, x.astype(np.float32) @ y.astype(np.float32))
    assert any("wmma" in name for name in report.by_name)


def nearest_fp8(x, format):
    """Ties go to the even code, and what is too large to the largest."""
    fraction, bias, count = (3, 7, 0x7F) if format == "fp8e4nv" else (2, 15, 0x7C)
    exponent, digits = np.divmod(np.arange(count), 1 << fraction)
    values = np.ldexp(digits + (exponent > 0) * 2.0**fraction, np.maximum(exponent, 1) - bias - fraction)
    even_first = np.argsort(np.arange(count) % 2, kind="stable")
    codes = even_first[np.abs(np.abs(x)[:, None] - values[even_first]).argmin(1)]
    return (codes | np.signbit(x) << 7).astype(np.uint8)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("format", ["fp8e4nv", "fp8e5"])
@pytest.mark.parametrize(("name", "source", "scale"), [("scale_to_fp8", "fp32", 3), ("cast_to_fp8", "bf16", 1)])
def test_triton_casts_to_fp8(triton, chip, format, name, source, scale):
    from triton import compile, compiler
    from triton.backends.compiler import GPUTarget

    signature = {"out": f"*{format}", "x": f"*{source}", "scale": "fp32"}
    function = getattr(import_module("triton_samples"), name)
    kernel = compile(compiler.ASTSource(function, signature), GPUTarget("hip", chip, 32))
    assert "s_setreg" in kernel.asm["amdgcn"] and "; Kernel info" not in kernel.asm["amdgcn"]
    # Few digits, so that every type on the way holds them, and sizes from underflow to overflow.
    x = np.ldexp(RANDOM.integers(-63, 64, 256), RANDOM.integers(-16, 14, 256)).astype(np.float32)
    expected = nearest_fp8(x * scale, format)
    buffers = {"out": np.zeros_like(expected), "x": x if source == "fp32" else x.view(np.uint16)[1::2].copy()}
    args = [Buffer("out"), Buffer("x"), scalar("f32", scale), bytes(8), bytes(8)]
    block = (32 * kernel.metadata.num_warps, 1, 1)
    run(Case(name, (1, 1, 1), block, args, buffers, {"out": Output(expected)}), kernel.asm["hsaco"])


@pytest.mark.parametrize("fused", [False, True])
def test_triton_decides_on_fusion(triton, fused):
    assembly = compile_triton("multiply_add", "gfx1100", enable_fp_fusion=fused).asm["amdgcn"]
    assert ("v_fma" in assembly, "v_mul_f32" in assembly) == (fused, not fused)


def test_triton_caches_each_back_end_apart_and_keeps_an_earlier_hook(triton, monkeypatch):
    from triton import knobs

    ours = compile_triton("multiply_add", "gfx1100").asm["hsaco"]
    triton.disable()
    assert "; Kernel info" in compile_triton("multiply_add", "gfx1100").asm["amdgcn"]
    calls = []
    monkeypatch.setattr(knobs.runtime, "add_stages_inspection_hook", lambda *args: calls.append(args) or ("k", "h"))
    triton.enable()
    triton.enable()
    assert compile_triton("multiply_add", "gfx1100").asm["hsaco"] == ours
    assert [len(args) for args in calls] == [0, 5]


@pytest.fixture
def tinygrad(monkeypatch):
    monkeypatch.setenv("CACHELEVEL", "0")
    monkeypatch.setenv("DEV", "NULL")  # or tinygrad would look for hardware
    module = pytest.importorskip("tinygrad", reason="tinygrad is not installed")
    integration = import_module("dagisel.integrations.tinygrad")
    integration.enable()
    yield module
    integration.disable()


def renderer_for(chip):
    from tinygrad.helpers import Target
    from tinygrad.renderer.llvmir import AMDLLVMRenderer

    return AMDLLVMRenderer(Target("AMD", "LLVM", chip))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("dtype", "operation"),
    [
        ("float32", lambda x, y: (x * y + x).sum(1)),
        ("float32", lambda x, y: x @ y),
        ("float16", lambda x, y: x @ y),
        ("int32", lambda x, y: (x * 37 ^ y).max(0)),
    ],
)
def test_tinygrad(tinygrad, chip, dtype, operation):
    from tinygrad.codegen import to_program
    from tinygrad.runtime.support.elf import elf_loader

    x, y = RANDOM.integers(-4, 5, (2, 32, 32)).astype(dtype)
    expected = operation(x, y)
    tensors = [tinygrad.Tensor.empty(32, 32, dtype=dtype) for _ in range(2)]
    names = {tensors[0].uop.base: "x", tensors[1].uop.base: "y"}
    (call,) = operation(*tensors).schedule_linear().src
    program = to_program(call.src[0], renderer_for(chip))
    binary, info = program.src[-1].arg, program.arg

    # What tinygrad's own loader needs: the descriptor first in .rodata, and only REL64 relocations.
    descriptor = CodeObject(binary).kernel(info.function_name).descriptor_symbol
    assert (descriptor.section.name, descriptor.value) == (".rodata", 0)
    assert {relocation[2] for relocation in elf_loader(binary)[2]} == {5}

    buffers = {"out": np.zeros_like(expected), "x": x, "y": y}
    args = [Buffer(names.get(buffer, "out")) for buffer in call.src[1:]]
    run(
        Case(info.function_name, info.global_size, info.local_size, args, buffers, {"out": Output(expected)}),
        link(binary),
    )


def test_tinygrads_workers_make_the_same_switch(tinygrad):
    script = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer).compiler).__name__)"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(renderer_for("gfx1100")), capture_output=True
    )
    assert done.stdout.strip() == b"DagiselCompiler", done.stderr


def test_tinygrad_gets_its_own_kind_of_error(tinygrad):
    with pytest.raises(tinygrad.device.CompileError, match="<tinygrad>:1: error"):
        renderer_for("gfx1200").compiler.compile("oops")
