"""`dagisel.compile` and its result."""

from importlib import import_module
from os import PathLike
from typing import Any, cast

from dagisel.compilation import Compilation
from dagisel.emit.program import Kernel
from dagisel.host import NO_FORK, pause_collector, resume_collector
from dagisel.options import Options


class Result:
    """A compiled module. Each form of its code is made when it is first asked for."""

    def __init__(self, compilation: Compilation) -> None:
        self.program = compilation.program
        self.timings = compilation.timings
        self.kernels: dict[str, Kernel] = {
            function.symbol.name: function.kernel for function in self.program.functions if function.kernel
        }
        # Not cached_property: in Python 3.11 all instances share its lock, which a fork may copy while it is held.
        self._forms: dict[str, Any] = {}

    @property
    def asm(self) -> str:
        return cast(str, self._form("assembly", "print_assembly"))

    @property
    def object(self) -> bytes:
        return cast(bytes, self._form("elf", "write_object"))

    @property
    def hsaco(self) -> bytes:
        return cast(bytes, self._form("elf", "write_code_object"))

    def _form(self, module: str, writer: str) -> Any:
        pause = object()
        try:
            pause_collector(pause)
            if writer not in self._forms:
                with NO_FORK:
                    write = getattr(import_module("dagisel.emit." + module), writer)
                self._forms[writer] = write(self.program)
            return self._forms[writer]
        finally:
            resume_collector(pause)


def compile(ir: str | bytes, mcpu: str = "", *, name: str = "<input>", **options: Any) -> Result:
    """Compiles LLVM IR, as text or bitcode. `name` is for messages; the other keywords are the fields of `Options`."""
    for key in ("disable", "rules", "link"):
        given = options.get(key, ())
        options[key] = tuple(map(str, [given] if isinstance(given, str | PathLike) else given))
    compilation = Compilation(ir, name, Options(mcpu, **options))
    pause = object()
    try:
        pause_collector(pause)
        compilation.run()
        return Result(compilation)
    finally:
        resume_collector(pause)
