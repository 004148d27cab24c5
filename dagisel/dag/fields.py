"""The fields pass: values that are put together from masked and shifted dwords are made a whole dword at a time.

It runs on the legal DAG, after neighbouring loads have become one. Whole bytes from two sources take one `v_perm_b32`.
Products of bytes that are summed become dot products. Fields that become floats, as quantized weights do, are
assembled in all four bytes at once:

    uitofp (x & 15 | (y & 3) << 4)                             t = x & 0x0f0f0f0f | y << 4 & 0x30303030
    uitofp (x >> 8 & 15 | (y >> 8 & 3) << 4)      becomes      byte_to_float t, 0;  byte_to_float t, 1
"""

from typing import Final, NamedTuple

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.types import F32, I32, signed

_DWORD: Final = 0xFFFFFFFF
_EVERY_BYTE: Final = 0x01010101
_ZERO_BYTE: Final = 0x0C  # as a selector of v_perm_b32
_DEEPEST_FIELD: Final = 8
_FEWEST_PERMUTED: Final = 3  # operations, since two are mostly one instruction
_CONVERSIONS: Final = ("uitofp", "sitofp")
_DOTS: Final = ("dot_bytes", "dot_bytes.mixed", "dot_bytes.signed")  # by the number of signed factors


class _Field(NamedTuple):
    """The source, shifted right and then masked. A negative shift is to the left."""

    source: Node
    shift: int
    mask: int


def _shifted(bits: int, shift: int) -> int:
    return bits >> shift if shift >= 0 else bits << -shift & _DWORD


class _Fields:
    """A dword as fields that do not overlap, and constant bits."""

    def __init__(
        self, root: Node, through_shared: bool, through_joins: bool, shift: int = 0, mask: int = _DWORD
    ) -> None:
        self.fields: list[_Field] = []
        self.constant = 0
        self.operations = 0  # that it stands for
        self.through_shared, self.through_joins = through_shared, through_joins
        self._add(root, shift, mask, 0)

    def _add(self, node: Node, shift: int, mask: int, depth: int) -> None:
        mask &= _shifted(node.maybe, shift)
        op, args = node.op, node.args
        if op == "const" or not mask:
            self.constant |= mask
            return
        if op == "view" and args[0].type is I32:
            return self._add(args[0], shift, mask, depth)
        if (
            len(args) == 2
            and node.level
            and depth < _DEEPEST_FIELD
            and (self.through_shared or node.uses == 1 or not depth)
        ):
            left, right = args
            self.operations += 1
            if op == "and" and right.op == "const":
                return self._add(left, shift, mask, depth + 1)
            if (op == "lshr" or op == "shl") and right.op == "const" and right.bits < 32:
                moved = right.bits if op == "lshr" else -right.bits
                return self._add(left, shift + moved, mask, depth + 1)
            if op in ("or", "add") and not left.maybe & right.maybe and (self.through_joins or not depth):
                self._add(left, shift, mask, depth + 1)
                return self._add(right, shift, mask, depth + 1)
            self.operations -= 1
        self.fields.append(_Field(node, shift, mask))


def combine_fields(dag: Dag) -> None:
    changed = False
    for block in dag.function.blocks:
        nodes = dag.nodes[block.index]
        conversions: dict[Node, _Conversion] = {}
        products: dict[Node, _Product] = {}
        for node in nodes:
            if not node.level:
                continue
            if node.op == "or" and node.type is I32:
                changed |= _permute(dag, node)
            elif node.op == "mul" and node.uses == 1 and (product := _product(node)) is not None:
                products[node] = product
            elif node.op in _CONVERSIONS and (conversion := _conversion(node)) is not None:
                conversions[node] = conversion
        places: dict[tuple[_Field, ...], set[int]] = {}
        for fields, place, _ in conversions.values():
            places.setdefault(fields, set()).add(place)
        shared = {node: found for node, found in conversions.items() if len(places[found.fields]) > 1}
        sums = _sums_with_dots(nodes, products) if len(products) > 1 else {}
        if shared or sums:
            dag.forget_nodes()
            dag.nodes[block.index], dag.block, changed = [], block, True
            for node in nodes:
                dag.source = node.source
                if node in shared or node in sums:
                    node.stand_for(_convert(dag, shared[node]) if node in shared else _sum(dag, sums[node]))
                dag.nodes[block.index].append(node)
    if changed:
        dag.recount()


