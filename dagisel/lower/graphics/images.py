"""The image intrinsics. Each becomes one load, store or atomic, whose operands are those of its instruction.

    t5 = amdgcn.image.sample.l.2d 15, s, t, lod, image, sampler, 0, 0, 0
        becomes
    t5 = load sample_l s, t, lod, image, sampler          dmask:0xf dim:2D

The name says which instruction it is, and the operands' types whether they are halves. A node's operands are the
addresses in use, the descriptor, any sampler, and last any data. Selection drops the channels that nothing reads.
"""

from typing import Final

from dagisel.dag.node import Node
from dagisel.ir.model import Ordering, Value
from dagisel.ir.types import RESOURCE, STRUCT, VECTOR, VOID, Type
from dagisel.isa import images
from dagisel.isa.table import ATOMIC, LOAD, Opcode
from dagisel.legalize import parts
from dagisel.lower.context import Context
from dagisel.lower.memory.buffers import obey_aux
from dagisel.mir.access import Access

# By the value of the dim field.
_DIMENSIONS: Final = ("1d", "2d", "3d", "cube", "1darray", "2darray", "2dmsaa", "2darraymsaa")
_SPELLINGS: Final = {"getresinfo": "get_resinfo", "getlod": "get_lod", "fmin": "min_flt", "fmax": "max_flt"}
_DESCRIPTOR_DWORDS: Final = 8


def lower_image(context: Context, call: Value, args: list[Node]) -> Node:
    """Operands: any data, a dmask unless it is an atomic, addresses, descriptor, [sampler, unorm,] texfail and aux."""
    words = call.text.split(".")[2:]
    end = next((at for at, word in enumerate(words) if word in _DIMENSIONS), 0)
    op = required_opcode(context, "_".join(["image", *[_SPELLINGS.get(word, word) for word in words[:end]]]))
    data_count = 0 if op.effects & LOAD else 2 if "cmpswap" in words else 1
    first = data_count + (not op.effects & ATOMIC)
    last = len(args) - (5 if op.sources[-1].dwords == 4 else 3)
    fields = {"dmask": 0, "dim": _DIMENSIONS.index(words[end])}
    if last - first != sum([count for count, _ in images.address_runs(op, fields)]):
        raise context.unsupported(f"the intrinsic llvm.{call.text} is not supported")
    data, addresses, descriptors = args[:data_count], args[first:last], args[last:-2][:2]
    if descriptors[0].type.dwords != _DESCRIPTOR_DWORDS or any(each.type.dwords != 4 for each in descriptors[1:]):
        raise context.unsupported("an image's descriptor must have eight dwords, and a sampler four")
    if "d" in words and addresses[("o" in words) + ("c" in words)].type.bits == 16:
        op = required_opcode(context, op.name + "_g16")
    fields["dmask"] = 0 if op.effects & ATOMIC else args[data_count].bits & 15
    fields["unorm"] = args[-3].bits if descriptors[1:] else int(op.format != "VIMAGE")
    fields["a16"] = int(addresses[-1].type.bits == 16)
    failures = args[-2].bits
    if failures > (0 if data else 3):
        raise context.unsupported(f"llvm.{call.text} cannot have {failures} as its texfailctrl operand")
    fields["tfe"], fields["lwe"] = failures & 1, 0 if op.format == "VIMAGE" else failures >> 1  # which has no LOD

    dag = context.dag
    access = image_access(op, fields)
    obey_aux(access, args[-1].bits)
    operands = (*_addresses(context, op, fields, addresses), *[parts.to_registers(dag, each) for each in descriptors])
    if op.effects & LOAD:
        return _load(context, op, call.type.plain, access, operands)
    dwords = [dword for each in data for dword in parts.to_dwords(dag, each)]
    if op.effects & ATOMIC:
        if data[0].type.bits not in (32, 64):
            raise context.lacks(f"llvm.{call.text}")
        fields["dmask"], access.size = (1 << len(dwords)) - 1, data[0].type.store_size
        return context.memory.emit_atomic(data[0].type, access, (*operands, parts.in_a_row(dag, dwords)))
    _choose_width(context, op, data[0].type, fields)
    dwords = (dwords + [dag.i32(0)] * 3)[: images.data_dwords(op, fields)]
    access.size = 4 * len(dwords)
    context.memory.emit_store(access, (*operands, parts.in_a_row(dag, dwords)))
    return dag.none


