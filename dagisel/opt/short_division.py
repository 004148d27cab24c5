"""A 64-bit quotient is four times as dear as a 32-bit one, and its operands are mostly indices that need no more.

%q = udiv i64 %a, %b      becomes      if no lane has a bit in the high half of %a or %b: udiv i32, else: udiv i64
"""

from dagisel.ir.edit import Expansion, derived, expand
from dagisel.ir.model import Block, Function, Module, Value
from dagisel.ir.types import I64
from dagisel.prepare.control import canonicalize
from dagisel.prepare.wide_integers import DIVISIONS


def add_short_divisions(module: Module, function: Function) -> None:
    """The whole wave takes one path, so that the branch is scalar and a uniform quotient stays so."""
    if function.ops.isdisjoint(DIVISIONS) or not any(_may_be_short(i) for b in function.blocks for i in b.insts):
        return
    if function.has_strict_modes:
        return
    for block in function.blocks:
        _share_quotients(block)
    expand(module, function, lambda inst: _either_width(inst) if _may_be_short(inst) else None)
    canonicalize(function)


def _may_be_short(inst: Value) -> bool:
    """Whether only the values can tell if 32 bits will do."""
    if inst.op not in DIVISIONS or inst.type is not I64 or inst.args[1].op == "const":
        return False
    deciding = inst.args[: 1 if inst.op[0] == "u" else 2]
    return not all(arg.op == "zext" and arg.args[0].type.bits <= 32 for arg in deciding)


def _share_quotients(block: Block) -> None:
    """A remainder comes from the quotient of the same operands, since the DAG cannot share work between branches."""
    quotients = {(i.op[0], *i.args): i for i in block.insts if _may_be_short(i) and i.op.endswith("div")}
    insts: dict[Value, None] = {}
    for inst in block.insts:
        quotient = quotients.get((inst.op[0], *inst.args)) if inst.op in ("urem", "srem") else None
        if quotient is not None:
            quotient.flags = 0  # `exact` is no promise about the remainder
            product = derived(inst, "mul", I64, [quotient, inst.args[1]])
            inst.op, inst.args = "sub", [inst.args[0], product]
            insts.update({quotient: None, product: None})
        insts[inst] = None
    block.insts = list(insts)


def _either_width(inst: Value) -> Expansion:
    return Expansion(f"""
%either = or i64 %a, %b
%high = lshr i64 %either, 32
%frozen = freeze i64 %high
%is_long = icmp ne i64 %frozen, 0
%lanes = call i64 @llvm.amdgcn.ballot(i1 %is_long)
%any = icmp ne i64 %lanes, 0
br i1 %any, label %long, label %short
long:
%wide = call i64 @self(i64 %a, i64 %b)
br label %join
short:
%x = trunc i64 %a to i32
%y = trunc i64 %b to i32
%narrow = u{inst.op[1:]} i32 %x, %y
%extended = zext i32 %narrow to i64
br label %join
join:
%result = phi i64 [ %wide, %long ], [ %extended, %short ]
br label %after""")
