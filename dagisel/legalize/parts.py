"""How values of illegal types are held, and how any value goes into and comes out of registers.

- An integer of an odd width is the `trunc` of a wider one, whose extra bits are arbitrary.
- An integer of 128 bits or more is a `pair` of halves.
- A vector, an array or a struct is a `vector` of its members. A vector may also be a `view` of packed registers.
- A bfloat is a `view` of an i32.
"""

from math import lcm
from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir import types
from dagisel.ir.types import I1, I32, INTEGER, VECTOR, Type

_TWO_BYTES: Final = 0x0C000C00  # for v_perm_b32: bytes 1 and 3 are zero
_MOST_LANE_MASKS: Final = 64  # a longer vector of booleans stays packed, since each element would take an SGPR


def container(type: Type) -> Type:
    """The integer type that holds one of any width."""
    return I32 if type.bits <= 32 else types.integer(types.power_of_two_above(type.bits))


def narrowed(dag: Dag, type: Type, wide: Node) -> Node:
    """The low bits of a node whose type is `container(type)`."""
    if type is wide.type:
        return wide
    if type is I1:
        return dag.binary("ne", dag.binary("and", wide, 1), 0)
    return dag.constant(type, wide.bits) if wide.op == "const" else dag.plain("trunc", type, (wide,), wide.maybe)


def zero(dag: Dag, type: Type) -> Node:
    if type.kind >= VECTOR:
        return composite(dag, type, [zero(dag, type.member(index).plain) for index in range(type.count)])
    return dag.constant(type, 0)


def composite(dag: Dag, type: Type, members: list[Node]) -> Node:
    return dag.plain("vector", type, tuple(members))


def _bit_offset(type: Type, index: int) -> int:
    return index * type.element.bits if type.kind == VECTOR else 8 * type.offset(index)


