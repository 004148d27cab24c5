"""Instructions held against LLVM's constant folder, which knows what many of them compute.

Each expression is compiled by llc with its operands in memory, once for the vector unit and once for the scalar unit.
The simulator's results must be those that opt finds when the operands are constants.
"""

import re
import struct

import numpy as np
import pytest
from llc_code import TRIPLE, link, llc_object
from oracles import CHIPS, run_tool

from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

COUNT = 32
WIDTHS = {"i1": 1, "i16": 16, "i32": 32, "i64": 64, "half": 16, "float": 32, "double": 64, "2xi16": 32, "2xhalf": 32}
INTEGERS = ["i16", "i32", "i64", "2xi16"]
FLOATS = ["half", "float", "double", "2xhalf"]
# An intrinsic, its result, then its operands; one with a space in it is passed as it stands.
CALLS = [
    *((name, t, t, t) for t in INTEGERS for name in ("sadd.sat", "ssub.sat", "uadd.sat", "usub.sat", "smin", "umax")),
    *((name, t, t, "i1 false") for t in INTEGERS for name in ("ctlz", "cttz", "abs")),
    *((name, t, t) for t in INTEGERS for name in ("ctpop", "bitreverse", "bswap")),
    *((name, t, t, t, t) for t in INTEGERS for name in ("fshl", "fshr")),
    *((name, t, t) for t in FLOATS for name in ("floor", "ceil", "trunc", "roundeven", "round")),
    *((name, t, t, t) for t in FLOATS for name in ("minimum", "maximum", "minimumnum", "maximumnum", "copysign")),
    *(("fma", t, t, t, t) for t in FLOATS),
    *(("ldexp", t, t, "i32") for t in FLOATS[:3]),
    *((f"fpto{sign}i.sat", "i32", t) for t in FLOATS[:3] for sign in "su"),
    *((f"amdgcn.{name}", t, t) for t in FLOATS[:3] for name in ("fract", "frexp.mant")),
    *(("amdgcn.frexp.exp", "i16" if t == "half" else "i32", t) for t in FLOATS[:3]),
    *(("is.fpclass", "i1", t, f"i32 {classes}") for t in FLOATS[:3] for classes in (0x155, 0x2AA, 0x0F0)),
    *((f"amdgcn.{name}", *["float"] * 4) for name in ("cubeid", "cubesc", "cubetc", "cubema", "fma.legacy")),
    ("amdgcn.fmul.legacy", "float", "float", "float"),
    ("amdgcn.cvt.pkrtz", "2xhalf", "float", "float"),
    ("amdgcn.cvt.off.f32.i4", "float", "i32"),
    ("amdgcn.perm", "i32", "i32", "i32", "i32"),
    *(("amdgcn.trig.preop", "double", "double", f"i32 {segment}") for segment in range(3)),
    *((f"amdgcn.s.{name}", t, t) for t in ("i32", "i64") for name in ("wqm", "quadmask")),
    ("amdgcn.s.bitreplicate", "i64", "i32"),
]


def spell(type):
    return f"<2 x {type[2:]}>" if type[0] == "2" else type


