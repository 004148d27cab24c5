"""Helper lanes and kills, in what the fuzzer's pixel shaders do not have."""

import numpy as np
import pytest
from oracles import CHIPS, ROOT

import dagisel
from dagisel import views
from dagisel.check.checker import check_code
from dagisel.loader.code_object import CodeObject
from dagisel.sim.memory import Region
from dagisel.sim.shader import ShaderLaunch, run_shader

LANE = np.arange(32, dtype=np.uint32)
X = LANE * 7 % 23 + 1
COVERED = 0x1E30_8F61
IS_COVERED = COVERED >> LANE & 1 == 1
EXAMPLE = (ROOT / "examples/pixel.ll").read_text()


def module(body, result="float", convention="amdgpu_ps", before="", attributes=""):
    return f"""target triple = "amdgcn--"
{before}
define {convention} {result} @main(ptr addrspace(1) inreg %data, i32 inreg %n, i32 %x) {attributes} {{
entry:
{body}
}}"""


def neighbour(name, value):
    return f"""%{name}.moved = call i32 @llvm.amdgcn.mov.dpp(i32 {value}, i32 177, i32 15, i32 15, i1 1)
%{name} = call i32 @llvm.amdgcn.wqm(i32 %{name}.moved)"""


def returning(value):
    return f"%float = bitcast i32 {value} to float\nret float %float"


def run(chip, ir, lanes=COVERED, n=0):
    """The wave at its end, its exports, and the first dword of %data."""
    hsaco = dagisel.compile(ir, chip, verify=True).hsaco
    assert [str(finding) for finding in check_code(hsaco)] == []
    launch = ShaderLaunch("main", 32, lanes, {2: n}, [X[None]], "amdgpu_ps" in ir)
    data = Region("data", 4)
    data.fill(0, bytes(4))
    address = launch.memory.add(data)
    launch.sgprs |= {0: address & 0xFFFFFFFF, 1: address >> 32}
    return run_shader(launch, CodeObject(hsaco))[0], launch.memory.exports, int(data.data[:4].view(np.uint32)[0])


def agrees(wave, expected, lanes=IS_COVERED):
    assert wave.exec == sum(1 << lane for lane in range(32) if lanes[lane])
    assert wave.v[0][lanes].tolist() == expected[lanes].tolist() and not wave.marks_of(0)[lanes].any()


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("update", ["add", "usub_sat", "nand"])
def test_helpers_take_no_part_in_an_atomic(chip, update):
    body = f"%old = atomicrmw {update} ptr addrspace(1) %data, i32 -1 monotonic\n{neighbour('other', '%x')}\n"
    wave, _, total = run(chip, module(body + returning("%other")))
    agrees(wave, X[LANE ^ 1])
    count = COVERED.bit_count()
    assert total == {"add": -count, "usub_sat": 0, "nand": -(count % 2)}[update] & 0xFFFFFFFF


@pytest.mark.parametrize("chip", CHIPS)
def test_helpers_follow_a_call_whose_result_they_need(chip):
    callee = "define amdgpu_gfx i32 @triple(i32 %x) noinline {\n%y = mul i32 %x, 3\nret i32 %y\n}"
    body = f"%y = call amdgpu_gfx i32 @triple(i32 %x)\n{neighbour('other', '%y')}\n{returning('%other')}"
    agrees(run(chip, module(body, before=callee))[0], 3 * X[LANE ^ 1])


@pytest.mark.parametrize(
    "use", ["call amdgpu_gfx i32 @same(i32 %cell)", 'call i32 asm "v_mov_b32 $0, $1", "={v9},{v8}"(i32 %cell)']
)
def test_helpers_load_what_reaches_them_through_named_registers(use):
    before = f"""@table = internal addrspace(4) constant [32 x i32] [{", ".join(f"i32 {5 * at}" for at in LANE)}]
define amdgpu_gfx i32 @same(i32 %x) noinline {{\nret i32 %x\n}}"""
    body = "%at = getelementptr i32, ptr addrspace(4) @table, i32 %x\n%cell = load i32, ptr addrspace(4) %at\n"
    body += f"%y = {use}\n{neighbour('other', '%y')}\n{returning('%other')}"
    agrees(run(CHIPS[0], module(body, before=before))[0], 5 * X[LANE ^ 1])


