"""A miniature SelectionDAG back end: LLVM IR in, code for AMD's gfx11 and gfx12 chips out."""

from dagisel.api import Result, compile
from dagisel.errors import CompileError, DagiselError
from dagisel.version import VERSION as __version__

__all__ = ["CompileError", "DagiselError", "Result", "__version__", "compile"]
