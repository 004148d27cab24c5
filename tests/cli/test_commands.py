"""The dagisel command."""

import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from oracles import ROOT

import dagisel
from dagisel.cli.main import COMMANDS, main

EXAMPLE = ROOT / "examples" / "vector_add"
KERNEL = EXAMPLE / "kernel.ll"
DAGISEL = [sys.executable, "-m", "dagisel"]


@pytest.fixture
def cli(capsys):
    """Runs a command, and returns its exit status, standard output and standard error."""

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return run


def compiled(chip="gfx1100", **options):
    return dagisel.compile(KERNEL.read_text(), chip, **options)


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("-mcpu=gfx1100", {}),
        ("--mcpu gfx1100 -o - --filetype=asm -O3", {}),
        ("-mcpu gfx1100 -O0", {"opt_level": 0}),
        ("-mcpu=gfx1100 --O0", {"opt_level": 0}),
        ("-mcpu=gfx1100 -O=0", {"opt_level": 0}),
        (
            "-mcpu=gfx1100 -mattr=+wavefrontsize64 --mattr=-wavefrontsize32,+cumode",
            {"mattr": "+wavefrontsize64,+cumode"},
        ),
        ("-mcpu=gfx1100 -mtriple=amdgcn-amd-amdpal", {"mtriple": "amdgcn-amd-amdpal"}),
        ("-mcpu=gfx1100 -verify-machineinstrs -max-vgprs=24 --max-sgprs 40", {"max_vgprs": 24, "max_sgprs": 40}),
        ("-mcpu=gfx1100 --disable schedule -disable=skips,combine", {"disable": ["schedule", "skips", "combine"]}),
    ],
)
def test_llcs_spellings(cli, words, options):
    assert cli("compile", KERNEL, *words.split()) == (0, compiled(**options).asm, "")


@pytest.mark.parametrize("words", [["-"], []])
def test_standard_input(cli, monkeypatch, words):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(KERNEL.read_bytes())))
    assert cli("compile", *words, "-mcpu=gfx1200") == (0, compiled("gfx1200").asm, "")


def test_file_types(cli, tmp_path):
    source, output = shutil.copy(KERNEL, tmp_path / "my kernel.ll"), tmp_path / "my output"
    assert cli("compile", source, "-mcpu=gfx1100", "-filetype=null", "-o", output) == (0, "", "")
    assert not output.exists()
    for filetype, expected in (("obj", compiled().object), ("hsaco", compiled().hsaco)):
        assert cli("compile", "-mcpu=gfx1100", source, f"-filetype={filetype}", "-o", output) == (0, "", "")
        assert output.read_bytes() == expected


def test_a_rule_file_takes_effect(cli, tmp_path):
    (tmp_path / "my.rules").write_text("add_by_fma: (fadd:f32 x y) => (v_fma_f32 x 1.0 y)\n")
    status, output, _ = cli("compile", KERNEL, "-mcpu=gfx1100", "--rules", tmp_path / "my.rules")
    assert status == 0 and "v_fma" in output and "v_add_f32" not in output


def test_a_misspelled_name_to_disable_is_refused(cli):
    status, output, errors = cli("compile", KERNEL, "-mcpu=gfx1100", "--disable=shedule")
    assert (status, output) == (1, "") and "shedule" in errors and "schedule" in errors


def test_reports_go_to_standard_error_and_change_nothing(cli):
    status, output, errors = cli("compile", KERNEL, "-mcpu=gfx1100", "--stats", "-time-passes")
    assert (status, output) == (0, compiled().asm)
    assert f"{compiled().kernels['vector_add'].vgprs} VGPRs" in errors and "3 VMEM" in errors
    assert {"read", "select", "emit", "total"} <= {line.split()[0] for line in errors.splitlines()}


def test_a_failure_leaves_the_output_as_it_was(cli, tmp_path):
    bad, output = tmp_path / "bad.ll", tmp_path / "out.s"
    bad.write_text("\ndefine oops")
    output.write_text("before")
    assert cli("compile", bad, "-mcpu=gfx1100", "-o", output) == (1, "", f"{bad}:2: error: expected type\n")
    assert output.read_text() == "before" and len(list(tmp_path.iterdir())) == 2


def test_an_interrupted_write_leaves_the_output_as_it_was(cli, tmp_path, monkeypatch):
    def interrupt(draft, mode):
        assert Path(draft).read_text() == compiled().asm
        raise KeyboardInterrupt

    (tmp_path / "out.s").write_text("before")
    monkeypatch.setattr(os, "chmod", interrupt)
    assert cli("compile", KERNEL, "-mcpu=gfx1100", "-o", tmp_path / "out.s") == (130, "", "")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_replacing_keeps_a_link_and_the_mode(cli, tmp_path):
    real, link = tmp_path / "real.s", tmp_path / "link.s"
    real.touch(0o600)
    link.symlink_to(real)
    assert cli("compile", KERNEL, "-mcpu=gfx1100", "-o", link)[0] == 0
    assert link.is_symlink() and real.read_text() == compiled().asm and real.stat().st_mode & 0o777 == 0o600


