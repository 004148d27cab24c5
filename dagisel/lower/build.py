"""Builds a function's DAG from its IR, a block at a time."""

from typing import Final

from dagisel.analysis.divergence import near_and_far
from dagisel.analysis.mode import ends_epoch
from dagisel.analysis.ranges import counter_bits
from dagisel.dag.bits import up_to
from dagisel.dag.node import Node
from dagisel.host import NO_FORK
from dagisel.ir import types
from dagisel.ir.model import CONTRACT, IN_VGPR, UNIFORM, Block, Function, Global, Unsupported, Value
from dagisel.ir.types import FLAT, I1, I32, I64, VECTOR, VOID
from dagisel.legalize import parts
from dagisel.legalize.integers import resized
from dagisel.lower import calls, pointers, vectors
from dagisel.lower.bounds import SIGNED_ORDERS, BoundsTests
from dagisel.lower.context import Context
from dagisel.lower.intrinsics import lower_intrinsic, operation_of
from dagisel.lower.kernel import KernelLayout
from dagisel.mir.access import Access
from dagisel.prepare.atomics import atomic_operation
from dagisel.rules.operations import COMPARISONS, OPERATIONS

_ARITHMETIC: Final = frozenset(OPERATIONS) - {"freeze"}
_WIDEST_INTEGER: Final = 4096
_MOST_MEMBERS: Final = 1 << 14


def _blocks_with_new_epoch(function: Function) -> set[int]:
    """A write of MODE in a loop reaches its header by the back edge, and the code after it by any exit."""
    writers = [block for block in function.blocks if any(map(ends_epoch, block.insts))]
    fresh: set[int] = set()
    for block in writers:
        loop = block.loop
        while loop is not None:
            fresh.update((loop.first, loop.last + 1))
            loop = loop.parent
    return fresh