COUNTER = """define amdgpu_gfx i32 @count(ptr addrspace(1) %total, ptr addrspace(5) %own, i32 %x) noinline {
%old = atomicrmw add ptr addrspace(1) %total, i32 1 monotonic
store i32 %x, ptr addrspace(5) %own
ret i32 %x
}"""
COUNT = "%y = call amdgpu_gfx i32 @count(ptr addrspace(1) %data, ptr addrspace(5) %own, i32 %x)"


@pytest.mark.parametrize(
    "effect",
    [COUNT, 'call void asm sideeffect "global_atomic_add_u32 $0, $1, off", "v,v"(ptr addrspace(1) %data, i32 1)'],
)
def test_helpers_stay_out_of_code_that_writes(effect):
    body = f"%own = alloca i32, addrspace(5)\n{effect}\n{neighbour('other', '%x')}\n{returning('%other')}"
    wave, _, total = run(CHIPS[0], module(body, before=COUNTER))
    agrees(wave, X[LANE ^ 1])
    assert total == COVERED.bit_count()


@pytest.mark.parametrize("value", ["%y", "%stored"])
def test_helpers_enter_code_that_writes_if_they_need_what_it_makes(value):
    body = f"%own = alloca i32, addrspace(5)\n{COUNT}\n%stored = load i32, ptr addrspace(5) %own\n"
    ir = module(f"{body}{neighbour('other', value)}\n{returning('%other')}", before=COUNTER)
    agrees(run(CHIPS[0], ir)[0], X[LANE ^ 1])


@pytest.mark.parametrize("chip", CHIPS)
def test_outputs_for_a_later_derivative_have_whole_quads(chip):
    ir = module(f"%y = add i32 %x, 5\n{returning('%y')}", attributes='"amdgpu-ps-wqm-outputs"')
    wave = run(chip, ir, lanes=0x20)[0]
    assert (wave.exec, wave.v[0][4:8].tolist()) == (0x20, (X[4:8] + 5).tolist())


@pytest.mark.parametrize("chip", CHIPS)
def test_a_killed_lane_still_carries_its_neighbours_second_colour(chip):
    body = """%stays = icmp ugt i32 %x, 8
call void @llvm.amdgcn.kill(i1 %stays)
%y = add i32 %x, 5
%moved = call i32 @llvm.amdgcn.mov.dpp(i32 %y, i32 177, i32 15, i32 15, i1 1)
call void @llvm.amdgcn.exp(i32 21, i32 1, i32 %y, i32 0, i32 0, i32 0, i1 0, i1 1)
call void @llvm.amdgcn.exp(i32 22, i32 1, i32 %moved, i32 0, i32 0, i32 0, i1 1, i1 1)
ret void"""
    _, (first, second), _ = run(chip, module(body, "void"))
    live = IS_COVERED & (X > 8)
    assert first.lanes == second.lanes == sum(1 << lane for lane in range(32) if live[lane])
    assert second.values[0][live].tolist() == (X + 5)[LANE ^ 1][live].tolist()


@pytest.mark.parametrize(("n", "count"), [(0x500, 5), (0x2000, 32), (0x8000, 0)])
def test_a_shader_starts_with_the_lanes_that_an_argument_counts(n, count):
    body = f"%y = add i32 %n, 1\ncall void @llvm.amdgcn.init.exec.from.input(i32 %n, i32 8)\n{returning('%y')}"
    agrees(run(CHIPS[0], module(body, convention="amdgpu_gs"), 1, n)[0], 0 * X + n + 1, count > LANE)


@pytest.mark.parametrize("targets", ["label %dead, label %on", "label %on, label %dead"])
def test_a_branch_to_a_kill_becomes_the_kills_condition(targets):
    body = f"%big = icmp ugt i32 %x, 8\nbr i1 %big, {targets}\n"
    ir = module(f"{body}dead:\ncall void @llvm.amdgcn.kill(i1 false)\nbr label %on\non:\n{returning('%x')}")
    assert "s_cbranch_execz" not in dagisel.compile(ir, CHIPS[0]).asm
    agrees(run(CHIPS[0], ir)[0], X, IS_COVERED & ((X > 8) == targets.endswith("dead")))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("difference", "sign"), [("%moved, %x", 1), ("%x, %moved", -1)])
