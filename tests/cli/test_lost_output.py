"""Output arrives whole where it was sent, or the command fails; and no input is written over."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from oracles import ROOT

import dagisel
from dagisel.cli.main import main

EXAMPLE = ROOT / "examples" / "vector_add"
KERNEL = EXAMPLE / "kernel.ll"
CHIP = "-mcpu=gfx1100"
COMPILE = ["compile", KERNEL, CHIP]
WRITERS = [
    COMPILE,
    [*COMPILE, "-stop-after=select"],
    ["dag", KERNEL, CHIP],
    ["explain", KERNEL, CHIP, "%sum"],
    ["diff", KERNEL, "-mcpu=gfx1100,gfx1200"],
    ["disassemble", KERNEL, CHIP],
    ["check", KERNEL, CHIP],
    ["run", EXAMPLE, CHIP],
    ["rules"],
    ["--help"],
]


def command(words, **how):
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | how
    return subprocess.run([sys.executable, "-P", "-m", "dagisel", *words], **how)


def status_of(*words):
    try:
        return main([str(word) for word in words])
    except SystemExit as stop:
        return stop.code


def with_room_for_ten_bytes():
    return {
        "env": os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
    }


@pytest.fixture(scope="module")
def assembly():
    return dagisel.compile(KERNEL.read_text(), "gfx1100").asm.encode()


@pytest.mark.parametrize("words", WRITERS, ids=lambda words: words[0])
def test_a_short_write_is_an_error(tmp_path, words):
    with open(tmp_path / "out", "wb") as output:
        done = command(words, stdout=output, **with_room_for_ten_bytes())
    assert (done.returncode, done.stderr) == (1, b"error: File too large\n")


def test_a_short_write_of_a_report_is_an_error(tmp_path):
    with open(tmp_path / "out", "wb") as output:
        assert command([*COMPILE, "--stats"], stderr=output, **with_room_for_ten_bytes()).returncode == 1


@pytest.mark.parametrize("words", [COMPILE, [*COMPILE, "-o", "/dev/stdout"], ["check", KERNEL, CHIP], ["--version"]])
def test_closed_standard_output_is_an_error(words):
    done = command(words, preexec_fn=lambda: os.close(1))
    assert done.returncode == 1 and done.stderr.endswith(b"Bad file descriptor\n") and done.stderr.count(b"\n") == 1


def test_closed_standard_input_is_an_error():
    done = command(["compile", CHIP], preexec_fn=lambda: os.close(0))
    assert (done.returncode, done.stderr) == (1, b"-: error: Bad file descriptor\n")


def test_streams_that_are_not_needed_may_be_closed(tmp_path, assembly):
    words = [*COMPILE, shutil.copy(KERNEL, tmp_path), "-j2", "--stats", "--output-dir", tmp_path / "out"]
    assert command(words, preexec_fn=lambda: os.closerange(0, 3)).returncode == 0
    assert [path.read_bytes() for path in tmp_path.rglob("*.s")] == [assembly] * 2


def test_a_message_for_closed_standard_error_stays_out_of_the_output():
    done = command(["dag", "absent.ll"], preexec_fn=lambda: os.close(2))
    assert (done.returncode, done.stdout) == (1, b"")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/{fd}", "/proc/self/fd/1", "/proc/{pid}/fd/{fd}", "link"])
def test_an_open_file_is_written_and_not_replaced(tmp_path, assembly, name):
    (tmp_path / "link").symlink_to("/dev/stdout")
    with open(tmp_path / "out", "wb", buffering=0) as output:
        output.write(b"before\n")
        name = name.format(fd=output.fileno(), pid=os.getpid())
        done = command([*COMPILE, "-o", name], stdout=output, pass_fds=[output.fileno()], cwd=tmp_path)
    assert (done.returncode, (tmp_path / "out").read_bytes()) == (0, b"before\n" + assembly)


@pytest.mark.parametrize(
    "words",
    [
        "compile k.ll -o k.ll",
        "compile k.ll -o soft",
        "compile soft -o ./hard",
        "compile -o k.ll",
        "compile k.ll -stop-after=select -o k.ll",
        "compile k.ll --rules my.rules -o my.rules",
        "compile k.s --output-dir .",
        "dag k.ll --format text -o k.ll",
    ],
)
def test_an_input_is_never_the_output(tmp_path, monkeypatch, capsys, words):
    monkeypatch.chdir(tmp_path)
    shutil.copy(KERNEL, "k.ll")
    shutil.copy(KERNEL, "k.s")
    os.symlink("k.ll", "soft")
    os.link("k.ll", "hard")
    Path("my.rules").touch()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with open("k.ll") as standard_input:
        monkeypatch.setattr(sys, "stdin", standard_input)
        assert status_of(*words.split(), CHIP) == 1
    assert "would overwrite an input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_device_may_be_both_input_and_output():
    assert status_of("compile", os.devnull, CHIP, "-o", os.devnull) == 0


@pytest.mark.parametrize("name", ["compile", "dag"])
@pytest.mark.parametrize("option", ["-opt-bisect-limit=3", "-optimize-regalloc", "-out.dot", "-o3", "-hoist"])
def test_an_unknown_option_is_not_a_short_one_with_a_value(tmp_path, monkeypatch, capsys, name, option):
    monkeypatch.chdir(tmp_path)
    assert status_of(name, KERNEL, CHIP, option) == 2
    assert f"unrecognized arguments: {option}" in capsys.readouterr().err and not os.listdir()


def test_names_may_start_with_a_dash(tmp_path, monkeypatch, assembly):
    monkeypatch.chdir(tmp_path)
    shutil.copy(KERNEL, "-other.ll")
    assert status_of("compile", CHIP, "-o=-out.s", "--", "-other.ll") == 0
    assert Path("-out.s").read_bytes() == assembly
