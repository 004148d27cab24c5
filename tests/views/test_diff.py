"""`dagisel diff`, between chips, between options, and with another compiler's code."""

import re

import pytest
from oracles import CORPUS
from test_explain import kernel
from test_views import SAXPY, TUTORIAL, run

import dagisel
from dagisel import views


def test_chips_part_by_value_whatever_chip_the_ir_names():
    ir = SAXPY.replace("i32 %n) {", 'i32 %n) "target-cpu"="gfx1101" {')
    text = views.diff(ir, "gfx1100", "gfx1200")
    assert re.search(r"line 16: %a = fmul.*\n  gfx1100  v = v_mul_f32.*\n  gfx1200  s = s_mul_f32", text)
    assert "%px" not in text and "agree on all" in views.diff(ir, "gfx1100", "gfx1102")


def test_operands_are_compared():
    text = views.diff(kernel("%x = load volatile i32, ptr addrspace(1) %in"), "gfx1100", "gfx1200")
    assert re.search(r"line 4: %x.*\n  gfx1100 .* glc dlc.*\n  gfx1200 .* scope:SCOPE_SYS", text)
    assert re.search(r"global_load_b32 glc dlc +1 +0", text)


def test_two_sets_of_options(capsys):
    status, text, _ = run(capsys, "diff", TUTORIAL, "-mcpu=gfx1100", "--vs=-disable contract_add")
    assert status == 0 and re.search(r"%sum = .*\n  base  v = v_fma_f32.*\n  vs    v = v_add_f32", text)
    late = run(capsys, "diff", TUTORIAL, "-mcpu=gfx1100", "--vs=--disable delays")[1]
    assert "agree on all" in late and re.search(r"s_delay_alu +[1-9] +0", late)
    assert "The final code is the same." in run(capsys, "diff", TUTORIAL, "-mcpu=gfx1100", "--vs=-O3")[1]
    with pytest.raises(SystemExit, match="2"):
        run(capsys, "diff", TUTORIAL, "-mcpu=gfx1100", "--vs=--nope")


def test_another_compilers_code(capsys, tmp_path):
    path, other = CORPUS / "clang/sgemm_tiled/gfx1100.ll", tmp_path / "other.hsaco"
    theirs = dagisel.compile(path.read_text(), opt_level=0)
    other.write_bytes(theirs.hsaco)
    status, text, _ = run(capsys, "diff", path, "--code", other)
    vgprs = [each.kernels["sgemm_tiled"].vgprs for each in (dagisel.compile(path.read_text()), theirs)]
    assert status == 0 and re.search(r"VGPRs +{} +{}\n".format(*vgprs), text)
    assert re.search(r"loop 1, instructions +\d+ \(\d+ VALU\), depth 1 +\d+ \(", text)
    status, _, error = run(capsys, "diff", TUTORIAL, "--code", other)
    assert status == 1 and "does not define @saxpy" in error
