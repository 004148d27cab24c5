"""Inline assembly: kernels that use it are run in the simulator, and what cannot be right is refused by name."""

import re

import numpy as np
import pytest

import dagisel
from dagisel import views
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

LANE = np.arange(32, dtype=np.uint32)
X = LANE * 3 + 1
U = 1000
MODES = {"O2": {}, "O0": {"opt_level": 0}, "spilling": {"max_vgprs": 12, "max_sgprs": 16}}


def kernel(body, more=""):
    """`body` makes %r from the lane's %x, the uniform %u, and %p, which points at %x."""
    return f"""
define amdgpu_kernel void @k(ptr addrspace(1) %data, i32 %u) {{
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %p = getelementptr i32, ptr addrspace(1) %data, i32 %id
  %x = load i32, ptr addrspace(1) %p
  {body}
  store i32 %r, ptr addrspace(1) %p
  ret void
}}
{more}"""


def run(ir, chip="gfx1100", **options):
    hsaco = dagisel.compile(ir, chip, verify=True, **options).hsaco
    assert [str(finding) for finding in check_code(hsaco)] == []
    arguments = [Buffer("data"), U.to_bytes(4, "little")]
    case = Case("k", (1, 1, 1), (32, 1, 1), arguments, {"data": X.copy()}, {"data": Output()})
    return run_case(case, hsaco, withhold=True).buffers["data"].tolist()


def clobbers(prefix, numbers):
    text = "\\0A".join(f"{prefix}_mov_b32 {prefix}{number}, -1" for number in numbers)
    return f'call void asm sideeffect "{text}", "{",".join(f"~{{{prefix}{number}}}" for number in numbers)}"()'


CASES = {
    "banks": ('%r = call i32 asm "v_add_nc_u32 $0, $1, $2", "=v,s,v"(i32 %u, i32 %x)', X + U),
    "r_is_scalar": ('%r = call i32 asm "s_lshl_b32 $0, $1, 1", "=r,r"(i32 %u)', X * 0 + 2 * U),
    "uniform_in_vgpr": ('%r = call i32 asm "v_sub_nc_u32_e32 $0, $1, $2", "=v,v,v"(i32 %u, i32 7)', X * 0 + U - 7),
    "first_lane": ('%r = call i32 asm "s_mov_b32 $0, $1", "=s,s"(i32 %x)', X * 0 + 1),
    "constants": (
        '%r = call i32 asm "v_mad_u32_u24 $0, $1, $2, ${3:n}", "=v,v,I,n"(i32 %x, i32 5, i32 -999)',
        X * 5 + 999,
    ),
    "float_constant": ('%r = call i32 asm "v_mov_b32 $0, $1", "=v,A"(float 1.0)', X * 0 + 0x3F800000),
    "constant_or_register": ('%r = call i32 asm "v_add_nc_u32 $0, $1, $2", "=v,vi,vi"(i32 77, i32 %x)', X + 77),
    "ties": (
        """%s = call {i32, i32} asm "v_add_nc_u32 $0, 1, $0\\0Av_mul_u32_u24 $1, $1, $4",
            "=v,=v,0,1,v"(i32 %x, i32 %x, i32 %x)
        %a = extractvalue {i32, i32} %s, 0
        %b = extractvalue {i32, i32} %s, 1
        %c = add i32 %a, %b
        %r = add i32 %c, %x""",
        X + 1 + X * X + X,
    ),
    "early_clobber": ('%r = call i32 asm "v_mov_b32 $0, 5\\0Av_add_nc_u32 $0, $0, $1", "=&v,v"(i32 %x)', X + 5),
    "mixed_results": (
        """%s = call {i32, i32} asm "s_add_i32 $0, $2, 1\\0Av_add_nc_u32 $1, $2, $3",
            "=&s,=v,s,v,~{scc}"(i32 %u, i32 %x)
        %a = extractvalue {i32, i32} %s, 0
        %b = extractvalue {i32, i32} %s, 1
        %r = add i32 %a, %b""",
        X + 2 * U + 1,
    ),
    "named": (
        """%y = add i32 %x, 9
        %a = call i32 asm "v_sub_nc_u32 v0, v0, v1\\0Av_add3_u32 v1, v0, s0, $4",
            "={v1},{v0},{v1},{s0},v,~{v0}"(i32 %y, i32 %x, i32 %u, i32 %id)
        %r = add i32 %a, %y""",
        9 + U + LANE + X + 9,
    ),
    "named_pair": (
        """%w = zext i32 %u to i64
        %a = call i64 asm "s_lshl_b64 s[8:9], s[8:9], 33", "={s[8:9]},0,~{scc}"(i64 %w)
        %b = lshr i64 %a, 32
        %r = trunc i64 %b to i32""",
        X * 0 + 2 * U,
    ),
    "special_registers": (
        """%e = call i32 asm sideeffect "", "={exec_lo}"()
        %m = call i32 asm "s_add_i32 m0, m0, $2", "={m0},{m0},s"(i32 %u, i32 %e)
        %r = call i32 asm "v_cndmask_b32 $0, $1, $2, vcc_lo", "=v,v,v,{vcc}"(i32 %x, i32 %m, i32 3)""",
        np.where(LANE < 2, U - 1, X),
    ),
    "clobbers": (f"{clobbers('v', range(10))}\n{clobbers('s', range(14))}\n%r = add i32 %x, %u", X + U),
    "every_register_in_turn": (
        "".join(f"{clobbers('s', range(at, at + 2))}\n" for at in range(0, 106, 2)) + "%r = add i32 %x, %u",
        X + U,
    ),
    "load_is_waited_for": (
        """%a = call i32 asm "global_load_b32 $0, $1, off", "=v,v"(ptr addrspace(1) %p)
        %r = add i32 %a, %x""",
        2 * X,
    ),
    "hazard_inside": (
        '%r = call i32 asm "v_exp_f32 $0, 2.0\\0Av_cvt_u32_f32 $0, $0\\0Av_add_nc_u32 $0, $0, $1", "=&v,v"(i32 %x)',
        X + 4,
    ),
    "loop_inside": (
        """%s = call {i32, i32} asm "again${:uid}:
            v_add_nc_u32 $0, 2, $0
            s_sub_i32 $1, $1, 1
            s_cmp_lg_u32 $1, 0
            s_cbranch_scc1 again${:uid}", "=v,=s,0,1"(i32 %x, i32 4)
        %r = extractvalue {i32, i32} %s, 0""",
        X + 8,
    ),
    "scc_is_lost": (
        """%c = icmp eq i32 %u, 1000
        %a = select i1 %c, i32 1, i32 %u
        %b = call i32 asm sideeffect "s_cmp_eq_u32 0, 1\\0As_mov_b32 $0, $1", "=s,s"(i32 %a)
        %r = select i1 %c, i32 %b, i32 9""",
        X * 0 + 1,
    ),
    "dual": (
        'call void asm sideeffect "v_dual_mov_b32 v0, 1 :: v_dual_mov_b32 v1, 2", "~{v[0:1]}"()\n%r = add i32 %x, %id',
        X + LANE,
    ),
}


