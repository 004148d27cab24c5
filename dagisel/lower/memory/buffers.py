"""The buffer intrinsics, and the few others that access memory."""

from typing import Final

from dagisel.dag.node import Node
from dagisel.host import NO_FORK
from dagisel.ir import types
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import DIVERGENT, UNIFORM, Ordering, Value
from dagisel.ir.types import FAT_BUFFER, I32, POINTER, RESOURCE, STRUCT, VECTOR, Type
from dagisel.legalize import parts
from dagisel.legalize.integers import resized
from dagisel.lower.context import Context, Lowering
from dagisel.lower.memory.accesses import Place
from dagisel.mir.access import Access
from dagisel.prepare.atomics import atomic_instruction, atomic_operation
from dagisel.prepare.uniform import descriptor_position

VOLATILE_BIT: Final = 1 << 31
_AS_ATOMICRMW: Final = {
    "swap": "xchg", "smin": "min", "smax": "max", "inc": "uinc_wrap", "dec": "udec_wrap", "cmpswap": "",
    "cond": "usub_cond", "csub": "usub_sat",
}  # fmt: skip


def make_descriptor(context: Context, call: Value, args: list[Node]) -> Node:
    dag = context.dag
    base, stride, size, flags = args
    if base.type.bits != 64:
        raise context.unsupported("a buffer's base must be a 64-bit address")
    high = dag.binary(
        "or", dag.binary("and", dag.word(base, 1), 0xFFFF), dag.binary("shl", resized(dag, stride, I32), 16)
    )
    dwords = [dag.word(base, 0), high, resized(dag, size, I32), flags]
    if all(dword.level == UNIFORM for dword in dwords):
        # Copies of its own stay side by side, where shared ones would be gathered again for each access.
        dwords = [
            dword if dword is high else dag.plain("scalar", I32, (dword, dag.i32(at), *dwords))
            for at, dword in enumerate(dwords)
        ]
    return parts.from_bits(dag, call.type.plain, [dag.i32(0), *dwords] if call.type.space == FAT_BUFFER else dwords)


def _check_atomic(context: Context, family: str, access: Access) -> None:
    if context.subtarget.isa.get(atomic_instruction(family, access.operation, True)) is None:
        raise context.lacks(f"llvm.{context.dag.source.text}")


def obey_aux(access: Access, aux: int) -> None:
    """The last operand of a buffer's or an image's intrinsic. `memory-model` makes the cache bits from these."""
    access.volatile = aux & VOLATILE_BIT != 0
    access.cache_bits = aux & ~VOLATILE_BIT


def buffer_access(context: Context, call: Value, args: list[Node]) -> Node:
    """Operands: the data, the descriptor, a struct buffer's index, two offsets, a tbuffer's format, and aux."""
    dag, memory = context.dag, context.memory
    words = intrinsic_of(call).name.split(".")
    is_typed = "tbuffer" in words
    action = words[words.index("tbuffer" if is_typed else "buffer") + 1 :] if is_typed or "buffer" in words else []
    if not action or "lds" in action:
        raise context.lacks(f"llvm.{call.text}")
    at = descriptor_position(call)
    data, rest = args[:at], args[at + 1 :]
    place = Place(rest[words[1] == "struct"])
    place.descriptor = parts.to_registers(context.dag, args[at])
    place.index = rest[0] if words[1] == "struct" else None
    place.soffset = rest[1 + (words[1] == "struct")]
    type = data[0].type if data else call.type.plain
    reports_status = type.kind == STRUCT
    type = type.members[0].plain if reports_status else type

    target = context.pointers.named_origin(call.args[at])[1] if call.args[at].type.kind == POINTER else None
    access = Access(RESOURCE, target, type.store_size, 4)
    access.family = "tbuffer" if is_typed else "buffer"
    obey_aux(access, rest[-1].bits)
    access.fields = ({"format": rest[-2].bits} if is_typed else {}) | ({"tfe": 1} if reports_status else {})
    if action[0] == "atomic":
        access.operation = atomic_operation(_AS_ATOMICRMW.get(action[1], action[1]), type)
        _check_atomic(context, "buffer", access)
        return memory.atomic(type, place, access, data)
    if "atomic" in words:  # a load that is never merged or moved
        access.ordering = Ordering([], "singlethread")
    if is_typed or "format" in action:
        _choose_format(context, access, action[0], type)
    if data:
        memory.store_dwords(parts.to_dwords(dag, data[0]), place, access)
        return dag.none
    if not reports_status:
        return parts.from_bits(dag, type, memory.load_dwords(place, access))
    if access.size > 16 or access.size not in (1, 2) and access.size % 4:
        raise context.lacks(f"llvm.{call.text}")
    access.operation = access.operation or f"load_{'u' if access.size < 4 else 'b'}{8 * access.size}"
    access.size = 4 * type.dwords + 4
    dwords = memory.load_dwords(place, access)
    return parts.composite(dag, call.type, [parts.from_bits(dag, type, dwords), dwords[-1]])


