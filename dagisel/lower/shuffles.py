"""A shuffle whose pattern is known needs no trip through LDS: the vector unit can read the other lane itself."""

from typing import Final

from dagisel.dag.node import Node
from dagisel.ir.model import Value
from dagisel.ir.types import I32, INTEGER
from dagisel.lower.context import Context, Lowering, MachineOp
from dagisel.rules.meaning import fold

_DEEPEST_SEARCH: Final = 8
_ROW: Final = 16
_ROW_XMASK: Final = 0x160
_INACTIVE_READS_ZERO: Final = 2  # a permlane's op_sel; ds_bpermute treats them so


def _in_each_lane(context: Context, node: Node, depth: int = 0) -> list[int] | None:
    """A node's values, if they follow from the lane's number alone."""
    size = context.subtarget.wave_size
    if node.op == "const":
        return [node.bits] * size
    if node in context.by_lane or depth == _DEEPEST_SEARCH:
        return context.by_lane.get(node)
    name = node.detail.name if isinstance(node.detail, MachineOp) else node.op
    values = None
    if name.startswith("v_mbcnt") or node.type.kind == INTEGER and node.args and name != "freeze":
        columns = [column for arg in node.args if (column := _in_each_lane(context, arg, depth + 1))]
        if len(columns) == len(node.args):
            found = [_in_lane(name, node, lane, list(row)) for lane, row in enumerate(zip(*columns, strict=True))]
            values = None if None in found else [bits & node.type.mask for bits in found if bits is not None]
    context.by_lane[node] = values
    return values


def _in_lane(name: str, node: Node, lane: int, operands: list[int]) -> int | None:
    if not name.startswith("v_mbcnt"):
        return fold(name, node.type, node.args[0].type, operands)
    below = (1 << lane) - 1 >> (32 if "_hi_" in name else 0)
    return (operands[0] & below).bit_count() + operands[1]


def backward_permute(context: Context, call: Value, args: list[Node]) -> Node:
    dag, size = context.dag, context.subtarget.wave_size
    addresses = _in_each_lane(context, args[0]) if context.subtarget.enabled("shuffles") else None
    flips = [(address >> 2 ^ lane) % size for lane, address in enumerate(addresses or ())]
    repeats = flips == flips[:_ROW] * (size // _ROW)
    rows = {flip // _ROW for flip in flips}
    if not repeats or rows != {0} and rows != {1}:
        return context.machine("ds_bpermute_b32", I32, tuple(args), dag.varying)
    if len(set(flips)) == 1 and flips[0] < _ROW:
        fields = {"dpp_ctrl": _ROW_XMASK + flips[0], "row_mask": 15, "bank_mask": 15, "bound_ctrl": 1}
        return context.machine("v_mov_b32", I32, (args[1],), dag.varying, fields)
    picks = sum((flips[lane] ^ lane) % _ROW << 4 * lane for lane in range(_ROW))
    operands = (args[1], dag.i32(picks), dag.i32(picks >> 32))
    name = "v_permlanex16_b32" if 1 in rows else "v_permlane16_b32"
    return context.machine(name, I32, operands, dag.varying, {"op_sel": _INACTIVE_READS_ZERO})


LOWERINGS: Final[tuple[Lowering, ...]] = (backward_permute,)
