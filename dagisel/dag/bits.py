"""What is known of a node's bits. `Node.maybe` has every bit that may be set, so it is an upper bound too."""

from collections.abc import Callable
from typing import Final

from dagisel.dag.node import Node
from dagisel.ir.evaluate import trailing_zeros
from dagisel.ir.model import NSW
from dagisel.ir.types import signed

_DEEPEST_SEARCH: Final = 5


def up_to(bound: int) -> int:
    """The bits that numbers from 0 to `bound` use."""
    return (1 << bound.bit_length()) - 1


def is_nonnegative(node: Node) -> bool:
    return not node.maybe >> node.type.bits - 1


def is_sign_extension(node: Node) -> bool:
    if node.op != "pair":
        return False
    low, high = node.args
    return high.op == "ashr" and high.args[0] is low and high.args[1].bits == low.type.bits - 1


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


# Each takes the node and the `maybe` of its first and last operands.
TRANSFERS: Final[dict[str, Callable[[Node, int, int], int]]] = {
    "add": _add, "mul": _mul, "umul_wide": _mul, "sub": _sub, "shl": _shl, "lshr": _lshr, "ashr": _ashr,
    "smax": _smax, "umin": _umin,
    "and": lambda node, a, b: a & b,
    "or": lambda node, a, b: a | b,
    "xor": lambda node, a, b: a | b,
    "umax": lambda node, a, b: a | b,
    "smin": lambda node, a, b: a | b,
    "select": lambda node, a, b: node.args[1].maybe | b,
    "mulhu": lambda node, a, b: up_to(a * b >> node.type.bits),
    "pack": lambda node, a, b: a & 0xFFFF | b << 16,
    "ctpop": lambda node, a, b: up_to(a.bit_count()),
    "zext": lambda node, a, b: a,
    "trunc": lambda node, a, b: a,
}  # fmt: skip


def assumes_no_poison(node: Node, depth: int = 0) -> bool:
    """Whether what is known of a node's bits may rest on a promise in the IR, which a poison value breaks."""
    if node.maybe == node.type.mask or node.op in ("const", "load", "zext") or _is_masked(node):
        return False
    if depth == _DEEPEST_SEARCH or node.flags & NSW or node.op in ("bounded", "phi"):
        return True
    return any(assumes_no_poison(arg, depth + 1) for arg in node.args)


def _is_masked(node: Node) -> bool:
    return node.op == "and" and node.args[1].op == "const" and node.maybe == node.args[1].bits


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
