"""The code-quality benchmark. llc plays both parts, so that the ratios are known."""

import shutil
import sys
from importlib import import_module
from types import SimpleNamespace

import pytest
from llc_code import assemble, link, llc_object
from oracles import CORPUS, run_tool

import dagisel

SAXPY = CORPUS / "clang" / "saxpy"
LEVEL = "1.000 1.00 1.00"


@pytest.fixture
def quality(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", [str(CORPUS.parents[1] / "tools"), *sys.path])
    return import_module("quality")


@pytest.fixture
def run(quality, monkeypatch, capsys):
    """Runs the tool with a stand-in for the compiler. Returns the exit status, the tables' rows and the whole text."""

    def run(*words, compiler=lambda ir, chip: llc_object(ir, chip)):
        def compile(ir, mcpu, **_):
            return SimpleNamespace(hsaco=link(compiler(ir, mcpu)) if ir else b"")

        monkeypatch.setattr(dagisel, "compile", compile)
        monkeypatch.setattr(quality, "fingerprint", lambda: repr(compiler.__code__))
        status = quality.main([*map(str, words), "-mcpu=gfx1100", "--markdown"])
        text = capsys.readouterr().out
        rows = [line.strip("| ").split(" | ") for line in text.splitlines() if line[:1] == "|"]
        return status, {row[0]: dict(zip(quality.MEASURES, row[1:], strict=True)) for row in rows}, text

    return run


def edited_assembly(ir, chip, edit):
    return assemble(edit(run_tool("llc-22", f"-mcpu={chip}", input=ir).decode()), chip)


def test_llc_is_level_with_itself_and_worse_unoptimized(quality, run, monkeypatch):
    monkeypatch.setattr(quality, "check_code", lambda _: [])  # llc's pairs draw warnings
    status, rows, _ = run("--only", "saxpy", "--only", "linear_f16")
    assert status == 0
    assert [rows["all (2)"][measure] for measure in ("latency", "throughput", "executed", "static")] == [LEVEL] * 4
    assert {"clang/ (1)", "triton/ (1)", "over 500 (1)"} <= rows.keys()
    _, rows, text = run(SAXPY, compiler=lambda ir, chip: llc_object(ir, chip, "-O0"))
    assert all(float(rows["all (1)"][measure].split()[0]) > 1.2 for measure in ("latency", "executed", "static"))
    assert "scratch bytes: 1 of 1" in text


def test_statistics_are_the_geometric_mean_the_median_and_the_worst(quality):
    rows = [quality.Row("", True, {"static": n, "occupancy": n}, {"static": 2, "occupancy": 2}) for n in (1, 2, 32)]
    assert quality.statistics(rows, "static") == "2.000 1.00 16.00"
    assert quality.statistics(rows, "occupancy") == "2.000 1.00 0.50"


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: text.replace("global_store", "; global_store"), "wrong result"),
        (lambda text: text.replace("s_waitcnt vmcnt", "; s_waitcnt vmcnt"), "check: "),
        (lambda text: 1 // 0, "ZeroDivisionError"),
    ],
)
def test_a_planted_fault_fails_the_run(run, edit, said):
    status, rows, text = run(SAXPY, compiler=lambda ir, chip: edited_assembly(ir, chip, edit))
    assert status == 1 and said in text and "clean: 0 of 1" in text and "all (1)" not in rows


def test_unoptimized_ir_is_listed_but_not_counted(run):
    _, rows, _ = run("--table", "--only", "saxpy", "--only", "reduce_tree", "--only", "raw_max_pool")
    assert {"all (1)", "clang/reduce_tree (unoptimized)", "tinygrad/raw_max_pool (unoptimized)"} <= rows.keys()


def test_only_what_changed_is_simulated_again(quality, run, monkeypatch, tmp_path):
    folder = shutil.copytree(SAXPY, tmp_path / "group" / "saxpy")
    measure, calls = quality.performance.measure, []
    monkeypatch.setattr(quality.performance, "measure", lambda *args: calls.append(args) or measure(*args))

    def simulations(**keywords):
        calls.clear()
        assert run(folder, **keywords)[0] == 0
        return len(calls)

    assert [simulations(), simulations()] == [1, 0]
    assert simulations(compiler=lambda ir, chip: llc_object(ir, chip, "-O2")) == 0
    assert simulations(compiler=lambda ir, chip: llc_object(ir, chip, "-O0")) == 1
    (folder / "case.json").write_text((SAXPY / "case.json").read_text() + "\n")
    assert simulations() == 1
    monkeypatch.setattr(quality, "SIMULATOR", quality.SIMULATOR[1:])
    assert simulations() == 1


def test_options_reach_the_compiler(quality, capsys):
    def output(*words):
        assert quality.main([str(SAXPY), "-mcpu=gfx1100", *words]) == 0
        return capsys.readouterr().out

    assert output() != output("-O0")
    with pytest.raises(SystemExit):
        output("--disable", "no-such-pass")


def test_the_cache_watches_files_that_exist(quality):
    assert all(any(quality.ROOT.glob(pattern)) for pattern in quality.SIMULATOR + quality.CHECKER)
