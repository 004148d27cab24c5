"""Keeps private variables in registers.

An alloca whose address is only loaded from and stored to is cut into cells at the boundaries of its accesses, and
each cell becomes an SSA variable. A small array with a variable index is read and written as a vector of its cells.
"""

from math import gcd
from typing import Final, NamedTuple

from dagisel.ir import types
from dagisel.ir.edit import constant, derived, new_phi, replace_uses
from dagisel.ir.model import VOLATILE, Block, Function, Value
from dagisel.ir.types import FLAT, I32, PRIVATE, Type
from dagisel.prepare.control import remove_trivial_phis

_MOST_CELLS: Final = 512
_MOST_INDEXED_CELLS: Final = 32


class _Place(NamedTuple):
    """A pointer into an alloca: `offset` plus each index times its stride."""

    variable: "_Variable"
    offset: int
    indices: tuple[tuple[Value, int], ...]


class _Cell:
    def __init__(self, offset: int, type: Type) -> None:
        self.offset = offset
        self.type = type
        self.undefined = Value("undef", type)


class _Variable:
    def __init__(self, size: int) -> None:
        self.size = size
        self.escapes = False
        self.accesses: list[tuple[_Place, Type]] = []
        self.cells: dict[int, _Cell] = {}

    def cut(self) -> None:
        """Chooses the cells, or finds that the variable stays in memory."""
        starts = {place.offset for place, _ in self.accesses}
        bounds = starts | {place.offset + type.store_size for place, type in self.accesses}
        self.escapes |= any(not 0 <= bound <= self.size for bound in bounds)
        strides = [stride for place, _ in self.accesses for _, stride in place.indices]
        if strides:
            step = gcd(*bounds, *strides, self.size)
            self.escapes |= not self.size or self.size // step > _MOST_INDEXED_CELLS or step not in (1, 2, 4, 8)
            bounds = set() if self.escapes else set(range(0, self.size + 1, step))
        self.escapes |= len(bounds) > _MOST_CELLS
        # A type with unused bits or padding would lose what an access of another type put there.
        has_one_type = len({type for _, type in self.accesses}) == 1 and len(starts) == 1
        natural = {
            (place.offset, type.store_size): type
            for place, type in self.accesses
            if not strides and (has_one_type or type.kind <= types.VECTOR and type.bits % 8 == 0)
        }
        ordered = sorted(bounds)
        for start, end in zip(ordered, ordered[1:], strict=False):
            size = end - start
            plain = types.integer(8 * size) if size <= 8 else types.vector(size, types.I8)
            self.cells[start] = _Cell(start, natural.get((start, size), plain))

    def covered(self, offset: int, size: int) -> list[_Cell]:
        cells = []
        end = offset + size
        while offset < end:
            cells.append(self.cells[offset])
            offset += cells[-1].type.store_size
        return cells


def move_allocas_to_private(function: Function) -> None:
    """Some front ends allocate in the flat address space."""
    for block in function.blocks:
        insts = []
        for inst in block.insts:
            if inst.op == "alloca" and inst.type.space == FLAT:
                insts.append(derived(inst, "alloca", types.pointer(PRIVATE), inst.args, inst.number))
                insts[-1].numbers = inst.numbers
                inst.op, inst.args = "addrspacecast", [insts[-1]]
            insts.append(inst)
        block.insts = insts


def promote_allocas(function: Function, only: Value | None = None) -> None:
    # A promoted variable may have held the address of another.
    while (places := _find_places(function, only)) and _Promoter(function, places).run():
        remove_trivial_phis(function)


def _accessed_type(access: Value) -> Type:
    return access.type if access.op == "load" else access.args[1].type


def _find_places(function: Function, only: Value | None) -> dict[Value, _Place]:
    """Every pointer into a variable that can be promoted."""
    places: dict[Value, _Place] = {}
    variables = []
    for block in function.blocks:
        for inst in block.insts:
            if inst.op == "alloca" and not inst.args and (only is None or inst is only):
                variables.append(_Variable(inst.numbers[0]))
                places[inst] = _Place(variables[-1], 0, ())
            for position, arg in enumerate(inst.args):
                place = places.get(arg)
                if place is None or inst.text.startswith("lifetime."):
                    continue
                if position or inst.flags & VOLATILE or inst.ordering:
                    place.variable.escapes = True
                elif inst.op in ("load", "store"):
                    place.variable.accesses.append((place, _accessed_type(inst)))
                elif inst.op == "addrspacecast":
                    places[inst] = place
                elif inst.op == "getelementptr" and inst.type.kind == types.POINTER:
                    indices = place.indices + tuple(
                        [term for term in zip(inst.args[1:], inst.numbers, strict=True) if term[1]]
                    )
                    places[inst] = _Place(place.variable, place.offset + inst.number, indices)
                else:
                    place.variable.escapes = True
    for block in function.blocks:
        for phi in block.phis:
            for arg in phi.args:
                if arg in places:
                    places[arg].variable.escapes = True
    for variable in variables:
        variable.cut()
    return {pointer: place for pointer, place in places.items() if not place.variable.escapes}