def required_opcode(context: Context, name: str) -> Opcode:
    op = context.subtarget.isa.get(name)
    if op is None:
        raise context.lacks(f"llvm.{context.dag.source.text}")
    return op


def image_access(op: Opcode, fields: dict[str, int]) -> Access:
    """An image may be any global memory."""
    access = Access(RESOURCE, None, 0, 4)
    access.family, access.operation, access.fields = "image", op.name.removeprefix("image_"), fields
    access.unchanging = access.operation.startswith("get_")  # these read only the descriptors
    return access


def _addresses(context: Context, op: Opcode, fields: dict[str, int], values: list[Node]) -> list[Node]:
    dwords: list[Node] = []
    for count, halves in images.address_runs(op, fields):
        run, values = values[:count], values[count:]
        bits = 16 if halves else 32
        if any(value.type.bits != bits for value in run):
            raise context.lacks(f"llvm.{context.dag.source.text}, which mixes the widths of its addresses")
        pieces = [(bits * at, value) for at, value in enumerate(run)]
        dwords += parts.concatenate(context.dag, pieces, (bits * count + 31) // 32)
    return address_operands(context, op, fields, dwords)


def address_operands(context: Context, op: Opcode, fields: dict[str, int], dwords: list[Node]) -> list[Node]:
    """As many as the encoding has room for, so that few need to be copied side by side."""
    operands = []
    for width in images.address_widths(op, fields, False):
        operands.append(parts.in_a_row(context.dag, dwords[:width]))
        dwords = dwords[width:]
    return operands


def _choose_width(context: Context, op: Opcode, type: Type, fields: dict[str, int]) -> None:
    bits = type.scalar.bits if type.kind <= VECTOR else 0
    if bits != 32 and (bits != 16 or not images.converts(op)):
        raise context.unsupported(f"{op.name} cannot move {type}")
    fields["d16"] = int(bits == 16)


def _load(context: Context, op: Opcode, type: Type, access: Access, operands: tuple[Node, ...]) -> Node:
    """Elements beyond the channels of the dmask are undefined, and so is a status that was not asked for."""
    dag, fields = context.dag, access.fields
    has_status = fields["tfe"] | fields["lwe"]
    value = type.members[0].plain if type.kind == STRUCT and type.count == 2 else type
    if type is not VOID:
        _choose_width(context, op, value, fields)
    if images.gathers(op) and fields["dmask"].bit_count() != 1:
        raise context.unsupported(f"the dmask of llvm.{dag.source.text} must choose one channel")
    if has_status and fields.get("d16") and op.name.startswith("image_gather4"):
        raise context.lacks("a gather of halves with a status")
    if not fields["dmask"] and not has_status and type is not VOID:
        return parts.zero(dag, type)
    fields["dmask"] = fields["dmask"] or 1
    count = images.data_dwords(op, fields)
    access.size = 4 * count
    if type is VOID:  # a sample for its feedback alone. It is given registers, in case the descriptor returns data
        access.ordering = Ordering([], "singlethread")
    node = context.memory.emit_load(access, operands)
    if type is VOID:
        return dag.none
    dwords = [dag.word(node, at) for at in range(count)]
    status = dwords.pop() if has_status else dag.i32(0)
    result = parts.from_bits(dag, value, dwords + [dag.i32(0)] * value.dwords)
    if value is type:
        return result
    return parts.composite(dag, type, [result, parts.from_bits(dag, type.members[1].plain, [status])])
