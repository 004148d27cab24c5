"""Has the LLVM in llvmlite parse, upgrade, verify and print a module.

Much bad IR makes LLVM abort or overflow its stack, so it runs in a child process, which is kept for the next module.
"""

import atexit
import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader, BufferedWriter
from typing import Any, Final

from dagisel.errors import CompileError, DagiselError
from dagisel.host import NO_FORK
from dagisel.ir import _llvm_process

BITCODE_MAGIC: Final = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
# The signals that LLVM's own faults and the child's time limit raise. Any other comes from outside.
_OWN_SIGNALS: Final = ("SIGABRT", "SIGALRM", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGTRAP")


class Invalid(Exception):
    """Holds the parser's or the verifier's report."""


class Crashed(Exception):
    """LLVM died, or ran out of time or memory."""


def _command() -> list[str]:
    library = _llvm_process.find_library()
    if not library:
        raise DagiselError("llvmlite is not installed")
    return _llvm_process.command(library)


class _Early:
    """As much of Popen as is needed for a child of `_llvm_process.start_early`."""

    def __init__(self, pid: int, requests: int, replies: int) -> None:
        self.pid = pid
        self.stdin, self.stdout = open(requests, "wb"), open(replies, "rb")  # noqa: SIM115
        self.returncode: int | None = None

    def kill(self) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, 9)

    def wait(self) -> int:
        if self.returncode is None:
            try:
                self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            except ChildProcessError:  # SIGCHLD is ignored
                self.returncode = 0
        return self.returncode


def _spawn() -> Any:
    from subprocess import DEVNULL, PIPE, Popen

    # In a session of its own, a Ctrl-C does not reach it. It ends when its input does.
    return Popen(_command(), stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True)


class _Child:
    def __init__(self, early: tuple[int, int, int] | None = None) -> None:
        with NO_FORK:  # Popen waits for a pipe to close, which a fork would hold open
            self.process: Any = _spawn() if early is None else _Early(*early)
            self.requests: BufferedWriter = self.process.stdin
            self.replies: BufferedReader = self.process.stdout
            _RUNNING.add(self)
        self.has_started = False

    def ask(self, kind: bytes, data: bytes, meanwhile: Callable[[], None] | None = None) -> tuple[bool, bytes] | None:
        """Whether the module is valid, and what LLVM printed; or None if the child has died."""
        if not self.has_started and not self.replies.read(1):
            return None
        self.has_started = True
        with suppress(BrokenPipeError):
            self.requests.write(kind + len(data).to_bytes(8, "big") + data)
            self.requests.flush()
        if meanwhile is not None:
            meanwhile()
        head = self.replies.read(9)
        size = int.from_bytes(head[1:], "big")
        printed = self.replies.read(size)
        if len(head) < 9 or len(printed) < size:
            return None
        return head[:1] == b"+", printed

    def fatal_signal(self) -> str:
        """Of a child that has died; empty if it exited."""
        with NO_FORK:
            from signal import Signals

        number: int = -self.process.wait()
        return {known.value: known.name for known in Signals}.get(number, f"signal {number}" * (number > 0))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.replies.close()
        with suppress(BrokenPipeError):
            self.requests.close()
        _RUNNING.discard(self)


# By the id of their parent, since a fork must not talk to them. A thread takes one out for as long as it uses it.
_IDLE: Final[dict[int, list[_Child]]] = {}
_RUNNING: Final[set[_Child]] = set()


def start_child(early: tuple[int, int, int] | None = None) -> None:
    """Lets LLVM load while the caller does something else. `early` is a child that has begun already."""
    _IDLE.setdefault(os.getpid(), []).append(_Child(early))


def dismiss_early_child() -> None:
    """Lets the command's own child end while the command goes on. Any further request starts another."""
    for child in _IDLE.get(os.getpid(), []):
        if isinstance(child.process, _Early):
            child.process.kill()


def stop_children() -> None:
    for child in _IDLE.pop(os.getpid(), []):
        child.stop()


def _let_go_in_fork() -> None:
    """A fork that kept the children's input open would keep them alive after their parent."""
    while _RUNNING:
        _RUNNING.pop().requests.raw.close()  # not the buffer, whose lock another thread may have held


atexit.register(stop_children)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go_in_fork)


def print_text(text: str, meanwhile: Callable[[], None] | None = None) -> str:
    """`meanwhile` is called while LLVM works."""
    return _print(b"t", text.encode(), meanwhile)


def print_bitcode(bitcode: bytes) -> str:
    return _print(b"b", bitcode)


def transform(job: str, text: str, *arguments: str | list[tuple[str, bytes | str]]) -> str:
    """Runs the function of _llvm_passes.py that is named `job`."""
    return _print(b"p", marshal.dumps((job, text, *arguments)))


def _take_child(idle: list[_Child]) -> _Child:
    with suppress(IndexError):
        return idle.pop()
    return _Child()


def _ask(kind: bytes, data: bytes, meanwhile: Callable[[], None] | None) -> tuple[bool, bytes]:
    """A death says something about the module only if a new child dies on it too, and not by another's hand."""
    idle = _IDLE.setdefault(os.getpid(), [])
    for is_retry in (False, True):
        child = _Child() if is_retry else _take_child(idle)
        has_replied = False
        try:
            if reply := child.ask(kind, data, meanwhile):
                has_replied = True
                return reply
            cause = child.fatal_signal()
        finally:
            if has_replied:
                idle.append(child)
            else:  # after an interrupt too, or its reply would answer the next request
                child.stop()
        if cause == "SIGALRM":
            break
    if cause and cause not in _OWN_SIGNALS:
        raise CompileError(f"LLVM's parser was killed from outside, by {cause}; memory may have run out")
    if not child.has_started:
        raise DagiselError(f"LLVM's parser does not start; to see why, run: {' '.join(_command())}")
    raise Crashed


def _print(kind: bytes, data: bytes, meanwhile: Callable[[], None] | None = None) -> str:
    is_valid, printed = _ask(kind, data, meanwhile)
    text = printed.decode("utf-8", "replace")
    if not is_valid:
        raise Invalid(text)
    return text
