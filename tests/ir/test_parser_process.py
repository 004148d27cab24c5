"""The life and death of LLVM's parser, and of the workers that start one."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import dagisel
from dagisel.ir import _llvm_process, llvm

IR = "define amdgpu_kernel void @k() { ret void }"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def kill_parsers(monkeypatch, number, times, has_started=True):
    """Signals the next parsers just as they are asked."""
    ask, remaining = llvm._Child.ask, iter(range(times, 0, -1))

    def ask_the_dead(child, *request):
        if next(remaining, 0):
            if has_started:
                ask(child, b"t", b"")
            child.process.send_signal(number)
            child.process.wait()
        return ask(child, *request)

    llvm.stop_children()
    monkeypatch.setattr(llvm._Child, "ask", ask_the_dead)


@pytest.mark.parametrize(
    ("number", "has_started"), [(signal.SIGKILL, True), (signal.SIGABRT, True), (signal.SIGTERM, False)]
)
def test_a_parser_that_is_killed_is_replaced(monkeypatch, number, has_started):
    kill_parsers(monkeypatch, number, 1, has_started)
    assert "s_endpgm" in dagisel.compile(IR, "gfx1100").asm


@pytest.mark.parametrize("ir", [IR, b"BC\xc0\xde"])
def test_the_input_is_not_blamed_for_parsers_that_are_killed(monkeypatch, ir):
    kill_parsers(monkeypatch, signal.SIGKILL, 2)
    with pytest.raises(dagisel.CompileError, match="killed from outside, by SIGKILL"):
        dagisel.compile(ir, "gfx1100")


@pytest.mark.parametrize(("number", "times"), [(signal.SIGSEGV, 2), (signal.SIGALRM, 1)])
def test_the_input_is_blamed_for_two_crashes_or_one_timeout(monkeypatch, number, times):
    kill_parsers(monkeypatch, number, times)
    with pytest.raises(dagisel.CompileError, match="parser crashes on this"):
        dagisel.compile(IR, "gfx1100")


def living():
    """The parent of each process that has not ended."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(path.parent.name)] = int(parent)
    return parents


def descendants(pid):
    return {found for child, parent in living().items() if parent == pid for found in (child, *descendants(child))}


def survivors(pids):
    """Those that do not end soon. They are killed."""
    deadline = time.monotonic() + 10
    while (left := pids & living().keys()) and time.monotonic() < deadline:
        time.sleep(0.02)
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    return left


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_workers_and_their_parsers_end_with_the_command(tmp_path, number):
    files = [tmp_path / name for name in ("a.ll", "b.ll", "slow.ll", "slower.ll")]
    for file in files[:2]:
        file.write_text(IR)
    for file in files[2:]:
        os.mkfifo(file)
    words = ["compile", *files, "-mcpu=gfx1100", "-filetype=null", "-j2"]
    # The pipes open once both workers are reading.
    with (
        subprocess.Popen([sys.executable, "-m", "dagisel", *words]) as process,
        open(files[2], "w"),
        open(files[3], "w"),
    ):
        started = descendants(process.pid)
        process.send_signal(number)
        assert process.wait() == -number and not survivors(started) and len(started) >= 3


def test_a_busy_parser_ends_with_its_input():
    busy = "import sys, time; from dagisel.ir import _llvm_process as p; p.print_module = lambda *_: time.sleep(60)"
    library = _llvm_process.find_library()
    command = [sys.executable, "-c", f"{busy}; p.serve(sys.argv[1])", library]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parser:
        assert parser.stdout.read(1) == b"+"
        parser.stdin.write(b"t" + bytes(8))
        parser.stdin.close()
        assert not survivors({parser.pid})


def test_a_fork_does_not_keep_its_parents_parser_alive():
    script = """
import dagisel, os, sys
dagisel.compile(sys.argv[1], "gfx1100")
if fork := os.fork():
    print(fork, flush=True)
sys.stdin.read()
"""
    with subprocess.Popen([sys.executable, "-c", script, IR], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        fork = int(host.stdout.readline())
        parsers = descendants(host.pid) - {fork}
        host.kill()
        assert parsers and not survivors(parsers) and fork in living()


@pytest.mark.parametrize("is_wheel", [True, False])
def test_on_windows_the_wheels_dlls_are_found_first(tmp_path, monkeypatch, is_wheel):
    class Loading(Exception):
        pass

    def load(_):
        raise Loading

    folders, needed = [], tmp_path / "llvmlite.libs"
    if is_wheel:
        needed.mkdir()
    with monkeypatch.context() as windows, pytest.raises(Loading):
        windows.setattr(sys, "platform", "win32")
        windows.setattr(os, "add_dll_directory", folders.append, raising=False)
        windows.setattr(ctypes, "CDLL", load)
        _llvm_process.serve(str(tmp_path / "llvmlite/binding/llvmlite.dll"))
    assert folders == [str(needed)] * is_wheel
