"""Images, attributes and exports: which encodings must agree, which must not, and what a missing wait does."""

import numpy as np
import pytest
from llc_code import link, llc_object
from sim_kernels import LANE, build, run

from dagisel.errors import DagiselError
from dagisel.loader.code_object import CodeObject
from dagisel.sim.dispatch import Dispatch
from dagisel.sim.fault import SimulationError
from dagisel.sim.run import run_case
from dagisel.sim.scheduler import Scheduler
from dagisel.sim.shader import ShaderLaunch, run_shader

DESCRIPTORS = "".join(f"s_mov_b32 s{8 + word}, {word};" for word in range(12))
IMAGE, BOTH = "s[8:15]", "s[8:15], s[16:19]"
X, Y = LANE / 4, 9.0 - LANE
HALVES = "v_cvt_pk_rtz_f16_f32 v12, v10, v11;"
SAMPLE = f"image_sample v20, v[10:11], {BOTH} dmask:1 dim:2D"
LOAD = f"image_load v20, [v0, v1], {IMAGE} dmask:1 dim:2D"
LOWEST = f"image_sample_lz v20, v[10:11], {BOTH} dmask:1 dim:2D"


def texels(body, chip="gfx1100", **options):
    return run(f"{DESCRIPTORS}{body}; s_wait_idle", X, Y, chip=chip, withhold=True, **options)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (SAMPLE, f"v_mov_b32 v15, v11; image_sample v20, [v10, v15], {BOTH} dmask:1 dim:2D"),
        (SAMPLE, f"{HALVES} image_sample v20, v12, {BOTH} dmask:1 dim:2D a16"),
        (SAMPLE, f"v_mov_b32 v9, 0; image_sample_b_o v20, [v9, v9, v10, v11], {BOTH} dmask:1 dim:2D"),
        (SAMPLE.replace("dmask:1", "dmask:4"), f"image_sample v[19:21], v[10:11], {BOTH} dmask:13 dim:2D"),
        (LOWEST, f"v_mov_b32 v12, -1.0; image_sample_l v20, v[10:12], {BOTH} dmask:1 dim:2D"),
        (LOAD, f"v_mov_b32 v9, 0; image_load_mip v20, [v0, v1, v9], {IMAGE} dmask:1 dim:2D"),
        (
            f"image_sample_d v20, [v10, v11, v11, v10, v[10:11]], {BOTH} dmask:1 dim:2D",
            f"{HALVES} v_alignbit_b32 v13, v12, v12, 16;"
            f"image_sample_d_g16 v20, [v12, v13, v10, v11], {BOTH} dmask:1 dim:2D",
        ),
        (
            f"{SAMPLE}; s_wait_idle; v_cvt_f16_f32 v20.l, v20; v_and_b32 v20, 0xffff, v20",
            f"{SAMPLE} d16; s_wait_idle; v_and_b32 v20, 0xffff, v20",
        ),
        (
            f"v_mov_b32 v9, 6; image_load v20, [v0, v1, v9], {IMAGE} dmask:2 dim:2D_MSAA",
            f"v_mov_b32 v9, 4; image_msaa_load v[18:21], [v0, v1, v9], {IMAGE} dmask:2 dim:2D_MSAA",
        ),
    ],
)
def test_equivalent_encodings_give_the_same_texels(one, other):
    assert (texels(one) == texels(other)).all()


@pytest.mark.parametrize(
    "other",
    [
        SAMPLE.replace("v[10:11]", "[v11, v10]"), SAMPLE.replace("dmask:1", "dmask:2"), f"{SAMPLE} unorm", LOWEST,
        SAMPLE.replace("2D", "1D_ARRAY"), f"s_mov_b32 s15, 99; {SAMPLE}", f"s_mov_b32 s19, 99; {SAMPLE}",
        f"v_mov_b32 v9, 0; image_sample_c v20, v[9:11], {BOTH} dmask:1 dim:2D",
    ],
)  # fmt: skip
def test_every_operand_and_modifier_counts(other):
    assert (texels(SAMPLE) != texels(other)).all()


def test_the_generations_agree():
    assert (texels(SAMPLE) == texels(SAMPLE.replace("v[10:11]", "[v10, v11]"), "gfx1200")).all()


def test_only_implicit_derivatives_read_the_other_lanes_of_the_quad():
    for sample, changed in ((SAMPLE, [4, 5, 6, 7]), (LOWEST, [5])):
        assert np.flatnonzero(texels(sample) != texels(f"v_writelane_b32 v11, 7, 5; {sample}")).tolist() == changed


def test_a_coordinate_that_a_helper_lane_never_got_is_noticed():
    body = "s_mov_b32 exec_lo, 0x77777777; {} v_mov_b32 v12, v10; s_mov_b32 exec_lo, 0x77777777;"
    body += SAMPLE.replace("v[10:11]", "[v12, v11]")
    assert (texels(body.format("s_wqm_b32 exec_lo, exec_lo;"))[0] == texels(SAMPLE)[0] * (LANE % 4 < 3)).all()
    with pytest.raises(SimulationError, match="never-set"):
        texels(body.format(""))


