"""A miniature SelectionDAG back end: LLVM IR in, code for AMD's gfx11 and gfx12 chips out."""

from dagisel.errors import CompileError, DagiselError
from dagisel.host import NO_FORK
from dagisel.version import VERSION as __version__

__all__ = ["CompileError", "DagiselError", "Result", "__version__", "compile"]

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from dagisel import views as views
    from dagisel.api import Result, compile
else:

    def __getattr__(name: str) -> object:
        """The compiler and the views are loaded when first used, so that no command pays for what it does not need."""
        if name in ("Result", "compile"):
            with NO_FORK:
                return getattr(__import__("dagisel.api", fromlist=["_"]), name)
        if name == "views":
            with NO_FORK:
                return __import__("dagisel.views", fromlist=["_"])
        raise AttributeError(f"module 'dagisel' has no attribute {name!r}")
