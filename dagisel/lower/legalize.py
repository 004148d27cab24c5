"""The legalize pass: afterwards every node has a legal type and an operation that the chip can select.

Operations go through `legalize/`, which splits, widens and expands them. Opaque nodes are lowered by the functions in
this folder. Unless combining is off, every node that either makes is combined at once, so that an expansion knows the
bits of its operands. Nodes that nothing needs are dropped at the end.

    t1: <2 x float> = fadd t0, t0      becomes      t2: float = fadd lo, lo
                                                    t3: float = fadd hi, hi
"""

from typing import Final

from dagisel.analysis.ranges import counter_bits
from dagisel.dag.build import check_size
from dagisel.dag.graph import Legalizer
from dagisel.dag.node import Node
from dagisel.dag.rewrite import Rewrite
from dagisel.ir.model import UNIFORM, Block, Global, Value
from dagisel.ir.types import I1, I8, I32, I64, VECTOR
from dagisel.legalize import parts
from dagisel.legalize.integers import resized
from dagisel.lower import vectors
from dagisel.lower.abi import calls
from dagisel.lower.abi.kernel import KernelLayout
from dagisel.lower.context import Context
from dagisel.lower.instructions import lower_instruction
from dagisel.lower.memory import pointers
from dagisel.rules.operations import COMPARISONS

_DEEPEST_CONJUNCTION: Final = 3


def legalize_dag(context: Context, kernel: KernelLayout | None, legalizer: Legalizer) -> None:
    dag = context.dag
    generic = dag.take_nodes()
    dag.legalizer, dag.roots = legalizer, []
    rewrite = _Legalize(context, generic)
    if kernel is not None:
        calls.enter_kernel(context, kernel)
    else:
        calls.enter_function(context)
    rewrite.walk(generic)
    dag.prune()


