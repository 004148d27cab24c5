"""Imports point one way, and compiling loads no library that it does not need."""

import ast
import subprocess
import sys

from oracles import ROOT

# As it loads, a module may import from its own row and from those above it.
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
    "lower",
    "select",
    "passes inline_asm",
    "sim check",
    "pipeline",
    "api verify",
    "views integrations __init__",
    "cli",
    "testing __main__",
]
RANK = {name: rank for rank, row in enumerate(LAYERS) for name in row.split()}
# The simulator and the checker judge the compiler, so they share only the tables and the file formats with it.
OPEN_TO_JUDGES = {"version", "errors", "tables", "target", "isa", "loader", "emit"}


def imports(deferred):
    """Triples of a file, its part of the package, and a part that it imports; with `deferred`, in functions too."""
    for path in sorted((ROOT / "dagisel").rglob("*.py")):
        tree = ast.parse(path.read_text())
        file = path.relative_to(ROOT)
        for node in ast.walk(tree) if deferred else tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for package, *rest in [(prefix + alias.name).split(".") for alias in node.names]:
                    if package == "dagisel" and rest:
                        yield str(file), file.parts[1].removesuffix(".py"), rest[0]


def test_imports_point_one_way():
    found = list(imports(deferred=False))
    assert found and not [(file, used) for file, part, used in found if RANK[used] > RANK[part]]


def test_the_simulator_and_the_checker_know_nothing_of_the_compiler():
    found = [(file, used) for file, part, used in imports(deferred=True) if part in ("sim", "check") and used != part]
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
    }
