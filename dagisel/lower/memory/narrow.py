"""Lets a load of less than a dword do the work of its one user: extending its sign, or packing it with another.

t1 = load.global:i16 p                       t1 = load_low.global:i16 p
t2 = load.global:i16 q        becomes        t3 = load_high.global:i16 q, t1
t3 = pack t1, t2
"""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node, access_of
from dagisel.lower.memory.forms import give_form, widths

_FEWEST_THAT_WAIT: Final = 12  # where the second load waits for the first, only many registers are worth a round trip


def fit_narrow_loads(dag: Dag, nodes: list[Node]) -> None:
    """`nodes` are those of one block."""
    packs = []
    for node in nodes:
        if node.op == "ashr" and node.uses:
            _extend_in_load(dag, node)
        elif node.op == "pack" and node.uses and all(_is_only_packed(dag, arg, node) for arg in node.args):
            packs.append(node)
    if packs and ("ordered_loads" in dag.subtarget.features or len(packs) >= _FEWEST_THAT_WAIT):
        position = {node: at for at, node in enumerate(nodes)}
        for pack in packs:
            _fill_halves(dag, pack, *sorted(pack.args, key=position.__getitem__))


def _may_become(dag: Dag, load: Node, form: str) -> bool:
    if load.op != "load" or load.uses > 1 or load.shape is None or not load.shape.op.startswith("load."):
        return False
    return access_of(load).size in widths(dag, form, access_of(load).family)


def _extend_in_load(dag: Dag, ashr: Node) -> None:
    shifted, amount = ashr.args
    if shifted.op != "shl" or shifted.uses > 1 or shifted.args[1] is not amount:
        return
    load = shifted.args[0]
    if _may_become(dag, load, "load_signed") and amount.bits == 32 - 8 * access_of(load).size:
        give_form(dag, load, access_of(load), "load_signed", access_of(load).size)
        load.maybe = load.type.mask
        load.uses -= 1
        ashr.stand_for(load)


def _is_only_packed(dag: Dag, load: Node, pack: Node) -> bool:
    return _may_become(dag, load, "load_low") and load.block is pack.block and access_of(load).is_simple


def _fill_halves(dag: Dag, pack: Node, earlier: Node, later: Node) -> None:
    later.args = (*later.args, earlier)
    later.level |= earlier.level
    for load in (earlier, later):
        give_form(dag, load, access_of(load), "load_high" if load is pack.args[1] else "load_low", 2)
        load.maybe = load.type.mask
    earlier.uses += 1
    pack.stand_for(later)
