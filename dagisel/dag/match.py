"""Matches patterns and works out guards. Combining, legalizing and selecting all use it."""

from collections.abc import Callable
from typing import Final

from dagisel.dag.bits import signed_width
from dagisel.dag.node import Node
from dagisel.ir.floats import MANTISSA_BITS, float_bits, infinity_bits
from dagisel.ir.model import DIVERGENT, FLAGS, UNIFORM
from dagisel.ir.types import F16, FLOAT, Type, signed
from dagisel.isa.constants import word
from dagisel.isa.inst import LITERAL
from dagisel.rules.parse import COMPUTATION, CONSTANT, NUMBER, OPERATION, VARIABLE, WORD, Rule, Term
from dagisel.rules.ruleset import type_fits
from dagisel.target.subtarget import Subtarget

_QUIETING: Final = ("fadd", "fsub", "fmul", "fma", "fmuladd", "maxnum", "minnum", "fptrunc")

Bindings = list[Node | None]


def literal_bits(number: int | float, type: Type) -> int:
    """A number with a point is a value; one without is a bit pattern."""
    if not isinstance(number, float):
        return number & type.mask
    try:
        return float_bits(number, type)
    except (KeyError, OverflowError):
        raise ValueError(f"{number} is not a value of type {type}") from None


def is_outside_loop(inner: Node, root: Node) -> bool:
    loop = root.block.loop
    return loop is not None and inner.block.index < loop.first


def bind(rule: Rule, pattern: Term, args: tuple[Node, ...], root: Node | None, epoch: int) -> Bindings | None:
    """For a pattern that agrees with the shape of the node."""
    count = len(rule.variables)
    if pattern.is_flat and count == len(args) == len(pattern.args):
        return list(args)
    bound: Bindings = [None] * count
    return bound if match_operands(pattern, args, bound, root, epoch) else None


def match_operands(pattern: Term, args: tuple[Node, ...], bound: Bindings, root: Node | None, epoch: int = 0) -> bool:
    """When a `root` is being selected, an inner node is not folded if that would repeat its work: for another user, or
    on each trip of a loop. An inner node that reads MODE must be of the `epoch` in which the rule's result will run.
    """
    terms = pattern.args
    if len(terms) != len(args):
        return False
    position = 0
    for term in terms:
        node = args[position]
        position += 1
        kind = term.kind
        if kind == OPERATION:
            if node.op != term.name or term.flags & ~node.flags:
                return False
            if root is not None and not term.invariant:
                if node.uses > 1 and not term.shared or is_outside_loop(node, root):
                    return False
            if node.epoch and node.epoch != epoch or not match_operands(term, node.args, bound, root, epoch):
                return False
        elif kind != VARIABLE and node.op != "const":
            return False
        elif kind == NUMBER:
            try:
                if node.bits != literal_bits(term.number, node.type):
                    return False
            except ValueError:  # the node's type has no such value
                return False
        else:
            earlier = bound[term.index]
            if earlier is None:
                bound[term.index] = node
            elif earlier is not node:
                return False
        if term.type is not node.type and (term.type or term.type_word) and not type_fits(term, node.type):
            return False
    return True


def _is_normal(node: Node) -> bool:
    """Whether a float cannot be denormal."""
    if node.op == "const":
        return node.type.kind == FLOAT and node.bits & infinity_bits(node.type) != 0
    is_half = node.op == "fpext" and node.args[0].type is F16
    is_flushed = node.op == "amdgcn.sqrt" and node.type.bits == 32
    return is_half or is_flushed or node.op in ("sitofp", "uitofp", "amdgcn.frexp.mant")


def _is_quiet(node: Node) -> bool:
    """Whether a float cannot be a signalling NaN."""
    if node.op == "view" and node.type is F16:
        node = node.args[0]
        node = node.args[0] if node.op == "lshr" and node.args[1].bits == 16 else node
        return node.op.startswith("packed.") and node.op[7:] in _QUIETING
    return node.op in _QUIETING


def _reciprocal(node: Node) -> int:
    """The pattern of 1/x where that is exact and far from denormal, or else 0."""
    type = node.type
    if type.kind != FLOAT:
        return 0
    size, one, step = node.bits & type.mask >> 1, float_bits(1.0, type), 1 << MANTISSA_BITS[type]
    is_exact = size % step == 0 and abs(size - one + step) < (13 if type is F16 else 120) * step
    return node.bits - size + 2 * one - size if is_exact else 0


