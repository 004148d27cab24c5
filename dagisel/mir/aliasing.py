"""The order that memory accesses must keep within a block. Those that cannot touch the same bytes are left free.

The DAG's chains and the scheduler's dependences both come from here.
"""

from collections.abc import Callable
from typing import Final, Generic, TypeVar

from dagisel.ir.types import FLAT, GLOBAL, LOCAL, PRIVATE
from dagisel.mir.access import Access

Item = TypeVar("Item")

_MEMORIES: Final = (GLOBAL, LOCAL, PRIVATE)
_MOST_STORES_PASSED: Final = 48
_LONGEST_CHAIN: Final = 8  # more predecessors than this are joined in one, to keep the graph linear in size


class _History(Generic[Item]):
    def __init__(self, write: Item | None) -> None:
        self.write = write
        self.reads: list[Item] = []  # since the write


class Histories(Generic[Item]):
    """Is told of each access in turn. A write to the flat address space stays in order with every other access."""

    def __init__(self, join: Callable[[list[Item]], Item]) -> None:
        self.join = join
        # By memory and object. The object None stands for any.
        self._histories: dict[int, dict[str | None, _History[Item]]] = {memory: {} for memory in _MEMORIES}

    def start_block(self) -> None:
        for histories in self._histories.values():
            histories.clear()

    def _touched(self, space: int) -> list[dict[str | None, _History[Item]]]:
        if space == FLAT:
            return list(self._histories.values())
        return [self._histories[space if space in (LOCAL, PRIVATE) else GLOBAL]]

    def _aliasing(self, space: int, target: str | None) -> list[_History[Item]]:
        touched = self._touched(space)
        if target is None or space == FLAT:
            return [history for histories in touched for history in histories.values()]
        return [history for key in (target, None) if (history := touched[0].get(key))]

    def before_read(self, space: int, target: str | None) -> tuple[Item, ...]:
        return tuple(dict.fromkeys([history.write for history in self._aliasing(space, target) if history.write]))

    def note_read(self, read: Item, space: int, target: str | None) -> None:
        for histories in self._touched(space):
            key = None if space == FLAT else target
            (histories.get(key) or histories.setdefault(key, _History(None))).reads.append(read)

    def before_write(self, space: int, target: str | None) -> tuple[Item, ...]:
        chain: dict[Item, None] = {}
        for history in self._aliasing(space, target):
            if len(history.reads) > _LONGEST_CHAIN:
                history.reads = [self.join(history.reads)]
            if history.write is not None:
                chain[history.write] = None
            chain.update(dict.fromkeys(history.reads))
        return tuple(chain)

    def note_write(self, write: Item, space: int, target: str | None) -> None:
        for histories in self._touched(space):
            if target is None or space == FLAT:
                histories.clear()
            histories[None if space == FLAT else target] = _History(write)


def may_pass(load: Access, store: Access) -> bool:
    """Whether the load is free of the store if they have the same address registers, and offsets that lie apart."""
    is_alike = store.family == load.family and store.space == load.space and store.target == load.target
    return is_alike and store.is_simple and "buffer" not in load.family and load.family != "image"


def past_stores(
    writes: tuple[Item, ...], is_beside: Callable[[Item], bool], writes_before: Callable[[Item], list[Item]]
) -> tuple[Item, ...]:
    """A load passes the stores that reach other bytes from the same registers, and follows what they follow."""
    for _ in range(_MOST_STORES_PASSED):
        passed = next((write for write in writes if is_beside(write)), None)
        if passed is None:
            break
        writes = tuple(dict.fromkeys([*[write for write in writes if write is not passed], *writes_before(passed)]))
    return writes
