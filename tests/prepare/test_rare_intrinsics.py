"""Intrinsics that are written out in IR, against llc's code or their definitions."""

import numpy as np
import pytest
from llc_code import link, llc_object
from oracles import CHIPS

import dagisel
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

LANES = 32
EDGES = np.array([0, 1, 2, 0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 0x7FFF0000, 0xFFFF0000, 0x7F800000, 0x80], np.uint32)
V, W, M, F = "<4 x i32> %v", "<4 x i32> %w", "<4 x i1> %m", "<4 x float> %f"
ON = f"{M}, i32 %length"
ROW, ROWS = "ptr addrspace(1) align 4 %row", "<4 x ptr addrspace(1)> align 4 %rows"
# Each lane has 16 random dwords, of which the operands are made, and it stores its result after them.
KERNEL = """define amdgpu_kernel void @k(ptr addrspace(1) %data) {{
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %row = getelementptr [32 x i32], ptr addrspace(1) %data, i32 %id
  %second = getelementptr i32, ptr addrspace(1) %row, i32 4
  %third = getelementptr i32, ptr addrspace(1) %row, i32 8
  %v = load <4 x i32>, ptr addrspace(1) %row
  %w = load <4 x i32>, ptr addrspace(1) %second
  %u = load <4 x i32>, ptr addrspace(1) %third
  %m = trunc <4 x i32> %u to <4 x i1>
  %small = and <4 x i32> %w, splat (i32 3)
  %positive = or <4 x i32> %small, splat (i32 4)
  %f = sitofp <4 x i32> %positive to <4 x float>
  %rows = getelementptr i32, ptr addrspace(1) %row, <4 x i32> %small
  %length = urem i32 %id, 5
  %q = bitcast <4 x i32> %v to fp128
  %r = bitcast <4 x i32> %w to fp128
  %a32 = extractelement <4 x i32> %v, i32 0
  %b32 = extractelement <4 x i32> %w, i32 0
  %a64 = load i64, ptr addrspace(1) %row
  %b64 = load i64, ptr addrspace(1) %second
  %a13 = trunc i32 %a32 to i13
  %b13 = trunc i32 %b32 to i13
  {body}
  ret void
}}"""


def rows():
    random = np.random.default_rng(1)
    data = random.integers(1 << 32, size=(LANES, 32), dtype=np.uint32) >> random.integers(
        32, size=(LANES, 32), dtype=np.uint32
    )
    data = np.where(random.random(data.shape) < 0.3, -data, data)
    data = np.where(random.random(data.shape) < 0.3, random.choice(EDGES, data.shape), data)
    data[:, 4] |= data[:, 4] & 0x1FFF == 0  # the divisor
    data[:, 16:] = 0
    return data


def stored(type, call, before="", after=""):
    if type == "void":
        return f"{before}\ncall void @llvm.{call}"
    if type == "<4 x i1>":
        return stored("<4 x i8>", "", f"{before}\n%bits = call {type} @llvm.{call}", f"zext {type} %bits to <4 x i8>")
    place = "%out = getelementptr i32, ptr addrspace(1) %row, i32 16"
    made = after or f"call {type} @llvm.{call}"
    return f"{before}\n%result = {made}\n{place}\nstore {type} %result, ptr addrspace(1) %out, align 4"


def where_on(type, call):
    """The other elements are poison."""
    before = f"""%all = call {type} @llvm.{call}
      %below = call <4 x i1> @llvm.get.active.lane.mask(i32 0, i32 %length)
      %on = and {M}, %below"""
    return stored(type, "", before, f"select <4 x i1> %on, {type} %all, {type} zeroinitializer")


def outcome(hsaco):
    case = Case("k", (1, 1, 1), (LANES, 1, 1), [Buffer("data")], {"data": rows()}, {"data": Output()})
    return run_case(case, hsaco).buffers["data"]


def ours(body, chip, **options):
    return outcome(dagisel.compile(KERNEL.format(body=body), chip, verify=True, **options).hsaco)


NEAR = """%flat = addrspacecast ptr addrspace(1) %row to ptr
  %step = sub i32 %id, 12
  %near = getelementptr i32, ptr %flat, i32 %step"""
