"""Has the LLVM in llvmlite parse, upgrade, verify and print a module.

Much bad IR makes LLVM abort or overflow its stack, so it runs in a child process, which is kept for the next module.
"""

import atexit
import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Final

from dagisel.errors import DagiselError


class Invalid(Exception):
    """Holds the parser's or the verifier's report."""


class Crashed(Exception):
    """LLVM died, or ran out of time or memory."""


def _folder_of(package: str) -> Path:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise DagiselError(f"{package} is not installed")
    return Path(spec.origin).parent


class _Child:
    def __init__(self) -> None:
        program = _folder_of("dagisel.ir") / "_llvm_process.py"
        libraries = _folder_of("llvmlite").glob("binding/*llvmlite.*")
        self.command = [sys.executable, "-I", "-S", str(program), *map(str, libraries)]
        # In a session of its own, a Ctrl-C does not reach it. It ends when its input does.
        self.process = Popen(self.command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True)
        assert self.process.stdin is not None and self.process.stdout is not None
        self.requests, self.replies = self.process.stdin, self.process.stdout
        self.has_started = False

    def ask(self, kind: bytes, data: bytes) -> tuple[bool, bytes]:
        if not self.has_started and not self.replies.read(1):
            raise DagiselError(f"LLVM's parser does not start; to see why, run: {' '.join(self.command)}")
        self.has_started = True
        with suppress(BrokenPipeError):
            self.requests.write(kind + len(data).to_bytes(8, "big") + data)
            self.requests.flush()
        head = self.replies.read(9)
        size = int.from_bytes(head[1:], "big")
        printed = self.replies.read(size)
        if len(head) < 9 or len(printed) < size:
            raise Crashed
        return head[:1] == b"+", printed

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.replies.close()
        with suppress(BrokenPipeError):
            self.requests.close()


# By the id of their parent, since a fork must not talk to them. A thread takes one out for as long as it uses it.
_IDLE: Final[dict[int, list[_Child]]] = {}


def start_child() -> None:
    """Lets LLVM load while the caller does something else."""
    _IDLE.setdefault(os.getpid(), []).append(_Child())


def stop_children() -> None:
    for child in _IDLE.pop(os.getpid(), []):
        child.stop()


atexit.register(stop_children)


def print_text(text: str) -> str:
    return _print(b"t", text.encode())


def print_bitcode(bitcode: bytes) -> str:
    return _print(b"b", bitcode)


def _take_child(idle: list[_Child]) -> _Child:
    with suppress(IndexError):
        while (child := idle.pop()).process.poll() is not None:  # something has killed it
            child.stop()
        return child
    return _Child()


def _print(kind: bytes, data: bytes) -> str:
    idle = _IDLE.setdefault(os.getpid(), [])
    child = _take_child(idle)
    try:
        is_valid, printed = child.ask(kind, data)
    except BaseException:  # after an interrupt too, or its reply would answer the next request
        child.stop()
        raise
    idle.append(child)
    text = printed.decode("utf-8", "replace")
    if not is_valid:
        raise Invalid(text)
    return text