@pytest.mark.parametrize("is_killed_between", [False, True])
def test_a_neighbour_is_read_before_it_is_killed(chip, difference, sign, is_killed_between):
    steps = [f"%y = sub i32 {difference}", "call void @llvm.amdgcn.kill(i1 %stays)"][:: -1 if is_killed_between else 1]
    body = "%stays = icmp ugt i32 %x, 8\n%moved = call i32 @llvm.amdgcn.mov.dpp(i32 %x, i32 177, i32 15, i32 15, i1 1)"
    ir = module("\n".join([body, *steps, returning("%y")]))
    assert ("v_mov_b32_dpp" in dagisel.compile(ir, chip).asm) == (is_killed_between or sign < 0)
    agrees(run(chip, ir, lanes=0xFFFFFFFF)[0], (X[LANE ^ 1].astype(np.int64) - X) * sign & 0xFFFFFFFF, X > 8)


def test_a_parameters_helpers_are_inactive_lanes():
    body = f"""%corners = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %n)
%u = call float @llvm.amdgcn.interp.inreg.p10(float %corners, float 0.0, float %corners)
%own = call i32 @llvm.amdgcn.set.inactive(i32 %x, i32 99)
%moved = call i32 @llvm.amdgcn.mov.dpp(i32 %own, i32 177, i32 15, i32 15, i1 1)
%other = call i32 @llvm.amdgcn.strict.wwm(i32 %moved)
call void @llvm.amdgcn.exp(i32 0, i32 1, float %u, float 0.0, float 0.0, float 0.0, i1 1, i1 1)
{returning("%other")}"""
    agrees(run(CHIPS[0], module(body))[0], np.where(IS_COVERED, X, 99)[LANE ^ 1])


@pytest.mark.parametrize("stop", ["call void @llvm.amdgcn.kill(i1 %stays)", "call amdgpu_gfx void @leave(i1 %stays)"])
def test_a_load_is_not_made_for_lanes_that_never_reach_it(stop):
    body = f"""%table = addrspacecast ptr addrspace(1) %data to ptr addrspace(4)
%at = getelementptr i32, ptr addrspace(4) %table, i32 %x
%next = getelementptr i32, ptr addrspace(4) %at, i32 1
%first = load i32, ptr addrspace(4) %at
%stays = icmp ult i32 %x, %n
{stop}
%second = load i32, ptr addrspace(4) %next
%sum = add i32 %first, %second
{returning("%sum")}"""
    ir = module(body, before="declare amdgpu_gfx void @leave(i1)")
    assert dagisel.compile(ir, CHIPS[0]).asm.count("global_load_b32") == 2
    assert "global_load_b64" in dagisel.compile(ir.replace(stop, ""), CHIPS[0]).asm


@pytest.mark.parametrize("convention", ["amdgpu_cs", "amdgpu_kernel"])
@pytest.mark.parametrize("clamps", ["true", "false"])
def test_a_clamp_is_used_only_where_the_driver_is_told_that_it_clears_nans(convention, clamps):
    body = """%u = uitofp i32 %x to float
%v = bitcast i32 %n to float
%product = fmul float %u, %v
%above = call float @llvm.maxnum(float %product, float 0.0)
%within = call float @llvm.minnum(float %above, float 1.0)
store float %within, ptr addrspace(1) %data
ret void"""
    ir = module(body, "void", convention, attributes=f'"amdgpu-dx10-clamp"="{clamps}"')
    assert (" clamp" in dagisel.compile(ir, CHIPS[0]).asm) == (clamps == "true")


def test_a_helper_does_not_trap_once_it_is_not_needed():
    body = f"""{neighbour("other", "%x")}
%far = icmp ugt i32 %other, 0
br i1 %far, label %inner, label %on
inner:
%again = call i32 @llvm.amdgcn.wqm(i32 %x)
%is_helper = icmp ne i32 %again, {X[5]}
br i1 %is_helper, label %bad, label %on
bad:
call void @llvm.trap()
br label %on
on:
{returning("%other")}"""
    agrees(run(CHIPS[1], module(body), lanes=0x20)[0], X[LANE ^ 1], LANE == 5)


