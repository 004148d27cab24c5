"""Machine IR's text goes on to the same object, runs when written by hand, and is refused with its line when bad."""

import random
import re
import runpy

import pytest
from oracles import CORPUS, ROOT

import dagisel
from dagisel import views
from dagisel.cli.main import main
from dagisel.pipeline import MACHINE_PASSES, PASSES
from dagisel.sim.launch import load_case
from dagisel.sim.run import run_case

TOOL = runpy.run_path(ROOT / "tools/round_trip.py")
PAGE = (ROOT / "docs/machine-ir.md").read_text()
EXAMPLE = re.findall(r"```mir\n(.*?)```", PAGE, re.DOTALL)[0]
MODULE = r"""
@"a table" = protected addrspace(4) constant [2 x i32] [i32 1, i32 2]
@pointer = addrspace(1) global ptr addrspace(4) @"a table"
@zeros = internal addrspace(1) global [64 x i32] zeroinitializer
@first = alias i32, ptr addrspace(1) @other
@other = alias i32, ptr addrspace(1) @zeros
declare void @elsewhere()
define internal i32 @twice(i32 %x) noinline {
  %y = call i32 asm "v_add_nc_u32 $0, $1, $2 ; \22[,\0A", "=&v,0,{v7},~{s20}"(i32 %x, i32 %x)
  call void @elsewhere()
  ret i32 %y
}
define amdgpu_kernel void @k(ptr addrspace(1) %"the output", i32 %i) "denormal-fp-math-f32"="preserve-sign"
    !reqd_work_group_size !{i32 64, i32 1, i32 1} {
  %p = getelementptr i32, ptr addrspace(4) @"a table", i32 %i
  %v = load i32, ptr addrspace(4) %p
  %w = call i32 @twice(i32 %v)
  fence syncscope("agent") release
  %old = atomicrmw xchg ptr addrspace(1) @zeros, i32 %w seq_cst
  store volatile i32 %old, ptr addrspace(1) %"the output"
  ret void
}"""


@pytest.mark.parametrize(
    ("case", "chip", "mode"),
    [
        ("clang/mandelbrot", "gfx1100", "O2"),
        ("clang/call_fractions", "gfx1200", "spilling"),
        ("ir/irreducible", "gfx1200", "wave64"),
        ("faults/mode_change", "gfx1100", "O0"),
        ("triton/matmul_i8", "gfx1200", "O2"),
    ],
)
def test_text_goes_on_to_the_same_object(case, chip, mode):
    ir = load_case(CORPUS / case).ir_path(chip).read_bytes()
    assert list(TOOL["faults"](ir, chip, **TOOL["MODES"][mode])) == []


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1200"])
def test_text_holds_the_whole_module(chip):
    assert list(TOOL["faults"](MODULE, chip)) == []


def test_a_round_trip_notices_text_that_lost_something(monkeypatch):
    dump = views.dump
    monkeypatch.setattr(views, "dump", lambda *args, **options: dump(*args, **options).replace(" volatile", ""))
    assert list(TOOL["faults"](MODULE, "gfx1100", ["select"])) == ["after select: the object differs"]


def test_reading_and_printing_keep_the_notes():
    text = views.dump((ROOT / "examples/tutorial.ll").read_text(), "gfx1100", stop_after="select")
    assert "by=contract_add from=%sum line=20" in text and views.dump(text, stop_after="select") == text


def test_the_manuals_example_runs():
    hsaco = dagisel.compile(EXAMPLE).hsaco
    assert run_case(load_case(ROOT / "examples/vector_add"), hsaco, withhold=True).ok


