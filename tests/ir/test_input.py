"""Files as users have them compile like clean ones; all others get one clear message."""

import re
import struct

import llvmlite.binding
import msgpack
import numpy as np
import pytest
from oracles import CORPUS, ROOT

import dagisel
from dagisel.ir.source import MAX_INPUT_BYTES, MAX_NESTING
from dagisel.ir.spellings import respell_floats
from dagisel.loader.code_object import CodeObject
from dagisel.testing import wrap_kernel

CLEAN = (ROOT / "examples/vector_add/kernel.ll").read_text()
TRIPLE = 'target triple = "amdgcn-amd-amdhsa"'
DEBUG_FLAG = '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}\n'


def code(ir, chip="gfx1100"):
    return dagisel.compile(ir, chip).object


def refusal(ir, chip="gfx1100"):
    with pytest.raises(dagisel.CompileError) as caught:
        dagisel.compile(ir, chip, name="k.ll")
    assert "internal error" not in str(caught.value)
    return str(caught.value)


def bitcode(text):
    return llvmlite.binding.parse_assembly(text).as_bitcode()


VARIANTS = {
    "bytes": CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "byte-order mark in a str": "\ufeff" + CLEAN,
    "latin-1 comment": ("; naïve\n" + CLEAN).encode("latin-1"),
    "surrogate in a comment": "; \udce9\n" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "no triple": CLEAN.replace(TRIPLE, ""),
    "another triple in a comment": '; target triple = "x86_64-linux"\n' + CLEAN,
    "an older data layout": 'target datalayout = "e-p:64:64-A5"\n' + CLEAN,
    "typed pointers": CLEAN.replace("ptr addrspace(1)", "float addrspace(1)*"),
    "quoted names": CLEAN.replace("%sum", '%"a; \\22sum\\0A{"').replace("%lane", '%"größe"'),
    "brackets in a comment": f"; {'(' * 1000}\n{CLEAN}",
    "much metadata": CLEAN + "".join(f"!{n} = !{{i32 {n}}}\n" for n in range(5000)),
    "bitcode": bitcode(CLEAN),
    "newer triple": CLEAN.replace("amdgcn-amd", "amdgpu11.00-amd"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_compiles_like_the_clean_file(name):
    assert code(VARIANTS[name]) == code(CLEAN)


def test_the_default_alignment_is_llcs_without_a_data_layout():
    ir = "define amdgpu_kernel void @k(ptr addrspace(3) %p) {\n store i64 1, ptr addrspace(3) %p\n ret void\n}"
    assert "ds_store_b64" in dagisel.compile(ir, "gfx1100", mtriple="amdgcn-amd-amdpal").asm


def test_a_latin_1_byte_in_a_string_keeps_its_value():
    assert b"caf\xe9!" in code('@s = addrspace(4) constant [5 x i8] c"café!"'.encode("latin-1"))


def test_the_chip_may_come_from_the_ir_or_carry_features():
    named = CLEAN.replace("attributes #0 = {", 'attributes #0 = { "target-cpu"="gfx1201"')
    newer = CLEAN.replace("amdgcn-amd", "amdgpu12.01-amd")
    assert code(named, "") == code(newer, "") == code(CLEAN, "gfx1201:xnack-") == code(CLEAN, "gfx1201")
    assert "contradicts" in refusal(named) and "contradicts" in refusal(newer)


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        ("float f0x3FB8AA3B", "float 0x3FF7154760000000"),
        ("double f0x3FF71547652B82FE", "double 0x3FF71547652B82FE"),
        ("half f0x3C01", "half 0xH3C01"),
        ("bfloat f0x3F81", "bfloat 0xR3F81"),
        ("float -inf", "float 0xFFF0000000000000"),
        ("half +inf", "half 0xH7C00"),
        ("float +qnan", "float 0x7FF8000000000000"),
        ("float +nan(0x3F0000)", "float 0x7FFFE00000000000"),
        ("float -snan(0x1)", "float 0xFFF0000020000000"),
        ("float 1.000000e-01", "float 0x3FB99999A0000000"),
        ("float 7.038531e-26", "float 0x3AB5C87FA0000000"),  # rounding to a double first gives the next float
        ("half 3.000490e-01", "half 0xH34CD"),
        ("bfloat 7.000000e-01", "bfloat 0xR3F33"),
        ("<2 x half> <half -0.0, half 5.960460e-08>", "<2 x half> <half 0xH8000, half 0xH0001>"),
    ],
)
def test_a_newer_spelling_of_a_float(newer, older):
    assert respell_floats(newer) == older
    assert code(f"@x = addrspace(1) global {newer}") == code(f"@x = addrspace(1) global {older}")


