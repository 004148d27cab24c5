"""In a pixel shader, only live lanes go to an atomic.

A helper lane gets no result from one, so it would never leave a loop that retries, and must not be counted where one
lane acts for the wave.

    %old = atomicrmw ...      becomes      if (live.mask) %old = atomicrmw ...
"""

from typing import Final

from dagisel.ir.edit import Expansion, expand
from dagisel.ir.model import Function, Module, Value
from dagisel.ir.types import PRIVATE
from dagisel.prepare.control import canonicalize

_MAY_NEED_HELPERS: Final = ("amdgcn.image", "amdgcn.wqm")


def keep_helpers_from_atomics(module: Module, function: Function) -> None:
    has_outputs = "amdgpu-ps-wqm-outputs" in function.attributes
    if (has_outputs or any(op.startswith(_MAY_NEED_HELPERS) for op in function.ops)) and expand(
        module, function, _only_if_live
    ):
        canonicalize(function)


def _only_if_live(inst: Value) -> Expansion | None:
    if inst.op not in ("atomicrmw", "cmpxchg") or inst.args[0].type.space == PRIVATE:
        return None
    operands = ", ".join([f"{arg.type} %{name}" for arg, name in zip(inst.args, "abc", strict=False)])
    return Expansion(f"""%live = call i1 @llvm.amdgcn.live.mask()
br i1 %live, label %once, label %next
once:
%value = call {inst.type} @self({operands})
br label %next
next:
%result = phi {inst.type} [ poison, %before ], [ %value, %once ]
br label %after""")
