"""One walk over the generic DAG, operands before users, that makes each node again from what its operands became."""

from dagisel.analysis.mode import ends_epoch
from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.model import Block, Function, Value


class Rewrite:
    """`Dag.remake` does the work on operations. A subclass says what becomes of the opaque nodes and the branches."""

    def __init__(self, dag: Dag) -> None:
        self.dag = dag

    def operand(self, node: Node) -> Node:
        """What a node that has been passed, or a constant, is now."""
        return node.became or node

    def opaque(self, node: Node, inst: Value) -> None:
        raise NotImplementedError

    def end_block(self, block: Block) -> None:
        raise NotImplementedError

    def walk(self, old: list[list[Node]]) -> None:
        dag = self.dag
        fresh = _blocks_with_new_epoch(dag.function) if dag.epoch else set()
        for block in dag.function.blocks:
            dag.block = block
            dag.epoch += block.index in fresh
            dag.first_epochs[block.index] = dag.epoch
            for node in old[block.index]:
                dag.source = node.source
                inst = node.detail
                if isinstance(inst, Value):
                    self.opaque(node, inst)
                    if dag.epoch and inst is node.source and ends_epoch(inst):
                        dag.epoch += 1
                else:
                    node.became = dag.remake(node, self.operands(node))
            dag.source = block.insts[-1]
            self.end_block(block)
            dag.last_epochs[block.index] = dag.epoch

    def operands(self, node: Node) -> tuple[Node, ...]:
        args = node.args
        if len(args) == 2:  # as most are, and this is twice as quick
            first, second = args
            return first.became or self.operand(first), second.became or self.operand(second)
        return tuple([arg.became or self.operand(arg) for arg in args])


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
