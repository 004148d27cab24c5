"""Keeps private variables in registers.

An alloca whose address is only loaded from and stored to is cut into cells at the boundaries of its accesses, and
each cell becomes an SSA variable. A small array with a variable index is read and written as a vector of its cells.
"""

from math import gcd
from typing import Final

from dagisel.ir import types
from dagisel.ir.cfg import dominance_frontiers
from dagisel.ir.edit import constant, derived, new_phi, replace_uses
from dagisel.ir.model import VOLATILE, Block, Function, Value
from dagisel.ir.types import FLAT, I32, PRIVATE, Type
from dagisel.prepare.control import remove_trivial_phis

_MOST_CELLS: Final = 512  # twice the VGPRs that a wave can have; more would only be spilled back to memory
_MOST_INDEXED_CELLS: Final = 32  # an index that differs between lanes costs a compare and a select for each cell
_MOST_SELECTS: Final = 128  # for one access, whose pieces are indexed one by one; scratch memory is quicker past it


class _Place:
    """A pointer into an alloca: `offset` plus each index times its stride."""

    def __init__(self, variable: "_Variable", offset: int, indices: tuple[tuple[Value, int], ...]) -> None:
        self.variable = variable
        self.offset = offset
        self.indices = indices

    def is_partial(self, size: int) -> bool:
        """Whether an access of so many bytes is anything but whole cells that are known while compiling."""
        variable = self.variable
        return variable.is_indexed and (
            bool(self.indices) or (self.offset | size) % variable.cells[0].type.store_size > 0
        )

    def piece_size(self, size: int, cell_size: int) -> int:
        """The widest aligned pieces that an access can be cut into, each within a cell."""
        return gcd(cell_size, self.offset, size, *[stride for _, stride in self.indices])

    def reach(self, size: int) -> list["_Cell"]:
        return list(self.variable.cells.values()) if self.indices else self.variable.covered(self.offset, size)


class _Cell:
    def __init__(self, offset: int, type: Type) -> None:
        self.offset = offset
        self.type = type
        self.undefined = Value("undef", type)