def _choose_format(context: Context, access: Access, action: str, type: Type) -> None:
    count = type.count if type.kind == VECTOR else 1
    bits = type.scalar.bits
    if bits == 64:
        count, bits = 2 * count, 32
    if count > 4 or bits not in (16, 32):
        raise context.unsupported(f"a formatted buffer access cannot move {type}")
    access.operation = f"{action}_{'d16_' if bits == 16 else ''}format_{'xyzw'[:count]}"
    access.size = 4 * type.dwords


def scalar_buffer_load(context: Context, call: Value, args: list[Node]) -> Node:
    """With a divergent offset it is an ordinary buffer load."""
    dag, type = context.dag, call.type.plain
    if args[2].bits & VOLATILE_BIT:
        raise context.unsupported("bit 31 of the aux operand (volatile) is not allowed on llvm.amdgcn.s.buffer.load")
    if type.bits < 32 and context.subtarget.isa.get("s_buffer_load_u8") is None:
        raise context.lacks(f"llvm.{call.text}")
    place = Place(args[1])
    place.descriptor = parts.to_registers(context.dag, args[0])
    access = Access(types.CONSTANT, None, type.store_size, 4)
    access.family = "buffer" if args[1].level == DIVERGENT else "s_buffer"
    access.unchanging = True
    access.cache_bits = args[2].bits
    return parts.from_bits(dag, type, context.memory.load_dwords(place, access))


def _pointer_access(context: Context, call: Value, pointer: Node) -> tuple[Place, Access]:
    space = call.args[0].type.space
    if call.args[0].type.bits != 64:
        raise context.unsupported(f"llvm.{call.text} is not supported in address space {space}")
    access = Access(space, None, call.type.store_size, call.type.store_size)
    access.family = "flat" if space == types.FLAT else "global"
    return context.memory.place(space, pointer), access


def atomic_intrinsic(context: Context, call: Value, args: list[Node]) -> Node:
    place, access = _pointer_access(context, call, args[0])
    word = call.text.split(".")[3]
    access.operation = (
        "ordered_add_b64" if word == "ordered" else atomic_operation(_AS_ATOMICRMW.get(word, word), call.type)
    )
    _check_atomic(context, access.family, access)
    return context.memory.atomic(call.type, place, access, [args[1]])


def transposed_load(context: Context, call: Value, args: list[Node]) -> Node:
    place, access = _pointer_access(context, call, args[0])
    access.operation = "load_tr_" + intrinsic_of(call).name.rpartition(".")[2]
    opcode = context.subtarget.isa.get("global_" + access.operation)
    if opcode is None or opcode.results[0].dwords != call.type.dwords * context.subtarget.mask_dwords:
        raise context.lacks(f"llvm.{call.text} in wave{context.subtarget.wave_size}")
    access.ordering = Ordering([], "singlethread")
    return context.memory.load(call.type, place, access)


def image(context: Context, call: Value, args: list[Node]) -> Node:
    with NO_FORK:
        from dagisel.lower.graphics.images import lower_image

    return lower_image(context, call, args)


def ray(context: Context, call: Value, args: list[Node]) -> Node:
    with NO_FORK:
        from dagisel.lower.graphics.rays import lower_intersection, lower_stack

    return lower_stack(context, call, args) if ".stack." in call.text else lower_intersection(context, call, args)


LOWERINGS: Final[tuple[Lowering, ...]] = (
    make_descriptor, buffer_access, scalar_buffer_load, atomic_intrinsic, transposed_load, image, ray,
)  # fmt: skip
