"""The combine pass: folds constants, shares equal nodes and applies targets/combine.rules, on the generic DAG.

Opaque nodes stay as they are, with their new operands. What they hide, such as the range of a work-item's id, comes out
in legalization, which combines each node that it makes in the same way.

    t1 = mul t0, 4                 t1 = shl t0, 2
    t2 = mul t0, 4      becomes    t4 = store p, 0
    t3 = sub t1, t2
    t4 = store p, t3
"""

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.dag.rewrite import Rewrite
from dagisel.ir.model import Block, Value


class _Combiner(Rewrite):
    def opaque(self, node: Node, inst: Value) -> None:
        node.args = self.operands(node)
        self.dag.nodes[node.block.index].append(node)

    def end_block(self, block: Block) -> None:
        dag = self.dag
        if block in dag.conditions:
            dag.conditions[block] = self.operand(dag.conditions[block])
        for target in block.succs:
            dag.edges[block, target] = [(phi, self.operand(value)) for phi, value in dag.edges[block, target]]


def combine_dag(dag: Dag) -> None:
    dag.combining = True
    _Combiner(dag).walk(dag.take_nodes())
