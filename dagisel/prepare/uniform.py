"""Operands that must be in SGPRs but differ between lanes."""

from typing import Final

from dagisel.analysis.divergence import level_in
from dagisel.ir.edit import Expansion
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import DIVERGENT, Value
from dagisel.ir.types import FAT_BUFFER, I32
from dagisel.prepare.loops import waterfall

_SHARED: Final = ", !dagisel.shared"


def descriptor_position(call: Value) -> int:
    """Which operand of a buffer intrinsic is the descriptor: it follows the data."""
    words = call.text.split(".")
    return 2 if "cmpswap" in words else 0 if "load" in words else 1


def _scalar_operands(inst: Value) -> list[int]:
    if inst.op == "call":
        return [len(inst.args) - 1]
    if inst.op in ("load", "store", "atomicrmw", "cmpxchg") and inst.args[0].type.space == FAT_BUFFER:
        pointer = inst.args[0]
        while pointer.op == "getelementptr":
            pointer = pointer.args[0]
        assert inst.block is not None
        return [0] if level_in(pointer, inst.block) == DIVERGENT else []
    if inst.op != "intrinsic":
        return []
    becomes = intrinsic_of(inst).becomes
    if becomes == "@buffer_access" and "buffer" in inst.text:
        at = descriptor_position(inst)
        return [at, at + 2 + inst.text.startswith("amdgcn.struct")]
    return [0] if becomes == "@scalar_buffer_load" else []


def serve_each_value(inst: Value) -> Expansion | None:
    """A waterfall loop for an instruction with a divergent scalar operand."""
    block = inst.block
    assert block is not None
    divergent = [
        at for at in _scalar_operands(inst) if at < len(inst.args) and level_in(inst.args[at], block) == DIVERGENT
    ]
    return waterfall(inst, divergent) if divergent else None


def share_alloca_size(inst: Value) -> Expansion | None:
    """The stack pointer is the wave's, so every lane gets room for the largest request."""
    if inst.op != "alloca" or not inst.args or inst.metadata == _SHARED:
        return None
    inst.metadata = _SHARED
    type = inst.args[0].type
    cast = "bitcast" if type is I32 else "zext" if type.bits < 32 else "trunc"
    return Expansion(f"""
%own = {cast} {type} %a to i32
%most = call i32 @llvm.amdgcn.wave.reduce.umax(i32 %own, i32 0)
%result = call {inst.type} @self(i32 %most)
br label %after""")
