"""Imports point one way, and compiling loads no library that it does not need."""

import ast
import subprocess
import sys

from oracles import ROOT

# A module may import from its own row and from those above it. A file that is named stands apart from its folder.
LAYERS = [
    "version errors options tables host",
    "ir",
    "target isa",
    "rules mir emit loader",
    "analysis",
    "prepare",
    "opt",
    "dag",
    "legalize",
    "lower inline_asm.lower",
    "select inline_asm.select",
    "passes inline_asm",
    "sim check verify.passes verify.ir verify.dag verify.blocks verify.machine verify.allocation verify.fault",
    "pipeline packages",
    "compilation",
    "api verify prove",
    "views integrations __init__",
    "cli testing",
    "start __main__",
]
RANK = {name: rank for rank, row in enumerate(LAYERS) for name in row.split()}
# The simulator and the checker judge the compiler, so they share only the tables and the file formats with it.
OPEN_TO_JUDGES = {"version", "errors", "tables", "target", "isa", "loader", "emit"}


def part_of(names):
    return ".".join(names[:2]) if ".".join(names[:2]) in RANK else names[0]


def imports(text):
    """The parts of the package that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for package, *rest in [(prefix + alias.name).split(".") for alias in node.names]:
                if package == "dagisel" and rest:
                    yield part_of(rest)


FOUND = [
    (str(path.relative_to(ROOT)), part_of(path.relative_to(ROOT / "dagisel").with_suffix("").parts), used)
    for path in sorted((ROOT / "dagisel").rglob("*.py"))
    for used in imports(path.read_text())
]


def test_an_import_inside_a_function_is_seen():
    assert list(imports("def late():\n    from dagisel.views.graph import Graph")) == ["views"]


def test_imports_point_one_way():
    assert [(file, used) for file, part, used in FOUND if RANK[used] > RANK[part]] == []


def test_machine_passes_know_nothing_of_the_dag():
    found = [(file, used) for file, part, used in FOUND if part in ("mir", "passes")]
    assert found and [(file, used) for file, used in found if RANK["prepare"] <= RANK[used] <= RANK["select"]] == []


def test_the_simulator_and_the_checker_know_nothing_of_the_compiler():
    found = [(file, used) for file, part, used in FOUND if part in ("sim", "check") and used != part]
    assert found and not [(file, used) for file, used in found if used not in OPEN_TO_JUDGES]


def test_compile_loads_no_heavy_library(tmp_path):
    script = "import sys; from dagisel.cli.main import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    words = [
        "compile",
        ROOT / "examples/vector_add/kernel.ll",
        "-mcpu=gfx1100",
        "-filetype=hsaco",
        "-o",
        tmp_path / "k",
    ]
    loaded = set(subprocess.check_output([sys.executable, "-c", script, *words], text=True).split())
    assert "dagisel.pipeline" in loaded and not loaded & {
        "llvmlite.binding",
        "numpy",
        "networkx",
        "graphviz",
        "tqdm",
        "pytest",
        "z3",
    }
