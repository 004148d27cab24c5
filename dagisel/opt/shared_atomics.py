"""When every lane applies the same atomic update to the same address, one lane does it for them all."""

from typing import Final

from dagisel.analysis.divergence import level_in
from dagisel.ir.edit import Expansion
from dagisel.ir.model import DIVERGENT, VOLATILE, Value
from dagisel.ir.types import GLOBAL, I32, I64, LOCAL
from dagisel.prepare.atomics import UPDATES

# What some number of updates by %b come to.
_REPEATED: Final = {"add": "mul T {}, %b", "sub": "mul T {}, %b", "xor": "mul T {}.odd, %b"}
_IDEMPOTENT: Final = ("and", "or", "max", "min", "umax", "umin")  # they change nothing the second time


def share_atomic(atomic: Value) -> Expansion | None:
    """Each lane's result is what it would have seen had the lanes gone in order."""
    op, type, block = atomic.text, atomic.type, atomic.block
    if atomic.op != "atomicrmw" or op not in _REPEATED and op not in _IDEMPOTENT or atomic.flags & VOLATILE:
        return None
    assert block is not None
    is_uniform = all(level_in(arg, block) != DIVERGENT for arg in atomic.args)
    if not is_uniform or type not in (I32, I64) or atomic.args[0].type.space not in (GLOBAL, LOCAL):
        return None
    if op in _REPEATED:
        total = _REPEATED[op].format("%all")
        own = f"%earlier = {_REPEATED[op].format('%below')}\n%result = {op} T %old, %earlier"
    else:
        total = "bitcast T %b to T"
        own = f"{UPDATES[op]}\n%result = select i1 %first, T %old, T %new"
    widen = "zext" if type is I64 else "bitcast"
    text = f"""
%active = call i64 @llvm.amdgcn.ballot(i1 true)
%halves = bitcast i64 %active to <2 x i32>
%low = extractelement <2 x i32> %halves, i32 0
%high = extractelement <2 x i32> %halves, i32 1
%in_low = call i32 @llvm.amdgcn.mbcnt.lo(i32 %low, i32 0)
%place = call i32 @llvm.amdgcn.mbcnt.hi(i32 %high, i32 %in_low)
%first = icmp eq i32 %place, 0
br i1 %first, label %once, label %next
once:
%lanes = call i64 @llvm.ctpop(i64 %active)
%count = trunc i64 %lanes to i32
%all = {widen} i32 %count to T
%all.odd = and T %all, 1
%total = {total}
%seen = call T @self({atomic.args[0].type} %a, T %total)
br label %next
next:
%in_first = phi T [ poison, %before ], [ %seen, %once ]
%old = call T @llvm.amdgcn.readfirstlane(T %in_first)
%below = {widen} i32 %place to T
%below.odd = and T %below, 1
{own}
br label %after"""
    return Expansion(text.replace("T", type.name))
