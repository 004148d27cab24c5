"""Operands that must be in SGPRs but differ between lanes."""

from typing import Final

from dagisel.analysis.divergence import level_in
from dagisel.ir.edit import Expansion
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import DIVERGENT, Value
from dagisel.ir.types import FAT_BUFFER

_WITH_SAMPLER: Final = ("sample", "gather4", "getlod")
_LONE_ADDRESSES: Final = 4  # a sample names so many registers one by one, on every chip


def descriptor_position(call: Value) -> int:
    """Which operand of a buffer intrinsic is the descriptor: it follows the data."""
    words = call.text.split(".")
    return 2 if "cmpswap" in words else 0 if "load" in words else 1


def scalar_operands(inst: Value) -> list[int]:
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
    if becomes == "@image":  # the descriptor and any sampler come before unorm, texfailctrl and aux
        end = len(inst.args)
        return [end - 5, end - 4] if inst.text.split(".")[2] in _WITH_SAMPLER and end > 4 else [max(end - 3, 0)]
    if becomes == "@ray" and "image" in inst.text:
        return [len(inst.args) - 1]
    return [0] if becomes in ("@scalar_buffer_load", "@restore_stack") else []


def serve_each_value(inst: Value) -> Expansion | None:
    """A waterfall loop for an instruction with a divergent scalar operand."""
    block = inst.block
    assert block is not None
    divergent = [
        at for at in scalar_operands(inst) if at < len(inst.args) and level_in(inst.args[at], block) == DIVERGENT
    ]
    if not divergent:
        return None
    return _waterfall_by_quads(inst, divergent) if _needs_neighbours(inst) else _waterfall(inst, divergent)


def _needs_neighbours(inst: Value) -> bool:
    """Whether it is a sample that takes derivatives of addresses which must first be packed or copied."""
    words = inst.text.split(".")
    if inst.op != "intrinsic" or words[1:2] != ["image"] or words[2] not in _WITH_SAMPLER or not inst.type.bits:
        return False
    addresses = inst.args[1:-5]
    in_place = len(addresses) <= _LONE_ADDRESSES and all(arg.level and arg.type.bits == 32 for arg in addresses)
    return not in_place and {"d", "l", "lz"}.isdisjoint(words)


def _waterfall_by_quads(sample: Value, positions: list[int]) -> Expansion:
    """Each turn runs for whole quads, so that the addresses of a lane's neighbours are packed and copied too."""
    type = sample.type
    operands = [f"{arg.type} %arg{at}" for at, arg in enumerate(sample.args)]
    lines = ["br label %pick", "pick:", "%waits = phi i1 [ true, %before ], [ %left, %next ]"]
    lines += [f"%old = phi {type} [ poison, %before ], [ %result, %next ]"]
    lines += ["%lanes = call i64 @llvm.amdgcn.ballot(i1 %waits)", "%count = call i64 @llvm.cttz(i64 %lanes, i1 true)"]
    lines += ["%lane = trunc i64 %count to i32"]
    same = "%waits"
    for at in positions:
        own = sample.args[at].type
        bits = f"i{own.bits}"
        lines += [f"%own{at} = bitcast {operands[at]} to {bits}"]
        lines += [f"%first{at} = call {bits} @llvm.amdgcn.readlane({bits} %own{at}, i32 %lane)"]
        lines += [f"%equal{at} = icmp eq {bits} %own{at}, %first{at}", f"%same{at} = and i1 {same}, %equal{at}"]
        lines += [f"%chosen{at} = bitcast {bits} %first{at} to {own}"]
        same, operands[at] = f"%same{at}", f"{own} %chosen{at}"
    lines += [f"%near = call i1 @llvm.amdgcn.wqm.vote(i1 {same})", "br i1 %near, label %once, label %next", "once:"]
    lines += [f"%value = call {type} @self({', '.join(operands)})"]
    lines += [f"%new = select i1 {same}, {type} %value, {type} %old", "br label %next", "next:"]
    lines += [f"%result = phi {type} [ %old, %pick ], [ %new, %once ]", f"%left = xor i1 %waits, {same}"]
    lines += ["%again = call i1 @llvm.amdgcn.wqm.vote(i1 %left)", "br i1 %again, label %pick, label %after"]
    return Expansion("\n".join(lines), {f"%arg{at}": arg for at, arg in enumerate(sample.args)})


def _waterfall(inst: Value, positions: list[int]) -> Expansion:
    """Repeats an instruction for each value that some operands have in the wave, since they must be in SGPRs.

    Of a fat pointer, only the descriptor need be uniform: the lanes that run together then agree on it.
    """
    # The call hides the tests from `combine`, which would make each again, inverted, for the latch. A freeze would too,
    # but then every turn would clear the result.
    lines = ["br label %pick", "pick:", "%same = call i1 @llvm.expect(i1 true, i1 true)"]
    operands = [f"{arg.type} %arg{at}" for at, arg in enumerate(inst.args)]
    same = "%same"
    for at in positions:
        type = inst.args[at].type
        bits = f"i{128 if type.space == FAT_BUFFER else type.bits}"
        if type.space == FAT_BUFFER:
            lines += [f"%all{at} = bitcast {operands[at]} to i160", f"%high{at} = lshr i160 %all{at}, 32"]
            lines += [f"%own{at} = trunc i160 %high{at} to i128"]
        else:
            lines.append(f"%own{at} = bitcast {operands[at]} to {bits}")
        lines += [f"%first{at} = call {bits} @llvm.amdgcn.readfirstlane({bits} %own{at})"]
        lines += [f"%equal{at} = icmp eq {bits} %own{at}, %first{at}", f"%same{at} = and i1 {same}, %equal{at}"]
        same = f"%same{at}"
        if type.space != FAT_BUFFER:
            lines.append(f"%chosen{at} = bitcast {bits} %first{at} to {type}")
            operands[at] = f"{type} %chosen{at}"
    has_result = inst.type.bits > 0
    call = f"call {inst.type} @self({', '.join(operands)})"
    lines += [f"br i1 {same}, label %once, label %next", "once:", f"%value = {call}" if has_result else call]
    lines += ["br label %next", "next:"]
    lines += [f"%result = phi {inst.type} [ poison, %pick ], [ %value, %once ]"] if has_result else []
    lines.append(f"br i1 {same}, label %after, label %pick")
    return Expansion("\n".join(lines), {f"%arg{at}": arg for at, arg in enumerate(inst.args)})
