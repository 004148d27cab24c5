"""Loads, stores and atomics, cut into accesses that one instruction can make."""

from typing import Final

from dagisel.analysis.memory import is_scalar_load
from dagisel.dag.bits import alignment_of
from dagisel.dag.graph import Dag
from dagisel.dag.node import Node, access_of
from dagisel.ir import types
from dagisel.ir.model import DIVERGENT, IN_VGPR, UNIFORM, Unsupported
from dagisel.ir.types import CONSTANT, FAT_BUFFER, FLAT, GLOBAL, LOCAL, PRIVATE, VECTOR, VOID, Type
from dagisel.legalize import parts
from dagisel.lower.memory.addressing import fit_address, fit_buffer_offset, split_constant, within_scratch
from dagisel.lower.memory.chains import Chains
from dagisel.lower.memory.forms import give_form, widest_for, widths
from dagisel.mir.access import Access

_FAMILIES: Final = {
    FLAT: "flat", GLOBAL: "global", CONSTANT: "global", LOCAL: "ds", PRIVATE: "scratch", FAT_BUFFER: "buffer",
}  # fmt: skip


class Place:
    """Where an access goes: `base + offset`, or for a buffer that offset within `descriptor`."""

    __slots__ = ("base", "descriptor", "index", "offset", "soffset")

    def __init__(self, base: Node, offset: int = 0) -> None:
        self.base = base
        self.offset = offset
        self.descriptor: Node | None = None
        self.index: Node | None = None
        self.soffset: Node | None = None


