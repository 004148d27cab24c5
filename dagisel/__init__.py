"""A miniature SelectionDAG back end: LLVM IR in, code for AMD's gfx11 and gfx12 chips out."""

from types import ModuleType

from dagisel.api import Result, compile
from dagisel.errors import CompileError, DagiselError
from dagisel.version import VERSION as __version__

__all__ = ["CompileError", "DagiselError", "Result", "__version__", "compile"]


def __getattr__(name: str) -> ModuleType:
    """`dagisel.views` is loaded when it is first used, so that a plain compile does not pay for it."""
    if name != "views":
        raise AttributeError(f"module 'dagisel' has no attribute {name!r}")
    from importlib import import_module

    return import_module("dagisel.views")
