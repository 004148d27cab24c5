"""What compiling owes the program around it: a garbage collector that comes back on, and forks that work."""

import gc
import os
import sys
from _thread import RLock

# A fork waits for this. It is held over steps that a fork must not copy half done, such as an import: the copy has
# the module's lock, but not the thread that would release it.
NO_FORK = RLock()
_PAUSES: set[object] = set()


def pause_collector(pause: object) -> None:
    """`pause` is a new object. Only a caller that finds the collector on touches it.

    Counting callers instead would keep it off for as long as their threads overlap, which in a server is for good.
    This is no context manager, since entering one allocates, which starts the collection that the last pause put off.
    """
    if gc.isenabled():
        _PAUSES.add(pause)
        gc.disable()


def resume_collector(pause: object) -> None:
    if pause in _PAUSES:
        gc.enable()
        _PAUSES.discard(pause)


def _resume_in_fork() -> None:
    NO_FORK.release()
    if _PAUSES:
        _PAUSES.clear()
        gc.enable()


if sys.platform != "win32":
    os.register_at_fork(before=NO_FORK.acquire, after_in_parent=NO_FORK.release, after_in_child=_resume_in_fork)
