"""Pointers: address arithmetic, casts between address spaces, symbols, and stack objects."""

from typing import Final

from dagisel.dag.node import Node
from dagisel.dag.payloads import FixedRegister
from dagisel.ir import types
from dagisel.ir.model import INBOUNDS, UNIFORM, VOLATILE, Global, Value
from dagisel.ir.types import (
    CONSTANT,
    CONSTANT_32,
    FAT_BUFFER,
    FLAT,
    I32,
    I64,
    LOCAL,
    PRIVATE,
    RESOURCE,
    VECTOR,
    VOID,
    Type,
)
from dagisel.isa.inst import PRIVATE_BASE, SHARED_BASE
from dagisel.legalize import parts
from dagisel.legalize.integers import resized
from dagisel.lower.context import Context
from dagisel.lower.memory.accesses import Place
from dagisel.lower.memory.addressing import add_index, split_constant, within_scratch
from dagisel.mir.abi import STACK_POINTER
from dagisel.mir.access import Access
from dagisel.prepare.linkage import KERNEL_ID
from dagisel.prepare.stack import STACK_ALIGN
from dagisel.target.chips import MAX_LDS_BYTES
from dagisel.target.subtarget import Subtarget

_NO_SEGMENT_ADDRESS: Final = 0xFFFFFFFF  # what null becomes in LDS and private memory
_GEOMETRY_STAGES: Final = ("amdgpu_vs", "amdgpu_ls", "amdgpu_hs", "amdgpu_es", "amdgpu_gs")


def element_address(context: Context, gep: Value, args: list[Node]) -> Node:
    dag = context.dag
    if gep.type.kind != VECTOR:
        return _scalar_address(context, gep, args)
    rows = [parts.members(dag, arg) if arg.type.kind == VECTOR else [arg] * gep.type.count for arg in args]
    return parts.composite(
        dag, gep.type.plain, [_scalar_address(context, gep, list(row)) for row in zip(*rows, strict=True)]
    )


def _scalar_address(context: Context, gep: Value, args: list[Node]) -> Node:
    dag = context.dag
    space = gep.type.scalar.space
    descriptor: list[Node] = []
    pointer = args[0]
    if space == FAT_BUFFER:
        pointer, *descriptor = parts.to_dwords(dag, pointer)
    elif pointer.type.bits > 64:
        raise context.unsupported(f"getelementptr in address space {space} is not supported")
    address, offset = split_constant(dag, pointer)
    if space == PRIVATE and gep.flags & INBOUNDS and gep.number and not gep.numbers and not offset:
        address = within_scratch(dag, address)
    offset += gep.number
    for index, stride in zip(args[1:], gep.numbers):
        variable, constant = split_constant(dag, resized(dag, index, pointer.type, "sext"))
        offset += constant * stride
        address = add_index(dag, address, variable, stride)
    address = dag.binary("add", address, offset) if offset else address
    return parts.from_bits(dag, args[0].type, [address, *descriptor]) if descriptor else address


def aperture(context: Context, space: int) -> Node:
    """The high half of the flat addresses of LDS or private memory."""
    dag = context.dag
    name = f"aperture-{space}"
    if name not in context.inputs or not dag.is_available(context.inputs[name]):
        base = context.register(SHARED_BASE if space == LOCAL else PRIVATE_BASE, I64)
        context.inputs[name] = context.machine("s_mov_b64", I64, (base,), UNIFORM)
    return dag.word(context.inputs[name], 1)


def cast_address(context: Context, source: Type, target: Type, node: Node, maybe_null: bool = True) -> Node:
    dag = context.dag
    if target.kind == VECTOR:
        cast = [cast_address(context, source.element, target.element, part) for part in parts.members(dag, node)]
        return parts.composite(dag, target.plain, cast)
    old, new = source.space, target.space
    if old in (LOCAL, PRIVATE) and new == FLAT:
        flat = dag.pair(node, aperture(context, old))
        return (
            dag.select(dag.binary("ne", node, _NO_SEGMENT_ADDRESS), flat, dag.constant(I64, 0)) if maybe_null else flat
        )
    if old == FLAT and new in (LOCAL, PRIVATE):
        low = dag.word(node, 0)
        return dag.select(dag.binary("ne", node, 0), low, dag.i32(_NO_SEGMENT_ADDRESS)) if maybe_null else low
    if old == CONSTANT_32 and target.bits == 64:
        return dag.pair(node, dag.i32(context.subtarget.high_address_bits))
    if new == CONSTANT_32 and source.bits == 64:
        return dag.word(node, 0)
    if old == RESOURCE and new == FAT_BUFFER:
        return parts.from_bits(dag, target.plain, [dag.i32(0), *parts.to_dwords(dag, node)])
    if old == new or source.bits == target.bits == 64:
        return node
    return dag.constant(target.plain, 0)  # no address is in both, so the result is poison