def test_a_geometry_shader_goes_on_with_no_lane():
    body = "call void @llvm.amdgcn.kill(i1 false)\n%y = add i32 %n, 1\nret i32 %y"
    wave = run(CHIPS[0], module(body, "i32", "amdgpu_gs"), n=6)[0]
    assert (wave.exec, wave.s[0]) == (0, 7)


def test_a_double_is_returned_in_sgprs():
    assert run(CHIPS[1], module("ret double 1.0", "double"))[0].s[1] == 0x3FF00000


def test_a_row_export_has_its_row():
    body = "call void @llvm.amdgcn.exp.row(i32 12, i32 1, i32 %x, i32 0, i32 0, i32 0, i1 1, i32 %n)\nret void"
    assert [export.row for export in run(CHIPS[1], module(body, "void", "amdgpu_gs"), n=3)[1]] == [3]


@pytest.mark.parametrize("stop", ["select", "lanes", "exec", "allocate", "moves", "switches", "exports"])
def test_machine_ir_goes_on_to_the_same_object(stop):
    text = views.dump(EXAMPLE, "gfx1150", stop_after=stop)
    assert dagisel.compile(text).object == dagisel.compile(EXAMPLE, "gfx1150").object


def test_the_views_say_why_a_stretch_has_helpers():
    assert "whole-quad mode: %texel (line 15) needs its result" in views.explain(EXAMPLE, CHIPS[0], "%scaled")
    assert "it steers the helper lanes" in views.explain(EXAMPLE, CHIPS[0], "%inside")
    assert "for the live lanes alone" in views.explain(EXAMPLE, CHIPS[0], line=11)
    assert "where there is v_interp_p2_f32" in views.explain(EXAMPLE, CHIPS[0], "%scaled")
    assert "whole-quad" not in views.explain(EXAMPLE, CHIPS[0], "%red")
    notes = {vertex.name: vertex.lanes for vertex in views.dag(EXAMPLE, CHIPS[0], stage="scheduled").vertices}
    assert (notes["%u"], notes["%texel"], notes["%red"]) == ("whole quads, for %texel", "needs whole quads", "")
    lines = dagisel.compile(EXAMPLE, CHIPS[0]).asm.split("\n")
    told = "".join(views.explain(EXAMPLE, CHIPS[0], asm_line=at) for at, line in enumerate(lines, 1) if "exec" in line)
    assert "starts whole-quad mode: %texel" in told and "It ends whole-quad mode" in told


@pytest.mark.parametrize(
    ("convention", "body", "message"),
    [
        ("amdgpu_gfx", "call void @llvm.amdgcn.kill(i1 0)", "only in a shader or a kernel"),
        ("amdgpu_cs", "call void @llvm.amdgcn.ds.gws.barrier(i32 0, i32 0)", "has no GWS"),
        ("amdgpu_gs", "%y = call i32 @llvm.amdgcn.ds.add.gs.reg.rtn(i32 %x, i32 4)", "has no GDS"),
        ("amdgpu_cs", "store i32 0, ptr addrspace(2) null", "address space 2|GDS"),
        ("amdgpu_cs_chain", "", "amdgpu_cs_chain is not supported"),
        ("amdgpu_ps", "call void @llvm.amdgcn.exp(i32 32, i32 1, i32 0, i32 0, i32 0, i32 0, i1 1, i1 1)", "target 32"),
        ("amdgpu_ps", "call void @llvm.amdgcn.init.exec.from.input(i32 7, i32 0)", "inreg|SGPR"),
        ("amdgpu_ps", 'call void asm "", "~{s64}"()', r"cannot name s58"),
        (
            "amdgpu_ps",
            "%y = call float @llvm.amdgcn.interp.p1(float 0.0, i32 0, i32 0, i32 %n)\nstore float %y, ptr null",
            "no instruction for llvm.amdgcn.interp.p1",
        ),
    ],
)
def test_what_cannot_be_compiled_is_refused_by_name(convention, body, message):
    with pytest.raises(dagisel.CompileError, match=message):
        dagisel.compile(module(f"{body}\nret void", "void", convention), CHIPS[0])
