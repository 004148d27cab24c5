"""The operations on fp128 that need only its bits. Its arithmetic would need a library, which llc lacks too."""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.types import F128, I1, integer
from dagisel.legalize import parts

_I128: Final = integer(128)
_SIGN: Final = 1 << 127
_LEAST_NORMAL: Final = 1 << 112
_INFINITY: Final = _SIGN - _LEAST_NORMAL
_QUIET: Final = _INFINITY + _LEAST_NORMAL // 2
# Where each range of magnitudes starts, with its bits in a class test when negative and when positive.
_CLASSES: Final = (
    (0, 5, 6),
    (1, 4, 7),
    (_LEAST_NORMAL, 3, 8),
    (_INFINITY, 2, 9),
    (_INFINITY + 1, 0, 0),
    (_QUIET, 1, 1),
)


def on_bits(dag: Dag, op: str, args: tuple[Node, ...]) -> Node | None:
    if op not in ("fneg", "fabs", "copysign") and (op != "amdgcn.class" or args[1].op != "const"):
        return None
    bits = parts.bitcast(dag, _I128, args[0])
    size = dag.binary("and", bits, _SIGN - 1)
    if op == "amdgcn.class":
        is_negative, found = dag.binary("slt", bits, 0), dag.constant(I1, 0)
        for start, negative, positive in _CLASSES:
            wanted = [dag.constant(I1, args[1].bits >> at) for at in (negative, positive)]
            found = dag.select(dag.binary("uge", size, start), dag.select(is_negative, wanted[0], wanted[1]), found)
        return found
    if op == "copysign":
        size = dag.binary("or", size, dag.binary("and", parts.bitcast(dag, _I128, args[1]), _SIGN))
    return parts.bitcast(dag, F128, dag.binary("xor", bits, _SIGN) if op == "fneg" else size)
