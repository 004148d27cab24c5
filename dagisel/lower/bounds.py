"""Tests of `x + 1`, `x + 2` and so on against one bound, as a tile's mask has them, share one subtraction."""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.model import NSW
from dagisel.lower.addressing import split_constant
from dagisel.rules.operations import SWAPPED

SIGNED_ORDERS: Final = frozenset(("slt", "sle", "sgt", "sge"))
_TESTS_LEFT_ALONE: Final = 2  # their sums are often needed anyway
_LARGEST_TERM: Final = 1 << 30


class BoundsTests:
    def __init__(self, dag: Dag) -> None:
        self.dag = dag
        self._counts: dict[tuple[Node, Node], int] = {}

    def test(self, op: str, left: Node, right: Node) -> Node:
        dag = self.dag
        for order, sum, bound in ((op, left, right), (SWAPPED[op], right, left)):
            if sum.level and sum.op in ("add", "or") and bound.op != "const":
                rest, term = split_constant(dag, sum, NSW)
                if 0 < abs(term) < _LARGEST_TERM:
                    count = self._counts[rest, bound] = self._counts.get((rest, bound), 0) + 1
                    if count > _TESTS_LEFT_ALONE:
                        # Where the difference saturates, it is still beyond the term on the right side.
                        return dag.binary(SWAPPED[order], dag.binary("ssub.sat", bound, rest), term)
                    break
        return dag.binary(op, left, right)