def symbol_address(context: Context, symbol: Global) -> Node:
    dag = context.dag
    space = symbol.type.space
    if space == LOCAL:
        return _lds_address(context, symbol)
    if symbol.type.bits != 64 and space != CONSTANT_32:
        raise context.unsupported(f"the variable @{symbol.name} is in address space {space}, which is not supported")
    address = dag.plain("symbol", I64, (dag.i32(context.symbols.setdefault(symbol, len(context.symbols))),))
    address.detail = symbol
    if is_preemptible(symbol, context.subtarget):
        access = Access(CONSTANT, None, 8, 8)
        access.unchanging = True
        address = context.memory.load(I64, Place(address), access)
    return dag.word(address, 0) if space == CONSTANT_32 else address


def _is_placed_by_mesa(context: Context, variable: Global) -> bool:
    """These stages share LDS with the driver's own code, and have no register to say how much they take."""
    is_mesa = not context.subtarget.is_hsa and context.subtarget.system != "amdpal"
    return is_mesa and not variable.is_local and context.function.convention in _GEOMETRY_STAGES


def _lds_address(context: Context, variable: Global) -> Node:
    dag = context.dag
    address = context.linkage.lds.address(context.function, variable)
    if _is_placed_by_mesa(context, variable) and (address != 0 or variable.align < MAX_LDS_BYTES):
        what = f"the external LDS variable @{variable.name} is not supported in this stage"
        raise context.unsupported(f"{what}: Mesa's linker would choose its address")
    if not isinstance(address, Global):
        return dag.i32(address)
    row = resized(dag, dag.binary("shl", context.inputs[KERNEL_ID], 2), I64, "zext")
    access = Access(CONSTANT, None, 4, 4)
    access.unchanging = True
    return context.memory.load(I32, Place(dag.binary("add", symbol_address(context, address), row)), access)


def is_preemptible(symbol: Global, subtarget: Subtarget) -> bool:
    """Whether code reads its address from the global offset table. The loaders of PAL and Mesa make none."""
    return not symbol.is_local and symbol.visibility == "default" and subtarget.system not in ("amdpal", "mesa3d")


def stack_object(context: Context, alloca: Value) -> Node:
    """One of fixed size, made once: `prepare/stack.py` has replaced the others."""
    dag, frame = context.dag, context.frame
    size, align = alloca.numbers[0], alloca.number
    if align <= STACK_ALIGN or frame.base < 0:
        return context.frame_address(frame.reserve(size, align))
    return dag.binary("and", context.frame_address(frame.reserve(size + align, STACK_ALIGN) + align - 1), -align)


def read_stack_pointer(context: Context) -> Node:
    return context.machine("s_mov_b32", I32, (context.register(STACK_POINTER),), UNIFORM, ordered=True)


def move_stack_pointer(context: Context, top: Node) -> None:
    """Lanes that wait elsewhere may own memory above `top`, so then the wave's stack pointer can only rise."""
    dag = context.dag
    if dag.block.still_waiting:
        top = dag.binary("umax", read_stack_pointer(context), top)
    context.memory.chains.write("set_register", VOID, (top,), UNIFORM).detail = FixedRegister(STACK_POINTER)


def describe_access(context: Context, inst: Value, pointer: Node, type: Type) -> tuple[Place, Access]:
    """The place and the memory operand of a load, a store or an atomic."""
    dag = context.dag
    value = inst.args[0]
    space, target = context.pointers.named_origin(value)
    if space == CONSTANT_32:
        space, pointer = CONSTANT, cast_address(context, value.type, types.pointer(CONSTANT), pointer)
    elif space in (LOCAL, PRIVATE) and pointer.type is I64:
        pointer = dag.node("trunc", I32, (pointer,))
    if inst.ordering is not None and inst.number < type.store_size and space != PRIVATE:
        raise context.unsupported(f"an atomic {inst.op} of {type} with alignment {inst.number} is not supported")
    access = Access(space, target, type.store_size, inst.number)
    access.volatile = inst.flags & VOLATILE != 0
    access.ordering = inst.ordering
    access.unchanging = inst in context.pointers.unchanging
    if inst.metadata:
        access.nontemporal = "!nontemporal" in inst.metadata
        access.last_use = "!amdgpu.last.use" in inst.metadata
    if space == FLAT and value.flags & INBOUNDS and len(value.args) == 1 and value.number > 0:
        return Place(dag.binary("add", pointer, -value.number), value.number), access
    return context.memory.place(space, pointer), access
