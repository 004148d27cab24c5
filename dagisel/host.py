"""What compiling owes the program around it: a garbage collector that comes back on, and forks that work."""

import gc
import os
import sys
from _thread import RLock
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

# A fork waits for this. It is held over steps that a fork must not copy half done, such as an import: the copy has
# the module's lock, but not the thread that would release it.
NO_FORK: Final = RLock()
_PAUSES: Final[set[object]] = set()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Only a caller that finds the collector on touches it.

    Counting callers instead would keep it off for as long as their threads overlap, which in a server is for good.
    """
    if not gc.isenabled():
        yield
        return
    pause = object()
    try:
        _PAUSES.add(pause)
        gc.disable()
        yield
    finally:
        gc.enable()
        _PAUSES.discard(pause)


def _resume_in_fork() -> None:
    NO_FORK.release()
    if _PAUSES:
        _PAUSES.clear()
        gc.enable()


if sys.platform != "win32":
    os.register_at_fork(before=NO_FORK.acquire, after_in_parent=NO_FORK.release, after_in_child=_resume_in_fork)
