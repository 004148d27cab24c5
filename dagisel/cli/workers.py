"""The processes of `compile -j`, which end with the command however it ends."""

import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from multiprocessing import get_context, parent_process
from threading import Thread
from typing import TypeVar

from dagisel.errors import DagiselError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def _start_worker() -> None:
    # Only the command answers Ctrl-C; the workers finish the file that they are on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A command that is killed cannot stop its workers, so each has to notice."""
    parent = parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def run_in_workers(
    task: Callable[[Item, Item], Outcome], firsts: list[Item], seconds: list[Item], jobs: int, method: str | None = None
) -> Iterator[Outcome]:
    """As `map`. `method` is how multiprocessing starts a process."""
    pool = ProcessPoolExecutor(min(jobs, len(firsts)), get_context(method), initializer=_start_worker)
    try:
        # A forked worker has this process's handler until it sets its own, so Ctrl-C is put off while they start.
        interrupts: list[int] = []
        handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
        try:
            results = pool.map(task, firsts, seconds)
        finally:
            signal.signal(signal.SIGINT, handler)
        if interrupts:
            signal.raise_signal(signal.SIGINT)
        yield from results
    except BrokenProcessPool:
        raise DagiselError("a worker process was killed; if memory ran out, try a lower -j") from None
    finally:
        pool.shutdown(cancel_futures=True)