class Memory:
    def __init__(self, dag: Dag) -> None:
        self.dag = dag
        self.chains = Chains(dag)
        self._loaded: dict[object, Node] = {}
        self.launch_data: dict[Node, tuple[int, int]] = {}  # a kernel's pointers to it, with the offsets that it has

    def place(self, space: int, pointer: Node) -> Place:
        dag = self.dag
        if space == FAT_BUFFER:
            offset, *descriptor = parts.to_dwords(dag, pointer)
            place = Place(offset)
            place.descriptor = parts.in_a_row(dag, descriptor)
            return place
        # The base register alone decides which memory a flat address is in.
        place = Place(pointer) if space == FLAT else Place(*split_constant(dag, pointer))
        if space == PRIVATE and not place.offset:
            place.base = within_scratch(dag, place.base)
        return place

    def _choose_family(self, access: Access, place: Place, is_load: bool) -> None:
        if access.family:
            return
        if access.space not in _FAMILIES:
            raise Unsupported(f"an access to address space {access.space} is not supported", self.dag.source)
        if access.space in (LOCAL, PRIVATE):
            offset_align = place.offset & -place.offset or 1 << 30
            access.align = max(access.align, min(alignment_of(place.base), offset_align, 16))
        access.uniform |= place.base.level != DIVERGENT
        scalar = is_load and is_scalar_load(
            self.dag.subtarget, access.uniform, access.unchanging, access.size, access.align
        )
        access.family = "s" if scalar else _FAMILIES[access.space]

    def _pieces(self, access: Access, form: str) -> list[tuple[int, Access]]:
        family = access.family
        sizes = widths(self.dag, form, family)
        if access.operation or access.ordering is not None:  # it cannot be cut
            if not access.operation and access.size not in sizes:
                chip = self.dag.subtarget.chip.name
                raise Unsupported(f"{chip} has no instruction for this {form} of {access.size} bytes", self.dag.source)
            return [(0, access)]
        pieces = []
        at = 0
        while at < access.size:
            left = access.size - at
            align = min(access.align, at & -at) if at else access.align
            if family in ("s", "s_buffer"):
                # The rest of a dword, or of an aligned four, is on the same page.
                whole = 4 if left < 4 else 16 if left == 12 and family == "s" else left
                left = whole if left not in sizes and align >= whole else left
            else:
                left = min(left, widest_for(self.dag, family, align))
            size = next((size for size in sizes if size <= left), left)
            pieces.append((at, access.piece(at, size)))
            at += size
        return pieces

    def _operands(self, access: Access, place: Place, at: int) -> tuple[Node, ...]:
        dag = self.dag
        if place.descriptor is None:
            operands, access.offset = fit_address(dag, access.family, access.size, place.base, place.offset + at)
            return operands
        offset, access.offset = fit_buffer_offset(dag, access.family, access.size, place.base, place.offset + at)
        if access.family == "s_buffer":
            return place.descriptor, offset
        access.fields = access.fields | {"offen": int(offset is not dag.none), "idxen": int(place.index is not None)}
        if place.index is not None:
            offset = place.index if offset is dag.none else dag.pair(place.index, offset)
        soffset = place.soffset
        return (
            offset,
            place.descriptor,
            dag.none if soffset is None or soffset.op == "const" and not soffset.bits else soffset,
        )

    def load(self, type: Type, place: Place, access: Access) -> Node:
        dag = self.dag
        if type.kind > VECTOR:
            loaded = []
            for index in range(type.count):
                member, at = type.member(index).plain, type.offset(index)
                loaded.append(self.load(member, _moved(place, at), access.piece(at, member.store_size)))
            return parts.composite(dag, type, loaded)
        within = place.offset % 4
        is_in_dword = access.size < 4 and within + access.size <= 4 and alignment_of(place.base) >= 4
        if is_in_dword and access.unchanging and access.is_simple and place.base.level == UNIFORM and not access.family:
            whole = access.piece(0, 4)
            whole.align = 4
            return parts.from_bits(dag, type, self.load_dwords(_moved(place, -within), whole), 8 * within)
        return parts.from_bits(dag, type, self.load_dwords(place, access))

    def load_dwords(self, place: Place, access: Access) -> list[Node]:
        dag = self.dag
        self._choose_family(access, place, True)
        pieces = [
            (at, self.emit_load(piece, self._operands(piece, place, at))) for at, piece in self._pieces(access, "load")
        ]
        if all(at % 4 == 0 for at, _ in pieces):
            return [dag.word(node, index) for _, node in pieces for index in range(node.type.dwords)]
        fields = [
            (8 * at, parts.from_registers(dag, types.integer(8 * access_of(node).size), node)) for at, node in pieces
        ]
        return parts.concatenate(dag, fields, (access.size + 3) // 4)

    def emit_load(self, access: Access, operands: tuple[Node, ...]) -> Node:
        """One that a single instruction can make, from these operands."""
        dag = self.dag
        type = types.words((access.size + 3) // 4)
        level = UNIFORM if access.family in ("s", "s_buffer") else IN_VGPR
        if access.family in ("flat", "scratch") or access.operation.startswith("load_tr"):
            level = dag.varying
        elif level:
            for operand in operands:
                level |= operand.level
        if not access.is_simple:
            node = self.chains.write("load", type, operands, level)
        else:
            chain = () if access.unchanging else self.chains.before_load(access, operands)
            key = (
                access.family,
                operands,
                access.offset,
                access.size,
                access.operation,
                access.cache_bits,
                *access.fields.values(),
            )
            known = self._loaded.get((key, chain)) if dag.combining else None
            if known is not None and (known.block is dag.block or access.unchanging and dag.is_available(known)):
                return known
            home = dag.function.blocks[0] if self._is_launch_data(access, operands) else dag.block
            node = self._loaded[key, chain] = dag.unique("load", type, operands, level, home)
            node.chain = chain
            if access.space != CONSTANT:
                self.chains.note_read(node, access.space, access.target)
        _describe(dag, node, access)
        if access.size < 4 and not access.operation:
            node.maybe = (1 << 8 * access.size) - 1
        return node

    def _is_launch_data(self, access: Access, operands: tuple[Node, ...]) -> bool:
        """Such a load is always safe, and beside those of the arguments it needs no wait of its own."""
        if access.family != "s" or operands[0] not in self.launch_data or operands[1] is not self.dag.none:
            return False
        start, end = self.launch_data[operands[0]]
        return access.unchanging and start <= access.offset <= end - access.size

    def store(self, value: Node, place: Place, access: Access) -> None:
        dag = self.dag
        if value.type.kind > VECTOR:
            for index, member in enumerate(parts.members(dag, value)):
                at = value.type.offset(index)
                self.store(member, _moved(place, at), access.piece(at, member.type.store_size))
            return
        dwords = parts.to_dwords(dag, value)
        if value.type.bits % 8:
            dwords[-1] = dag.binary("and", dwords[-1], (1 << value.type.bits % 32) - 1)
        self.store_dwords(dwords, place, access)

    def store_dwords(self, dwords: list[Node], place: Place, access: Access) -> None:
        dag = self.dag
        self._choose_family(access, place, False)
        for at, piece in self._pieces(access, "store"):
            if piece.size < 4:
                data = dag.binary("lshr", dwords[at // 4], at % 4 * 8) if at % 4 else dwords[at // 4]
            else:
                data = parts.in_a_row(dag, dwords[at // 4 : (at + piece.size) // 4])
            self.emit_store(piece, (*self._operands(piece, place, at), data))

    def emit_store(self, access: Access, operands: tuple[Node, ...]) -> None:
        space = access.space if access.is_simple else FLAT
        _describe(self.dag, self.chains.write("store", VOID, operands, UNIFORM, space, access.target), access)

    def atomic(self, type: Type, place: Place, access: Access, data: list[Node]) -> Node:
        """The old value. For a compare-and-swap, `data` is the new value and then the expected one."""
        dag = self.dag
        self._choose_family(access, place, False)
        registers = [parts.to_registers(dag, node) for node in data]
        if len(data) == 2 and access.family != "ds":
            registers = [parts.in_a_row(dag, parts.to_dwords(dag, data[0]) + parts.to_dwords(dag, data[1]))]
        return self.emit_atomic(type, access, (*self._operands(access, place, 0), *registers))

    def emit_atomic(self, type: Type, access: Access, operands: tuple[Node, ...]) -> Node:
        node = self.chains.write("atomic", types.words(type.dwords), operands, self.dag.varying)
        node.detail = access
        return parts.from_registers(self.dag, type, node)


def _describe(dag: Dag, node: Node, access: Access) -> None:
    if access.operation:
        node.detail = access
    else:
        give_form(dag, node, access, node.op, access.size)


def _moved(place: Place, distance: int) -> Place:
    moved = Place(place.base, place.offset + distance)
    moved.descriptor, moved.index, moved.soffset = place.descriptor, place.index, place.soffset
    return moved