class Builder:
    def __init__(self, context: Context, kernel: KernelLayout | None) -> None:
        self.context = context
        self.dag = context.dag
        self.kernel = kernel
        self.lowering = self.dag.legalizer is not None
        self.extra_flags = CONTRACT if context.subtarget.options.fuse_fma else 0
        self.bounds = BoundsTests(self.dag)
        self._phi_leaves: dict[Value, list[Node]] = {}
        self._incoming: dict[Value, dict[Block, Value]] = {}

    def build(self) -> None:
        dag, context = self.dag, self.context
        for type in (dag.function.result, *[argument.type for argument in dag.function.args]):
            self._check_size(type)
        if not self.lowering:
            for argument in dag.function.args:
                dag.source = argument
                argument.node = dag.unique("argument", argument.type.plain, (), argument.level)
        elif self.kernel is not None:
            calls.enter_kernel(context, self.kernel)
        else:
            calls.enter_function(context)
        fresh = _blocks_with_new_epoch(dag.function) if dag.epoch else set()
        for block in dag.function.blocks:
            dag.block = block
            dag.epoch += block.index in fresh
            dag.first_epochs[block.index] = dag.epoch
            if block.index:
                context.memory.chains.start_block()
            for phi in block.phis:
                dag.source = phi
                phi.node = self._phi_value(phi)
            for inst in block.insts:
                dag.source = inst
                args = []
                for arg in inst.args:
                    node = arg.node
                    args.append(node if isinstance(node, Node) and node.block is block else self.operand(arg))
                inst.node = self.instruction(inst, args)
                if dag.epoch and ends_epoch(inst):
                    dag.epoch += 1
            dag.last_epochs[block.index] = dag.epoch

    def operand(self, value: Value) -> Node:
        node = value.node
        if not isinstance(node, Node):
            return self._constant(value)
        loop = node.block.loop
        if loop is not None and self.dag.block.index > loop.last and self.lowering:
            return self.context.as_last_seen(node)
        return node

    def _constant(self, value: Value) -> Node:
        dag, op = self.dag, value.op
        type = value.type.plain
        if type.bits > 64 or type.empties:
            self._check_size(type)
        if op == "const" or op == "metadata":
            return dag.constant(type, value.number)
        if op in ("zero", "undef"):
            return parts.zero(dag, type)
        if isinstance(value, Global):
            return (
                pointers.symbol_address(self.context, value)
                if self.lowering
                else dag.unique(f"@{value.name}", type, (), UNIFORM)
            )
        if op == "bytes":
            return parts.composite(dag, type, [dag.constant(types.I8, ord(byte)) for byte in value.text])
        return self.instruction(value, [self.operand(arg) for arg in value.args])

    def _check_size(self, type: types.Type) -> None:
        if type.scalar.kind == types.INTEGER and type.scalar.bits > _WIDEST_INTEGER:
            raise Unsupported(f"integers of more than {_WIDEST_INTEGER} bits are not supported", self.dag.source)
        if max(type.dwords, type.count, type.empties) > _MOST_MEMBERS:
            raise Unsupported(f"a value of type {type.name[:40]} is too large", self.dag.source)

    def instruction(self, inst: Value, args: list[Node]) -> Node:
        dag, context, op = self.dag, self.context, inst.op
        type = inst.type.plain
        if type.bits > 64 or type.empties:
            self._check_size(type)
        if op in _ARITHMETIC:
            if op in SIGNED_ORDERS and args[0].type is I32 and dag.combining and self.lowering:
                return self.bounds.test(op, args[0], args[1])
            return dag.node(op, type, tuple(args), inst.flags | self.extra_flags)
        if op == "br":
            return self._branch(inst, args)
        if not self.lowering:
            return self._as_written(inst, args)
        if op == "getelementptr":
            return pointers.element_address(context, inst, args)
        if op == "load":
            node = context.memory.load(type, *pointers.describe_access(context, inst, args[0], inst.type))
            return self._within_range(inst, node) if "!range" in inst.metadata else node
        if op == "store":
            if inst.args[1].op != "undef" or inst.flags or inst.ordering:
                context.memory.store(args[1], *pointers.describe_access(context, inst, args[0], inst.args[1].type))
            return dag.none
        if op == "intrinsic":
            return lower_intrinsic(context, inst, args, inst.flags | self.extra_flags)
        if op == "extractelement":
            return vectors.extract_element(dag, args[0], args[1])
        if op == "insertelement":
            return vectors.insert_element(dag, args[0], args[1], args[2])
        if op == "shufflevector":
            return vectors.shuffle(dag, type, args[0], args[1], inst.numbers)
        if op == "bitcast":
            return parts.bitcast(dag, type, args[0])
        return self._rare_instruction(inst, args)

    def _rare_instruction(self, inst: Value, args: list[Node]) -> Node:
        dag, context, op = self.dag, self.context, inst.op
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
            return parts.from_bits(dag, type, parts.to_dwords(dag, args[0]), 8 * inst.number)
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
            return self._fence(inst)
        if op in ("atomicrmw", "cmpxchg"):
            return self._atomic(inst, args)
        if op == "asm":
            with NO_FORK:
                from dagisel.inline_asm.lower import lower_assembly

            return lower_assembly(context, inst, args)
        raise Unsupported(f"{op} on {inst.type} is not supported", inst)

    def _as_written(self, inst: Value, args: list[Node]) -> Node:
        """For the views of the stages before lowering."""
        dag, type = self.dag, inst.type.plain
        operation = operation_of(inst) if inst.op == "intrinsic" else ""
        if operation:
            return dag.node(operation, type, tuple(args), inst.flags)
        name = inst.text.partition("\0")[0] if inst.op == "intrinsic" else inst.op
        chains = self.context.memory.chains
        if inst.op in ("load", "store", "atomicrmw", "cmpxchg"):
            _, access = pointers.describe_access(
                self.context, inst, args[0], (inst if inst.op == "load" else inst.args[1]).type
            )
            access.uniform = args[0].level <= IN_VGPR
            if inst.op == "load" and access.is_simple:
                node = dag.unique(name, type, tuple(args), inst.level)
                node.chain = chains.before_read(access.space, access.target)
                chains.note_read(node, access.space, access.target)
            else:
                node = chains.write(name, type, tuple(args), inst.level, access.space, access.target)
            node.detail = access
            return node
        if type is VOID and "lifetime" not in name or inst.op in ("call", "asm"):
            return chains.write(name, type, tuple(args), inst.level)
        return dag.unique(name, type, tuple(args), inst.level)

    def _within_range(self, load: Value, node: Node) -> Node:
        words = self.context.module.attached(load.metadata, "range").rstrip("}").replace(",", "").split()
        if node.type is I1 or node.type.kind == VECTOR or len(words) != 4 or not 0 <= int(words[1]) < int(words[3]):
            return node
        held = node.args[0] if node.op == "trunc" else node
        if held.maybe > node.type.mask:
            return node
        held = self.dag.bounded(held, up_to(int(words[3]) - 1))
        return parts.narrowed(self.dag, node.type, held)

    def _fence(self, fence: Value) -> Node:
        module = self.context.module
        tags = module.attached(fence.metadata, "mmra")
        tags += "".join(
            module.metadata(word.strip(",{}")) for word in tags[1:].replace("{", " ").split() if word[1:2].isdigit()
        )
        spaces = [space for space, name in ((types.LOCAL, '"local"'), (types.GLOBAL, '"global"')) if name in tags]
        access = Access(spaces[0] if len(spaces) == 1 and "amdgpu-synchronize-as" in tags else FLAT, None, 0, 1)
        access.ordering = fence.ordering
        node = self.context.memory.chains.write("fence", VOID, (), UNIFORM)
        node.detail = access
        return node

    def _atomic(self, inst: Value, args: list[Node]) -> Node:
        place, access = pointers.describe_access(self.context, inst, args[0], inst.args[1].type)
        access.operation = atomic_operation(inst.text, inst.args[1].type)
        old = self.context.memory.atomic(args[1].type, place, access, args[:0:-1])
        if inst.op == "atomicrmw":
            return old
        return parts.composite(self.dag, inst.type, [old, self.dag.binary("eq", old, args[1])])

    def _leaves(self, phi: Value) -> list[Node]:
        """A phi for each dword or boolean. Where lanes come by different edges, a boolean is 0 or 1 in a VGPR."""
        leaves = self._phi_leaves.get(phi)
        if leaves is None:
            dag, block = self.dag, phi.block
            assert block is not None
            dag.source, source = phi, dag.source
            self._check_size(phi.type)
            leaf_types = parts.leaf_types(phi.type.plain) if self.lowering else [phi.type.plain]
            leaves = self._phi_leaves[phi] = []
            for type in leaf_types:
                leaf = dag.unique(
                    "phi", I32 if type is I1 and block.is_masked and self.lowering else type, (), phi.level, block
                )
                leaf.maybe &= type.mask  # a boolean in a dword is 0 or 1
                leaf.detail = []
                leaves.append(leaf)
            dag.source = source
            self._incoming[phi] = dict(zip(phi.targets, phi.args, strict=True))
        return leaves

    def _phi_value(self, phi: Value) -> Node:
        leaves = self._leaves(phi)
        if not self.lowering:
            return leaves[0]
        dag, type = self.dag, phi.type.plain
        if (type is I32 or type is I64) and dag.combining and dag.block.loop is not None:
            first = phi.args[phi.targets[0].index >= dag.block.index]
            first_bits = (
                first.node.maybe if isinstance(first.node, Node) else first.number if first.op == "const" else -1
            )
            bits = counter_bits(phi, dag.function, first_bits & type.mask)
            for at, leaf in enumerate(leaves):
                leaf.maybe &= bits >> 32 * at
                leaf.poison = leaf.maybe != leaf.type.mask
            return parts.from_leaves(dag, type, [leaf if leaf.maybe else dag.i32(0) for leaf in leaves])
        is_boolean = [kind is I1 for kind in parts.leaf_types(type)]
        values = [
            dag.binary("ne", leaf, 0) if is_boolean[at] and leaf.type is I32 else leaf for at, leaf in enumerate(leaves)
        ]
        return parts.from_leaves(dag, type, values)

    def _inverse(self, condition: Node, depth: int = 0) -> Node:
        """The inverse of a disjunction is a conjunction, whose terms can narrow EXEC one by one."""
        dag = self.dag
        if condition.op == "or" and condition.level and condition.block is dag.block and depth < 3 and dag.combining:
            return dag.binary("and", *[self._inverse(term, depth + 1) for term in condition.args])
        return dag.binary("xor", condition, 1)

    def _test_of_next_value(self, test: Node, following: dict[Node, Node]) -> Node:
        """A latch that tests a counter's next value lets the counter step in place."""
        dag = self.dag
        stepped = following.get(test.args[0]) if test.op in COMPARISONS else None
        if stepped is None or stepped.op != "add" or stepped.args[0] is not test.args[0] or dag.block.loop is None:
            return test
        counter, limit, step = test.args[0], test.args[1], stepped.args[1]
        cannot_wrap = (max(counter.maybe, limit.maybe) + step.maybe) >> 31 == 0
        if step.op == "const" and limit.block.index < dag.block.loop.first and (cannot_wrap or test.op in ("eq", "ne")):
            if not cannot_wrap:  # the last step may break a promise, which the test did not depend on
                stepped = following[counter] = dag.binary("add", counter, step)
            return dag.binary(test.op, stepped, dag.binary("add", limit, step))
        return test

    def _branch(self, branch: Value, args: list[Node]) -> Node:
        dag, block = self.dag, self.dag.block
        if args:
            goes_near = branch.targets[0] is near_and_far(block)[0]
            dag.conditions[block] = args[0] if goes_near else self._inverse(args[0])
        for target in branch.targets:
            moves = dag.edges[block, target] = []
            for phi in target.phis:
                leaves = self._leaves(phi)
                value = self._incoming[phi][block]
                if (
                    value.op == "undef"
                    and phi.level
                    and phi.type.scalar is not I1
                    and phi.type.kind <= VECTOR
                    and target.is_masked
                ):
                    continue
                node = self.operand(value)
                for leaf, source in zip(leaves, parts.to_leaves(dag, node) if self.lowering else [node], strict=True):
                    moves.append((leaf, resized(dag, source, leaf.type)))
            if args and target.index <= block.index and dag.combining and self.lowering:
                following = dict(moves)
                dag.conditions[block] = self._test_of_next_value(dag.conditions[block], following)
                moves[:] = following.items()
            for leaf, source in moves:
                assert isinstance(leaf.detail, list)
                leaf.detail.append(source)
        return dag.none
