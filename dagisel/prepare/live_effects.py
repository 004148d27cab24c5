"""In a pixel shader, only live lanes go to an atomic, or to a call or inline assembly that may write memory.

A helper lane gets no result from an atomic, so it would never leave a loop that retries, and must not be counted where
one lane acts for the wave. A callee cannot tell helpers from live lanes, so they enter one only if they
need what it makes.

    %old = atomicrmw ...      becomes      if (live.mask) %old = atomicrmw ...
"""

import re
from typing import Final

from dagisel.analysis.call_graph import defined_function
from dagisel.ir.edit import Expansion, expand
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import Function, Module, Value
from dagisel.ir.types import FLAT, POINTER, PRIVATE
from dagisel.prepare.control import canonicalize

_MAY_NEED_HELPERS: Final = ("amdgcn.image", "amdgcn.wqm")
_ATOMICS: Final = ("atomicrmw", "cmpxchg")
_WRITING_OP: Final = re.compile(r"store|atomic|cmpxchg|scatter|^mem|^call$|^asm$|^amdgcn.exp(.row)?$")
_WRITING_TEXT: Final = re.compile(r"(?i)_store|_atomic|ds_write")


def keep_helpers_from_effects(module: Module, function: Function) -> None:
    has_outputs = "amdgpu-ps-wqm-outputs" in function.attributes
    if not has_outputs and not any(op.startswith(_MAY_NEED_HELPERS) for op in function.ops):
        return
    insts = [inst for block in function.blocks for inst in block.insts]
    chosen = {inst for inst in insts if inst.op in _ATOMICS and inst.args[0].type.space != PRIVATE}
    writers = [inst for inst in insts if inst.op in ("call", "asm") and _may_write(inst)]
    if writers:
        needed = _needed_by_helpers([inst for inst in insts if inst not in writers], has_outputs)
        if "alloca" not in function.ops or not any(map(_may_read_private, needed)):
            chosen.update([inst for inst in writers if inst not in needed])
    if expand(module, function, lambda inst: _only_if_live(inst) if inst in chosen else None):
        canonicalize(function)


def _may_write(inst: Value) -> bool:
    if inst.op == "asm":
        return _WRITING_TEXT.search(inst.text) is not None and "exec" not in inst.text.lower()
    callee = defined_function(inst.args[-1])
    return callee is None or any(map(_WRITING_OP.search, callee.ops))


def _may_read_private(value: Value) -> bool:
    return value.op in ("call", "asm") or _reaches_private(value)


def _reaches_private(inst: Value) -> bool:
    is_access = inst.op in ("load", "store", "intrinsic") or inst.op in _ATOMICS
    spaces = [arg.type.scalar.space for arg in inst.args if arg.type.scalar.kind == POINTER]
    return is_access and (PRIVATE in spaces or FLAT in spaces)


def _needed_by_helpers(insts: list[Value], has_outputs: bool) -> set[Value]:
    """All that may reach a derivative, another lane, a branch, a kill, a callee or private memory."""
    pending = []
    for inst in insts:
        if inst.op == "intrinsic":
            is_root = intrinsic_of(inst).effect not in ("pure", "writes") and not inst.text.startswith("amdgcn.exp")
        else:
            is_root = inst.op in ("br", "switch", "call", "asm") or inst.op == "ret" and has_outputs
        pending += inst.args if is_root or inst.op != "load" and _reaches_private(inst) else []
    needed: set[Value] = set()
    for value in pending:
        if value not in needed:
            needed.add(value)
            pending += value.args
    return needed


def _only_if_live(inst: Value) -> Expansion:
    operands = ", ".join([f"{arg.type} %arg{at}" for at, arg in enumerate(inst.args)])
    has_result = inst.type.bits > 0
    lines = ["%live = call i1 @llvm.amdgcn.live.mask()", "br i1 %live, label %once, label %next", "once:"]
    lines += [f"{'%value = ' * has_result}call {inst.type} @self({operands})", "br label %next", "next:"]
    lines += [f"%result = phi {inst.type} [ poison, %before ], [ %value, %once ]"] * has_result
    return Expansion("\n".join([*lines, "br label %after"]), {f"%arg{at}": arg for at, arg in enumerate(inst.args)})
