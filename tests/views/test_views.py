"""The DAG's pictures and listings, the dumps after each pass, and the comparison of two chips."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import networkx
import pytest
from oracles import CORPUS, ROOT, tool

import dagisel
from dagisel import DagiselError, views
from dagisel.cli.main import main
from dagisel.pipeline import PASSES

TUTORIAL = ROOT / "examples" / "tutorial.ll"
SAXPY = TUTORIAL.read_text()
AWKWARD = r"""
define amdgpu_kernel void @"k\22<b>{\0A"(ptr addrspace(1) %"p|&amp;") {
"</script><i>\5CN":
  %"<img src=x>\22{}\0A" = call i32 @llvm.amdgcn.workitem.id.x()
  %"raw
line" = add i32 %"<img src=x>\22{}\0A", 1
  store i32 %"raw
line", ptr addrspace(1) %"p|&amp;"
  ret void
}
"""
TWO_KERNELS = """
define amdgpu_kernel void @first(ptr addrspace(1) %p, fp128 %x) {
  %y = fadd fp128 %x, %x
  store fp128 %y, ptr addrspace(1) %p
  ret void
}
define amdgpu_kernel void @second(ptr addrspace(1) %p) {
  store volatile i32 7, ptr addrspace(1) %p
  ret void
}
"""


def run(capsys, *words):
    status = main([str(word) for word in words])
    return status, *capsys.readouterr()


def ops(stage):
    return {vertex.op for vertex in views.dag(SAXPY, "gfx1100", stage=stage).vertices}


def long_block(count):
    steps = "".join(f"  %v{n + 1} = mul i32 %v{n}, %v{n}\n" for n in range(count))
    return f"define i32 @f(i32 %v0) {{\nbig:\n{steps}  ret i32 %v{count}\n}}"


def test_each_stage_shows_its_own_work():
    assert {"mul", "getelementptr", "zext"} <= ops("built")
    assert {"shl", "getelementptr"} <= ops("combined") and "mul" not in ops("combined")
    assert {"shl", "fmul"} <= ops("legalized") and not {"getelementptr", "zext"} & ops("legalized")
    assert {"v_fma_f32", "branch_lanes"} <= ops("selected") and "v_cmpx_lt_u32" not in ops("selected")
    assert {"v_fma_f32", "v_cmpx_lt_u32"} <= ops("scheduled") and "branch_lanes" not in ops("scheduled")


@pytest.mark.parametrize("case", ["clang/saxpy", "clang/mandelbrot", "clang/sgemm_tiled", "ir/irreducible"])
@pytest.mark.parametrize("stage", views.STAGES)
def test_only_phis_close_cycles(case, stage):
    ir = next((CORPUS / case).glob("*.ll")).read_text()
    graph = views.dag(ir, "gfx1200", stage=stage, retarget=True).to_networkx()
    forward = [(source, user) for source, user, kind in graph.edges(data="kind") if kind != "phi"]
    assert forward and all(source < user for source, user in forward)
    assert not networkx.is_directed_acyclic_graph(graph)


def test_nodes_carry_names_levels_and_chains():
    graph = views.dag(SAXPY, "gfx1100", stage="built").to_networkx()
    by_name = {node["name"]: number for number, node in graph.nodes(data=True)}
    assert graph.nodes[by_name["%xi"]]["divergent"] and not graph.nodes[by_name["%s"]]["divergent"]
    assert graph.nodes[by_name["%xi"]]["line"] == 17
    edges = {(graph.nodes[source]["name"], kind) for source, _, kind in graph.in_edges(by_name["line 21"], data="kind")}
    assert edges == {("%py", "data"), ("%sum", "data"), ("%s", "chain"), ("%xi", "chain"), ("%yi", "chain")}


def test_block_and_around_narrow_the_view():
    dag = views.dag(SAXPY, "gfx1100", stage="built")
    assert {vertex.block for vertex in dag.block("body").vertices} == {"%body"}
    assert {vertex.name for vertex in dag.around("%product", 1).vertices} == {"%a", "%xi", "%product", "%sum"}
    with pytest.raises(DagiselError, match="%entry, %body"):
        dag.block("nowhere")


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_the_extension_chooses_the_format(capsys, tmp_path, suffix, start):
    tool("dot")
    assert run(capsys, "dag", TUTORIAL, "-mcpu=gfx1100", "-o", tmp_path / f"out.{suffix}")[0] == 0
    assert (tmp_path / f"out.{suffix}").read_bytes().startswith(start)


def test_without_the_dot_program(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, dot, _ = run(capsys, "dag", TUTORIAL, "-mcpu=gfx1100")
    assert status == 0 and dot.startswith("digraph") and "style=dashed" in dot and "chain</font>" in dot
    status, _, error = run(capsys, "dag", TUTORIAL, "-mcpu=gfx1100", "-o", tmp_path / "out.svg")
    assert status == 1 and "apt install graphviz" in error and not (tmp_path / "out.svg").exists()
    assert "fmul" in views.dag(SAXPY, "gfx1100")._repr_mimebundle_()["text/html"]
    assert "v_lshl_add_u32" in views.page(SAXPY, "gfx1100")


def test_a_notebook_gets_a_picture():
    tool("dot")
    assert "<svg" in views.dag(SAXPY, "gfx1100")._repr_mimebundle_()["image/svg+xml"]


def test_a_large_block_points_to_around():
    dag = views.dag(long_block(500), "gfx1100")
    with pytest.raises(DagiselError, match=r"block %big has 50\d nodes.*--around"):
        dag.render("svg")
    assert len(dag.around("%v250").vertices) == 5


@pytest.mark.parametrize("stage", ["built", "scheduled"])
def test_names_stay_text_in_svg(stage):
    tool("dot")
    svg = ElementTree.fromstring(views.dag(AWKWARD, "gfx1100", stage=stage).render("svg"))
    text = "\n".join(element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")).replace("\xa0", " ")
    for name in (r'@"k\"<b>{\012"', r'%"</script><i>\5CN"', '%"p|&amp;"', r'%"raw\0Aline"'):
        assert name in text


def test_an_awkward_name_can_be_asked_for():
    assert "each lane its own" in views.explain(AWKWARD, "gfx1100", r'%"<img src=x>\22{}\0A"')
    assert views.dag(AWKWARD, "gfx1100", function='k"<b>{\n').block(r"</script><i>\N").vertices


def test_one_function_is_shown_though_another_fails():
    assert "volatile" in views.dag(TWO_KERNELS, "gfx1100", function="second").to_text()
    with pytest.raises(DagiselError, match="--function: @first, @second"):
        views.dag(TWO_KERNELS, "gfx1100")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dag", "--function", "nope"], "defines @saxpy"),
        (["dag", "--around", "%nope"], "no value %nope"),
        (["explain", "--line", "10"], "no instruction that starts on line 10"),
    ],
)
def test_bad_requests(capsys, words, message):
    status, output, error = run(capsys, words[0], TUTORIAL, "-mcpu=gfx1100", *words[1:])
    assert (status, output) == (1, "") and message in error


@pytest.mark.parametrize(
    "words",
    [["dag", "-o", "x.jpg"], ["explain"], ["diff"], ["pressure", "-o", "x.png"], ["compile", "-stop-after=nope"]],
)
def test_wrong_usage(capsys, words):
    with pytest.raises(SystemExit) as stop:
        run(capsys, words[0], TUTORIAL, "-mcpu=gfx1100", *words[1:])
    assert stop.value.code == 2


@pytest.mark.parametrize("case", ["mandelbrot", "call_fractions", "spill_sgprs"])
def test_printing_after_every_pass_changes_nothing(capsys, case):
    path = CORPUS / "clang" / case / "gfx1100.ll"
    status, assembly, dumps = run(capsys, "compile", path, "-print-after-all")
    assert (status, assembly) == (0, dagisel.compile(path.read_text()).asm)
    assert set(re.findall(r"after (\S+) \*\*\*", dumps)) == {step.name for step in PASSES}


@pytest.mark.parametrize(
    ("stop", "line"),
    [
        ("analyze", r"%i = add i32 %first, %lane  ; divergent"),
        ("combined", r"t\d+: i32 = shl t\d+, 8"),
        ("build", r"t\d+: i32 = mul t\d+, 256"),
        ("legalize", r"= load .*; %s .*scalar"),
        ("select", r"%v\d+ = v_fma_f32 "),
        ("waits", r"s_waitcnt vmcnt"),
    ],
)
def test_stop_after(capsys, stop, line):
    status, text, _ = run(capsys, "compile", TUTORIAL, "-mcpu=gfx1100", f"-stop-after={stop}")
    assert status == 0 and re.search(line, text) and ".amdhsa" not in text


def test_stop_after_a_pass_that_is_off(capsys):
    assert "%i = add" in run(capsys, "compile", TUTORIAL, "-mcpu=gfx1100", "-O0", "-stop-after=promote-allocas")[1]


def test_the_control_flow_graph(capsys):
    path = CORPUS / "clang/mandelbrot/gfx1100.ll"
    options = ["dag", path, "--cfg", "--function", "mandelbrot"]
    status, text, _ = run(capsys, *options, "--format", "text")
    assert status == 0 and all(
        words in text for words in ("a loop's header", "divergent branch on %", "other lanes wait at")
    )
    assert "%entry -> %body, %done (parks lanes)\n" in views.cfg(SAXPY, "gfx1100").to_text()
    assert "parks" not in views.cfg(SAXPY.replace("icmp ult i32 %i,", "icmp ult i32 %first,"), "gfx1100").to_text()
    tool("dot")
    assert "loop %" in run(capsys, *options, "--format", "svg")[1] and views.cfg(AWKWARD, "gfx1100").render("svg")


def test_views_load_only_when_used():
    script = "import sys, dagisel; assert 'dagisel.views' not in sys.modules; print(dagisel.views.STAGES[0])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=TUTORIAL.parent.parent)
    assert done.stdout == "built\n", done.stderr
