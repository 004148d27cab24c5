"""Triton's AMD back end, with dagisel making the assembly and the code object from Triton's LLVM IR."""

from typing import Any

from triton import knobs

from dagisel.api import compile
from dagisel.errors import CompileError
from dagisel.integrations import fingerprint
from dagisel.target.chips import CHIPS


class _Hook:
    """Triton calls it with no arguments for a cache key and hash, and with the stages to let it change them."""

    def __init__(self, previous: Any) -> None:
        self.previous = previous

    def __call__(
        self, backend: Any = None, stages: Any = None, options: Any = None, language: Any = None, capability: Any = None
    ) -> tuple[str, str] | None:
        if stages is None:
            key, digest = self.previous() if self.previous else ("", "")
            return key + fingerprint(), f"{digest}{fingerprint()}"
        if "amdgcn" in stages and options.arch in CHIPS:
            _replace_stages(stages, options)
        if self.previous:
            self.previous(backend, stages, options, language, capability)
        return None


def _replace_stages(stages: dict[str, Any], options: Any) -> None:
    code_objects: dict[str, bytes] = {}

    def make_assembly(ir: str, metadata: dict[str, Any]) -> str:
        features = f"+wavefrontsize{options.warp_size}"
        result = compile(ir, options.arch, name="<triton>", mattr=features, fuse_fma=options.enable_fp_fusion)
        (metadata["name"],) = result.kernels
        code_objects[result.asm] = result.hsaco
        return result.asm

    def make_code_object(assembly: str, metadata: dict[str, Any]) -> bytes:
        if assembly not in code_objects:
            raise CompileError("the assembly was overridden: override the LLVM IR, or call disable() first", "<triton>")
        return code_objects[assembly]

    stages.update(amdgcn=make_assembly, hsaco=make_code_object)


def enable() -> None:
    """From now on, Triton compiles gfx11 and gfx12 kernels with dagisel. Other targets are left as they are."""
    hook = knobs.runtime.add_stages_inspection_hook
    if not isinstance(hook, _Hook):
        knobs.runtime.add_stages_inspection_hook = _Hook(hook)


def disable() -> None:
    hook = knobs.runtime.add_stages_inspection_hook
    if isinstance(hook, _Hook):
        knobs.runtime.add_stages_inspection_hook = hook.previous
