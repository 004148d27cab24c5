"""Addresses: building them so that constants and uniform parts stay apart, and fitting them to instructions."""

from typing import Final

from dagisel.dag.bits import alignment_of, is_nonnegative, is_sign_extension, signed_width
from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.model import DISJOINT, NSW, NUW, UNIFORM
from dagisel.ir.types import I64, signed
from dagisel.isa.formats import offset_limit

_DEEPEST_SEARCH: Final = 6


def _constant_term(node: Node, no_wrap: int) -> int | None:
    """The c of `x + c`. With `no_wrap`, only if the sum is exact in that signedness."""
    if node.op not in ("add", "or", "xor") or node.args[1].op != "const":
        return None
    variable, bits = node.args[0], node.args[1].bits
    width = node.type.bits
    if node.flags & DISJOINT or not variable.maybe & bits:
        return bits if no_wrap == NUW else signed(bits, width)
    if node.op != "add":
        return None
    if no_wrap == NUW and (node.flags & NUW or (variable.maybe + bits) >> width == 0):
        return bits
    if no_wrap == NUW and node.flags & NSW and is_nonnegative(variable) and bits >> width - 1 == 0:
        return bits
    return signed(bits, width) if no_wrap == 0 or no_wrap == NSW and node.flags & NSW else None


def split_constant(dag: Dag, node: Node, no_wrap: int = 0, depth: int = 0) -> tuple[Node, int]:
    """A node and a number whose sum is `node`."""
    op = node.op
    if op == "const":
        return dag.constant(node.type, 0), node.bits if no_wrap == NUW else signed(node.bits, node.type.bits)
    if depth == _DEEPEST_SEARCH or not dag.combining:
        return node, 0
    depth += 1
    term = _constant_term(node, no_wrap)
    if term is not None:
        rest, more = split_constant(dag, node.args[0], no_wrap, depth)
        return rest, term + more
    if _is_sum(node, no_wrap):
        for side in range(2):
            inner, other = node.args[side], node.args[1 - side]
            rest, term = split_constant(dag, inner, no_wrap, depth)
            # Then the new sum lies between `other` and the old one, so it cannot wrap either.
            if term and (not no_wrap or term > 0 and (no_wrap == NUW or is_nonnegative(rest))):
                return dag.in_either_order("add", rest, other, no_wrap), term
    elif op in ("shl", "mul") and node.args[1].op == "const" and (not no_wrap or _is_exact_product(node, no_wrap)):
        rest, term = split_constant(dag, node.args[0], no_wrap, depth)
        if term and (not no_wrap or term > 0 and is_nonnegative(rest)):
            factor = node.args[1].bits
            return dag.binary(op, rest, factor), term << factor % node.type.bits if op == "shl" else term * factor
    elif op == "pair" and node.type is I64:
        low, high = node.args
        is_signed = is_sign_extension(node)
        if is_signed and no_wrap != NUW or high.op == "const" and not high.bits:
            rest, term = split_constant(dag, low, NSW if is_signed else NUW, depth)
            return (dag.node("sext" if is_signed else "zext", I64, (rest,)), term) if term else (node, 0)
        if low.op == "or" and (term := _constant_term(low, NUW)):
            return dag.pair(low.args[0], high), term
    return node, 0


def _is_sum(node: Node, no_wrap: int) -> bool:
    """Whether it adds two variables, with `no_wrap` exactly."""
    if node.op == "or":
        return node.flags & DISJOINT != 0 and node.args[1].op != "const"
    is_sum = node.op == "add" and node.args[1].op != "const"
    return is_sum and (not no_wrap or node.flags & no_wrap != 0 or _cannot_wrap(node, no_wrap))


def _cannot_wrap(sum: Node, no_wrap: int) -> bool:
    left, right = sum.args
    is_signed_and_positive = sum.flags & NSW != 0 and is_nonnegative(left) and is_nonnegative(right)
    return is_signed_and_positive or (left.maybe + right.maybe) >> sum.type.bits - (no_wrap == NSW) == 0


