"""The compiler's own modules, loaded again so that they can run on symbols.

An install may hold them compiled by mypyc, whose functions take nothing but real integers, so their source is run.
"""

import builtins
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, Final

import dagisel.version
from dagisel.prove.symbols import as_signed, greater, lesser

_ON_SYMBOLS: Final = ("dagisel.rules.meaning", "dagisel.dag.bits", "dagisel.dag.match", "dagisel.dag.graph")
# The same functions, with tighter bounds on their results.
EXTREMES: Final = {"min": lesser, "max": greater}


def _import(name: str, *rest: Any) -> Any:
    if name == "dagisel.ir.types":
        return SimpleNamespace(**vars(import_module(name)) | {"signed": as_signed})
    return on_symbols(name) if name in _ON_SYMBOLS else __import__(name, *rest)


@cache
def on_symbols(name: str) -> Any:
    path = Path(dagisel.version.__file__).parent.joinpath(*name.split(".")[1:]).with_suffix(".py")
    module = ModuleType(name)
    vars(module)["__builtins__"] = vars(builtins) | EXTREMES | {"__import__": _import}
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
