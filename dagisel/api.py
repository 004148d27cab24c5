"""`dagisel.compile` and its result."""

from functools import cached_property
from os import PathLike
from typing import Any

from dagisel.emit.program import Kernel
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

    @cached_property
    def asm(self) -> str:
        from dagisel.emit.assembly import print_assembly

        return print_assembly(self.program)

    @cached_property
    def object(self) -> bytes:
        from dagisel.emit.elf import write_object

        return write_object(self.program)

    @cached_property
    def hsaco(self) -> bytes:
        from dagisel.emit.elf import write_code_object

        return write_code_object(self.program)


def compile(ir: str | bytes, mcpu: str = "", *, name: str = "<input>", **options: Any) -> Result:
    """Compiles LLVM IR, as text or bitcode. `name` is for messages; the other keywords are the fields of `Options`."""
    for key in ("disable", "rules"):
        given = options.get(key, ())
        options[key] = tuple(map(str, [given] if isinstance(given, str | PathLike) else given))
    compilation = Compilation(ir, name, Options(mcpu, **options))
    compilation.run()
    return Result(compilation)
