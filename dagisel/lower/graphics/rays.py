"""The intrinsics that intersect a ray with a node of a BVH, and those that keep its stack in LDS.

Some of their instructions change operands in place and have a result besides. Only a statement of assembly can tie
several operands to results, so those become one.
"""

from dagisel.dag.node import Node
from dagisel.dag.payloads import Constraint, InlineAssembly
from dagisel.ir import types
from dagisel.ir.edit import derived
from dagisel.ir.model import Value
from dagisel.ir.types import I32
from dagisel.isa.inst import SCALAR, VECTOR
from dagisel.legalize import parts
from dagisel.legalize.integers import resized
from dagisel.lower.context import Context
from dagisel.lower.graphics.images import address_operands, image_access, required_opcode


def lower_intersection(context: Context, call: Value, args: list[Node]) -> Node:
    """Operands: the node, the extent, the origin, the direction, its inverse, and the descriptor."""
    if not call.text.startswith("amdgcn.image.bvh.intersect"):
        return _wide_intersection(context, call, args)
    dag = context.dag
    node, extent, origin, direction, inverse, descriptor = args
    bits = direction.type.scalar.bits
    if node.type.bits not in (32, 64) or bits not in (16, 32) or direction.type.bits != 3 * bits:
        raise context.lacks(f"llvm.{call.text}")
    op = required_opcode(context, f"image_bvh{'64' * (node.type.bits == 64)}_intersect_ray")
    dwords = [dword for each in (node, extent, origin) for dword in parts.to_dwords(dag, each)]
    if bits == 16:  # each component beside its inverse
        for one, other in zip(parts.members(dag, direction), parts.members(dag, inverse), strict=True):
            dwords += parts.concatenate(dag, [(0, one), (16, other)], 1)
    else:
        dwords += parts.to_dwords(dag, direction) + parts.to_dwords(dag, inverse)
    access = image_access(op, {"a16": int(bits == 16)})
    access.size = call.type.store_size
    operands = (*address_operands(context, op, access.fields, dwords), parts.to_registers(dag, descriptor))
    return parts.from_registers(dag, call.type, context.memory.emit_load(access, operands))


def _wide_intersection(context: Context, call: Value, args: list[Node]) -> Node:
    """Of two nodes, or of one with eight children. An instance node changes the origin and the direction."""
    dag = context.dag
    op = required_opcode(context, "image_bvh_dual_intersect_ray" if "dual" in call.text else "image_bvh8_intersect_ray")
    node, extent, mask, origin, direction, offsets, descriptor = args
    extent_and_mask = dag.pair(dag.word(extent, 0), resized(dag, mask, I32))
    text = f"{op.mnemonic} $0, [$3, $4, $1, $2, $7], $8"
    return _statement(
        context, call, text, [node, extent_and_mask, origin, direction, offsets], {2: 1, 3: 2}, descriptor
    )


def lower_stack(context: Context, call: Value, args: list[Node]) -> Node:
    """Operands: the stack's address, the last node, the nodes to push, and the offset. The address is updated."""
    words = call.text.split(".")
    name = "push8_pop2_rtn_b64" if "pop2" in words else "push8_pop1_rtn_b32" if "push8" in words else "rtn_b32"
    op = required_opcode(context, f"ds_bvh_stack_{name}")
    return _statement(context, call, f"{op.mnemonic} $0, $1, $3, $4 offset:{args[3].bits & 0xFFFF}", args[:3], {0: 1})


def _statement(
    context: Context, call: Value, text: str, vectors: list[Node], ties: dict[int, int], descriptor: Node | None = None
) -> Node:
    """Its outputs are the members of the call's result. `ties` has the output of each operand that is changed."""
    dag, type = context.dag, call.type.plain
    outputs = [Constraint(VECTOR, member.dwords) for member in type.members]
    inputs = [Constraint(VECTOR, each.type.dwords, tied=ties.get(at, -1)) for at, each in enumerate(vectors)]
    dwords = [dword for each in vectors for dword in parts.to_dwords(dag, each)]
    if descriptor is not None:
        inputs.append(Constraint(SCALAR, descriptor.type.dwords))
        dwords += parts.to_dwords(dag, descriptor)
    count = sum([output.dwords for output in outputs])
    node = context.memory.chains.write("asm", types.words(count), tuple(dwords), dag.varying)
    node.detail = InlineAssembly(outputs, inputs, 0, [])
    node.source = derived(call, "asm", type, [])
    node.source.text = text
    return parts.from_leaves(dag, type, [dag.word(node, at) for at in range(count)])