def test_the_shortest_decimal_of_every_half_reads_back():
    patterns = np.arange(0, 0x7C00, 7, dtype=np.uint16)
    text = " ".join(f"half {np.format_float_scientific(x, trim='0')}" for x in patterns.view(np.float16))
    assert respell_floats(text).split()[1::2] == [f"0xH{bits:04X}" for bits in patterns]


def test_respelling_leaves_names_strings_and_comments():
    text = 'float %f0x12, %x-inf, @a.1.5, c"-inf 0.1" ; 0.1\nf0x1: label %f0x1'
    assert respell_floats(text) == text


def chain(first, link, length=200_000):
    return "\n".join([first, *(link.format(n=n, before=n - 1) for n in range(1, length))])


REFUSALS = {
    "syntax": (lambda: CLEAN.replace("fadd float", "fadd flaot"), r"k.ll:20: error: expected type"),
    "syntax after a newer float": (
        lambda: CLEAN.replace("%x, %y", "%x, -inf").replace("ret void", "ret vod"),
        r"k.ll:25: error: expected type",
    ),
    "too large a half": (lambda: "@x = global half 1.0e9", r"k.ll:1: error: floating point constant invalid"),
    "verifier": (lambda: CLEAN.replace("%first, %lane", "%first, %i"), r"k.ll:9: error: invalid IR: Only PHI"),
    "verifier with debug flag": (lambda: CLEAN.replace("%first, %lane", "%first, %i") + DEBUG_FLAG, "invalid IR"),
    "another target": (
        lambda: CLEAN.replace("amdgcn-amd-amdhsa", "nvptx64-nvidia-cuda"),
        r"k.ll:2: error: the target nvptx64-nvidia-cuda is not supported",
    ),
    "NUL": (lambda: CLEAN.replace("done:", "\0done:"), r"k.ll:24: error: a NUL byte"),
    "UTF-16": (lambda: CLEAN.encode("utf-16"), "UTF-16"),
    "UTF-16 without a mark": (lambda: CLEAN.encode("utf-16-le"), "not LLVM IR in UTF-8"),
    "OpenCL": (lambda: (CORPUS / "clang/vector_add/vector_add.cl").read_text(), "looks like C.*clang"),
    "C": (lambda: "int main(void) { return 0; }", "looks like C"),
    "MIR": (lambda: "# RUN: llc\n---\nname: f\nbody: |\n  bb.0:\n", "looks like MIR"),
    "MLIR": (lambda: "module {\n  tt.func @k() {}\n}", "looks like MLIR"),
    "assembly": (lambda: dagisel.compile(CLEAN, "gfx1100").asm, "looks like assembly"),
    "ELF": (lambda: code(CLEAN), "an ELF file"),
    "truncated bitcode": (lambda: bitcode(CLEAN)[:400], "bitcode is damaged"),
    "too large": (lambda: b" " * (MAX_INPUT_BYTES + 1), "larger than the limit of 64 MiB"),
    "deep type": (lambda: f"@x = external global {'[1 x ' * 200_000}i8{']' * 200_000}", "nested more than"),
    "deep type among comments": (lambda: "@x = external global " + "{ ; }\n" * 200_000, "nested more than"),
    "deep metadata": (lambda: "!n = !{!199999}\n" + chain("!0 = !{}", "!{n} = !{{!{before}}}"), "too deeply"),
    "deep named types": (
        lambda: chain("%t0 = type {i8}", "%t{n} = type {{%t{before}}}") + "\n@x = global %t199999 zeroinitializer",
        "more than 10000 named types",
    ),
    "a chain of named types": (
        lambda: chain("%t0 = type {i8}", "%t{n} = type {{%t{before}}}", 4000) + "\n@x = external global %t3999",
        "too deeply",
    ),
    "a short chain of deep metadata": (
        lambda: "!n = !{!2499}\n" + chain("!0 = !{}", "!{n} = " + "!{{" * 100 + "!{before}" + "}}" * 100, 2500),
        "too deeply",
    ),
    "doubling named types": (
        lambda: chain("%t0 = type {i8}", "%t{n} = type {{%t{before}, %t{before}}}", 60) + "\n@x = external global %t59",
        "too large when written out",
    ),
    "huge splat": (lambda: "@x = global <1000000000 x i32> splat (i32 1)", "vector of 1000000000 elements"),
    "huge constant": (lambda: "@x = addrspace(4) constant [40000000000 x i8] zeroinitializer", "@x is too large"),
    "huge alignment": (lambda: "@x = addrspace(1) global i8 1, align 4294967296", "@x is too large"),
    "huge variable": (lambda: f"@x = addrspace(1) global [{2**64 - 1} x i8] zeroinitializer", "@x is too large"),
    "huge argument": (lambda: "define amdgpu_kernel void @k([4000000000 x i8] %a) { ret void }", "is too large"),
    "a remainder of fp128": (
        lambda: "define fp128 @f(fp128 %x) { %r = frem fp128 %x, %x\n ret fp128 %r }",
        "frem on fp128 is not supported",
    ),
    "an unknown code object version": (
        lambda: '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 65536}',
        "version 65536 is not supported",
    ),
    "a workgroup size that is no number": (
        lambda: "define amdgpu_kernel void @k() !reqd_work_group_size !{i32 poison, i32 1, i32 1} { ret void }",
        "not three sizes",
    ),
    "a global atomic on a buffer": (
        lambda: wrap_kernel("call float @llvm.amdgcn.global.atomic.fmin.num(ptr addrspace(7) null, float 1.0)"),
        "not supported in address space 7",
    ),
    "a huge byval argument": (
        lambda: wrap_kernel("call void null(ptr addrspace(5) byval([400000000 x i8]) null)"),
        "byval argument of more than",
    ),
    "a global byval pointer that escapes": (
        lambda: "define ptr addrspace(1) @f(ptr addrspace(1) byval(i32) %p) { ret ptr addrspace(1) %p }",
        "byval argument in address space 1 can only be accessed",
    ),
    "byref in LDS": (
        lambda: "define amdgpu_kernel void @k(ptr addrspace(3) byref(i32) %p) { ret void }",
        "cannot be in address space 3",
    ),
    "a wide atomic store": (
        lambda: wrap_kernel("store atomic i256 1, ptr null monotonic, align 32"),
        "no instruction for this store of 32 bytes",
    ),
    "a misaligned atomic load": (
        lambda: wrap_kernel("load atomic i64, ptr null monotonic, align 4"),
        "atomic load of i64 with alignment 4",
    ),
    "a vector of huge integers": (
        lambda: wrap_kernel("load volatile <3 x i4097>, ptr null"),
        "integers of more than 4096 bits",
    ),
    "high address bits that are no number": (
        lambda: 'define void @f() "amdgpu-32bit-address-high-bits"="0x8 0x8" { ret void }',
        "is not a list of numbers",
    ),
    "a quote in a scope": (lambda: wrap_kernel('fence syncscope("\\22") acquire'), "not supported"),
    "a NUL in assembly": (lambda: wrap_kernel('call void asm sideeffect "\\00", ""()'), "a NUL in inline assembly"),
    "an intrinsic that LLVM crashes on": (
        lambda: (
            wrap_kernel("call void @llvm.amdgcn.atomic.inc.i32.p1()\ncall void @llvm.x86.sse2.pmulu.dq()")
            + "\ndeclare void @llvm.x86.sse2.pmulu.dq()"
        ),
        "error: ",
    ),
    "too much scratch": (
        lambda: wrap_kernel("%a = alloca [300000 x i8], addrspace(5)\nstore volatile i8 0, ptr addrspace(5) %a"),
        "scratch for each lane; the chip has 262136",
    ),
    "too much LDS": (
        lambda: (
            "@x = addrspace(3) global [70000 x i8] poison\n"
            "define amdgpu_kernel void @k() {\n store i8 0, ptr addrspace(3) @x\n ret void\n}"
        ),
        "70000",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_says_what_is_wrong(name):
    make, message = REFUSALS[name]
    assert re.search(message, refusal(make()))


@pytest.mark.parametrize(
    "ir",
    [
        f"@g = addrspace(1) global ptr addrspace(1) getelementptr ([999 x i8], ptr addrspace(1) @g, i64 {2**62})",
        'define amdgpu_kernel void @k() "amdgpu-ieee" { ret void }',
        '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 undef}',
        """define i32 @f(i32 %i) {
          %array = alloca [4 x i32], addrspace(5)
          %outside = getelementptr i32, ptr addrspace(5) %array, i32 65
          store i32 1, ptr addrspace(5) %outside
          %chosen = getelementptr i32, ptr addrspace(5) %array, i32 %i
          %r = load i32, ptr addrspace(5) %chosen
          ret i32 %r
        }""",
    ],
)
def test_odd_but_valid_ir_compiles(ir):
    assert code(ir).startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("mattr", "advice"), [("cumode", "try [+]cumode"), ("+wavefrontsize46", "try wavefrontsize64")]
)
def test_a_misspelt_feature(mattr, advice):
    with pytest.raises(dagisel.CompileError, match=advice):
        dagisel.compile(CLEAN, "gfx1100", mattr=mattr)


def test_null_becomes_all_ones_in_lds():
    def data(space):
        pointer = f"ptr addrspace({space})"
        null = f"{pointer} addrspacecast (ptr null to {pointer})"
        return code(f"@x = addrspace(1) global {{ i32, {pointer} }} {{ i32 7, {null} }}")

    assert struct.pack("<ii", 7, -1) in data(3) and struct.pack("<ii", 7, -1) not in data(6)


def test_an_unknown_or_missing_chip():
    assert re.search("gfx110 is not supported.*gfx110[0-3]", refusal(CLEAN, "gfx110"))
    assert "-mcpu" in refusal(CLEAN, "")


def test_nesting_up_to_the_limit_compiles():
    depth = MAX_NESTING - 1
    value = "".join(f"{'[1 x ' * level}i32{']' * level} [" for level in range(depth, 0, -1))
    assert struct.pack("<I", 0x12345678) in code(f"@x = addrspace(1) global {value}i32 305419896{']' * depth}")


def test_damaged_bitcode_never_kills_the_process():
    whole = bitcode(CLEAN)
    refused = 0
    for position in range(40, len(whole), len(whole) // 16):
        try:
            code(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        except dagisel.CompileError:
            refused += 1
    assert refused


def test_a_metadata_note_may_have_integer_keys_but_no_list_for_a_key():
    whole = code(CLEAN)
    entry = msgpack.packb("amdhsa.version") + msgpack.packb([1, 2])
    assert entry in whole

    def with_key(key):
        packed = msgpack.packb(key)
        return CodeObject(whole.replace(entry, packed + msgpack.packb("x" * (len(entry) - len(packed) - 1))))

    assert 7 in with_key(7).metadata
    with pytest.raises(dagisel.DagiselError, match="not a MessagePack map"):
        with_key([7])