def _permute(dag: Dag, node: Node) -> bool:
    if node.args[0].maybe & node.args[1].maybe:
        return False
    for through_joins in (True, False):
        found = _Fields(node, False, through_joins)
        sources = list(dict.fromkeys([field.source for field in found.fields]))
        if len(sources) <= 2:
            break
    if found.operations < _FEWEST_PERMUTED or found.constant or not 0 < len(sources) <= 2:
        return False
    picks = [_ZERO_BYTE] * 4
    for source, shift, mask in found.fields:
        for place in range(4):
            byte = 255 << 8 * place
            if mask & byte:
                if shift % 8 or _shifted(source.maybe, shift) & byte & ~mask or picks[place] != _ZERO_BYTE:
                    return False
                picks[place] = place + shift // 8 + 4 * sources.index(source)
    dag.change(node, "amdgcn.perm", (sources[-1], sources[0], dag.i32(int.from_bytes(bytes(picks), "little"))))
    return True


class _Conversion(NamedTuple):
    """Of the byte at `place` in a dword that has these fields in each byte, plus a bias."""

    fields: tuple[_Field, ...]
    place: int
    bias: int


def _conversion(node: Node) -> _Conversion | None:
    value, bias = node.args[0], 0
    if node.type is not F32 or value.type is not I32 or node.epoch:
        return None
    terms = list(value.args) if value.op == "add" else [value]
    fields: list[_Field] = []
    for term in terms:
        if term.op == "add" and term.args[1].op == "const":
            term, bias = term.args[0], bias + term.args[1].bits
        found = _Fields(term, True, True)
        fields, bias = fields + found.fields, bias + found.constant
    bias, taken = signed(bias & _DWORD, 32), 0
    for field in fields:
        if field.mask & taken or field.mask > 255:
            return None
        taken |= field.mask
    if not fields or abs(bias) >> 16 or bias < 0 and node.op == "uitofp":
        return None
    fields.sort(key=lambda field: field.mask)
    place = (fields[0].shift + fields[0].mask.bit_length() - 1) // 8
    moved = [_Field(source, shift - 8 * place, mask) for source, shift, mask in fields]
    return _Conversion(tuple(moved), place, bias)


def _convert(dag: Dag, conversion: _Conversion) -> Node:
    dword = dag.i32(0)
    for source, shift, mask in conversion.fields:
        moved = dag.binary("lshr", source, shift) if shift >= 0 else dag.binary("shl", source, -shift)
        dword = dag.binary("or", dag.binary("and", moved, mask * _EVERY_BYTE), dword)
    number = dag.node("byte_to_float", F32, (dword, dag.i32(conversion.place)))
    if not conversion.bias:
        return number
    return dag.binary("fadd", number, dag.node("sitofp", F32, (dag.i32(conversion.bias & _DWORD),)))


class _Product(NamedTuple):
    """Of the bytes at one place in two dwords. `mask` has the bits of the first that count."""

    factors: tuple[str, Node, Node]  # with the operation that multiplies them
    mask: int


class _Sum(NamedTuple):
    dots: dict[tuple[str, Node, Node], int]
    others: list[Node]


def _byte(node: Node) -> tuple[bool, bool, _Field] | None:
    """Whether it is signed, whether it is a whole byte, and where it is from."""
    shift = 0
    is_signed = node.op == "ashr" and node.args[1].bits == 24
    if is_signed:
        node, shift = node.args[0], 24
    elif node.maybe > 255:
        return None
    found = _Fields(node, True, False, shift, 255)
    if len(found.fields) != 1 or found.constant or found.fields[0].shift % 8:
        return None
    return is_signed, found.fields[0].mask == 255, found.fields[0]


def _product(node: Node) -> _Product | None:
    first = _byte(node.args[0])
    second = first and _byte(node.args[1])
    if first is None or second is None:
        return None
    if second[:2] < first[:2]:
        first, second = second, first
    x, y = first[2], second[2]
    if x.shift != y.shift or not second[1]:
        return None
    return _Product((_DOTS[first[0] + second[0]], x.source, y.source), x.mask << x.shift)


def _sums_with_dots(nodes: list[Node], products: dict[Node, _Product]) -> dict[Node, _Sum]:
    sums = {}
    inner: set[Node] = set()
    for root in reversed(nodes):
        if root.op != "add" or root.type is not I32 or root in inner:
            continue
        found, pending, joined = _Sum({}, []), list(root.args), 0
        while pending:
            node = pending.pop()
            product = products.get(node)
            if node.op == "add" and node.uses == 1 and node.block is root.block:
                inner.add(node)
                pending += node.args
            elif product is None or found.dots.get(product.factors, 0) & 255 << (product.mask.bit_length() - 1 & 24):
                found.others.append(node)
            else:
                joined += product.factors in found.dots
                found.dots[product.factors] = found.dots.get(product.factors, 0) | product.mask
        if joined:
            sums[root] = found
    return sums


def _sum(dag: Dag, terms: _Sum) -> Node:
    total = dag.i32(0)
    for term in reversed(terms.others):
        total = dag.binary("add", total, term)
    for (op, x, y), mask in reversed(terms.dots.items()):
        total = dag.node(op, I32, (dag.binary("and", x, mask), y, total))
    return total
