"""Lowers the IR instruction of an opaque node, given its legal operands."""

from dagisel.dag.bits import up_to
from dagisel.dag.node import Node
from dagisel.host import NO_FORK
from dagisel.ir import types
from dagisel.ir.model import UNIFORM, Unsupported, Value
from dagisel.ir.types import FLAT, I1, VECTOR, VOID
from dagisel.legalize import parts
from dagisel.lower import vectors
from dagisel.lower.abi import calls
from dagisel.lower.context import Context
from dagisel.lower.intrinsics.rows import lower_intrinsic
from dagisel.lower.memory import pointers
from dagisel.mir.access import Access
from dagisel.prepare.atomics import atomic_operation
from dagisel.rules.operations import OPERATIONS


def lower_instruction(context: Context, inst: Value, args: list[Node]) -> Node:
    dag, op = context.dag, inst.op
    type = inst.type.plain
    if op == "getelementptr":
        return pointers.element_address(context, inst, args)
    if op == "load":
        node = context.memory.load(type, *pointers.describe_access(context, inst, args[0], inst.type))
        return _within_range(context, inst, node) if "!range" in inst.metadata else node
    if op == "store":
        if inst.args[1].op != "undef" or inst.flags or inst.ordering:
            context.memory.store(args[1], *pointers.describe_access(context, inst, args[0], inst.args[1].type))
        return dag.none
    if op == "intrinsic":
        return lower_intrinsic(context, inst, args)
    if op == "extractelement":
        return vectors.extract_element(dag, args[0], args[1])
    if op == "insertelement":
        return vectors.insert_element(dag, args[0], args[1], args[2])
    if op == "shufflevector":
        return vectors.shuffle(dag, type, args[0], args[1], inst.numbers)
    if op == "bitcast":
        return parts.bitcast(dag, type, args[0])
    return _rare_instruction(context, inst, args)


def _rare_instruction(context: Context, inst: Value, args: list[Node]) -> Node:
    dag, op = context.dag, inst.op
    type = inst.type.plain
    if op == "extractvalue":
        return vectors.extract_value(dag, args[0], inst.numbers)
    if op == "insertvalue":
        return vectors.insert_value(dag, args[0], args[1], inst.numbers)
    if op == "aggregate":
        return parts.composite(dag, type, args)
    if op in ("ptrtoint", "inttoptr", "ptrtoaddr"):
        if type.scalar.bits == args[0].type.scalar.bits:
            return args[0]
        return dag.node("trunc" if type.bits < args[0].type.bits else "zext", type, (args[0],))
    if op == "addrspacecast":
        may_be_null = inst.args[0].op not in ("alloca", "global")
        return pointers.cast_address(context, inst.args[0].type, inst.type, args[0], may_be_null)
    if op == "freeze":
        return parts.from_leaves(dag, type, [dag.freeze(leaf) for leaf in parts.to_leaves(dag, args[0])])
    if op == "slice":
        return parts.sliced(dag, type, args[0], 8 * inst.number)
    if op == "concat":
        offsets = [8 * sum(arg.type.store_size for arg in args[:at]) for at in range(len(args))]
        return parts.from_bits(
            dag, type, parts.concatenate(dag, list(zip(offsets, args, strict=True)), (type.store_size + 3) // 4)
        )
    if op == "alloca":
        return pointers.stack_object(context, inst)
    if op == "call":
        return calls.lower_call(context, inst, args)
    if op == "ret":
        calls.lower_return(context, args[0] if args else None)
        return dag.none
    if op == "fence":
        return _fence(context, inst)
    if op in ("atomicrmw", "cmpxchg"):
        return _atomic(context, inst, args)
    if op == "asm":
        with NO_FORK:
            from dagisel.inline_asm.lower import lower_assembly

        return lower_assembly(context, inst, args)
    if op in OPERATIONS:  # in a constant expression
        return dag.node(op, type, tuple(args), inst.flags)
    raise Unsupported(f"{op} on {inst.type} is not supported", inst)


def _within_range(context: Context, load: Value, node: Node) -> Node:
    words = context.module.attached(load.metadata, "range").rstrip("}").replace(",", "").split()
    if node.type is I1 or node.type.kind == VECTOR or len(words) != 4 or not 0 <= int(words[1]) < int(words[3]):
        return node
    held = node.args[0] if node.op == "trunc" else node
    if held.maybe > node.type.mask:
        return node
    held = context.dag.bounded(held, up_to(int(words[3]) - 1))
    return parts.narrowed(context.dag, node.type, held)


def _fence(context: Context, fence: Value) -> Node:
    module = context.module
    tags = module.attached(fence.metadata, "mmra")
    tags += "".join(
        module.metadata(word.strip(",{}")) for word in tags[1:].replace("{", " ").split() if word[1:2].isdigit()
    )
    spaces = [space for space, name in ((types.LOCAL, '"local"'), (types.GLOBAL, '"global"')) if name in tags]
    access = Access(spaces[0] if len(spaces) == 1 and "amdgpu-synchronize-as" in tags else FLAT, None, 0, 1)
    access.ordering = fence.ordering
    node = context.memory.chains.write("fence", VOID, (), UNIFORM)
    node.detail = access
    return node


def _atomic(context: Context, inst: Value, args: list[Node]) -> Node:
    place, access = pointers.describe_access(context, inst, args[0], inst.args[1].type)
    access.operation = atomic_operation(inst.text, inst.args[1].type)
    old = context.memory.atomic(args[1].type, place, access, args[:0:-1])
    if inst.op == "atomicrmw":
        return old
    return parts.composite(context.dag, inst.type, [old, context.dag.binary("eq", old, args[1])])