def member(dag: Dag, node: Node, index: int) -> Node:
    if node.op == "vector":
        return node.args[index]
    element = node.type.element
    start = index * element.bits
    needed = range(start // 32, (start + element.bits + 31) // 32)
    dwords = [dag.word(node, at) for at in needed]
    if element.bits == 16 and dwords[0].op == "pack":
        return from_bits(dag, element, [dwords[0].args[index % 2]])
    return from_bits(dag, element, dwords, start % 32)


def members(dag: Dag, node: Node) -> list[Node]:
    return list(node.args) if node.op == "vector" else [member(dag, node, at) for at in range(node.type.count)]


def to_dwords(dag: Dag, node: Node) -> list[Node]:
    """A value as memory would hold it. Bits past its end are arbitrary."""
    type, op = node.type, node.op
    if type is I32:
        return [node]
    if type is I1:
        return [dag.node("zext", I32, (node,))]
    if op == "trunc":
        return to_dwords(dag, node.args[0])[: type.dwords]
    if op == "pair":
        return to_dwords(dag, node.args[0]) + to_dwords(dag, node.args[1])
    if op == "vector":
        return concatenate(dag, [(_bit_offset(type, index), arg) for index, arg in enumerate(node.args)], type.dwords)
    return [dag.word(node, index) for index in range(type.dwords)]


def sliced(dag: Dag, type: Type, node: Node, first: int) -> Node:
    """A value's bits from `first` on. Of a vector only the elements that hold them are packed: slices may be many."""
    if node.op == "vector" and node.type.kind == VECTOR:
        width = node.type.element.bits
        start = first - first % lcm(width, 32)
        elements = node.args[start // width : -(-(first + 8 * type.store_size) // width)]
        pieces = [(at * width, each) for at, each in enumerate(elements)]
        return from_bits(dag, type, concatenate(dag, pieces, (len(elements) * width + 31) // 32), first - start)
    return from_bits(dag, type, to_dwords(dag, node), first)


def concatenate(dag: Dag, pieces: list[tuple[int, Node]], count: int) -> list[Node]:
    """`count` dwords holding each node from its bit offset on."""
    fields: list[list[tuple[int, int, Node]]] = [[] for _ in range(count)]  # shift, width, bits
    for offset, node in pieces:
        for index, dword in enumerate(to_dwords(dag, node)):
            at, shift = divmod(offset + 32 * index, 32)
            width = min(32, node.type.bits - 32 * index)
            if shift or width < 32:  # poison must not spoil its neighbours
                dword = dag.freeze(dword)
            fields[at].append((shift, min(width, 32 - shift), dword))
            if shift + width > 32:
                fields[at + 1].append((0, shift + width - 32, dag.binary("lshr", dword, 32 - shift)))
    return [_merge_fields(dag, dword) for dword in fields]


def _merge_fields(dag: Dag, fields: list[tuple[int, int, Node]]) -> Node:
    if len(fields) == 1 and fields[0][0] == 0:
        return fields[0][2]
    if len(fields) == 2 and fields[0][:2] == (0, 16) and fields[1][0] == 16:
        low, high = _only_byte(fields[0][2]), _only_byte(fields[1][2])
        if low and high:
            return dag.node("amdgcn.perm", I32, (high[0], low[0], dag.i32(_TWO_BYTES | low[1] | high[1] + 4 << 16)))
        return dag.binary("pack", fields[0][2], fields[1][2])
    if len(fields) > 2 and all(width == 8 and shift % 8 == 0 and bits.level for shift, width, bits in fields):
        return _permute_bytes(dag, [(shift // 8, *_byte_source(bits)) for shift, _, bits in fields])
    merged = None
    for shift, width, bits in fields:
        if shift + width < 32:
            bits = dag.binary("and", bits, (1 << width) - 1)
        bits = dag.binary("shl", bits, shift) if shift else bits
        merged = bits if merged is None else dag.binary("or", bits, merged)
    return merged or dag.i32(0)


def _byte_source(bits: Node) -> tuple[Node, int]:
    if bits.op == "lshr" and bits.args[1].op == "const" and bits.args[1].bits in (8, 16, 24):
        return bits.args[0], bits.args[1].bits // 8
    return bits, 0


def _only_byte(bits: Node) -> tuple[Node, int] | None:
    """The source and the place of a byte in a VGPR that has been extended with zeros."""
    if bits.level and bits.op == "and" and bits.args[1].bits == 0xFF:
        return _byte_source(bits.args[0])
    return _byte_source(bits) if bits.level and bits.op == "lshr" and bits.args[1].bits == 24 else None


def _permute_bytes(dag: Dag, picks: list[tuple[int, Node, int]]) -> Node:
    """Each pick is a byte's place, its source and its place there. One instruction takes from two sources."""
    while True:
        low, high = (list(dict.fromkeys(source for _, source, _ in picks)) * 2)[:2]
        taken = [pick for pick in picks if pick[1] is low or pick[1] is high]
        if low is high and all(place == byte for place, _, byte in picks):
            return low
        selector = sum((byte + 4 * (source is not low)) << 8 * place for place, source, byte in taken)
        merged = dag.node("amdgcn.perm", I32, (high, low, dag.i32(selector)))
        picks = [pick for pick in picks if pick not in taken] + [(place, merged, place) for place, _, _ in taken]


def from_bits(dag: Dag, type: Type, dwords: list[Node], offset: int = 0) -> Node:
    """The value that starts `offset` bits into some dwords."""
    start, shift = divmod(offset, 32)
    needed = dwords[start : start + (shift + type.bits + 31) // 32]
    if shift:
        amount = dag.i32(shift)
        shifted = [dag.node("fshr", I32, (high, low, amount)) for low, high in zip(needed, needed[1:])]
        needed = shifted if len(shifted) == type.dwords else [*shifted, dag.binary("lshr", needed[-1], amount)]
    if type.kind == INTEGER:
        needed = needed + [dag.i32(0)] * (container(type).dwords - len(needed))
        while len(needed) > 1:
            needed = [dag.pair(low, high) for low, high in zip(needed[::2], needed[1::2])]
        return narrowed(dag, type, needed[0])
    if type.kind > VECTOR or type.kind == VECTOR and type.element is I1 and type.count <= _MOST_LANE_MASKS:
        parts = [from_bits(dag, type.member(at).plain, needed, _bit_offset(type, at)) for at in range(type.count)]
        return composite(dag, type, parts)
    return dag.view(type, in_a_row(dag, needed))


def in_a_row(dag: Dag, dwords: list[Node]) -> Node:
    """One node whose registers are these dwords."""
    if len(dwords) <= 2:
        return dwords[0] if len(dwords) == 1 else dag.pair(dwords[0], dwords[1])
    whole = dwords[0].args[0] if dwords[0].op == "word" else dag.none
    if whole.type.dwords == len(dwords) and dwords == [dag.word(whole, at) for at in range(len(dwords))]:
        return whole
    return composite(dag, types.words(len(dwords)), dwords)


def to_registers(dag: Dag, node: Node) -> Node:
    """A node that an instruction can take as one operand."""
    if node.op == "view" and node.type.kind == VECTOR:
        return node.args[0]
    if node.op == "vector" or node.op == "trunc" or node.type.bits > 64:
        return in_a_row(dag, to_dwords(dag, node))
    return dag.i32(node.bits) if node.op == "const" and 1 < node.type.bits < 32 and node.type.kind == INTEGER else node


def from_registers(dag: Dag, type: Type, node: Node) -> Node:
    if type.kind == VECTOR and type.element is not I1 and type.dwords == node.type.dwords:
        return dag.view(type, node)
    return from_bits(dag, type, [dag.word(node, index) for index in range(node.type.dwords)])


def bitcast(dag: Dag, type: Type, node: Node) -> Node:
    return node if node.type is type else from_bits(dag, type, to_dwords(dag, node))


def _is_split_by_member(type: Type) -> bool:
    return type.kind > VECTOR or type.kind == VECTOR and type.element is I1


def leaf_types(type: Type) -> list[Type]:
    """The types of a value's leaves: a boolean is one, and anything else is cut into dwords."""
    if _is_split_by_member(type):
        return [leaf for index in range(type.count) for leaf in leaf_types(type.member(index).plain)]
    return [I1] if type is I1 else [I32] * type.dwords


def to_leaves(dag: Dag, node: Node) -> list[Node]:
    if _is_split_by_member(node.type):
        return [leaf for part in members(dag, node) for leaf in to_leaves(dag, part)]
    return [node] if node.type is I1 else to_dwords(dag, node)


def from_leaves(dag: Dag, type: Type, leaves: list[Node]) -> Node:
    """Takes what it needs from the front of `leaves`."""
    if _is_split_by_member(type):
        return composite(dag, type, [from_leaves(dag, type.member(at).plain, leaves) for at in range(type.count)])
    taken = leaves[: type.dwords]
    del leaves[: type.dwords]
    return taken[0] if type is I1 else from_bits(dag, type, taken)
