"""The two judges of shaders, on faults that are planted in llc's assembly."""

import re

import differential
import pytest
from differential import DIFFERENT, SAME
from fuzz.kinds import program_for
from fuzz.trial import attempt, count_instructions, options_for
from llc_code import link, triple_of
from oracles import run_tool

from dagisel.loader.code_object import CodeObject

SHADER = """target triple = "amdgcn--"
define amdgpu_ps float @main(<8 x i32> inreg %image, <4 x i32> inreg %sampler, <4 x i32> inreg %buffer,
                             <2 x float> %ij) {
  %i = extractelement <2 x float> %ij, i32 0
  %j = extractelement <2 x float> %ij, i32 1
  %stays = fcmp olt float %i, -0.5
  call void @llvm.amdgcn.wqm.demote(i1 %stays)
  %x = fmul float %i, %j
  %texel = call float @llvm.amdgcn.image.sample.2d(i32 1, float %x, float %j, <8 x i32> %image, <4 x i32> %sampler,
                                                   i1 0, i32 0, i32 0)
  %place = bitcast float %i to i32
  call void @llvm.amdgcn.image.store.1d(float %j, i32 2, i32 %place, <8 x i32> %image, i32 0, i32 0)
  %offset = and i32 %place, 4092
  call void @llvm.amdgcn.raw.buffer.store(float %j, <4 x i32> %buffer, i32 %offset, i32 0, i32 0)
  call void @llvm.amdgcn.exp(i32 0, i32 3, float %texel, float %i, float 0.0, float 0.0, i1 1, i1 1)
  ret float %x
}"""


def planted(ir, options, pattern, replacement):
    target = f"-mcpu={options['mcpu']}", f"-mattr={options.get('mattr', '')}"
    text = run_tool("llc-22", *target, "-o", "-", input=ir).decode()
    text = re.sub(pattern, replacement, re.sub(r"\.amd_amdgpu_isa.*", "", text))
    return link(run_tool("llvm-mc-22", f"-triple={triple_of(ir)}", *target, "-filetype=obj", input=text))


FAULTS = {
    "swapped coordinates": (r"(image_sample.*)\[(v\d+), (v\d+)", r"\1[\3, \2", "channel 0 of lane"),
    "helper lanes that never start": (r"s_wqm_b32 exec_lo, exec_lo", "", "channel 0 of lane"),
    "demoted lanes that are turned off": (r"s_wqm_b32 (s\d+), (s\d+)", r"s_mov_b32 \1, \2", "channel 0 of lane"),
    "helper lanes that store": (r"s_and_b32 exec_lo, exec_lo, s\d+", "", ""),
    "another channel of the image": ("dmask:0x2", "dmask:0x4", "of texel"),
    "another address": ("offen", "offen offset:4", "memory at"),
    "another target": ("mrt0", "mrt1", "the target of"),
    "no export once all are killed": (r"export mrt0 off.*", "", "exports are done"),
}


@pytest.mark.parametrize(
    ("pattern", "replacement", "grounds"), [("^$", "", None), *FAULTS.values()], ids=["none", *FAULTS]
)
def test_the_comparison_sees_a_planted_fault(pattern, replacement, grounds, tmp_path, monkeypatch):
    ours = CodeObject(planted(SHADER, {"mcpu": "gfx1200"}, pattern, replacement))
    monkeypatch.setattr(differential._Comparison, "ours", ours)
    (_, verdict, found), *_ = differential.compare_shaders(SHADER, "gfx1200", tmp_path)
    assert (verdict, found) == (SAME, "") if grounds is None else verdict == DIFFERENT and grounds in found


def failures(pattern, replacement, seeds):
    for seed in seeds:
        program, options = program_for("pixel", seed), options_for(seed)
        yield attempt(program, options, lambda ir, options: planted(ir, options, pattern, replacement))


def test_llc_gives_what_random_pixel_shaders_say():
    assert list(failures("^$", "", range(8))) == [None] * 8


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [(r"s_wqm_b", "s_mov_b"), (r"s_or_saveexec_b", "s_and_saveexec_b"), FAULTS["swapped coordinates"][:2]],
)
def test_random_pixel_shaders_notice_a_planted_fault(pattern, replacement):
    assert any(failure and failure.kind == "wrong code" for failure in failures(pattern, replacement, range(20)))


def test_most_results_of_random_pixel_shaders_are_defined_and_some_waves_die():
    ends = [lanes for seed in range(40) for _, _, lanes in program_for("pixel", seed).launches()]
    judged = sum((lanes.known[name] & lanes.live & ~lanes.lost).sum() for lanes in ends for name in ("v0", "t0"))
    assert judged > 0.8 * 2 * sum(lanes.live.sum() for lanes in ends)
    assert any(not lanes.live.any() for lanes in ends)


def test_a_pixel_shader_shrinks():
    shader = next(s for seed in range(20) if "wqm.demote" in (s := program_for("pixel", seed)).device_ir())
    small = shader.shrunk(lambda candidate: "wqm.demote" in candidate.device_ir())
    assert len(small.body) == 1
    assert count_instructions(small.device_ir()) < count_instructions(shader.device_ir())