def test_a_named_pipe_is_written_not_replaced(cli, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert cli("compile", KERNEL, "-mcpu=gfx1100", "-o", tmp_path / "pipe")[0] == 0
        assert reader.read() == compiled().asm


def test_unreadable_input_and_unwritable_output(cli, tmp_path):
    missing = tmp_path / "no" / "such"
    assert cli("compile", missing) == (1, "", f"{missing}: error: No such file or directory\n")
    assert cli("compile", tmp_path) == (1, "", f"{tmp_path}: error: Is a directory\n")
    for output in (missing, tmp_path):
        status, _, errors = cli("compile", KERNEL, "-mcpu=gfx1100", "-o", output)
        assert status == 1 and errors.startswith(f"{output}: error: cannot be written")


@pytest.mark.parametrize(
    "words",
    ["", "frobnicate", "compile a.ll b.ll", "compile -O7", "compile -filetype=exe", "compile -j0", "compile --nope",
     "compile a.ll -o a.s --output-dir d", "compile --output-dir d", "run"],
)  # fmt: skip
def test_wrong_usage(cli, words):
    status, output, errors = cli(*words.split())
    assert (status, output) == (2, "") and "usage: dagisel" in errors


def test_version_and_help(cli):
    build = "compiled with mypyc" if "dagisel__mypyc" in sys.modules else "plain Python"
    assert cli("--version") == (0, f"dagisel {dagisel.__version__} ({build})\n", "")
    status, output, _ = cli("--help")
    assert status == 0 and "examples:" in output
    for name in COMMANDS:
        assert name in output and cli(name, "--help")[1].startswith(f"usage: dagisel {name}")


@pytest.mark.parametrize("jobs", [1, 2])
def test_many_files_keep_their_folders_and_survive_a_bad_one(cli, tmp_path, jobs):
    sources = [tmp_path / "in" / name for name in ("a/k.ll", "bad.ll", "b/c/k.ll")]
    for source in sources:
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text("oops" if source.stem == "bad" else KERNEL.read_text())
    out = tmp_path / "out"
    status, _, errors = cli("compile", *sources, "-mcpu=gfx1100", "-filetype=obj", "--output-dir", out, f"-j{jobs}")
    assert (status, errors) == (1, f"{sources[1]}:1: error: expected top-level entity\n1 of 3 files failed\n")
    written = {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert written == dict.fromkeys(["a/k.o", "b/c/k.o"], compiled().object)


def test_two_inputs_may_not_share_an_output(cli, tmp_path):
    status, _, errors = cli("compile", tmp_path / "k.ll", tmp_path / "k.bc", "--output-dir", tmp_path)
    assert status == 1 and "would both be written" in errors


def test_a_terminal_gets_a_progress_bar_and_no_binary(tmp_path):
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [*DAGISEL, "compile", "-mcpu=gfx1100", "-filetype=obj", KERNEL]
    assert subprocess.run(command, stdout=theirs, stderr=subprocess.DEVNULL).returncode == 2
    subprocess.run([*command, shutil.copy(KERNEL, tmp_path), "--output-dir", tmp_path], stderr=theirs, check=True)
    assert b"0/2" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*DAGISEL, "compile", KERNEL, "-mcpu=gfx1100"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_ends_quietly(tmp_path, jobs):
    slow = tmp_path / "slow.ll"
    os.mkfifo(slow)
    command = [*DAGISEL, "compile", slow, KERNEL, "-mcpu=gfx1100", "-filetype=null", f"-j{jobs}"]

    def as_from_a_terminal():
        os.setsid()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=as_from_a_terminal) as process:
        with contextlib.closing(slow.open("w")):  # opens once the compiler is reading
            os.killpg(process.pid, signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1200"])
def test_the_example_runs_checks_and_disassembles(cli, tmp_path, chip):
    assert "outputs match" in cli("run", EXAMPLE, f"-mcpu={chip}")[1]
    assert cli("compile", KERNEL, f"-mcpu={chip}", "-filetype=hsaco", "-o", tmp_path / "k")[0] == 0
    assert cli("check", tmp_path / "k") == (0, f"{tmp_path / 'k'}: 0 errors, 0 warnings\n", "")
    assert "v_add_f32" in cli("disassemble", tmp_path / "k")[1]
    (tmp_path / "k").write_bytes((tmp_path / "k").read_bytes()[:500])
    status, _, errors = cli("check", tmp_path / "k")
    assert status == 1 and errors.count("\n") == 1
