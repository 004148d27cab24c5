"""The build pass: a function's IR becomes a generic DAG, one node for each instruction.

Nothing is simplified, and no type or operation need be legal. An instruction that is an operation of
targets/operations.txt becomes that operation. Any other, such as a load or a `getelementptr`, becomes an *opaque* node,
which holds its instruction until legalization lowers it. Control flow must have its canonical shape, and divergence
must be known.

    %i = mul i32 %a, 4                          t1: i32 = mul t0, 4
    %v = load float, ptr %p          becomes    t2: float = load p
    store float %v, ptr %q                      t3: store q, t2      ; after t2
"""

from typing import Final

from dagisel.analysis.divergence import divergent_loop_left, near_and_far
from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import CONTRACT, DIVERGENT, UNIFORM, VOLATILE, Unsupported, Value
from dagisel.ir.types import FLOAT, I1, INTEGER, POINTER, Type
from dagisel.rules.operations import OPERATIONS

_AS_WRITTEN: Final = frozenset(OPERATIONS) - {"freeze"}  # which may hold anything, where the DAG's holds an integer
_WRITES: Final = frozenset(("store", "atomicrmw", "cmpxchg", "fence", "call", "asm", "ret"))
_WIDEST_INTEGER: Final = 4096
_MOST_MEMBERS: Final = 1 << 14


def check_size(type: Type, where: Value) -> None:
    if type.scalar.kind == INTEGER and type.scalar.bits > _WIDEST_INTEGER:
        raise Unsupported(f"integers of more than {_WIDEST_INTEGER} bits are not supported", where)
    if max(type.dwords, type.count) > _MOST_MEMBERS or type.empties > _MOST_MEMBERS:
        raise Unsupported(f"a value of type {type.name[:40]} is too large", where)


def build_dag(dag: Dag) -> None:
    _Builder(dag).run()


class _Builder:
    def __init__(self, dag: Dag) -> None:
        self.dag = dag
        self.extra_flags = CONTRACT if dag.subtarget.options.fuse_fma else 0
        self.last_write: tuple[Node, ...] = ()
        self.reads: list[Node] = []  # since that write

    def run(self) -> None:
        dag, function = self.dag, self.dag.function
        check_size(function.result, dag.source)
        for value in function.args + [phi for block in function.blocks for phi in block.phis]:
            dag.source, dag.block = value, value.block or function.blocks[0]
            check_size(value.type, value)
            value.node = self._opaque(value.op, value, ())
        for block in function.blocks:
            dag.block = block
            self.last_write, self.reads = (), []
            for inst in block.insts:
                dag.source = inst
                args = []
                for arg in inst.args:
                    node = arg.node
                    args.append(node if isinstance(node, Node) and node.block is block else self._operand(arg))
                self._instruction(inst, tuple(args))
        self._join_phis()

    def _operand(self, value: Value) -> Node:
        dag, node = self.dag, value.node
        if isinstance(node, Node):
            if node.block.loop is not None and divergent_loop_left(node.block, dag.block):
                left = dag.unique("leave", node.type, (node,), DIVERGENT)
                left.detail, left.poison = value, node.poison
                return left
            return node
        type = value.type.plain
        if type.bits > 64 or type.empties:
            check_size(type, dag.source)
        if value.op in ("const", "metadata") or value.op == "zero" and type.kind <= POINTER:
            return dag.constant(type, value.number)
        leaf = Node("constant", type, (), UNIFORM, dag.none.block, dag.source)
        leaf.detail = value
        return leaf

    def _instruction(self, inst: Value, args: tuple[Node, ...]) -> None:
        dag, op, type = self.dag, inst.op, inst.type.plain
        if type.bits > 64 or type.empties:
            check_size(type, inst)
        effect = "pure"
        if op == "intrinsic":
            row = intrinsic_of(inst)
            op, effect = row.becomes if row.becomes in _AS_WRITTEN else op, row.effect
        if op in _AS_WRITTEN:
            node = inst.node = dag.unique(op, type, args, inst.level)
            node.flags = inst.flags | self.extra_flags
        elif op == "br":
            if args:
                goes_near = inst.targets[0] is near_and_far(dag.block)[0]
                inverse = (args[0], dag.constant(I1, 1))
                dag.conditions[dag.block] = args[0] if goes_near else dag.unique("xor", I1, inverse, inst.level)
        else:
            node = inst.node = self._opaque(inst.text if op == "intrinsic" else op, inst, args)
            if op == "load" and not inst.flags & VOLATILE and inst.ordering is None:
                node.chain = self.last_write
                self.reads.append(node)
            elif op == "load" or op in _WRITES or effect != "pure" and effect != "lanes":
                node.chain = (*self.last_write, *self.reads)
                self.last_write, self.reads = (node,), []
                dag.roots.append(node)

    def _opaque(self, op: str, value: Value, args: tuple[Node, ...]) -> Node:
        node = self.dag.unique(op, value.type.plain, args, value.level)
        node.detail, node.poison = value, value.type.kind != FLOAT
        return node

    def _join_phis(self) -> None:
        dag = self.dag
        for block in dag.function.blocks:
            for target in block.succs:
                dag.edges[block, target] = []
        for target in dag.function.blocks:
            for phi in target.phis:
                assert isinstance(phi.node, Node)
                for block, value in dict(zip(phi.targets, phi.args)).items():
                    dag.block, dag.source = block, block.insts[-1]
                    dag.edges[block, target].append((phi.node, self._operand(value)))