LIKE_LLC = {
    "clmul": stored("i32", "clmul(i32 %a32, i32 %b32)"),
    "mul.fix on vectors": stored("<4 x i32>", f"smul.fix.sat({V}, {W}, i32 9)"),
    "sincos": stored("{ <4 x float>, <4 x float> }", f"sincos({F})"),
    "interleave": stored("<8 x i32>", f"vector.interleave2({V}, {W})"),
    "deinterleave": stored("{ <2 x i32>, <2 x i32> }", f"vector.deinterleave2({V})"),
    "splice.left": stored("<4 x i32>", f"vector.splice.left({V}, {W}, i32 1)"),
    "splice.right": stored("<4 x i32>", f"vector.splice.right({V}, {W}, i32 1)"),
    "stepvector": stored("<4 x i16>", "stepvector()"),
    "partial.reduce": stored("<2 x i32>", f"vector.partial.reduce.add(<2 x i32> <i32 1, i32 2>, {V})"),
    "compress": stored("<4 x i32>", f"experimental.vector.compress({V}, {M}, {W})"),
    "cttz.elts": stored("i32", f"experimental.cttz.elts({M}, i1 false)"),
    "match": stored("<4 x i1>", f"experimental.vector.match(<4 x i32> %small, {V}, {M})"),
    "lane mask": stored("<4 x i1>", "get.active.lane.mask(i32 %a32, i32 %b32)"),
    "vector length": stored("i32", "experimental.get.vector.length(i32 %id, i32 4, i1 false)"),
    "war mask": stored("<4 x i1>", "loop.dependence.war.mask(ptr %flat, ptr %near, i64 4)", NEAR),
    "raw mask": stored("<4 x i1>", "loop.dependence.raw.mask(ptr %flat, ptr %near, i64 4)", NEAR),
    "expandload": stored("<4 x i32>", f"masked.expandload(ptr align 4 %flat, {M}, {W})", NEAR),
    "compressstore": stored("void", f"masked.compressstore({W}, ptr align 4 %flat, {M})", NEAR),
    "histogram.add": stored("void", f"experimental.vector.histogram.add({ROWS}, i32 5, {M})"),
    "histogram.umax": stored("void", f"experimental.vector.histogram.umax({ROWS}, i32 500, {M})"),
    "memset.pattern": stored("void", f"experimental.memset.pattern({ROW}, i64 %b64, i32 %length, i1 false)"),
    "load.relative": stored(
        "i64", "", f"""{NEAR}
        %p = call ptr @llvm.load.relative(ptr %flat, i32 8)
        %i = ptrtoint ptr %p to i64
        %j = ptrtoint ptr %flat to i64""", "sub i64 %i, %j",
    ),
    "annotation": stored("i32", "annotation(i32 %a32, ptr null, ptr null, i32 1)"),
    "fp128 fneg": stored("fp128", "", after="fneg fp128 %q"),
    "fp128 fabs": stored("fp128", "fabs(fp128 %q)"),
    "fp128 copysign": stored("fp128", "copysign(fp128 %q, fp128 %r)"),
    "vp.sub": where_on("<4 x i32>", f"vp.sub({V}, {W}, {ON})"),
    "vp.udiv": where_on("<4 x i32>", f"vp.udiv({V}, <4 x i32> %positive, {ON})"),
    "vp.abs": where_on("<4 x i32>", f"vp.abs({V}, i1 false, {ON})"),
    "vp.fma": where_on("<4 x float>", f"vp.fma({F}, {F}, {F}, {ON})"),
    "vp.sext": where_on("<4 x i64>", f"vp.sext({V}, {ON})"),
    "vp.load": where_on("<4 x i32>", f"vp.load({ROW}, {ON})"),
    "vp.scatter": stored("void", f"vp.scatter(<4 x i32> %u, {ROWS}, {ON})"),
    "vp.merge": stored("<4 x i32>", f"vp.merge({M}, {V}, {W}, i32 %length)"),
    "vp.reduce.mul": stored("i32", f"vp.reduce.mul(i32 3, {V}, {ON})"),
    "vp.reduce.smin": stored("i32", f"vp.reduce.smin(i32 %b32, {V}, {ON})"),
    "vp.reduce.fadd": stored("float", f"vp.reduce.fadd(float 1.0, {F}, {ON})"),
    "write_register": stored(
        "i32", 'read_volatile_register(metadata !{!"m0"})',
        'call void @llvm.write_register(metadata !{!"m0"}, i32 77)',
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", LIKE_LLC)
def test_the_result_is_llcs(name):
    chip = CHIPS[len(name) % 2]
    expected = outcome(link(llc_object(KERNEL.format(body=LIKE_LLC[name]), chip)))
    assert expected.tolist() != rows().tolist()
    assert ours(LIKE_LLC[name], chip).tolist() == expected.tolist()


def numbers(data, at, bits, is_signed=False):
    """The integer that starts at a dword of each row."""
    values = [int.from_bytes(row[at:].tobytes(), "little") % (1 << bits) for row in data]
    return [value - (value >> bits - 1 << bits) * is_signed for value in values]


@pytest.mark.parametrize(("bits", "scale"), [(13, 12), (32, 0), (32, 7), (64, 33)])
@pytest.mark.parametrize("name", [f"{s}{op}.fix{sat}" for s in "su" for op in ("mul", "div") for sat in ("", ".sat")])
def test_fixed_point_rounds_down(name, bits, scale):
    is_signed = name[0] == "s"
    low, high = -is_signed << bits - 1, (1 << bits - is_signed) - 1
    data = ours(stored(f"i{bits}", f"{name}(i{bits} %a{bits}, i{bits} %b{bits}, i32 {scale})"), CHIPS[scale % 2])
    for x, y, got in zip(*[numbers(data, at, bits, is_signed) for at in (0, 4, 16)], strict=True):
        exact = x * y >> scale if "mul" in name else (x << scale) // y
        assert got == (min(max(exact, low), high) if "sat" in name else (exact - low) % (1 << bits) + low)


def test_modf():
    before = "%x = bitcast <4 x i32> %v to <4 x float>"
    data = ours(stored("{ <4 x float>, <4 x float> }", "modf(<4 x float> %x)", before), CHIPS[0])
    with np.errstate(invalid="ignore"):
        expected = np.hstack(np.modf(data[:, :4].copy().view(np.float32)))
    got, is_number = data[:, 16:24].copy(), ~np.isnan(expected)
    assert got[is_number].tolist() == expected.view(np.uint32)[is_number].tolist()
    assert np.isnan(got.view(np.float32)[~is_number]).all()


def test_three_ways_of_interleaving_and_the_last_active_element():
    data = ours(stored("<12 x i32>", f"vector.interleave3({V}, {W}, <4 x i32> %u)"), CHIPS[0])
    assert data[:, 16:28].tolist() == data[:, :12].reshape(-1, 3, 4).transpose(0, 2, 1).reshape(-1, 12).tolist()
    data = ours(stored("i32", f"experimental.vector.extract.last.active({V}, {M}, i32 9)"), CHIPS[1])
    assert data[:, 16].tolist() == [[9, *row[:4][row[8:12] & 1 == 1]][-1] for row in data]


@pytest.mark.parametrize(
    ("bits", "of_class"),
    [(0x7FFF << 112 | 1, 0), (0xFFFF8 << 108, 1), (0xFFFF << 112, 2), (0x8001 << 112, 3), (1 << 127 | 1, 4),
     (1 << 127, 5), (0, 6), ((1 << 112) - 1, 7), ((0x7FFF << 112) - 1, 8), (0x7FFF << 112, 9)],
)  # fmt: skip
def test_the_class_of_an_fp128(bits, of_class):
    before = f"store volatile i128 {bits}, ptr addrspace(1) %row\n%x = load volatile fp128, ptr addrspace(1) %row\n"
    before += "".join(f"%c{at} = call i1 @llvm.is.fpclass(fp128 %x, i32 {1 << at})\n" for at in range(10))
    before += "%i0 = freeze <10 x i1> poison\n"
    before += "".join(f"%i{at + 1} = insertelement <10 x i1> %i{at}, i1 %c{at}, i32 {at}\n" for at in range(10))
    data = ours(stored("i10", "", before, "bitcast <10 x i1> %i10 to i10"), CHIPS[0])
    assert numbers(data, 16, 10) == [1 << of_class] * LANES


@pytest.mark.parametrize("bits", [1, 3, 23])
def test_masked_elements_of_odd_widths_are_packed_as_in_any_vector(bits):
    """llc gives each element whole bytes here, though not in a plain load of the same vector."""
    type = f"<4 x i{bits}>"
    body = f"""%x = call {type} @llvm.masked.load({ROW}, {M}, {type} splat (i{bits} 1))
      %n = trunc {W} to <4 x i1>
      call void @llvm.masked.store({type} %x, ptr addrspace(1) align 4 %third, <4 x i1> %n)"""
    expected = []
    for row, source, target in zip(rows(), numbers(rows(), 0, 128), numbers(rows(), 8, 128), strict=True):
        for at in np.flatnonzero(row[4:8] & 1).tolist():
            field = (1 << bits) - 1 << at * bits
            target = target & ~field | (source & field if row[8 + at] & 1 else 1 << at * bits)
        expected.append(target)
    assert numbers(ours(body, CHIPS[bits % 3 % 2]), 8, 128) == expected


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("what", ["fpmode", "fpenv"])
def test_resetting_brings_back_the_mode_of_the_launch(chip, what):
    before = f"""%start = call i32 @llvm.get.fpmode()
      call void @llvm.set.fpmode(i32 3)
      call void @llvm.reset.{what}()
      %end = call i32 @llvm.get.fpmode()
      %first = insertelement <2 x i32> poison, i32 %start, i32 0"""
    data = ours(stored("<2 x i32>", "", before, "insertelement <2 x i32> %first, i32 %end, i32 1"), chip)
    assert data[0, 16] == data[0, 17] != 3


@pytest.mark.parametrize(
    ("call", "routine"),
    [
        ("exp(double %x)", "exp"),
        ("pow(double %x, double %x)", "pow"),
        ("log(double %x)", "log"),
        ("tan(double %x)", "tan"),
    ],
)
def test_double_precision_functions_name_their_library_routine(call, routine):
    with pytest.raises(dagisel.CompileError, match=f":2: .*call __ocml_{routine}_f64 .* --link ocml.bc"):
        dagisel.compile(f"define double @f(double %x) {{\n%r = call double @llvm.{call}\nret double %r }}", CHIPS[0])