def random_bits(rng, type):
    width = WIDTHS[type]
    if type[0] == "2":
        return random_bits(rng, type[2:]) | random_bits(rng, type[2:]) << 16
    anything, top = int.from_bytes(rng.bytes(width // 8)), 1 << width - 1
    if type[0] == "i":
        small_bytes = anything & 0x0F0F0F0F
        return [anything, anything, small_bytes, anything % 40, anything % 3, top, top - 1, 2 * top - 1][
            rng.integers(8)
        ]
    number = [rng.normal() * 9, rng.integers(-9, 9) / 2, -0.0, np.inf, -np.inf, np.nan, None, None][rng.integers(8)]
    return anything if number is None else int.from_bytes(struct.pack({16: ">e", 32: ">f", 64: ">d"}[width], number))


def compute(index, call, operands):
    """Lines that leave in %r<index>, as an i64, the call's result on i64 operands."""
    name, result, *types = call
    lines, arguments, bits = [], [], f"i{WIDTHS[result]}"
    for number, (type, operand) in enumerate(zip(types, operands, strict=False)):
        if " " not in type:
            cut = "bitcast" if WIDTHS[type] == 64 else "trunc"
            lines.append(f"%t{index}.{number} = {cut} i64 {operand} to i{WIDTHS[type]}")
            lines.append(f"%a{index}.{number} = bitcast i{WIDTHS[type]} %t{index}.{number} to {spell(type)}")
        arguments.append(type if " " in type else f"{spell(type)} %a{index}.{number}")
    lines.append(f"%v{index} = call {spell(result)} @llvm.{name}({', '.join(arguments)})")
    lines.append(f"%b{index} = bitcast {spell(result)} %v{index} to {bits}")
    return [*lines, f"%r{index} = {'bitcast' if bits == 'i64' else 'zext'} {bits} %b{index} to i64"]


@pytest.fixture(scope="module")
def folded():
    """The operands, by call, operand and lane; and by call and lane, what opt makes of them, or None."""
    rng = np.random.default_rng(0)
    operands = np.zeros((len(CALLS), 3, COUNT), np.uint64)
    lines = []
    for row, call in enumerate(CALLS):
        for number, type in enumerate(call[2:]):
            operands[row, number] = [0 if " " in type else random_bits(rng, type) for _ in range(COUNT)]
        for lane in range(COUNT):
            body = compute(0, call, operands[row, :, lane].tolist())
            lines += [f"define i64 @f{row}.{lane}() {{", *body, "ret i64 %r0", "}"]
    text = run_tool(
        "opt-22", "-S", "-passes=instcombine", f"-mtriple={TRIPLE}", "-mcpu=gfx1200", input="\n".join(lines)
    )
    found = [None if value[0] in "%pu" else int(value) % 2**64 for value in re.findall(r"ret i64 (\S+)", text.decode())]
    return operands, [found[row * COUNT : (row + 1) * COUNT] for row in range(len(CALLS))]


def same(type, got, expected):
    if type[0] == "2":
        return all(same(type[2:], got >> n & 0xFFFF, expected >> n & 0xFFFF) for n in (0, 16))
    size = WIDTHS[type] // 8
    return got == expected or (
        type[0] != "i" and np.isnan(np.array([got, expected], f"u{size}").view(f"f{size}")).all()
    )


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("unit", ["vector", "scalar"])
def test_results_are_those_that_llvm_folds(folded, chip, unit):
    operands, expected = folded
    rows = [row for row, call in enumerate(CALLS) if unit == "scalar" or ".s." not in call[0]]
    lines = [
        "define amdgpu_kernel void @k(ptr addrspace(4) %in, ptr addrspace(1) %out) {",
        f"%lane = call i32 @llvm.amdgcn.{'workitem' if unit == 'vector' else 'workgroup'}.id.x()",
        "%source = getelementptr i64, ptr addrspace(4) %in, i32 %lane",
        "%target = getelementptr i64, ptr addrspace(1) %out, i32 %lane",
    ]
    for row in rows:
        for n in range(3):
            lines.append(f"%p{row}.{n} = getelementptr i64, ptr addrspace(4) %source, i32 {(3 * row + n) * COUNT}")
            lines.append(f"%x{row}.{n} = load i64, ptr addrspace(4) %p{row}.{n}")
        lines += compute(row, CALLS[row], [f"%x{row}.{n}" for n in range(3)])
        lines.append(f"%q{row} = getelementptr i64, ptr addrspace(1) %target, i32 {row * COUNT}")
        lines.append(f"store volatile i64 %r{row}, ptr addrspace(1) %q{row}")
    hsaco = link(llc_object("\n".join([*lines, "ret void", "}"]), chip))
    sizes = [(1, 1, 1), (COUNT, 1, 1)][:: 1 if unit == "vector" else -1]
    buffers = {"in": operands, "out": np.zeros((len(CALLS), COUNT), np.uint64)}
    results = run_case(Case("k", *sizes, [Buffer("in"), Buffer("out")], buffers, {"out": Output()}), hsaco).buffers[
        "out"
    ]
    wrong = []
    for row in rows:
        assert expected[row].count(None) < COUNT // 2, f"opt does not fold {CALLS[row]}"
        for lane, (got, wanted) in enumerate(zip(results[row].tolist(), expected[row], strict=True)):
            if wanted is not None and not same(CALLS[row][1], got, wanted):
                wrong.append(f"{CALLS[row]} of {[hex(x) for x in operands[row, :, lane]]}: {got:#x}, not {wanted:#x}")
    assert not wrong, "\n".join(wrong[:40])
