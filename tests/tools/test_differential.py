"""The comparison with llc: what it excuses, what it must not, and the right values where llc 22's code is wrong."""

import differential
import numpy as np
import pytest
from differential import DIFFERENT, OPEN
from oracles import CHIPS

import dagisel
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

LANE = np.arange(32, dtype=np.uint32)


def kernel(body):
    """Replaces each lane's %x with its %result."""
    return f"""
define amdgpu_kernel void @k(ptr addrspace(1) %data) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(1) %data, i32 %lane
  %x = load i32, ptr addrspace(1) %own
  {body}
  store i32 %result, ptr addrspace(1) %own
  ret void
}}"""


def run(body, x, chip):
    case = Case("k", (1, 1, 1), (32, 1, 1), [Buffer("data")], {"data": np.resize(x, 32)}, {"data": Output()})
    return run_case(case, dagisel.compile(kernel(body), chip, verify=True).hsaco).buffers["data"]


def verdict(right, ours, theirs, store, monkeypatch):
    """On the body `right`, when each compiler is handed another in its place."""
    compile, llc_object = dagisel.compile, differential.llc_object
    monkeypatch.setattr(dagisel, "compile", lambda _, **options: compile(kernel(ours), **options))
    monkeypatch.setattr(differential, "llc_object", lambda _, *flags, triple: llc_object(kernel(theirs), *flags))
    ((_, found, _),) = differential.compare_module(kernel(right), "gfx1100", store)
    return found


def real(operation, type="float"):
    """A body whose result has the bits of an operation on the floats %f."""
    return f"%f = bitcast i32 %x to {type}\n%r = {operation}\n%result = bitcast {type} %r to i32"


def flipped(body, bits="1", lane=None):
    """The body, with these bits of its result wrong in one lane or in all."""
    chosen = "true" if lane is None else "%chosen"
    return f"""{body.replace("%result", "%right")}
    %chosen = icmp eq i32 %lane, {lane or 0}
    %bits = select i1 {chosen}, i32 {bits}, i32 0
    %result = xor i32 %right, %bits"""


SHIFT = "%amount = add i32 %lane, 1\n%result = shl i32 %x, %amount"  # poison in lane 31
SHUFFLE = """%pair = bitcast i32 %x to <2 x i16>
    %half = shufflevector <2 x i16> %pair, <2 x i16> %pair, <2 x i32> <i32 1, i32 poison>
    store <2 x i16> %half, ptr addrspace(1) %own
    ret void
    never:
    %result = add i32 0, 0"""
FAST = "%f = bitcast i32 %x to float\n%r = fmul fast float %f, %f\n"
RACE = "store i32 {}, ptr addrspace(1) %data\nret void\nnever:\n%result = add i32 0, 0"
RECIPROCAL = real("call afn float @llvm.amdgcn.rcp(float %f)")  # which the interpreter does not know
PLANTED = {
    "integers that read as NaNs": (FAST + "%result = or i32 -1, 0", FAST + "%result = or i32 -2, 0", DIFFERENT),
    "a 0 for a 1": (FAST + "%result = or i32 1, 0", FAST + "%result = or i32 0, 0", DIFFERENT),
    "a 0 for a small float": (real("fmul fast float %f, 0x3E00000000000000"), "%result = or i32 0, 0", DIFFERENT),
    "the last place, without flags": (real("fmul float %f, 3.0"), flipped(real("fmul float %f, 3.0")), DIFFERENT),
    "the last place, with flags": (real("fdiv afn float %f, 3.0"), flipped(real("fdiv float %f, 3.0")), OPEN),
    "a higher place, with flags": (real("fdiv afn float %f, 3.0"), flipped(real("fdiv float %f, 3.0"), 64), DIFFERENT),
    "the sign of zero": (real("fmul float %f, 0.0"), flipped(real("fmul float %f, 0.0"), 1 << 31), DIFFERENT),
    "a computed NaN's bits": (real("fadd float %f, 0x7FF8000000000000"), "%result = or i32 -1, 0", OPEN),
    "the poison lane": (SHIFT, flipped(SHIFT, lane=31), OPEN),
    "a lane beside the poison one": (SHIFT, flipped(SHIFT, lane=30), DIFFERENT),
    "the poison element": (SHUFFLE, "%high = lshr i32 %x, 16\n%result = or i32 %high, u0x12340000", OPEN),
    "an element beside the poison one": (SHUFFLE, flipped("%result = lshr i32 %x, 16"), DIFFERENT),
    "lanes that keep a promise": ("%result = udiv exact i32 %x, 3", flipped("%result = udiv i32 %x, 3"), DIFFERENT),
    "another winner of a race": (RACE.format("%lane"), RACE.format(5), OPEN),
    "a value that no lane stores": (RACE.format("%lane"), RACE.format(77), DIFFERENT),
    "a stray store": ("%result = add i32 %x, 1", "%far = getelementptr i32, ptr addrspace(1) %own, i32 99\n"
                      "store i32 9, ptr addrspace(1) %far\n%result = add i32 %x, 1", DIFFERENT),
    "the last place of an unknown float": (RECIPROCAL, flipped(RECIPROCAL), differential.CLOSE),
    "a higher place of an unknown float": (RECIPROCAL, flipped(RECIPROCAL, 1024), DIFFERENT),
}  # fmt: skip


