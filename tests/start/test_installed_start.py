"""An install starts with work done ahead, and behaves as a checkout does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from oracles import ROOT

import dagisel

KERNEL = ROOT / "examples/vector_add/kernel.ll"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the package in it, laid out as setup.py does. Under tools/check_compiled, it is compiled."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "dagisel", folder / "dagisel", ignore=shutil.ignore_patterns("*.marshal"))
    for name in ("targets", "intrinsics"):
        shutil.copytree(ROOT / name, folder / "dagisel" / name)
    for library in ROOT.glob("dagisel__mypyc.*"):
        shutil.copy(library, folder)
    python(folder, "-m", "dagisel.start.ahead", folder / "dagisel", check=True)
    return folder


def python(site, *words, **how):
    env = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run([sys.executable, "-P", *words], env=env, capture_output=True, **how)


def command(site, *words, then=""):
    """Runs the program. `then` is an expression that it prints last, on standard error."""
    script = f"import atexit, os, sys; atexit.register(lambda: os.write(2, repr({then}).encode()))\n" * bool(then)
    return python(site, "-c", script + "from dagisel.start import run; run()", *words)


@pytest.mark.parametrize(("filetype", "form"), [("asm", "asm"), ("obj", "object"), ("hsaco", "hsaco")])
def test_a_compile_loads_nothing_slow_and_reads_no_rule_file(site, filetype, form):
    before = set(python(site, "-c", "import sys; print(*sys.modules)", text=True).stdout.split())
    seen = "([*sys.modules], [*sys.modules['dagisel.tables'].WORK])"
    done = command(site, "compile", KERNEL, "-mcpu=gfx1100", f"-filetype={filetype}", then=seen)
    expected = getattr(dagisel.compile(KERNEL.read_text(), "gfx1100"), form)
    assert done.stdout == (expected.encode() if form == "asm" else expected)
    modules, work = eval(done.stderr)
    slow = {"argparse", "dataclasses", "numpy", "pathlib", "subprocess"}
    assert slow & set(modules) <= before or sys.platform != "linux"
    assert [key for key in work if not key.startswith("targets/")] == []


@pytest.mark.parametrize("flags", [["--stats"], ["-verify-machineinstrs", "-print-after=select"], ["--optimize"]])
def test_an_install_gives_what_a_checkout_gives(site, flags):
    words = ["compile", ROOT / "examples/tutorial.ll", "-mcpu=gfx1200", *flags]
    installed, checkout = command(site, *words), command(ROOT, *words)
    assert (installed.returncode, installed.stdout, installed.stderr) == (0, checkout.stdout, checkout.stderr)


def test_an_edit_to_an_installed_table_takes_effect(site, tmp_path):
    copy = Path(shutil.copytree(site, tmp_path / "site"))
    rules = copy / "dagisel/targets/select.rules"
    rules.write_text("add_by_fma: (fadd:f32 x y) => (v_fma_f32 x 1.0 y)\n" + rules.read_text())
    os.utime(rules, (0, rules.stat().st_mtime + 10))
    assert b"v_fma" in command(copy, "compile", KERNEL, "-mcpu=gfx1100").stdout


@pytest.mark.parametrize("bad", [b"BC\xc0\xde" + bytes(40), b"@a = global " + b"[1 x " * 200_000])
def test_an_early_parser_that_fails_is_an_error_message(site, tmp_path, bad):
    (tmp_path / "bad.ll").write_bytes(bad)
    done = command(site, "compile", tmp_path / "bad.ll", "-mcpu=gfx1100")
    assert done.returncode == 1 and done.stderr.count(b"\n") == 1 and b"bad.ll: error:" in done.stderr
