"""Lowers a call of an intrinsic as its row in intrinsics/ says."""

from typing import Final

from dagisel.dag.graph import LEGAL_TYPES, shape_of
from dagisel.dag.node import Node
from dagisel.host import NO_FORK
from dagisel.ir import types
from dagisel.ir.intrinsics import Intrinsic, intrinsic_of
from dagisel.ir.model import UNIFORM, Value
from dagisel.ir.types import VOID
from dagisel.legalize import parts
from dagisel.lower.context import Context, vector_level
from dagisel.lower.intrinsics import arithmetic, lanes, mode, system
from dagisel.lower.memory import buffers

LOWERINGS: Final = {
    "@" + lowering.__name__: lowering
    for lowerings in (
        arithmetic.LOWERINGS, buffers.LOWERINGS, lanes.LOWERINGS, mode.LOWERINGS, system.LOWERINGS,
    )
    for lowering in lowerings
}  # fmt: skip


def lower_intrinsic(context: Context, call: Value, args: list[Node]) -> Node:
    dag, type = context.dag, call.type.plain
    row = intrinsic_of(call)
    if row.becomes.startswith("@shaders."):
        with NO_FORK:
            from dagisel.lower.graphics.shaders import lower_for_shader

        return lower_for_shader(context, call, args)
    if row.becomes[0] == "@":
        return LOWERINGS[row.becomes](context, call, args)
    if row.becomes[0] == "(":
        return _by_rule(context, row, type, args, call.flags)
    assert row.becomes == "nothing", row
    return parts.zero(dag, type)


def _by_rule(context: Context, row: Intrinsic, type: types.Type, args: list[Node], flags: int) -> Node:
    dag = context.dag
    operands = tuple([parts.to_registers(context.dag, arg) for arg in args])
    held = type if type in LEGAL_TYPES or type is VOID else types.words(type.dwords)
    shape = shape_of(dag.rules, row.name, held, operands)
    if not dag.rules.selections(shape, False):
        raise context.lacks(f"llvm.{dag.source.text}")
    if row.effect == "pure" and held in LEGAL_TYPES and operands[0].type in LEGAL_TYPES:
        node = dag.node(row.name, held, operands, flags)
    else:
        level = (
            UNIFORM
            if row.level in ("uniform", "-")
            else dag.varying
            if row.level == "divergent"
            else vector_level(operands)
        )
        make = dag.unique if row.effect in ("pure", "lanes") else context.memory.chains.write
        node = make(row.name, held, operands, level)
        node.shape = shape
    return node if held is type else parts.from_registers(dag, type, node)
