"""`dagisel.compile` and its result."""

from os import PathLike
from typing import Any

from dagisel.emit.program import Kernel
from dagisel.host import NO_FORK
from dagisel.options import Options
from dagisel.pipeline import Compilation


class Result:
    """A compiled module. Each form of its code is made when it is first asked for."""

    def __init__(self, compilation: Compilation) -> None:
        self.program = compilation.program
        self.timings = compilation.timings
        self.kernels: dict[str, Kernel] = {
            function.symbol.name: function.kernel for function in self.program.functions if function.kernel
        }
        # Not cached_property: in Python 3.11 all instances share its lock, which a fork may copy while it is held.
        self._asm = ""
        self._object = self._hsaco = b""

    @property
    def asm(self) -> str:
        with NO_FORK:
            from dagisel.emit.assembly import print_assembly

        self._asm = self._asm or print_assembly(self.program)
        return self._asm

    @property
    def object(self) -> bytes:
        with NO_FORK:
            from dagisel.emit.elf import write_object

        self._object = self._object or write_object(self.program)
        return self._object

    @property
    def hsaco(self) -> bytes:
        with NO_FORK:
            from dagisel.emit.elf import write_code_object

        self._hsaco = self._hsaco or write_code_object(self.program)
        return self._hsaco


def compile(ir: str | bytes, mcpu: str = "", *, name: str = "<input>", **options: Any) -> Result:
    """Compiles LLVM IR, as text or bitcode. `name` is for messages; the other keywords are the fields of `Options`."""
    for key in ("disable", "rules", "link"):
        given = options.get(key, ())
        options[key] = tuple(map(str, [given] if isinstance(given, str | PathLike) else given))
    compilation = Compilation(ir, name, Options(mcpu, **options))
    compilation.run()
    return Result(compilation)