_ON_NUMBERS: Final[dict[str, Callable[[int, int], int]]] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "&": lambda a, b: a & b,
    "|": lambda a, b: a | b,
    "||": lambda a, b: int(bool(a or b)),
    "^": lambda a, b: a ^ b,
    "<<": lambda a, b: a << b if 0 <= b < 1 << 16 else 0,
    ">>": lambda a, b: a >> b if b >= 0 else 0,
    "<": lambda a, b: int(a < b),
    "<=": lambda a, b: int(a <= b),
    "==": lambda a, b: int(a == b),
    "!=": lambda a, b: int(a != b),
    "~": lambda a, b: ~a,
    "!": lambda a, b: int(not a),
    "ilog2": lambda a, b: a.bit_length() - 1,
    "pow2": lambda a, b: int(a > 0 and a & a - 1 == 0),
    "low_mask": lambda a, b: int(a > 0 and a & a + 1 == 0),
    "ones": lambda a, b: a.bit_count(),
    "inline": lambda a, b: int(word(a).code != LITERAL),
    "exp2f": lambda a, b: min(max(a + 1023, 0), 2047) << 52,
}
_ON_NODES: Final[dict[str, Callable[[Node, int], int]]] = {
    "maybe": lambda node, n: node.maybe,
    "fits": lambda node, n: int(node.maybe >> max(n, 0) == 0),
    "sfits": lambda node, n: int(signed_width(node) <= n),
    "signed": lambda node, n: signed(node.bits, node.type.bits),
    "constant": lambda node, n: int(node.op == "const"),
    "divergent": lambda node, n: int(node.level == DIVERGENT),
    "in_sgpr": lambda node, n: int(node.level == UNIFORM),
    "lane_product": lambda node, n: int(node.op.endswith("mul_wide") and node.level != UNIFORM),
    "quiet": lambda node, n: int(_is_quiet(node)),
    "normal": lambda node, n: int(_is_normal(node)),
    "reciprocal": lambda node, n: _reciprocal(node),
}


class Match:
    """A rule's variables, bound to nodes, and the root that it matched."""

    __slots__ = ("bound", "flags", "operand", "subtarget", "type")

    def __init__(self, bound: Bindings, type: Type, operand: Type, flags: int, subtarget: Subtarget) -> None:
        self.bound = bound
        self.type = type
        self.operand = operand  # the type of the first operand
        self.flags = flags
        self.subtarget = subtarget

    def node(self, variable: Term) -> Node:
        node = self.bound[variable.index]
        if node is None or variable.kind > CONSTANT:
            raise ValueError(f"'{variable}' does not name a node")
        return node

    def compute(self, term: Term) -> int:
        kind = term.kind
        if kind == COMPUTATION:
            name, args = term.name, term.args
            second = 0
            if len(args) > 1:
                number = args[1].number
                second = number if args[1].kind == NUMBER and isinstance(number, int) else self.compute(args[1])
            if name in _ON_NODES:
                return _ON_NODES[name](self.node(args[0]), second)
            return _ON_NUMBERS[name](self.compute(args[0]), second)
        if kind == VARIABLE:
            node = self.node(term)
            if node.op != "const":
                raise ValueError(f"'{term}' is not a constant")
            return node.bits
        if kind == NUMBER:
            return literal_bits(term.number, self.operand) if isinstance(term.number, float) else term.number
        if kind != WORD:
            raise ValueError(f"'{term}' is not a number")
        return int(not self.word(term.name[1:])) if term.name[0] == "!" else self.word(term.name)

    def word(self, name: str) -> int:
        if name == "bits":
            return self.operand.bits
        if name == "result_bits":
            return self.type.bits
        if name == "denormal_mode":
            return self.subtarget.denormals_f16_f64 << 2 | self.subtarget.denormals_f32
        return int(name in self.subtarget.features or self.flags & FLAGS.get(name, 0) != 0)

    def passes(self, rule: Rule) -> bool:
        try:
            return self.failed_guard(rule) is None
        except ValueError as error:
            raise rule.error(str(error)) from None

    def failed_guard(self, rule: Rule) -> Term | None:
        for guard in rule.guards:
            if not self.compute(guard):
                return guard
        return None