class _Legalize(Rewrite):
    def __init__(self, context: Context, generic: list[list[Node]]) -> None:
        super().__init__(context.dag)
        self.context = context
        self.phi_leaves: dict[Node, list[Node]] = {}
        self.incoming: dict[Node, list[Node]] = {}  # each leaf's values so far
        self.first_values: dict[Node, Node] = {}  # of the phis of loops' headers
        self.passed_over = _inner_inserts(context, generic) if "insertelement" in context.function.ops else set()

    def operand(self, node: Node) -> Node:
        value = node.detail
        return node.became or (self._constant(value) if isinstance(value, Value) else node)

    def _constant(self, value: Value) -> Node:
        dag, op, type = self.dag, value.op, value.type.plain
        if type.bits > 64 or type.empties:
            check_size(type, dag.source)
        if op == "const":
            return dag.constant(type, value.number)
        if op == "zero" or op == "undef":
            return parts.zero(dag, type)
        if isinstance(value, Global):
            return pointers.symbol_address(self.context, value)
        if op == "bytes":
            return parts.composite(dag, type, [dag.constant(I8, ord(byte)) for byte in value.text])
        return lower_instruction(self.context, value, [self._constant(arg) for arg in value.args])

    def opaque(self, node: Node, inst: Value) -> None:
        op = node.op
        if op == "phi":
            node.became = self._phi_value(node, inst)
        elif op == "leave":
            node.became = self.context.as_last_seen(self.operand(node.args[0]))
        elif op == "argument":
            node.became = inst.node if isinstance(inst.node, Node) and inst.node is not node else None
        elif not _is_plain_insert(node):
            node.became = lower_instruction(self.context, inst, [arg.became or self.operand(arg) for arg in node.args])
        elif node not in self.passed_over:
            node.became = self._inserts(node)

    def _inserts(self, last: Node) -> Node:
        """A whole run of insertions makes one vector."""
        run = [last]
        while run[-1].args[0] in self.passed_over:
            run.append(run[-1].args[0])
        changes = [(insert.args[2].bits, self.operand(insert.args[1])) for insert in reversed(run)]
        return vectors.insert_elements(self.dag, self.operand(run[-1].args[0]), changes)

    def _leaves(self, phi: Node) -> list[Node]:
        """A phi for each dword or boolean. Where lanes come by different edges, a boolean is 0 or 1 in a VGPR."""
        leaves = self.phi_leaves.get(phi)
        if leaves is None:
            dag, block = self.dag, phi.block
            dag.source, source = phi.source, dag.source
            leaves = self.phi_leaves[phi] = []
            for type in parts.leaf_types(phi.type):
                leaves.append(dag.unique("phi", I32 if type is I1 and block.is_masked else type, (), phi.level, block))
                leaves[-1].maybe = type.mask
            dag.source = source
        return leaves

    def _phi_value(self, phi: Node, inst: Value) -> Node:
        dag, type, leaves = self.dag, phi.type, self._leaves(phi)
        if (type is I32 or type is I64) and dag.combining and phi in self.first_values:
            bits = counter_bits(inst, dag.function, self.first_values[phi].maybe)
            for at, leaf in enumerate(leaves):
                leaf.maybe &= bits >> 32 * at
                leaf.poison = leaf.maybe != leaf.type.mask
            return parts.from_leaves(dag, type, [leaf if leaf.maybe else dag.i32(0) for leaf in leaves])
        if dag.combining and phi not in self.first_values:
            leaves = [self._with_known_bits(leaf) for leaf in leaves]
        kinds = zip(leaves, parts.leaf_types(type), strict=True)
        return parts.from_leaves(
            dag, type, [leaf if leaf.type is kind else dag.binary("ne", leaf, 0) for leaf, kind in kinds]
        )

    def _with_known_bits(self, leaf: Node) -> Node:
        """Outside a loop's header every edge has been passed. One that brings `undef` has no value, and any bits."""
        values = self.incoming.get(leaf, [])
        maybe = 0
        for value in values:
            maybe |= value.maybe
        if leaf.type is not I32 or len(values) != len(set(leaf.block.preds)) or maybe == leaf.maybe:
            return leaf
        leaf.maybe, leaf.poison = maybe, any(value.poison for value in values)
        return leaf if maybe else self.dag.i32(0)

    def end_block(self, block: Block) -> None:
        dag = self.dag
        self.context.memory.chains.start_block()
        if block in dag.conditions:
            dag.conditions[block] = self._as_conjunction(self.operand(dag.conditions[block]))
        for target in block.succs:
            moves: dict[Node, Node] = {}
            for phi, value in dag.edges[block, target]:
                leaves = self._leaves(phi)
                if target.is_masked and self._may_stay_unset(phi, value):
                    continue
                node = self.operand(value)
                if target.loop is not None and target.loop.header is target:
                    self.first_values.setdefault(phi, node)
                for leaf, source in zip(leaves, parts.to_leaves(dag, node), strict=True):
                    moves[leaf] = resized(dag, source, leaf.type)
                    self.incoming.setdefault(leaf, []).append(moves[leaf])
            if block in dag.conditions and target.index <= block.index and dag.combining:
                dag.conditions[block] = self._test_of_next_value(dag.conditions[block], moves)
            dag.edges[block, target] = list(moves.items())

    def _may_stay_unset(self, phi: Node, value: Node) -> bool:
        """An undefined VGPR needs no move. One that may be frozen does, or what another kernel left would be seen."""
        is_undefined = isinstance(value.detail, Value) and value.detail.op == "undef"
        is_in_vgprs = phi.level != UNIFORM and phi.type.scalar is not I1 and phi.type.kind <= VECTOR
        return is_undefined and is_in_vgprs and "freeze" not in self.dag.function.ops

    def _as_conjunction(self, condition: Node, depth: int = 0) -> Node:
        """The inverse of a disjunction is a conjunction, whose terms can narrow EXEC one by one."""
        dag = self.dag
        if condition.op != "xor" or condition.args[1].bits != 1 or not dag.combining or depth == _DEEPEST_CONJUNCTION:
            return condition
        either = condition.args[0]
        if either.op != "or" or not either.level or either.block is not dag.block:
            return condition
        return dag.binary("and", *[self._as_conjunction(dag.binary("xor", term, 1), depth + 1) for term in either.args])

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


def _is_plain_insert(node: Node) -> bool:
    return node.op == "insertelement" and node.args[2].op == "const"


def _inner_inserts(context: Context, generic: list[list[Node]]) -> set[Node]:
    """The insertions whose only use is to be inserted into next, in the same block."""
    inner: set[Node] = set()
    needed = {value for moves in context.dag.edges.values() for _, value in moves}
    for nodes in generic:
        for node in nodes:
            for arg in node.args:
                if arg.op == "insertelement":
                    is_next = _is_plain_insert(node) and _is_plain_insert(arg) and arg.block is node.block
                    (inner if is_next and arg not in inner else needed).add(arg)
    return inner - needed