@pytest.mark.parametrize(("chip", "mode"), [("gfx1100", "O2"), ("gfx1200", "O0"), ("gfx1200", "spilling")])
@pytest.mark.parametrize("name", CASES)
def test_runs_right(name, chip, mode):
    body, expected = CASES[name]
    assert run(kernel(body), chip, **MODES[mode]) == expected.tolist()


def test_a_callee_saves_what_its_assembly_clobbers():
    callee = (
        f"define void @f() noinline {{\n{clobbers('v', range(40, 48))}\n{clobbers('s', range(34, 40))}\nret void\n}}"
    )
    assert run(kernel("call void @f()\n%r = add i32 %x, %u", callee)) == (X + U).tolist()


def test_a_kernel_is_given_the_registers_that_it_clobbers():
    result = dagisel.compile(kernel('call void asm "", "~{v77}"()\n%r = add i32 %x, 1'), "gfx1100")
    assert result.kernels["k"].vgprs == 78


def test_no_lane_means_no_assembly():
    def branches_over(work):
        body = f"""%c = icmp ugt i32 %id, %u
        br i1 %c, label %then, label %join
        then:
        {work}
        br label %join
        join:
        %r = phi i32 [%id, %entry], [%y, %then]"""
        return "s_cbranch_execz" in dagisel.compile(kernel(body), "gfx1100").asm

    assert branches_over('%y = call i32 asm "v_mul_lo_u32 $0, $1, $1", "=v,v"(i32 %id)')
    assert not branches_over("%y = mul i32 %id, %id")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('void asm "v_frobnicate v0", ""()', "no instruction `v_frobnicate`"),
        ('void asm "s_mov_b32 s0, $1", "s"(i32 %u)', "$1 names no operand"),
        ('void asm "s_mov_b32 s0, ${0:q}", "s"(i32 %u)', "the modifier in ${0:q}"),
        ('void asm "", "a"(i32 %x)', "needs AGPRs"),
        ('void asm "", "Z"(i32 %x)', 'constraint "Z" is not supported'),
        ('void asm "", "I"(i32 65)', '"I" does not allow 0x41'),
        ('void asm "", "i"(i32 %x)', "no constant number"),
        ('void asm "", "s"(i1 true)', "cannot take an i1"),
        ('void asm "", "{v[0:1]}"(i32 %x)', "does not fit a value of 1 register"),
        ('void asm "", "{s[1:2]}"(i64 0)', "is not aligned"),
        ('void asm "", "{v1},{v1}"(i32 %x, i32 %u)', "name the same register"),
        ('void asm "", "{exec_lo}"(i32 %u)', "cannot be in EXEC"),
        ('void asm "", "{ttmp0}"(i32 %u)', "{ttmp0} cannot be an operand"),
        ('i32 asm "", "=v,0"(i64 0)', "no output of its size"),
        ('void asm "", "*m"(ptr addrspace(1) elementtype(i32) %p)', "memory or label operand"),
        ('void asm "s_branch 3", ""()', "may only go to one of its labels"),
        ('void asm "s_setpc_b64 s[0:1]", ""()', "may only go to one of its labels"),
    ],
)
def test_refusals_name_the_line_and_the_cause(call, message):
    with pytest.raises(dagisel.CompileError, match=r":7: error: .*" + re.escape(message)):
        dagisel.compile(kernel(f"call {call}\n%r = add i32 %x, 1"), "gfx1100")