def test_tfe_writes_either_the_data_or_the_status():
    data, status = texels(f"v_mov_b32 v20, 7; v_mov_b32 v21, 0; {SAMPLE.replace('v20', 'v[20:21]')} tfe", results=2)
    assert 0 < status.sum() < 32
    assert (data == np.where(status, 7, texels(SAMPLE)[0])).all()


def test_loads_and_atomics_see_stores():
    place = f"[v0, v1], {IMAGE} dmask:1 dim:2D"
    body = f"image_store v0, {place}; v_mov_b32 v21, 5; image_atomic_add v21, {place} glc; {LOAD}"
    assert (texels(body, results=2) == [LANE + 5, LANE]).all()


def test_a_sample_has_its_own_counter_on_gfx12():
    body = DESCRIPTORS + SAMPLE.replace("v[10:11]", "[v10, v11]") + "; s_wait_{}cnt 0"
    run(body.format("sample"), X, Y, chip="gfx1200", withhold=True)
    with pytest.raises(SimulationError, match="never-set"):
        run(body.format("load"), X, Y, chip="gfx1200", withhold=True)


def test_interpolation_reads_three_lanes_of_the_quad():
    body = "v_interp_p10_f32 v20, v10, v11, v10; v_interp_p2_f32 v20, v10, -v12, v20"
    p0 = LANE // 4 * 4.0
    assert (run(body, LANE * 1.0, X, 2.0).view(np.float32) == p0 + (p0 + 1) * X - (p0 + 2) * 2).all()


def test_an_attribute_is_there_only_after_its_wait():
    body = "s_mov_b32 m0, 0x20000; lds_param_load v9, attr1.y; lds_param_load v8, attr0.x;"
    body += "v_interp_p10_f32 v20, v9, v10, v9 wait_exp:{}"
    quads = run(body.format(1), 0.0, withhold=True)[0, ::4]
    assert quads[0] == quads[1] != quads[2] == quads[7]  # the second primitive
    with pytest.raises(SimulationError, match="never-set"):
        run(body.format(2), 0.0, withhold=True)


def test_a_direct_load_extends_its_byte_and_fills_whole_quads():
    body = "ds_store_b32 v1, v10; v_mov_b32 v20, 0; s_mov_b32 m0, 0x40005; s_mov_b32 exec_lo, 2; lds_direct_load v20;"
    assert (run(body + "s_mov_b32 exec_lo, -1", 0xFE00)[0] == np.where(LANE < 4, 0xFFFFFFFE, 0)).all()


@pytest.mark.parametrize(("wait", "value", "lanes"), [("s_waitcnt expcnt(0)", 5, 0xFFFFFFFF), ("", 6, 3)])
def test_an_export_reads_its_sources_and_exec_as_late_as_it_may(wait, value, lanes):
    case, code = build(
        f"exp mrt2, off, v10, off, off done; {wait}; v_mov_b32 v10, 6; s_mov_b32 exec_lo, 3", 5, results=0
    )
    dispatch = Dispatch(case, CodeObject(code), withhold=True)
    Scheduler(dispatch.program, 100).run_workgroup(next(dispatch.workgroups()))
    (export,) = dispatch.memory.exports
    assert (export.target, export.done, export.channels, export.lanes) == (2, True, (1,), lanes)
    assert (export.values[0] == value).all()


def test_the_profile_counts_the_wait_for_a_sample():
    body = f"{DESCRIPTORS} s_mov_b32 m0, 0; lds_param_load v9, attr0.x; exp mrt0, v0, v0, v0, v0; {{}}; s_wait_idle"
    slow, fast = (run_case(*build(body.format(x), X, Y), profile=True).profile for x in (SAMPLE, "v_mov_b32 v20, 0"))
    assert slow.cycles > fast.cycles + 100
    assert slow.by_unit["export"] == 1


PAL_3 = r"""!amdgpu.pal.metadata.msgpack = !{!0}
!0 = !{!"\82\B0amdpal.pipelines\91\80\AEamdpal.version\92\03\00"}"""


@pytest.mark.parametrize(("triple", "more"), [("amdgcn--", ""), ("amdgcn--amdpal", ""), ("amdgcn--amdpal", PAL_3)])
def test_pixel_inputs_lie_where_the_object_says(triple, more):
    ir = f"""define amdgpu_vs void @first() {{ ret void }}
    define amdgpu_ps float @main(<2 x float> %placed, <2 x float> %absent, <2 x float> %used)
    "InitialPSInputAddr"="1" {{
      %y = extractelement <2 x float> %used, i32 1
      ret float %y
    }}
    {more}"""
    code = CodeObject(link(llc_object(ir, "gfx1100", triple=triple)))
    inputs = [np.stack([LANE, LANE + 100 * number]) for number in range(3)]
    wave, returned = run_shader(ShaderLaunch("main", 32, 0x20, {}, inputs), code)
    assert (returned, wave.exec, wave.v[0][5]) == (True, 0x20, 205)
    assert (wave.v_marked[1], wave.v_marked[3]) == (0xFFFFFFFF, 0xFFFFFF0F)
    with pytest.raises(DagiselError, match="no shader named other"):
        run_shader(ShaderLaunch("other", 32, 1, {}, []), code)