@pytest.mark.parametrize(("right", "planted", "expected"), PLANTED.values(), ids=PLANTED)
def test_a_planted_change_is_excused_only_where_the_ir_allows_it(right, planted, expected, tmp_path, monkeypatch):
    assert verdict(right, planted, right, tmp_path, monkeypatch) == expected


def test_llc_is_blamed_only_if_our_result_is_right(tmp_path_factory, monkeypatch):
    right = "%result = mul i32 %x, 3"
    for ours, expected in ((right, differential.LLC_FAULT), (flipped(right, 2), DIFFERENT)):
        with monkeypatch.context() as patch:
            assert verdict(right, ours, flipped(right), tmp_path_factory.mktemp("llc"), patch) == expected


@pytest.mark.parametrize("chip", CHIPS)
def test_a_variable_power_of_a_negative_number(chip):
    body = "%power = call float @llvm.powi(float -2.0, i32 %x)\n%result = bitcast float %power to i32"
    assert run(body, LANE, chip).view(np.float32) == pytest.approx((-2.0) ** LANE, rel=1e-5)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_wide_24_bit_product_in_a_sum_drops_the_high_bits_of_its_factors(chip):
    body = """%product = call i64 @llvm.amdgcn.mul.u24.i64(i32 %x, i32 %x)
    %addend = zext i32 %lane to i64
    %sum = add i64 %product, %addend
    %result = trunc i64 %sum to i32"""
    assert (run(body, np.uint32(0x01000003), chip) == 9 + LANE).all()


@pytest.mark.parametrize("chip", CHIPS)
def test_a_branch_on_whether_any_lane_fails_a_test(chip):
    body = """%small = icmp ult i32 %x, 12
    %failing = call i32 @llvm.amdgcn.icmp.i32(i1 %small, i1 0, i32 32)
    %any = icmp ne i32 %failing, 0
    br i1 %any, label %some, label %none
    none:
    ret void
    some:
    %result = add i32 %x, 100"""
    assert (run(body, LANE, chip) == LANE + 100).all()


@pytest.mark.parametrize("chip", CHIPS)
def test_a_product_narrowed_to_half_keeps_the_sign_of_zero(chip):
    body = """%float = bitcast i32 %x to float
    %product = fmul float %float, -3.0
    %half = fptrunc float %product to half
    %bits = bitcast half %half to i16
    %result = zext i16 %bits to i32"""
    assert (run(body, np.uint32(0), chip) == 0x8000).all()


def test_messages_are_sent_but_for_the_one_that_frees_the_vgprs():
    body = "call void @llvm.amdgcn.s.sendmsg(i32 {}, i32 77)\n%result = add i32 %x, 1"
    asm = dagisel.compile(kernel(body.format(1)), "gfx1100", verify=True).asm
    assert asm.index("m0, 0x4d") < asm.index("s_sendmsg sendmsg(MSG_INTERRUPT)")
    with pytest.raises(dagisel.CompileError, match=":6: .*frees the wave's VGPRs"):
        dagisel.compile(kernel(body.format(3)), "gfx1100")
    last = "define amdgpu_kernel void @k() {\n call void @llvm.amdgcn.s.sendmsg(i32 3, i32 0)\n ret void\n}"
    assert "s_sendmsg" not in dagisel.compile(last, "gfx1100").asm