def _is_exact_product(node: Node, no_wrap: int) -> bool:
    factor = node.args[1].bits
    largest = node.args[0].maybe * (1 << factor % node.type.bits if node.op == "shl" else factor)
    return largest >> node.type.bits - (no_wrap == NSW) == 0


def _scalar_and_offset(address: Node) -> tuple[Node, Node] | None:
    """A scalar base and an unsigned 32-bit offset, if the address is their sum."""
    if address.op == "add" and address.type is I64:
        for side in range(2):
            base, offset = address.args[side], address.args[1 - side]
            if base.level == UNIFORM and offset.maybe >> 32 == 0:
                return base, offset
    return None


def _with_signed_offset(dag: Dag, address: Node) -> tuple[Node, Node] | None:
    """A signed 32-bit offset is an unsigned one from a base that lies 2 GiB lower."""
    if address.op == "add" and dag.combining:
        for base, offset in (address.args, address.args[::-1]):
            if base.level == UNIFORM and signed_width(offset) <= 32:
                return dag.binary("add", base, -1 << 31), dag.binary("xor", dag.word(offset, 0), 1 << 31)
    return None


def _add_to_address(dag: Dag, address: Node, term: Node) -> Node:
    """Keeps a sum in the form that global instructions take."""
    parts = _scalar_and_offset(address) if address.level != UNIFORM else None
    if parts is not None:
        base, offset = parts
        if term.level == UNIFORM:
            return dag.binary("add", dag.binary("add", base, term), offset)
        if (offset.maybe + term.maybe) >> 32 == 0:
            return dag.binary("add", base, dag.binary("add", offset, term))
    return dag.binary("add", address, term)


class _Terms:
    """A 64-bit number as the exact sum of uniform terms and small ones that differ between lanes."""

    def __init__(self) -> None:
        self.uniform: list[tuple[Node, int, int]] = []  # each with how it is extended, and its factor
        self.lanes: list[tuple[Node, int]] = []
        self.largest = 0  # sum of those

    def add(self, node: Node, no_wrap: int, factor: int, depth: int = 0) -> bool:
        """Says whether the lanes' terms still fit an unsigned 32-bit offset."""
        if node.level == UNIFORM:
            self.uniform.append((node, no_wrap, factor))
            return True
        if node.maybe * factor + self.largest < 1 << 32 and (no_wrap != NSW or is_nonnegative(node)):
            self.lanes.append((node, factor))
            self.largest += node.maybe * factor
            return True
        if depth == _DEEPEST_SEARCH or not node.args:
            return False
        first, last = node.args[0], node.args[-1]
        if node.op == "pair" and node.type is I64:
            is_signed = is_sign_extension(node)
            is_extension = is_signed or last.op == "const" and not last.bits
            return is_extension and self.add(first, NSW if is_signed else NUW, factor, depth + 1)
        if _is_sum(node, no_wrap):
            return self.add(first, no_wrap, factor, depth + 1) and self.add(last, no_wrap, factor, depth + 1)
        if node.op in ("shl", "mul") and last.op == "const" and last.bits < (31 if node.op == "shl" else 1 << 31):
            if not no_wrap or node.flags & no_wrap or _is_exact_product(node, no_wrap):
                return self.add(
                    first, no_wrap, factor << last.bits if node.op == "shl" else factor * last.bits, depth + 1
                )
        return False


def add_index(dag: Dag, address: Node, index: Node, stride: int) -> Node:
    """`address + index * stride`. What is uniform in the index goes to the base, if the rest is then a small offset."""
    terms = _Terms()
    has_base = address.type is I64 and (address.level == UNIFORM or _scalar_and_offset(address) is not None)
    if not (
        has_base and index.level and stride > 0 and dag.combining and terms.add(index, 0, stride) and terms.uniform
    ):
        return _add_to_address(dag, address, dag.binary("mul", index, stride) if stride != 1 else index)
    for node, no_wrap, factor in terms.uniform:
        wide = node if node.type is I64 else dag.node("sext" if no_wrap == NSW else "zext", I64, (node,))
        address = _add_to_address(dag, address, dag.binary("mul", wide, factor))
    offset = dag.i32(0)
    for node, factor in terms.lanes:
        offset = dag.binary("add", offset, dag.binary("mul", dag.word(node, 0), factor))
    return _add_to_address(dag, address, dag.pair(offset, dag.i32(0)))


