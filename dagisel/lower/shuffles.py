"""The shuffles pass: a shuffle whose pattern follows from the lane's number needs no trip through LDS.

If the pattern stays within two rows of 16 lanes, the vector unit can read the other lane itself.

    ds_bpermute_b32 (shl (xor lane, 1), 2), x      becomes      v_mov_b32 x row_xmask:1
"""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.dag.payloads import MachineOp
from dagisel.ir.types import INTEGER
from dagisel.rules.meaning import fold

_DEEPEST_SEARCH: Final = 8
_ROW: Final = 16
_ROW_XMASK: Final = 0x160
_INACTIVE_READS_ZERO: Final = 2  # a permlane's op_sel; ds_bpermute treats them so


def shuffle_in_registers(dag: Dag) -> None:
    if "amdgcn.ds.bpermute" not in dag.function.ops:
        return
    known: dict[Node, list[int] | None] = {}
    for nodes in dag.nodes:
        for node in nodes:
            if _name(node) == "ds_bpermute_b32":
                _rewrite(dag, node, _in_each_lane(node.args[0], dag.subtarget.wave_size, known) or [])
    dag.recount()


def _name(node: Node) -> str:
    return node.detail.name if isinstance(node.detail, MachineOp) else node.op


def _rewrite(dag: Dag, shuffle: Node, addresses: list[int]) -> None:
    size, value = dag.subtarget.wave_size, shuffle.args[1]
    flips = [(address >> 2 ^ lane) % size for lane, address in enumerate(addresses)]
    rows = {flip // _ROW for flip in flips}
    if flips != flips[:_ROW] * (size // _ROW) or rows != {0} and rows != {1}:
        return
    if len(set(flips)) == 1 and flips[0] < _ROW:
        fields = {"dpp_ctrl": _ROW_XMASK + flips[0], "row_mask": 15, "bank_mask": 15, "bound_ctrl": 1}
        shuffle.args, shuffle.detail = (value,), MachineOp("v_mov_b32", fields)
        return
    picks = sum((flips[lane] ^ lane) % _ROW << 4 * lane for lane in range(_ROW))
    shuffle.args = (value, dag.i32(picks), dag.i32(picks >> 32))
    shuffle.detail = MachineOp(
        "v_permlanex16_b32" if 1 in rows else "v_permlane16_b32", {"op_sel": _INACTIVE_READS_ZERO}
    )


def _in_each_lane(node: Node, size: int, known: dict[Node, list[int] | None], depth: int = 0) -> list[int] | None:
    """A node's values, if they follow from the lane's number alone."""
    if node.op == "const":
        return [node.bits] * size
    if node in known or depth == _DEEPEST_SEARCH:
        return known.get(node)
    name = _name(node)
    values = None
    if name.startswith("v_mbcnt") or node.type.kind == INTEGER and node.is_pure and name != "freeze":
        columns = [column for arg in node.args if (column := _in_each_lane(arg, size, known, depth + 1))]
        if len(columns) == len(node.args):
            found = [_in_lane(name, node, lane, list(row)) for lane, row in enumerate(zip(*columns, strict=True))]
            values = None if None in found else [bits & node.type.mask for bits in found if bits is not None]
    known[node] = values
    return values


def _in_lane(name: str, node: Node, lane: int, operands: list[int]) -> int | None:
    if not name.startswith("v_mbcnt"):
        return fold(name, node.type, node.args[0].type, operands)
    below = (1 << lane) - 1 >> (32 if "_hi_" in name else 0)
    return (operands[0] & below).bit_count() + operands[1]
