"""What a load or a store looks like to the selection rules, and so which widths a chip can move.

Its root is its form and its family, and its type is what it moves: `load.scalar:i96`, `store_two.lds:i32`.
"""

from typing import Final

from dagisel.dag.graph import Dag, shape_of
from dagisel.dag.node import Node
from dagisel.ir.types import VOID, integer
from dagisel.mir.access import Access

_FAMILY_WORDS: Final = {"s": "scalar", "s_buffer": "scalar_buffer", "ds": "lds"}
_SIZES: Final = (64, 32, 16, 12, 8, 4, 2, 1)


def _root(form: str, family: str) -> str:
    return f"{form}.{_FAMILY_WORDS.get(family, family)}"


def give_form(dag: Dag, node: Node, access: Access, form: str, size: int) -> None:
    node.detail = access
    node.shape = shape_of(dag.rules, _root(form, access.family), integer(8 * size), node.args)


def widths(dag: Dag, form: str, family: str) -> list[int]:
    """The sizes in bytes that some rule selects, the largest first."""
    found = dag.rules.widths.get((form, family))
    if found is None:
        root = _root(form, family)
        found = [size for size in _SIZES if dag.rules.banks(dag.rules.shape(root, integer(8 * size), VOID))[0]]
        dag.rules.widths[form, family] = found
    return found


def widest_for(dag: Dag, family: str, align: int) -> int:
    """The most bytes that one access may move from an address that is only so aligned.

    LDS is slow at a wide access that is aligned to a dword but not to its size; its two-address forms serve there.
    """
    if align >= 4:
        return align if family == "ds" else _SIZES[0]
    return _SIZES[0] if dag.subtarget.unaligned_access and family != "s" else align
