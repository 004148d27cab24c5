"""Checks the DAG that selection will see: legal operations, operands and chains in reach, levels and edges."""

from dagisel.dag.graph import LEGAL_TYPES, Dag
from dagisel.dag.node import Node
from dagisel.ir.model import Block
from dagisel.ir.types import I1
from dagisel.rules.operations import BOOLEAN_RESULT
from dagisel.verify.fault import VerifyError

_ON_ONE_TYPE = frozenset("add sub mul and or xor smin smax umin umax fadd fsub fmul fma minnum maxnum".split())
_RENAMES = frozenset(("view", "word", "pair", "vector", "freeze", "bounded"))
_GONE = frozenset(("trunc", "zext", "sext", "member", "argument"))


def verify_dag(dag: Dag) -> None:
    positions: dict[Node, int] = {}
    for block, nodes in zip(dag.function.blocks, dag.nodes, strict=True):
        for node in nodes:
            if node.block is not block or node in positions:
                raise VerifyError(f"{node} is listed in {block} but belongs to {node.block}, or is listed twice")
            positions[node] = len(positions)

    def check_reach(user: object, node: Node, block: Block, before: int) -> None:
        if node.op == "const" or node is dag.none:
            return
        if positions.get(node, before) >= before or not (node.block is block or node.block.dominates(block)):
            raise VerifyError(f"{user} in {block} uses {node} of {node.block}, which is not available there")

    pending = list(dag.roots)
    for block, condition in dag.conditions.items():
        if condition.type is not I1:
            raise VerifyError(f"{block} branches on {condition}, which is no boolean")
        check_reach("the branch", condition, block, len(positions))
        pending.append(condition)
    sources: dict[Node, list[Node]] = {}
    for (block, target), moves in dag.edges.items():
        for phi, source in moves:
            if phi.op != "phi" or phi.block is not target or phi.type is not source.type:
                raise VerifyError(f"the edge from {block} to {target} gives {source} to {phi} of {phi.block}")
            check_reach("an edge", source, block, len(positions))
            sources.setdefault(phi, []).append(source)
    live = set(pending)
    while pending:
        node = pending.pop()
        if node.op == "const" or node is dag.none:
            continue
        for earlier in node.args + node.chain:
            check_reach(node, earlier, node.block, positions.get(node, -1))
        _check_node(dag, node)
        for operand in sources.get(node) or node.args:
            if operand not in live:
                live.add(operand)
                pending.append(operand)


def _check_node(dag: Dag, node: Node) -> None:
    op, args = node.op, node.args
    if node.shape is None and (op in _GONE or op in _ON_ONE_TYPE):
        raise VerifyError(f"{node} is used, and legalization should have removed it")
    if node.shape is not None:
        # An intrinsic's own rule may take any type.
        if node.type.bits and node.type not in LEGAL_TYPES and "." not in op or not dag.rules.banks(node.shape)[0]:
            raise VerifyError(f"{node} is not legal on {dag.subtarget.chip.name}")
        if op in _ON_ONE_TYPE and any(arg.type is not node.type for arg in args):
            raise VerifyError(f"{node} has operands of other types: {args}")
        if op in BOOLEAN_RESULT and node.type is not I1 or op == "select" and args[0].type is not I1:
            raise VerifyError(f"{node} should make or take a boolean")
    inherits = op in _RENAMES or node.shape is not None and not op.startswith("amdgcn.")
    if inherits and any(arg.level & ~node.level for arg in args):
        raise VerifyError(f"{node} is more uniform than an operand")
