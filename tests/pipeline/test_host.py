"""Compiling beside the host's threads and forks."""

import gc
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

import dagisel
from dagisel.compilation import Compilation
from dagisel.options import Options

IR = "define amdgpu_kernel void @k() { ret void }"


class Gate:
    """Stops the first thread that calls it, until it is opened."""

    def __init__(self):
        self.reached, self.opened = Event(), Event()

    def __call__(self, *_):
        if not self.reached.is_set():
            self.reached.set()
            assert self.opened.wait(60)


@contextmanager
def stopped_at(gate, work):
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        try:
            assert gate.reached.wait(60)
            yield
        finally:
            gate.opened.set()
            done.result()


def compiling():
    gate = Gate()
    return stopped_at(gate, lambda: Compilation(IR, "k.ll", Options("gfx1100")).run(observe=gate))


def holds_in_a_fork(condition):
    if (pid := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(15)
            os._exit(0 if condition() else 1)
        finally:
            os._exit(2)
    return os.waitpid(pid, 0)[1] == 0


@pytest.fixture(autouse=True)
def collector():
    yield
    gc.enable()


def test_a_fork_beside_a_compiling_thread_collects_garbage():
    with compiling():
        assert holds_in_a_fork(lambda: gc.isenabled() and dagisel.compile(IR, "gfx1100").asm and gc.isenabled())
    assert gc.isenabled()


def test_a_collector_that_the_host_turned_off_stays_off():
    gc.disable()
    with compiling():
        assert holds_in_a_fork(lambda: not gc.isenabled())
    assert not gc.isenabled()


def test_a_thread_that_starts_as_another_ends_leaves_the_collector_on(monkeypatch):
    gate, is_enabled = Gate(), gc.isenabled
    first = compiling()
    first.__enter__()
    monkeypatch.setattr(gc, "isenabled", lambda: (is_enabled(), gate())[0])
    with stopped_at(gate, lambda: dagisel.compile(IR, "gfx1100")):
        first.__exit__(None, None, None)
    assert is_enabled()


def test_overlapping_threads_do_not_keep_the_collector_off():
    first = compiling()
    first.__enter__()
    with compiling():
        first.__exit__(None, None, None)
        assert gc.isenabled()


@pytest.mark.parametrize(
    ("form", "writer"),
    [("asm", "assembly.print_assembly"), ("object", "elf.write_object"), ("hsaco", "elf.write_code_object")],
)
def test_a_fork_beside_a_thread_that_writes_code_can_write_its_own(monkeypatch, form, writer):
    gate, result = Gate(), dagisel.compile(IR, "gfx1100")
    monkeypatch.setattr(f"dagisel.emit.{writer}", lambda _: gate() or ["code"])
    with stopped_at(gate, lambda: getattr(result, form)):
        assert holds_in_a_fork(lambda: getattr(dagisel.compile(IR, "gfx1100"), form) == ["code"])
    assert getattr(result, form) is getattr(result, form)


FORK_DURING_IMPORT = """
import dagisel, os, signal, sys, threading, time
importing = threading.Event()
def linger(event, details):
    if event == "exec" and getattr(details[0], "co_filename", "").endswith(sys.argv[2]) and not importing.is_set():
        importing.set()
        time.sleep(0.2)
def work():
    return dagisel.compile(sys.argv[1], "gfx1100").object
sys.addaudithook(linger)
threading.Thread(target=work).start()
assert importing.wait(60)
if os.fork() == 0:
    signal.alarm(15)
    os._exit(not work())
assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("file", ["dagisel/pipeline.py", "dagisel/emit/elf.py"])
def test_a_fork_beside_the_first_call_can_compile(file):
    assert subprocess.run([sys.executable, "-P", "-c", FORK_DURING_IMPORT, IR, file]).returncode == 0
