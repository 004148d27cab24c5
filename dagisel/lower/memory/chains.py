"""Chains a block's accesses to those that must come before them."""

from functools import partial

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node, access_of
from dagisel.ir.model import UNIFORM
from dagisel.ir.types import FLAT, VOID, Type
from dagisel.mir.access import Access
from dagisel.mir.aliasing import Histories, may_pass, past_stores


def _is_beside(write: Node, load: Access, address: tuple[Node, ...]) -> bool:
    if write.op != "store" or write.args[:-1] != address:
        return False
    store = access_of(write)
    return may_pass(load, store) and not store.operation and not load.operation and store.is_apart_from(load)


def _writes_before(store: Node) -> list[Node]:
    return [node for node in store.chain if node.op != "load" or not access_of(node).is_simple]


def _join(dag: Dag, reads: list[Node]) -> Node:
    token = dag.effect("token", VOID, (), UNIFORM)
    token.chain = tuple(reads)
    return token


class Chains(Histories[Node]):
    def __init__(self, dag: Dag) -> None:
        super().__init__(partial(_join, dag))
        self.dag = dag

    def before_load(self, access: Access, address: tuple[Node, ...]) -> tuple[Node, ...]:
        writes = self.before_read(access.space, access.target)
        if not writes or not self.dag.combining:
            return writes
        return past_stores(writes, lambda write: _is_beside(write, access, address), _writes_before)

    def write(
        self, op: str, type: Type, args: tuple[Node, ...], level: int, space: int = FLAT, target: str | None = None
    ) -> Node:
        """A node that counts as a write. By default it stays in order with every access."""
        chain = self.before_write(space, target)
        node = self.dag.effect(op, type, args, level)
        node.chain = chain
        self.note_write(node, space, target)
        return node