def within_scratch(dag: Dag, address: Node) -> Node:
    """The promise that it points into a private object, which lets gfx11 add an instruction's offset to it."""
    is_needed = dag.combining and "signed_scratch_base" not in dag.subtarget.features and address.op != "const"
    return dag.bounded(address, (1 << 31) - 1) if is_needed else address


def _offset_limit(dag: Dag, format: str) -> int:
    return offset_limit(dag.subtarget.chip.generation, format)


def _cut(offset: int, limit: int, takes_negative: bool) -> tuple[int, int]:
    """What must go in the base, and what fits the instruction. Neighbouring accesses get the same base."""
    if (-limit if takes_negative else 0) <= offset < limit:
        return 0, offset
    return offset - offset % limit, offset % limit


def _moved(dag: Dag, base: Node, distance: int) -> Node:
    return dag.binary("add", base, distance) if distance else base


def _step(family: str, size: int) -> int:
    """A scalar load rounds each part of its address down to a multiple of this, and then adds them."""
    return min(size, 4) if family in ("s", "s_buffer") else 1


def fit_address(dag: Dag, family: str, size: int, base: Node, offset: int) -> tuple[tuple[Node, ...], int]:
    """An instruction's address operands and offset, for `size` bytes at `base + offset`."""
    if family == "ds":
        excess, offset = (offset, 0) if offset < 0 else _cut(offset, _offset_limit(dag, "DS"), False)
        return (_moved(dag, base, excess),), offset
    if family == "s":
        excess, offset = (offset, 0) if offset < 0 else _cut(offset, _offset_limit(dag, "SMEM"), False)
        step = _step(family, size)
        excess, offset = excess + offset % step, offset - offset % step
        parts = _scalar_and_offset(base)
        # The whole address is a multiple of the step, so if one of these is, the other is too.
        if parts is not None and not excess and max(alignment_of(parts[0]), alignment_of(parts[1])) >= step:
            return (parts[0], dag.word(parts[1], 0)), offset
        return (_moved(dag, base, excess), dag.none), offset
    limit = _offset_limit(dag, family.upper())
    if family == "flat":
        excess, offset = _cut(offset, limit, False)
        return (_moved(dag, base, excess),), offset
    if family == "scratch":
        may_fold = "signed_scratch_base" in dag.subtarget.features or is_nonnegative(base) and offset >= 0
        excess, offset = _cut(offset, limit, True) if may_fold else (offset, 0)
        base = _moved(dag, base, excess)
        if base.op == "const" and not base.bits:
            return (dag.none, dag.none), offset
        return ((dag.none, base) if base.level == UNIFORM else (base, dag.none)), offset
    excess, offset = _cut(offset, limit, True)
    if base.level == UNIFORM:
        in_offset = excess if 0 <= excess < 1 << 32 else 0
        return (dag.i32(in_offset), _moved(dag, base, excess - in_offset)), offset
    parts = _scalar_and_offset(base) or _with_signed_offset(dag, base)
    if parts is None:
        return (_moved(dag, base, excess), dag.none), offset
    if excess >= 0 and (parts[1].maybe + excess) >> 32 == 0:
        return (_moved(dag, dag.word(parts[1], 0), excess), parts[0]), offset
    return (dag.word(parts[1], 0), _moved(dag, parts[0], excess)), offset


def fit_buffer_offset(dag: Dag, family: str, size: int, variable: Node, offset: int) -> tuple[Node, int]:
    """The VGPR offset and the instruction's own, for `variable + offset`. The hardware adds them without wrapping."""
    rest, term = split_constant(dag, variable, NUW)
    if rest.op == "const":
        term = (term + offset) & 0xFFFFFFFF
    else:
        term += offset
    excess, term = _cut(term, _offset_limit(dag, "MUBUF"), False)
    odd = term % _step(family, size)
    rest, term = _moved(dag, rest, excess + odd), term - odd
    return dag.none if rest.op == "const" and not rest.bits else rest, term
