"""The order that memory accesses must keep within a block. Those that cannot touch the same bytes are left free."""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node, access_of
from dagisel.ir.model import UNIFORM
from dagisel.ir.types import FLAT, GLOBAL, LOCAL, PRIVATE, VOID, Type
from dagisel.mir.access import Access

_MEMORIES: Final = (GLOBAL, LOCAL, PRIVATE)
_MOST_STORES_PASSED: Final = 48
_LONGEST_CHAIN: Final = 8  # more predecessors than this are joined in a token, to keep the graph linear in size


class _History:
    def __init__(self, write: Node | None) -> None:
        self.write = write
        self.reads: list[Node] = []  # since the write


def _is_beside(write: Node, load: Access, address: tuple[Node, ...]) -> bool:
    if write.op != "store" or write.args[:-1] != address:
        return False
    store = access_of(write)
    is_alike = store.family == load.family and store.space == load.space and store.target == load.target
    is_plain = store.is_simple and not store.operation and not load.operation and "buffer" not in load.family
    return is_alike and is_plain and store.is_apart_from(load)


class Chains:
    def __init__(self, dag: Dag) -> None:
        self.dag = dag
        # By memory and object. The object None stands for any.
        self._histories: dict[int, dict[object, _History]] = {memory: {} for memory in _MEMORIES}

    def start_block(self) -> None:
        for histories in self._histories.values():
            histories.clear()

    def _touched(self, space: int) -> list[dict[object, _History]]:
        if space == FLAT:
            return list(self._histories.values())
        return [self._histories[space if space in (LOCAL, PRIVATE) else GLOBAL]]

    def _aliasing(self, space: int, target: object) -> list[_History]:
        touched = self._touched(space)
        if target is None or space == FLAT:
            return [history for histories in touched for history in histories.values()]
        return [history for key in (target, None) if (history := touched[0].get(key))]

    def before_read(self, space: int, target: object) -> tuple[Node, ...]:
        return tuple(dict.fromkeys([history.write for history in self._aliasing(space, target) if history.write]))

    def before_load(self, access: Access, address: tuple[Node, ...]) -> tuple[Node, ...]:
        """A load passes the stores that reach other bytes from the same registers, and follows what they follow."""
        writes = self.before_read(access.space, access.target)
        for _ in range(_MOST_STORES_PASSED if self.dag.combining else 0):
            passed = next((write for write in writes if _is_beside(write, access, address)), None)
            if passed is None:
                break
            earlier = [node for node in passed.chain if node.op != "load" or not access_of(node).is_simple]
            writes = tuple(dict.fromkeys([*[write for write in writes if write is not passed], *earlier]))
        return writes

    def note_read(self, node: Node, space: int, target: object) -> None:
        for histories in self._touched(space):
            key = None if space == FLAT else target
            (histories.get(key) or histories.setdefault(key, _History(None))).reads.append(node)

    def _before_write(self, space: int, target: object) -> tuple[Node, ...]:
        chain: dict[Node, None] = {}
        for history in self._aliasing(space, target):
            if len(history.reads) > _LONGEST_CHAIN:
                token = self.dag.effect("token", VOID, (), UNIFORM)
                token.chain = tuple(history.reads)
                history.reads = [token]
            if history.write is not None:
                chain[history.write] = None
            chain.update(dict.fromkeys(history.reads))
        return tuple(chain)

    def write(
        self, op: str, type: Type, args: tuple[Node, ...], level: int, space: int = FLAT, target: object = None
    ) -> Node:
        """A node that counts as a write. By default it stays in order with every access."""
        chain = self._before_write(space, target)
        node = self.dag.effect(op, type, args, level)
        node.chain = chain
        for histories in self._touched(space):
            if target is None or space == FLAT:
                histories.clear()
            histories[None if space == FLAT else target] = _History(node)
        return node
