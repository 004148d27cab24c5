"""Casts between integers, and operations on integers of odd widths, which are done in a wider type."""

from typing import Final

from dagisel.dag.bits import signed_width
from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.types import I1, I32, I64, INTEGER, Type, integer
from dagisel.legalize.parts import container, narrowed
from dagisel.rules.operations import COMPARISONS, OPERATIONS

PROMOTIONS: Final = {name: operation.widen for name, operation in OPERATIONS.items() if operation.widen}


def is_odd(type: Type) -> bool:
    return type.kind == INTEGER and (type.bits < 32 or type.bits & type.bits - 1 != 0)


def widened(dag: Dag, node: Node, kind: str) -> Node:
    """An integer in its container type."""
    type = node.type
    wide = container(type)
    if type is wide:
        return node
    if node.op == "const":
        return dag.constant(wide, node.bits - (node.bits >> type.bits - 1 << type.bits if kind == "s" else 0))
    if type is I1:
        return dag.select(node, dag.i32(-1 if kind == "s" else 1), dag.i32(0))
    held = node.args[0]
    if kind == "a" or kind == "s" and signed_width(held) <= type.bits:
        return held
    if kind == "z":
        return dag.binary("and", held, type.mask)
    spare = wide.bits - type.bits
    return dag.binary("ashr", dag.binary("shl", held, spare), spare)


def cast(dag: Dag, op: str, type: Type, node: Node) -> Node:
    if op == "trunc" and type is I32 and node.type is I64:
        return dag.word(node, 0)
    wide = container(type)
    node = widened(dag, node, "a" if op == "trunc" else op[0])
    while node.type.bits < wide.bits:
        high = dag.binary("ashr", node, node.type.bits - 1) if op == "sext" else dag.constant(node.type, 0)
        node = dag.pair(node, high)
    while node.type.bits > wide.bits:
        node = dag.node("trunc", I32, (node,)) if node.type is I64 else dag.half(node, 0)
    return narrowed(dag, type, node)


def resized(dag: Dag, node: Node, type: Type, extension: str = "zext") -> Node:
    if node.type is type:
        return node
    return dag.node("trunc" if type.bits < node.type.bits else extension, type, (node,))


def promote(dag: Dag, op: str, type: Type, args: tuple[Node, ...]) -> Node:
    kinds = PROMOTIONS[op]
    wide_args = tuple([arg if kind == "." else widened(dag, arg, kind) for arg, kind in zip(args, kinds, strict=True)])
    if type.kind != INTEGER or op in COMPARISONS:
        return dag.node(op, type, wide_args)
    return narrowed(dag, type, dag.node(op, container(type), wide_args))


def promote_bitwise(dag: Dag, op: str, type: Type, args: tuple[Node, ...]) -> Node | None:
    """Operations that depend on where an odd-width value ends."""
    wide = container(type)
    spare = wide.bits - type.bits
    if op == "ctlz":
        result = dag.binary("sub", dag.node(op, wide, (widened(dag, args[0], "z"),)), spare)
    elif op == "cttz":
        result = dag.node(op, wide, (dag.binary("or", widened(dag, args[0], "a"), 1 << type.bits),))
    elif op in ("bswap", "bitreverse"):
        result = dag.binary("lshr", dag.node(op, wide, (widened(dag, args[0], "a"),)), spare)
    elif op in ("mulhu", "mulhs"):
        double = integer(2 * type.bits)
        left, right = (resized(dag, arg, double, "zext" if op == "mulhu" else "sext") for arg in args)
        return resized(dag, dag.binary("lshr", dag.binary("mul", left, right), type.bits), type)
    else:
        return None
    return narrowed(dag, type, result)