class _Promoter:
    """Walks the blocks in layout order, carrying each cell's current value."""

    def __init__(self, function: Function, places: dict[Value, _Place]) -> None:
        self.function = function
        self.places = places
        self.replacements: dict[Value, Value] = {}
        self.insts: list[Value] = []
        self.current: dict[_Cell, Value] = {}

    def run(self) -> bool:
        """Says whether a pointer was among the values stored."""
        blocks = self.function.blocks
        stored = [self._stored_cells(block) for block in blocks]
        at_end: dict[Block, dict[_Cell, Value]] = {}
        open_phis: list[tuple[_Cell, Value, Block]] = []
        stored_pointer = False
        for block in blocks:
            loop = block.loop
            if loop is not None and loop.header is block:
                preheader = blocks[block.index - 1]
                self.current = dict(at_end[preheader])
                for cell in dict.fromkeys(cell for cells in stored[loop.first : loop.last + 1] for cell in cells):
                    self.current[cell] = new_phi(block, cell.type, [self._read(cell)], [preheader])
                    open_phis.append((cell, self.current[cell], blocks[loop.last]))
            else:
                self._join(block, [at_end[pred] for pred in block.preds])
            self.insts = []
            for inst in block.insts:
                place = self.places.get(inst.args[0]) if inst.args else None
                if place is None:
                    if inst not in self.places:
                        self.insts.append(inst)
                elif inst.op == "load":
                    self.replacements[inst] = self._load(inst, place)
                elif inst.op == "store":
                    stored_pointer |= inst.args[1].type.kind == types.POINTER
                    self._store(inst, place)
            block.insts = self.insts
            at_end[block] = self.current
        for cell, phi, latch in open_phis:
            phi.args.append(at_end[latch][cell])
            phi.targets.append(latch)
        replace_uses(self.function, self.replacements)
        return stored_pointer

    def _stored_cells(self, block: Block) -> list[_Cell]:
        cells: list[_Cell] = []
        for inst in block.insts:
            if inst.op == "store" and (place := self.places.get(inst.args[0])):
                if place.indices:
                    cells += place.variable.cells.values()
                else:
                    cells += place.variable.covered(place.offset, inst.args[1].type.store_size)
        return cells

    def _join(self, block: Block, states: list[dict[_Cell, Value]]) -> None:
        self.current = {}
        for state in states:
            self.current.update(state)
        for cell, value in self.current.items() if len(states) > 1 else ():
            args = [state.get(cell, cell.undefined) for state in states]
            if any(arg is not value for arg in args):
                self.current[cell] = new_phi(block, cell.type, args, block.preds)

    def _read(self, cell: _Cell) -> Value:
        return self.current.get(cell, cell.undefined)

    def _emit(self, model: Value, op: str, type: Type, args: list[Value], number: int = 0) -> Value:
        self.insts.append(derived(model, op, type, args, number))
        return self.insts[-1]

    def _piece(self, model: Value, value: Value, offset: int, type: Type) -> Value:
        return value if value.type is type else self._emit(model, "slice", type, [value], offset)

    def _indexed(self, access: Value, place: _Place) -> tuple[Value, list[Value]]:
        """The variable as a vector, and the index of each element that the access covers."""
        cells = list(place.variable.cells.values())
        step = cells[0].type.store_size
        whole = self._emit(access, "aggregate", types.vector(len(cells), cells[0].type), list(map(self._read, cells)))
        position = constant(I32, place.offset // step)
        for index, stride in place.indices:
            if index.type is not I32:
                index = self._emit(access, "sext" if index.type.bits < 32 else "trunc", I32, [index])
            scaled = self._emit(access, "mul", I32, [index, constant(I32, stride // step)])
            position = self._emit(access, "add", I32, [scaled, position])
        count = _accessed_type(access).store_size // step
        return whole, [self._emit(access, "add", I32, [position, constant(I32, k)]) for k in range(count)]

    def _load(self, load: Value, place: _Place) -> Value:
        if place.indices:
            whole, positions = self._indexed(load, place)
            pieces = [self._emit(load, "extractelement", whole.type.element, [whole, at]) for at in positions]
        else:
            pieces = list(map(self._read, place.variable.covered(place.offset, load.type.store_size)))
        if len(pieces) == 1 and pieces[0].type is load.type:
            return pieces[0]
        result = self._emit(load, "concat", load.type, pieces)
        result.name = load.name
        return result

    def _store(self, store: Value, place: _Place) -> None:
        value = store.args[1]
        if not place.indices:
            for cell in place.variable.covered(place.offset, value.type.store_size):
                self.current[cell] = self._piece(store, value, cell.offset - place.offset, cell.type)
            return
        whole, positions = self._indexed(store, place)
        element = whole.type.element
        for k, position in enumerate(positions):
            piece = self._piece(store, value, k * element.store_size, element)
            whole = self._emit(store, "insertelement", whole.type, [whole, piece, position])
        for k, cell in enumerate(place.variable.cells.values()):
            self.current[cell] = self._emit(store, "extractelement", element, [whole, constant(I32, k)])
