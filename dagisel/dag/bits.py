"""What is known of a node's bits, and when it may be trusted. docs/poison.md says the same with examples.

In each lane a node is either bits or poison. `Node.maybe` has every bit that may be set, and so is an upper bound too.
It holds whenever the node is not poison; the register of one that is may hold anything.

- Poison is made only by a broken promise: a flag such as `nsw`, a `bounded`, or a shift by the width or more.
  Whatever comes from a register or from memory is bits, and so is every float.
- An operation on poison is poison. The exceptions are the arm that `select` does not choose, the other parts of a
  `pair` or a `vector`, and `freeze`, which gives some bits, the same to every user, of which nothing is known.
- A rewrite may turn poison into bits, and never bits into poison. So whatever joins values that the IR keeps apart,
  such as the elements of a vector in one dword or the arms of a select in an `and`, must freeze them first.

`Node.poison` says whether a node may be poison. Freezing one that cannot be makes no node, and so loses nothing.
"""

from collections.abc import Callable
from typing import Final

from dagisel.analysis.ranges import up_to as up_to
from dagisel.dag.node import Node
from dagisel.ir.model import NOUNDEF, NSW, PROMISES
from dagisel.ir.types import FLOAT, signed
from dagisel.rules.meaning import trailing_zeros
from dagisel.rules.operations import OPERATIONS, TABLE, having
from dagisel.tables import row_error

_DEEPEST_SEARCH: Final = 5
_SHIFTS: Final = having("shifts")


def is_nonnegative(node: Node) -> bool:
    return not node.maybe >> node.type.bits - 1


def is_sign_extension(node: Node) -> bool:
    if node.op != "pair":
        return False
    low, high = node.args
    if high.op != "ashr" or high.args[1].bits != low.type.bits - 1:
        return False
    # The sign of a shifted value is taken from before the shift.
    return high.args[0] is low or low.op == "ashr" and low.args[0] is high.args[0]


def _without_overflow(node: Node, maybe: int) -> int:
    if node.flags & NSW and is_nonnegative(node.args[0]) and is_nonnegative(node.args[1]):
        return maybe & node.type.mask >> 1
    return maybe


def _add(node: Node, a: int, b: int) -> int:
    either = a | b
    return _without_overflow(node, up_to(a + b) & -(either & -either)) if a & b else either


def _mul(node: Node, a: int, b: int) -> int:
    return _without_overflow(node, up_to(a * b) & -((a & -a) * (b & -b)))


def _sub(node: Node, a: int, b: int) -> int:
    either = a | b
    minuend = node.args[0]
    return up_to(a) if minuend.op == "const" and a >= b else -(either & -either)


def _shl(node: Node, a: int, b: int) -> int:
    b = min(b, node.type.bits)
    return _without_overflow(node, a << b if node.args[1].op == "const" else up_to(a << b) & -(a & -a))


def _lshr(node: Node, a: int, b: int) -> int:
    return a >> min(b, node.type.bits) if node.args[1].op == "const" else up_to(a)


def _ashr(node: Node, a: int, b: int) -> int:
    if node.args[1].op == "const":
        return signed(a, node.type.bits) >> min(b, node.type.bits)
    return up_to(a)


def _smax(node: Node, a: int, b: int) -> int:
    return (a | b) & (a & b | node.type.mask >> 1)


def _umin(node: Node, a: int, b: int) -> int:
    return (a | b) & up_to(min(a, b))


Transfer = Callable[[Node, int, int], int]  # of a node, and the `maybe` of its first and last operands
# By the names in the column `known` of targets/operations.txt.
_KNOWN: Final[dict[str, Transfer]] = {
    "sum": _add, "product": _mul, "difference": _sub, "left_shift": _shl, "right_shift": _lshr, "signed_shift": _ashr,
    "signed_greatest": _smax, "least": _umin,
    "same": lambda node, a, b: a,
    "both": lambda node, a, b: a & b,
    "either": lambda node, a, b: a | b,
    "choice": lambda node, a, b: node.args[1].maybe | b,
    "high_product": lambda node, a, b: up_to(a * b >> node.type.bits),
    "product_sum": lambda node, a, b: up_to(a * node.args[1].maybe + b),
    "halves": lambda node, a, b: a & 0xFFFF | b << 16,
    "count": lambda node, a, b: up_to(a.bit_count()),
}  # fmt: skip


def _transfer(op: str, known: str) -> Transfer:
    if known not in _KNOWN:
        raise row_error(TABLE, op, f"has {known} for its known bits, which is none of -, {', '.join(_KNOWN)}")
    return _KNOWN[known]


TRANSFERS: Final = {name: _transfer(name, operation.known) for name, operation in OPERATIONS.items() if operation.known}


def may_be_poison(node: Node) -> bool:
    """For a pure node whose operands have been judged."""
    if node.type.kind == FLOAT or node.op == "freeze":
        return False
    for arg in node.args:
        if arg.poison:
            return True
    if node.op == "bounded":
        return not node.flags & NOUNDEF
    return node.flags & PROMISES != 0 or node.op in _SHIFTS and node.args[1].maybe >= node.type.bits


def alignment_of(node: Node) -> int:
    return 1 << trailing_zeros(node.maybe, 30)


def signed_width(node: Node, depth: int = 0) -> int:
    """How many low bits hold the value as a signed number."""
    width = node.type.bits
    op, args = node.op, node.args
    if op == "const":
        value = signed(node.bits, width)
        return (~value if value < 0 else value).bit_length() + 1
    known = min(width, node.maybe.bit_length() + 1)
    if depth == _DEEPEST_SEARCH:
        return known
    depth += 1
    if is_sign_extension(node):
        return signed_width(args[0], depth)
    elif op in ("ashr", "shl") and args[1].op == "const":
        return min(known, max(1, signed_width(args[0], depth) + (args[1].bits if op == "shl" else -args[1].bits)))
    elif op in ("add", "sub"):
        return min(known, max(signed_width(args[0], depth), signed_width(args[1], depth)) + 1)
    elif op in ("mul", "smul_wide"):
        return min(known, signed_width(args[0], depth) + signed_width(args[1], depth))
    elif op in ("select", "smin", "smax", "and", "or", "xor"):
        return min(known, max(signed_width(args[-2], depth), signed_width(args[-1], depth)))
    return known
