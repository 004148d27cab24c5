"""What an instruction can do to an operand for nothing: change its sign, pick its halves, or widen it from f16."""

from typing import Final

from dagisel.dag.node import Node
from dagisel.ir.types import F16, F32, F64
from dagisel.isa.formats import is_mix
from dagisel.isa.table import SHORT_ONLY, VALU, Opcode

Fields = dict[str, int]
FLOAT_SLOTS: Final = {"f16": F16, "f32": F32, "f64": F64}
FOLDABLE: Final = frozenset(("fneg", "fabs", "pack", "packed.fneg"))  # beside any f16, and any operand of a mixed fma


def flipped(fields: Fields, name: str, position: int, absent: int = 0) -> Fields:
    return fields | {name: fields.get(name, absent) ^ 1 << position}


def fold_operand(op: Opcode, position: int, node: Node, fields: Fields, true16: bool) -> tuple[Node, Fields]:
    """The node to read in place of `node`, and the fields that make up the difference."""
    if op.unit != VALU or op.effects & SHORT_ONLY or position >= len(op.sources):
        return node, fields
    if op.format == "VOP3P":
        if is_mix(op):
            return _mixed(position, node, fields)
        return _packed(op, position, node, fields) if op.name.startswith("v_pk_") else (node, fields)
    slot = op.sources[position].type
    if FLOAT_SLOTS.get(slot) is node.type and "dot2" not in op.name:
        if node.op == "fneg":
            node, fields = node.args[0], flipped(fields, "neg", position)
        if node.op == "fabs" and len(op.results) == 1:
            node, fields = node.args[0], flipped(fields, "abs", position)
    if true16 and slot == "f16" and node.type is F16:
        dword, is_high = _place_of_half(node)
        if is_high and dword.level:
            return dword, flipped(fields, "op_sel", position)
    return node, fields


def _place_of_half(node: Node) -> tuple[Node, bool]:
    """The register that holds a node's low 16 bits, and whether they are its high half."""
    node = _without_names(node)
    if node.op == "lshr" and node.args[1].bits == 16 and node.type.dwords == 1:
        return _without_names(node.args[0]), True
    return node, False


def _mixed(position: int, node: Node, fields: Fields) -> tuple[Node, Fields]:
    is_magnitude = False
    while True:
        if node.op == "fneg" and not is_magnitude:
            fields = flipped(fields, "neg", position)
        elif node.op == "fabs" and not is_magnitude:
            fields, is_magnitude = flipped(fields, "neg_hi", position), True
        elif node.op != "fpext" or node.epoch or not node.level:
            break
        node = node.args[0]
    if node.type is not F16:
        return node, fields
    fields = fields | {"op_sel_hi": fields.get("op_sel_hi", 0) | 1 << position}
    dword, is_high = _place_of_half(node)
    return (dword, flipped(fields, "op_sel", position)) if is_high and dword.level else (node, fields)


def _packed(op: Opcode, position: int, node: Node, fields: Fields) -> tuple[Node, Fields]:
    if node.op == "packed.fneg" and op.sources[position].type == "pf16":
        node, fields = node.args[0], flipped(flipped(fields, "neg", position), "neg_hi", position)
    if node.op != "pack" or not node.level:
        return node, fields
    (dword, low_is_high), (other, high_is_high) = _place_of_half(node.args[0]), _place_of_half(node.args[1])
    if dword is not other:
        return node, fields
    for name, absent in (("op_sel", 0), ("op_sel_hi", 7)):  # the rule may have picked halves already
        picks_high = fields.get(name, absent) >> position & 1
        if picks_high != (high_is_high if picks_high else low_is_high):
            fields = flipped(fields, name, position, absent)
    return dword, fields


def _without_names(node: Node) -> Node:
    while node.op in ("view", "freeze") and node.args[0].type.dwords == 1:
        node = node.args[0]
    return node