@pytest.mark.parametrize("mode", MODES)
def test_the_registers_of_the_stack_are_put_back_after_a_statement(mode):
    callee = """define void @nothing() { ret void }
    define i32 @f(i32 %x, i32 inreg %u) {
      %kept = alloca i32, addrspace(5)
      store volatile i32 %x, ptr addrspace(5) %kept
      call void asm sideeffect "s_mov_b64 s[32:33], -1", "~{s[32:33]}"()
      %four = call <4 x i32> asm "s_add_i32 s32, $1, 1\\0As_mov_b32 s34, 5", "={s[32:35]},{s33}"(i32 %u)
      call void @nothing()
      %sum = call i32 asm "s_add_i32 $0, s32, s34 ; $1", "=s,{s[32:35]}"(<4 x i32> %four)
      %again = load volatile i32, ptr addrspace(5) %kept
      %r = add i32 %again, %sum
      ret i32 %r
    }"""
    ir = kernel("%r = call i32 @f(i32 %x, i32 inreg %u)", callee)
    options = MODES[mode] | ({"max_sgprs": 40} if mode == "spilling" else {})
    assert run(ir, **options) == (X + U + 6).tolist()
    text = views.dump(ir, "gfx1100", stop_after="select", **options)
    assert dagisel.compile(text, **options).object == dagisel.compile(ir, "gfx1100", **options).object


@pytest.mark.parametrize("limit", [U, U + 1])
def test_scc_is_an_input_and_an_output(limit):
    body = f"""%below = icmp ult i32 %u, {limit}
      %chosen = call i32 asm "s_cselect_b32 $0, 20, 10\\0As_add_i32 $0, $0, $1", "=s,{{scc}}"(i1 %below)
      %is = call i1 asm "s_cmp_eq_u32 $1, 21", "={{scc}},s"(i32 %chosen)
      %r = select i1 %is, i32 %x, i32 %chosen"""
    assert run(kernel(body)) == (X.tolist() if limit > U else [10] * len(X))


def test_the_stack_pointer_cannot_be_clobbered_with_its_stand_in():
    with pytest.raises(dagisel.CompileError, match="s32, which is the stack pointer"):
        dagisel.compile('define void @f() {\ncall void asm "", "~{s32},~{s62}"()\nret void\n}', "gfx1100")


def test_an_operand_may_be_the_high_half_of_a_named_register():
    body = """%short = trunc i32 %x to i16
      %sum = call i16 asm "v_add_nc_u16 $0, $1, 5", "={v9.h},{v4.h}"(i16 %short)
      %r = zext i16 %sum to i32"""
    assert "v_add_nc_u16 v9.h, v4.h, 5" in dagisel.compile(kernel(body), "gfx1100").asm
    assert run(kernel(body)) == (X + 5).tolist()


def test_a_clobbered_high_half_takes_its_register():
    text = "\\0A".join(f"v_mov_b16 v{at}.h, -1" for at in range(8))
    clobbers = ",".join(f"~{{v{at}.h}}" for at in range(8))
    assert run(kernel(f'call void asm sideeffect "{text}", "{clobbers}"()\n%r = add i32 %x, 1')) == (X + 1).tolist()


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1200"])
def test_a_kernel_that_wants_no_ids_can_keep_sgprs_in_v0(chip):
    halves = [clobbers("s", range(first, first + 53)) for first in (0, 53)]
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %data, i32 %u) {{
      {halves[0]}
      {halves[1]}
      {clobbers("v", range(1, 256))}
      store i32 %u, ptr addrspace(1) %data
      ret void
    }}"""
    assert run(ir, chip) == [U, *X[1:]]
