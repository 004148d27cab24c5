"""Picking and replacing the members of vectors and aggregates."""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.dag.payloads import MachineOp
from dagisel.ir.model import UNIFORM
from dagisel.ir.types import I32, Type, words
from dagisel.ir.types import vector as vector_of
from dagisel.legalize import parts
from dagisel.legalize.integers import resized
from dagisel.lower.context import vector_level

_SHARE_A_DWORD: Final = (2, 4, 8, 16)  # widths of elements
_FEWEST_RELATIVE: Final = 4  # elements
_MOST_RELATIVE: Final = 32  # dwords


def extract_element(dag: Dag, vector: Node, index: Node) -> Node:
    type = vector.type
    if index.op == "const":
        return parts.member(dag, vector, index.bits if index.bits < type.count else 0)
    index = resized(dag, index, I32)
    if type.element.bits in _SHARE_A_DWORD:
        whole, place, shift = _in_dwords(dag, vector, index)
        return parts.from_bits(dag, type.element, [dag.binary("lshr", extract_element(dag, whole, place), shift)])
    if _is_relative(vector, index):
        row = parts.to_registers(dag, vector)
        dwords = [_relative(dag, "v_movrels_b32", I32, (row, place)) for place in _places(dag, type, index)]
        return parts.from_bits(dag, type.element, dwords)
    return _choose(dag, parts.members(dag, vector), index)


def _in_dwords(dag: Dag, vector: Node, index: Node) -> tuple[Node, Node, Node]:
    """A vector of narrow elements as one of dwords, with an element's index in that and its first bit there."""
    type = vector.type
    dwords = parts.composite(dag, vector_of(type.dwords, I32), parts.to_dwords(dag, vector))
    bit = dag.binary("mul", index, type.element.bits)
    return dwords, dag.binary("udiv", index, 32 // type.element.bits), dag.binary("and", bit, 31)


def _is_relative(vector: Node, index: Node, new_level: int = UNIFORM) -> bool:
    """Whether M0 can pick the registers, and that is shorter than selections."""
    type = vector.type
    is_whole = type.element.bits % 32 == 0 and type.count >= _FEWEST_RELATIVE and type.dwords <= _MOST_RELATIVE
    return is_whole and index.level == UNIFORM and vector.level | new_level != UNIFORM


def _places(dag: Dag, type: Type, index: Node) -> list[Node]:
    """An index that is too large, or poison, makes poison. It must not reach another value's registers."""
    first = dag.binary("mul", dag.binary("umin", dag.freeze(index), type.count - 1), type.element.dwords)
    return [dag.binary("add", first, at) for at in range(type.element.dwords)]


def _relative(dag: Dag, instruction: str, type: Type, args: tuple[Node, ...]) -> Node:
    node = dag.unique("relative", type, args, vector_level(args))
    node.detail = MachineOp(instruction, {})
    return node


def _choose(dag: Dag, choices: list[Node], index: Node) -> Node:
    """A tree of selections, one level for each bit of the index."""
    bit = 1
    while len(choices) > 1:
        is_odd = dag.binary("ne", dag.binary("and", index, bit), 0)
        pairs = [choices[at : at + 2] for at in range(0, len(choices), 2)]
        choices = [dag.select(is_odd, pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
        bit *= 2
    return choices[0]


def insert_elements(dag: Dag, vector: Node, changes: list[tuple[int, Node]]) -> Node:
    members = parts.members(dag, vector)
    for index, element in changes:
        members[index if index < len(members) else 0] = element
    return parts.composite(dag, vector.type, members)


def insert_element(dag: Dag, vector: Node, element: Node, index: Node) -> Node:
    if index.op == "const":
        return insert_elements(dag, vector, [(index.bits, element)])
    if vector.type.element.bits in _SHARE_A_DWORD:
        dwords, place, shift = _in_dwords(dag, vector, dag.freeze(resized(dag, index, I32)))
        bits = dag.binary("shl", dag.freeze(parts.to_dwords(dag, element)[0]), shift)
        mask = dag.binary("shl", dag.i32(element.type.mask), shift)
        merged = dag.node("insert_bits", I32, (mask, bits, extract_element(dag, dwords, place)))
        return parts.bitcast(dag, vector.type, insert_element(dag, dwords, merged, place))
    if _is_relative(vector, index, element.level):
        row = parts.to_registers(dag, vector)
        places = _places(dag, vector.type, resized(dag, index, I32))
        for dword, place in zip(parts.to_dwords(dag, element), places, strict=True):
            row = _relative(dag, "v_movreld_b32", words(vector.type.dwords), (row, place, dword))
        return parts.from_registers(dag, vector.type, row)
    index = resized(dag, index, I32)
    members = enumerate(parts.members(dag, vector))
    return parts.composite(
        dag, vector.type, [dag.select(dag.binary("eq", index, at), element, old) for at, old in members]
    )


def shuffle(dag: Dag, type: Type, first: Node, second: Node, mask: tuple[int, ...]) -> Node:
    count = first.type.count
    nothing = parts.zero(dag, type.element)
    picked = [nothing if at < 0 else parts.member(dag, first if at < count else second, at % count) for at in mask]
    return parts.composite(dag, type, picked)


def extract_value(dag: Dag, aggregate: Node, path: tuple[int, ...]) -> Node:
    for index in path:
        aggregate = parts.member(dag, aggregate, index)
    return aggregate


def insert_value(dag: Dag, aggregate: Node, value: Node, path: tuple[int, ...]) -> Node:
    members = parts.members(dag, aggregate)
    members[path[0]] = insert_value(dag, members[path[0]], value, path[1:]) if len(path) > 1 else value
    return parts.composite(dag, aggregate.type, members)
