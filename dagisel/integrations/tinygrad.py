"""tinygrad's AMD LLVM renderer (DEV=AMD:LLVM), with dagisel making the object from the IR that it renders."""

from typing import Any, Final

from tinygrad.device import CompileError, Compiler
from tinygrad.renderer.llvmir import AMDLLVMRenderer
from tinygrad.runtime.support import compiler_llvm

from dagisel.api import compile
from dagisel.errors import DagiselError
from dagisel.integrations import fingerprint
from dagisel.target.chips import CHIPS

_LLVM_COMPILER: Final = compiler_llvm.AMDLLVMCompiler
_PICKLE_RENDERER: Final = AMDLLVMRenderer.__reduce__


class DagiselCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, arch: str) -> None:
        self.arch = arch
        super().__init__(f"compile_{fingerprint()}_{arch}")

    def compile(self, src: str) -> bytes:
        try:
            return compile(src, self.arch, name="<tinygrad>", mattr="+cumode").object
        except DagiselError as error:
            raise CompileError(str(error)) from error

    def disassemble(self, lib: bytes) -> None:
        from dagisel.check.listing import disassemble

        print(disassemble(lib))


def _make_compiler(arch: str) -> Any:
    return DagiselCompiler(arch) if arch.partition(":")[0] in CHIPS else _LLVM_COMPILER(arch)


def _restore_renderer(kind: Any, target: Any) -> Any:
    enable()
    return kind(target)


def enable() -> None:
    """Devices opened from now on compile gfx11 and gfx12 kernels with dagisel. Other chips keep LLVM."""
    compiler_llvm.AMDLLVMCompiler = _make_compiler
    # tinygrad sends the renderer to fresh worker processes, which must make the same switch.
    AMDLLVMRenderer.__reduce__ = lambda renderer: (_restore_renderer, (type(renderer), renderer.target))


def disable() -> None:
    compiler_llvm.AMDLLVMCompiler = _LLVM_COMPILER
    AMDLLVMRenderer.__reduce__ = _PICKLE_RENDERER