class _Variable:
    def __init__(self, size: int) -> None:
        self.size = size
        self.escapes = False
        self.is_indexed = False  # then its cells are all of one size, and an access may reach part of one
        self.accesses: list[tuple[_Place, Type]] = []
        self.cells: dict[int, _Cell] = {}

    def cut(self) -> None:
        """Chooses the cells, or finds that the variable stays in memory."""
        starts = {place.offset for place, _ in self.accesses}
        bounds = starts | {place.offset + type.store_size for place, type in self.accesses}
        self.escapes |= any(not 0 <= bound <= self.size for bound in bounds)
        strides = [stride for place, _ in self.accesses for _, stride in place.indices]
        if strides:
            step = 8 if gcd(*bounds, *strides, self.size) == 8 else 4
            self.is_indexed = True
            self.escapes |= not 0 < self.size <= step * _MOST_INDEXED_CELLS
            indexed = [(place, type.store_size) for place, type in self.accesses if place.indices]
            pieces = max([size // place.piece_size(size, step) for place, size in indexed])
            self.escapes |= pieces * self.size > step * _MOST_SELECTS
            bounds = set() if self.escapes else set(range(0, self.size + step, step))
        self.escapes |= len(bounds) > _MOST_CELLS
        # A type with unused bits or padding would lose what an access of another type put there.
        has_one_type = len({type for _, type in self.accesses}) == 1 and len(starts) == 1
        natural = {
            (place.offset, type.store_size): type
            for place, type in self.accesses
            if not strides and (has_one_type or type.kind <= types.VECTOR and type.bits % 8 == 0)
        }
        ordered = sorted(bounds)
        for start, end in zip(ordered, ordered[1:]):
            size = end - start
            plain = types.integer(8 * size) if size <= 8 else types.vector(size, types.I8)
            self.cells[start] = _Cell(start, natural.get((start, size), plain))

    def covered(self, offset: int, size: int) -> list[_Cell]:
        cells = []
        end = offset + size
        if self.is_indexed:
            offset -= offset % self.cells[0].type.store_size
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
    again = True
    while again and (places := _find_places(function, only)):
        again = _Promoter(function, places).run()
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
    """Walks the dominator tree, carrying each cell's current value (Cytron and others, with Briggs's pruning)."""

    def __init__(self, function: Function, places: dict[Value, _Place]) -> None:
        self.function = function
        self.places = places
        self.replacements: dict[Value, Value] = {}
        self.insts: list[Value] = []
        self.current: dict[_Cell, Value] = {}
        self.overwritten: list[tuple[_Cell, Value]] = []  # to undo on the way back up the tree
        self.stored_pointer = False

    def run(self) -> bool:
        """Says whether a pointer was among the values stored."""
        blocks = self.function.blocks
        phis = self._place_phis()
        marks: list[tuple[Block, int]] = []  # each dominator, and how much had been overwritten before it
        for block in sorted(blocks, key=lambda block: block.dom_enter):
            while marks and not marks[-1][0].dominates(block):
                kept = marks.pop()[1]
                self.current.update(reversed(self.overwritten[kept:]))
                del self.overwritten[kept:]
            marks.append((block, len(self.overwritten)))
            for cell, phi in phis.get(block, []):
                self._write(cell, phi)
            self._rewrite(block)
            for successor in block.succs:
                for cell, phi in phis.get(successor, []):
                    phi.args.append(self._read(cell))
                    phi.targets.append(block)
        replace_uses(self.function, self.replacements)
        return self.stored_pointer

    def _place_phis(self) -> dict[Block, list[tuple[_Cell, Value]]]:
        """Phis with no operands yet, wherever stores meet of a cell that some block reads from another."""
        stored_in: dict[_Cell, dict[Block, None]] = {}
        crossing: set[_Cell] = set()
        for block in self.function.blocks:
            for inst in block.insts:
                if inst.op in ("load", "store") and (place := self.places.get(inst.args[0])):
                    size = _accessed_type(inst).store_size
                    for cell in place.reach(size):
                        if (inst.op == "load" or place.is_partial(size)) and block not in stored_in.get(cell, {}):
                            crossing.add(cell)
                        if inst.op == "store":
                            stored_in.setdefault(cell, {})[block] = None
        frontiers = dominance_frontiers(self.function) if crossing else {}
        phis: dict[Block, list[tuple[_Cell, Value]]] = {}
        for cell, stores in stored_in.items():
            pending = list(stores) if cell in crossing else []
            joins: set[Block] = set()
            while pending:
                for join in frontiers.get(pending.pop(), []):
                    if join not in joins:
                        joins.add(join)
                        pending.append(join)
                        phis.setdefault(join, []).append((cell, new_phi(join, cell.type, [], [])))
        return phis

    def _rewrite(self, block: Block) -> None:
        self.insts = []
        for inst in block.insts:
            place = self.places.get(inst.args[0]) if inst.args else None
            if place is None:
                if inst not in self.places:
                    self.insts.append(inst)
            elif inst.op == "load":
                self.replacements[inst] = self._load(inst, place)
            elif inst.op == "store":
                self.stored_pointer |= inst.args[1].type.kind == types.POINTER
                self._store(inst, place)
        block.insts = self.insts

    def _write(self, cell: _Cell, value: Value) -> None:
        self.overwritten.append((cell, self._read(cell)))
        self.current[cell] = value

    def _read(self, cell: _Cell) -> Value:
        return self.current.get(cell, cell.undefined)

    def _emit(self, model: Value, op: str, type: Type, args: list[Value], number: int = 0) -> Value:
        self.insts.append(derived(model, op, type, args, number))
        return self.insts[-1]

    def _piece(self, model: Value, value: Value, offset: int, type: Type) -> Value:
        return value if value.type is type else self._emit(model, "slice", type, [value], offset)

    def _indexed(self, access: Value, place: _Place) -> tuple[Value, list[Value]]:
        """The cells in reach as a vector of the widest elements that will do, and the indices to access."""
        size = _accessed_type(access).store_size
        cells = place.reach(size)
        cell_size = cells[0].type.store_size
        step = place.piece_size(size, cell_size)
        type = types.vector(len(cells) * cell_size // step, types.integer(8 * step))
        whole = self._emit(access, "aggregate", types.vector(len(cells), cells[0].type), list(map(self._read, cells)))
        if whole.type is not type:
            whole = self._emit(access, "bitcast", type, [whole])
        position = constant(I32, (place.offset - cells[0].offset) // step)
        for index, stride in place.indices:
            if index.type is not I32:
                index = self._emit(access, "sext" if index.type.bits < 32 else "trunc", I32, [index])
            scaled = self._emit(access, "mul", I32, [index, constant(I32, stride // step)])
            position = self._emit(access, "add", I32, [scaled, position])
        return whole, [self._emit(access, "add", I32, [position, constant(I32, k)]) for k in range(size // step)]

    def _load(self, load: Value, place: _Place) -> Value:
        if place.is_partial(load.type.store_size):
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
        if not place.is_partial(value.type.store_size):
            for cell in place.variable.covered(place.offset, value.type.store_size):
                self._write(cell, self._piece(store, value, cell.offset - place.offset, cell.type))
            return
        whole, positions = self._indexed(store, place)
        element = whole.type.element
        for k, position in enumerate(positions):
            piece = self._piece(store, value, k * element.store_size, element)
            whole = self._emit(store, "insertelement", whole.type, [whole, piece, position])
        cells = place.reach(value.type.store_size)
        whole = self._emit(store, "bitcast", types.vector(len(cells), cells[0].type), [whole])
        for k, cell in enumerate(cells):
            self._write(cell, self._emit(store, "extractelement", cell.type, [whole, constant(I32, k)]))
