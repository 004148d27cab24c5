"""How the `dagisel` program starts and ends. A small kernel spends more of its time there than in the compiler.

Only a process that exists to run one command may take these short cuts; others call `dagisel.cli.main.main`.
"""

import atexit
import gc
import os
import sys

from dagisel.ir import _llvm_process

_READ_IR = ("compile", "dag", "explain", "diff", "pressure", "run", "bisect")


def _collect_what_is_new() -> None:
    gc.freeze()
    gc.set_threshold(500_000)  # the views keep millions of objects, which each collection would walk
    gc.enable()


def run() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else ""
    # First of all, so that LLVM loads on another core while this process imports the compiler.
    parser = _llvm_process.start_early() if command in _READ_IR else None
    gc.disable()  # importing makes no garbage
    from dagisel.cli.main import main
    from dagisel.ir import llvm

    if command in _READ_IR:
        llvm.start_child(parser)
    status = main(on_loaded=_collect_what_is_new)
    # All output is written, and freeing every object would only take time.
    atexit._run_exitfuncs()
    os._exit(status)
