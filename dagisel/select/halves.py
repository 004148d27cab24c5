"""Two 16-bit loads that are only packed into a dword each fill their own half of its register."""

from typing import Final

from dagisel.dag.node import Node, access_of
from dagisel.isa.inst import Operand
from dagisel.select.memory import address_operands
from dagisel.select.operands import Emitter

_FAMILIES: Final = ("global", "buffer", "scratch")  # an LDS or flat load would always wait for the other half's
_FEWEST_THAT_WAIT: Final = 12  # where the second load waits for the first, only many registers are worth a round trip


def _is_only_packed(load: Node, pack: Node) -> bool:
    if load.op != "load" or load.uses > 1 or load.block is not pack.block:
        return False
    access = access_of(load)
    return access.size == 2 and not access.operation and access.is_simple and access.family in _FAMILIES


class Halves:
    """Of one block. The later load of a pair is made when the pack is selected."""

    def __init__(self, emitter: Emitter, nodes: list[Node]) -> None:
        self.emitter = emitter
        packs = [node for node in nodes if node.op == "pack" and all(_is_only_packed(arg, node) for arg in node.args)]
        is_worthwhile = "ordered_loads" in emitter.subtarget.features or len(packs) >= _FEWEST_THAT_WAIT
        self.nodes = set(packs if is_worthwhile else ())  # the packs, and the earlier loads of those selected so far
        self._high: set[Node] = {pack.args[1] for pack in self.nodes}
        self._position = {node: at for at, node in enumerate(nodes)} if self.nodes else {}

    def select(self, node: Node) -> Node:
        """Returns the load that was made."""
        emitter = self.emitter
        load = node
        filled: list[list[Operand]] = []
        if node.op == "pack":
            earlier, load = sorted(node.args, key=self._position.__getitem__)
            self.nodes.add(earlier)
            filled.append(emitter.parts(earlier))
        access = access_of(load)
        op = emitter.isa[f"{access.family}_load_d16{'_hi' if load in self._high else ''}_b16"]
        fields = access.fields | {"offset": access.offset}
        emitter.emit(op, address_operands(emitter, load.args, op) + filled, [node.parts], fields)
        return load
