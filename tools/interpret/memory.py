"""One object's bytes. Each byte keeps the last store of every work-item since a barrier, since any of them may win."""

from typing import NamedTuple

from dagisel.ir import types
from interpret.values import POISON, RACE, UNDEF, Parts, bitcast, openness

EVERYONE = -1  # in place of a work-item's number


class Piece(NamedTuple):
    """A byte of a scalar that is not exact, or that does not fill its bytes. Any other byte is an int."""

    type: types.Type
    value: object
    index: int


def _is_packed(type):
    return type.kind == types.VECTOR and type.element.bits % 8


def _offset(type, index):
    return index * type.element.bits // 8 if type.kind == types.VECTOR else type.offset(index)


def _cells(type, value):
    if _is_packed(type):
        return _cells(types.integer(type.bits), bitcast(value, type, types.integer(type.bits)))
    if type.kind >= types.VECTOR:
        cells = []
        for index, member in enumerate(value):
            cells += [Piece(types.I8, UNDEF, 0)] * (_offset(type, index) - len(cells)) + _cells(
                type.member(index), member
            )
        return cells + [Piece(types.I8, UNDEF, 0)] * (type.store_size - len(cells))
    if isinstance(value, Parts):
        if any(part_type.bits % 8 for part_type, _ in value.parts):
            return _cells(type, openness(value))
        return [cell for part in value.parts for cell in _cells(*part)]
    if isinstance(value, int) and not type.bits % 8:
        return list(value.to_bytes(type.store_size, "little"))
    return [Piece(type, value, index) for index in range(type.store_size)]


def _value(type, cells):
    if _is_packed(type):
        return bitcast(_value(types.integer(type.bits), cells), types.integer(type.bits), type)
    if type.kind >= types.VECTOR:
        members = ((type.member(index), _offset(type, index)) for index in range(type.count))
        return [_value(member, cells[at : at + member.store_size]) for member, at in members]
    if all(isinstance(cell, int) for cell in cells):
        bits = int.from_bytes(cells, "little")
        return UNDEF if bits >> type.bits else bits  # no store of this type left these bytes
    parts = []
    while cells:
        first = cells[0]
        whole = isinstance(first, Piece) and cells[: first.type.store_size] == _cells(first.type, first.value)
        if whole and first.type.bits % 8:
            return first.value if first.type is type else UNDEF
        parts.append(first[:2] if whole else (types.I8, first if isinstance(first, int) else _reason(first)))
        cells = cells[parts[-1][0].store_size :]
    return bitcast(Parts(tuple(parts)), type, type) if not type.bits % 8 else openness(*(part for _, part in parts))


def _reason(piece):
    return openness(piece.value) or UNDEF


class Memory:
    def __init__(self, size, contents=None):
        self.size, self.contents = size, contents
        self.stores = {}  # by offset, and then by work-item

    def candidates(self, offset):
        """What a byte may hold."""
        if offset in self.stores:
            return list(self.stores[offset].values())
        return [Piece(types.I8, UNDEF, 0) if self.contents is None else self.contents[offset]]

    def read(self, offset, size):
        found = [self.candidates(at) for at in range(offset, offset + size)]
        return [cells[0] if cells.count(cells[0]) == len(cells) else Piece(types.I8, RACE, 0) for cells in found]

    def write(self, offset, cells, item):
        for at, cell in enumerate(cells, offset):
            if item == EVERYONE or at not in self.stores or EVERYONE in self.stores[at]:
                self.stores[at] = {}
            self.stores[at][item] = cell

    def load(self, offset, type):
        return _value(type, self.read(offset, type.store_size))

    def store(self, offset, type, value, item):
        self.write(offset, _cells(type, value), item)

    def spoil(self, offset, size, item):
        start, end = max(offset, 0), min(offset + size, self.size)
        self.write(start, [Piece(types.I8, POISON, 0)] * (end - start), item)

    def settle(self):
        """At a barrier."""
        for offset in list(self.stores):
            self.write(offset, self.read(offset, 1), EVERYONE)
