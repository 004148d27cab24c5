"""Intrinsics that look across the lanes of a wave. A value wider than a dword moves a dword at a time."""

from typing import Final

from dagisel.dag.bits import up_to
from dagisel.dag.node import Node
from dagisel.ir import types
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import UNIFORM, Value
from dagisel.ir.types import I1, I32
from dagisel.isa.inst import EXEC
from dagisel.legalize import parts
from dagisel.legalize.integers import resized
from dagisel.lower.context import Context, Lowering, vector_level

# By LLVM's number for each predicate.
_PREDICATES: Final = dict(
    enumerate("ffalse foeq fogt foge folt fole fone ford funo fueq fugt fuge fult fule fune ftrue".split())
) | dict(enumerate(["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"], 32))
# Quad permutes, row shifts and rotates, mirrors, row_share and row_xmask.
_DPP_CONTROLS: Final = frozenset((*range(0x100), *range(0x101, 0x130), 0x140, 0x141, *range(0x150, 0x170))) - {
    0x110,
    0x120,
}


def count_lanes_below(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    is_high = call.text.endswith("hi")
    if is_high and context.subtarget.wave_size == 32:
        return args[1]
    node = context.machine(f"v_mbcnt_{'hi' if is_high else 'lo'}_u32_b32", I32, tuple(args), dag.varying)
    node.maybe &= up_to(args[1].maybe + (31 if is_high or context.subtarget.wave_size == 32 else 32))
    node.poison = args[1].poison
    return node


def _active_lanes(context: Context, type: types.Type, condition: Node) -> Node:
    """A type that is narrower than the wave holds its lowest lanes."""
    mask = types.words(context.subtarget.mask_dwords)
    node = context.machine("s_and_bM", mask, (condition, context.register(EXEC, mask)), UNIFORM)
    return resized(context.dag, node, type)


def ballot(context: Context, call: Value, args: list[Node]) -> Node:
    return _active_lanes(context, call.type, args[0])


def ballot_of_test(context: Context, call: Value, args: list[Node]) -> Node:
    predicate = _PREDICATES.get(args[2].bits, "")
    if not predicate or predicate.startswith("f") != ("fcmp" in call.text):
        return context.dag.constant(call.type, 0)
    return _active_lanes(context, call.type, context.dag.node(predicate, I1, (args[0], args[1])))


def inverse_ballot(context: Context, call: Value, args: list[Node]) -> Node:
    if args[0].type.bits < context.subtarget.wave_size:
        raise context.lacks(f"llvm.{call.text} in wave{context.subtarget.wave_size}")
    mask = resized(context.dag, args[0], types.words(context.subtarget.mask_dwords))
    return context.machine("s_mov_bM", I1, (mask,), context.dag.varying)


def read_lane(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    name = "v_readlane_b32" if len(args) == 2 else "v_readfirstlane_b32"
    lane = [dag.binary("and", arg, 63) if arg.op == "const" else arg for arg in args[1:]]
    dwords = []
    for dword in parts.to_dwords(dag, args[0]):
        dwords.append(dword if dword.level == UNIFORM else context.machine(name, I32, (dword, *lane), UNIFORM))
    return parts.from_bits(dag, args[0].type, dwords)


def _by_dword(
    context: Context, name: str, old: Node | None, value: Node, rest: list[Node], fields: dict[str, int]
) -> Node:
    """Lanes that the instruction does not write keep `old`."""
    dag = context.dag
    dwords = parts.to_dwords(dag, value)
    kept = [[dword] for dword in parts.to_dwords(dag, old)] if old else [[] for _ in dwords]
    moved = [
        context.machine(name, I32, (new, *rest, *before), dag.varying, fields)
        for new, before in zip(dwords, kept, strict=True)
    ]
    return parts.from_bits(dag, value.type, moved)


def backward_permute(context: Context, call: Value, args: list[Node]) -> Node:
    return context.machine("ds_bpermute_b32", I32, tuple(args), context.dag.varying)


def write_lane(context: Context, call: Value, args: list[Node]) -> Node:
    lane = context.dag.i32(args[1].bits & 63) if args[1].op == "const" else args[1]
    return _by_dword(context, "v_writelane_b32", args[2], args[0], [lane], {})


def dpp(context: Context, call: Value, args: list[Node]) -> Node:
    control, rows, banks, zeroes = (arg.bits for arg in args[-4:])
    if control not in _DPP_CONTROLS:
        raise context.lacks(f"the DPP control {control:#x}")
    if rows & banks & 15 == 15 and len(args) == 6 and call.args[0].op == "const" and not call.args[0].number:
        zeroes = 1  # a lane with nothing to read gets the same either way
    fields = {"dpp_ctrl": control, "row_mask": rows & 15, "bank_mask": banks & 15, "bound_ctrl": zeroes}
    writes_every_lane = rows & banks & 15 == 15 and zeroes
    old = None if writes_every_lane or call.args[0].op == "undef" else args[0]
    return _by_dword(context, "v_mov_b32", old, args[-5], [], fields)


def dpp8(context: Context, call: Value, args: list[Node]) -> Node:
    return _by_dword(context, "v_mov_b32", args[0], args[0], [], {"dpp8": args[1].bits & 0xFFFFFF})


def permute_lanes(context: Context, call: Value, args: list[Node]) -> Node:
    name = "v_" + intrinsic_of(call).name.removeprefix("amdgcn.").replace(".", "_") + "_b32"
    old = None if call.args[0].op == "undef" else args[0]
    return _by_dword(context, name, old, args[1], args[2:-2], {"op_sel": args[-2].bits | args[-1].bits << 1})


def swap_halves(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    if context.subtarget.wave_size == 32:
        return args[0]
    moved = [context.machine("v_permlane64_b32", I32, (w,), vector_level((w,))) for w in parts.to_dwords(dag, args[0])]
    return parts.from_bits(dag, args[0].type, moved)


LOWERINGS: Final[tuple[Lowering, ...]] = (
    count_lanes_below, ballot, ballot_of_test, inverse_ballot, read_lane, write_lane, dpp, dpp8, permute_lanes,
    swap_halves, backward_permute,
)  # fmt: skip