BAD = {
    "version": ("dagisel-mir 1", "dagisel-mir 2", "no other version"),
    "instruction": ("v_add_f32", "v_ad_f32", "there is no instruction `v_ad_f32`"),
    "other chip's": ("v_add_f32 %v.x", "s_add_f32 %v.x", "gfx1100 has no s_add_f32"),
    "undefined": ("%v.x, %v.y", "%v.x, %v.z", "before anything defines it"),
    "too few": ("%v.x, %v.y", "%v.x", "takes 2 operands"),
    "too many": ("%v.x, %v.y", "%v.x, %v.y, %v.at", "too many operands"),
    "immediate": ("  jump done", "  s_sleep\n  jump done", "needs its immediate"),
    "distance": ("%v.x, %v.y", "@vector_add@lo, %v.y", "none comes before it"),
    "argument": ('{"size": 4}', '{"size": 4, "offset": "x"}', "number of bytes"),
    "results": ('.argument {"size": 4}', ".has_results true", "has no directive"),
    "alias": ("kernel @", "alias @a of=a\nkernel @", "must lead to a function"),
    "bank": ("%v.sum = v_add", "%s.sum = v_add", "an SGPR out of place"),
    "width": ("%v.x = global_load_b32", "%v.x = global_load_b64", "wrong width"),
    "register": ("%v.x, %v.y", "%v.x, v9", "the allocator's"),
    "label": ("jump done", "jump gone", "there is no label gone"),
    "note": ("! object=c", "! objet=c", "`objet` has no meaning here"),
    "field": ("%v.x, %v.y", "%v.x, %v.y offset:4", "no form|cannot be encoded|not valid"),
    "offset": ("offset:24", "offset:99999999", "encoded"),
    "bracket": ("[%s.c0 %s.c1] ", "[%s.c0 %s.c1 ", "has no partner"),
    "directive": ('.argument {"size": 4}', ".lds_bytes -1", "cannot be -1"),
    "symbol": ("%v.x, %v.y", "@nothing@lo, %v.y", "nothing is named @nothing"),
}


@pytest.mark.parametrize("fault", BAD)
def test_bad_text_is_refused_with_its_line(fault):
    right, wrong, message = BAD[fault]
    with pytest.raises(dagisel.CompileError, match=message) as caught:
        dagisel.compile(EXAMPLE.replace(right, wrong, 1), "gfx1100", name="k.mir")
    line = EXAMPLE[: EXAMPLE.index(right)].count("\n") + 1
    assert str(caught.value).startswith(f"k.mir:{line}: error: ")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("jump b\nb:\nbranch_lanes 0, b, c\nc:\nreturn", "constant|operands"),
        ("s_cmp_eq_u32 0, 0\nbranch_scc b, c\nb:\njump b\nc:\nreturn", "entered from the block before"),
        ("return\nb:\nreturn", "no earlier block"),
        ("jump b\nb:\n%v1 = v_mov_b32 0", "does not end"),
        ("%v1 = edge 0\njump b\nb:\nreturn", "phis of one successor"),
    ],
)
def test_control_flow_that_no_pass_expects_is_refused(code, message):
    with pytest.raises(dagisel.CompileError, match=message):
        dagisel.compile(f"dagisel-mir 1\nkernel @k\n{code}", "gfx1100")


@pytest.mark.parametrize("after", ["select", "schedule", "allocate", "pair"])
def test_damaged_text_compiles_or_names_a_line(after):
    words = re.split(r"( +|\n)", views.dump(MODULE, "gfx1200", stop_after=after))
    chosen = random.Random(after)
    for _ in range(60):
        damaged = list(words)
        damaged[chosen.randrange(len(words))] = chosen.choice([*words, ""])
        try:
            assert dagisel.compile("".join(damaged), name="k.mir").object
        except dagisel.CompileError as error:
            assert error.line


@pytest.mark.parametrize("options", [{"mcpu": "gfx1200"}, {"mattr": "+wavefrontsize64"}, {"start_after": "moves"}])
def test_options_cannot_contradict_the_text(options):
    with pytest.raises(dagisel.CompileError, match="contradicts|only registers"):
        dagisel.compile(views.dump(MODULE, "gfx1100", stop_after="select"), **options)


def test_the_options_share_the_names_that_are_listed(capsys):
    assert main(["passes"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert names == [step.name for step in PASSES]
    words = ["compile", str(ROOT / "examples/tutorial.ll"), "-mcpu=gfx1100", "-filetype=null"]
    assert main([*words, "-time-passes", "-print-after=exec", "-print-after=waits"]) == 0
    report = capsys.readouterr().err
    assert re.findall(r"after (\S+) \*\*\*", report) == ["exec", "waits"]
    assert set(names) <= set(re.findall(r"^  (\S+) +[\d.]+ ms", report, re.MULTILINE))


def test_each_machine_pass_has_a_test_of_its_own():
    tests = "".join(path.read_text() for path in (ROOT / "tests/mir").glob("*.mir"))
    assert [name for name in MACHINE_PASSES[1:] if not re.search(rf"-(run-pass|print-after)={name}\s", tests)] == []
