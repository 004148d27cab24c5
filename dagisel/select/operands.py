"""Gives nodes their registers, and fits them to what each operand of an instruction can be."""

from collections.abc import Callable
from typing import Final

from dagisel.dag.node import NO_PARTS, Node
from dagisel.ir.model import Function
from dagisel.ir.types import I1
from dagisel.isa.constants import constant, word
from dagisel.isa.formats import is_mix
from dagisel.isa.inst import CONSTANT, EXEC, LITERAL, M0, NO_ADDRESS, NO_FIELDS, NULL, SCALAR, VECTOR, Operand, register
from dagisel.isa.table import (
    COMMUTES,
    EXPORT,
    FLOAT_DOT,
    M0_IN,
    ONE_SCALAR,
    REPEATS_SOURCE,
    SALU,
    TIED,
    TRANSPOSES,
    VALU,
    VCC_IN,
    WMMA,
    Opcode,
    Slot,
)
from dagisel.mir.model import IS_COPY, Group, MachineFunction, MachineInst, Temp

Parts = list[Operand]  # a value, a dword at a time
_SAME_REGISTERS: Final = frozenset(("view", "freeze", "bounded"))
_NO_LITERAL: Final = 1 << 32
_MOST_HOISTED_COPIES: Final = 12


class SharedCopy:
    """Code that several nodes' operands share. It goes before the first of them in its block, or else at the end."""

    __slots__ = ("block", "insts", "is_placed", "temps")

    def __init__(self, block: int, insts: list[MachineInst], temps: list[Temp]) -> None:
        self.block = block
        self.insts = insts
        self.temps = temps
        self.is_placed = False


class Unit:
    """The instructions of one node."""

    __slots__ = ("copies", "insts")

    def __init__(self) -> None:
        self.insts: list[MachineInst] = []
        self.copies: tuple[SharedCopy, ...] = ()  # those that they read


def _is_zero(part: Operand) -> bool:
    return part.bank == CONSTANT and part.value == 0


def _is_same(one: Parts, other: Parts) -> bool:
    return all(
        a is b or not isinstance(a, Temp) and (a.bank, a.code, a.value) == (b.bank, b.code, b.value)
        for a, b in zip(one, other, strict=True)
    )


class Emitter:
    """Users are selected before definitions, so a node gets its registers when a user first asks for them."""

    def __init__(self, machine: MachineFunction, function: Function) -> None:
        self.function = function
        self.machine = machine
        self.subtarget = machine.subtarget
        self.isa = self.subtarget.isa
        self.mask_dwords = self.subtarget.mask_dwords
        self.unit = Unit()
        self.block_index = 0
        self.moves = (self.isa["s_mov_b32"], self.isa["v_mov_b32"])
        self.shared_copies: list[list[SharedCopy]] = [[] for _ in function.blocks]
        self._copies: dict[tuple[object, int], SharedCopy] = {}
        self._made_in: dict[Operand, int] = {}  # the block of each node's temp
        self._is_sharing = False

    def width(self, node: Node) -> int:
        return self.mask_dwords if node.type is I1 else node.type.dwords

    def part(self, node: Node, index: int) -> Operand:
        while True:
            op = node.op
            if node.parts is not NO_PARTS:
                break
            if op == "const":
                return word(-node.bits & 0xFFFFFFFF if node.type is I1 else node.bits >> 32 * index & 0xFFFFFFFF)
            if op in _SAME_REGISTERS or op == "leave" and node.args[0].level and node.args[0].type is not I1:
                node = node.args[0]
            elif op == "word":
                index += node.args[1].bits
                node = node.args[0]
            elif op == "pair" or op == "vector":
                size = node.args[0].type.dwords
                node, index = node.args[index // size], index % size
            elif op == "register":
                return register(node.args[0].bits + index)
            else:
                node.parts = [None] if node.type.dwords == 1 and node.type is not I1 else [None] * self.width(node)
        part = node.parts[index]
        if part is None:
            part = node.parts[index] = self.machine.temp(VECTOR if node.level and node.type is not I1 else SCALAR)
            self._made_in[part] = node.block.index
        return part

    def parts(self, node: Node) -> Parts:
        if len(node.parts) == 1 and (only := node.parts[0]) is not None:
            return [only]
        if node.op == "none":
            return [NO_ADDRESS]
        count = self.mask_dwords if node.type is I1 else node.type.dwords
        return [self.part(node, 0)] if count == 1 else [self.part(node, index) for index in range(count)]

    def exec_parts(self) -> Parts:
        return [register(EXEC + at) for at in range(self.mask_dwords)]

    def results(self, node: Node) -> list[Operand | None]:
        """The registers that users have asked for."""
        return node.parts or [None] * self.width(node)

    def add(
        self, op: Opcode, defs: list[Operand], uses: list[Operand], fields: dict[str, int] = NO_FIELDS
    ) -> MachineInst:
        inst = MachineInst(op, defs, uses, fields)
        self.unit.insts.append(inst)
        return inst

    def move(self, target: Operand, source: Operand) -> None:
        if target.bank == SCALAR and source.bank == VECTOR:
            self.add(self.isa["v_readfirstlane_b32"], [target], [source])
        else:
            self.add(self.moves[target.bank], [target], [source])

    def fresh_copy(self, source: Operand, bank: int) -> Temp:
        copy = self.machine.temp(bank)
        self.move(copy, source)
        self.unit.insts[-1].flags = IS_COPY
        return copy

    def _shared(self, source: Operand, identity: object, may_hoist: bool, make: Callable[[], list[Temp]]) -> list[Temp]:
        """What `make` derives from `source`, in a unit that the block shares. A loop's goes before it if it can."""
        made_in = self._made_in.get(source, 0 if source.bank == CONSTANT else -1)
        if made_in < 0 or self._is_sharing:
            return make()
        home = self.block_index
        loop = self.function.blocks[home].loop
        if may_hoist and loop is not None and made_in < loop.first and self.subtarget.optimize:
            has_room = len(self.shared_copies[loop.first - 1]) < _MOST_HOISTED_COPIES
            if has_room or (identity, loop.first - 1) in self._copies:
                home = loop.first - 1
        copy = self._copies.get((identity, home))
        if copy is None:
            user, self.unit, self._is_sharing = self.unit, Unit(), True
            copy = self._copies[identity, home] = SharedCopy(home, self.unit.insts, make())
            self.shared_copies[home].append(copy)
            self.unit, self._is_sharing = user, False
        self.unit.copies += (copy,)
        return copy.temps

    def shared_copy(self, parts: Parts, bank: int) -> Operand:
        identity = tuple([part.value for part in parts]) if parts[0].bank == CONSTANT else parts[0]
        # A read of the first lane stays in its block, since other lanes, with other values, may be on before the loop.
        may_hoist = len(parts) <= 2 and (bank == VECTOR or parts[0].bank != VECTOR)
        copies = self._shared(parts[0], (identity, bank), may_hoist, lambda: [self.fresh_copy(p, bank) for p in parts])
        return copies[0] if len(copies) == 1 else Group(copies)

    def in_bank(self, parts: Parts, bank: int, shared: bool = True) -> Operand:
        first = parts[0]
        is_fixed = first.bank == bank and not isinstance(first, Temp)
        if len(parts) == 1:
            if first.bank == bank and (shared or not is_fixed):
                return first
            return self.shared_copy(parts, bank) if shared else self.fresh_copy(first, bank)
        if shared and first.bank == CONSTANT and all(part.bank == CONSTANT for part in parts):
            return self.shared_copy(parts, bank)
        if is_fixed and all(part.code == first.code + at for at, part in enumerate(parts)):
            return register(first.code, len(parts))
        return Group([p if isinstance(p, Temp) and p.bank == bank else self.fresh_copy(p, bank) for p in parts])

    def _fit(self, op: Opcode, sources: list[Parts], is_dpp: bool) -> list[Operand]:
        """One literal, and in a vector instruction at most two scalar values. The rest is copied to registers."""
        slots = op.sources
        uses: list[Operand] = []
        for slot in slots:  # most often every source is in place
            parts = sources[len(uses)]
            first = parts[0]
            if len(parts) != 1 or slot.dwords != 1:
                break
            if not (slot.takes_vgpr if first.bank == VECTOR else first.bank == SCALAR and op.unit == SALU):
                is_inline = first.bank == CONSTANT and first.code != LITERAL and not is_dpp
                if not is_inline or not slot.takes_constant or slot.type != "b32":
                    break
            uses.append(first)
        else:
            return uses
        room = 9 if op.unit != VALU else 0 if is_dpp else 1 if op.effects & (ONE_SCALAR | VCC_IN) else 2
        if slots and slots[-1].is_mask:
            room -= 1
        scalars: list[object] = []
        literal = _NO_LITERAL if is_mix(op) else -1  # the assembler would read it as a half
        uses = []
        for position, slot in enumerate(slots):
            parts = sources[position]
            first = parts[0]
            if first is NO_ADDRESS:
                uses.append(first if slot.type == "addr" else register(NULL))
                continue
            if len(parts) == 1 and first.bank == VECTOR and slot.takes_vgpr and slot.dwords < 2:
                uses.append(first)
                continue
            if op.effects & (WMMA | TIED) == WMMA and position == 2 and all(map(_is_zero, parts)):
                uses.append(first)  # an accumulator may be an inline constant
                continue
            if op.effects & REPEATS_SOURCE and position and _is_same(parts, sources[0]):
                uses.append(uses[0])
                continue
            banks = 0  # a bit each
            for part in parts:
                banks |= 1 << part.bank
            if banks == 1 << CONSTANT and slot.takes_constant and not is_dpp:
                fixed = constant(first.value | (parts[1].value << 32 if len(parts) > 1 else 0), slot.type)
                if (
                    fixed is not None
                    and fixed.code != LITERAL
                    and fixed.value
                    and op.effects & FLOAT_DOT
                    and position < 2
                ):
                    fixed = None  # nor a literal, which an assembler would turn into the inline constant
                if fixed is not None and fixed.code != LITERAL:
                    uses.append(fixed)
                    continue
                # One literal that is read at two widths is two scalar values.
                width = (LITERAL, slot.dwords)
                if fixed is not None and literal in (fixed.value, -1) and (width in scalars or len(scalars) < room):
                    scalars += [] if width in scalars else [width]
                    literal = fixed.value
                    uses.append(fixed)
                    continue
            key = first if len(parts) == 1 else position
            in_sgprs = (
                not slot.takes_vgpr
                or slot.takes_sgpr
                and not banks >> VECTOR & 1
                and (key in scalars or len(scalars) < room)
            )
            if in_sgprs and not slot.is_mask and key not in scalars:
                scalars.append(key)
            bank = SCALAR if in_sgprs else VECTOR
            if len(parts) < slot.dwords and not op.effects & WMMA:  # the rest is never looked at
                parts = parts + [self.machine.temp(bank) for _ in range(slot.dwords - len(parts))]
            uses.append(self.in_bank(parts, bank))
        return uses

    def emit(
        self, op: Opcode, sources: list[Parts], results: list[list[Operand | None]], fields: dict[str, int] = NO_FIELDS
    ) -> list[Parts]:
        """One instruction. A source past the row's own is tied to the result, or goes in M0 or VCC.

        `results` has the registers that are wanted, with None for any that is not.
        """
        if len(sources) < len(op.sources):
            raise ValueError(f"{op.name} takes {len(op.sources)} operands")
        is_dpp = fields is not NO_FIELDS and ("dpp_ctrl" in fields or "dpp8" in fields)
        if op.effects & COMMUTES and op.unit == VALU and sources[1][0].bank != VECTOR and not fields:
            sources = [sources[1], sources[0], *sources[2:]]
        uses = self._fit(op, sources, is_dpp)
        tied = -1
        if len(sources) == len(uses) and len(op.results) == 1 == len(results) == len(results[0]):
            # The commonest case by far: one dword, wanted where the instruction puts it.
            only, slot = results[0][0], op.results[0]
            if only is not None and slot.dwords == 1 and only.bank == slot.takes_vgpr:
                self.add(op, [only], uses, fields)
                return [[only]]
        if len(sources) > len(uses):
            extra = sources[-1]
            if op.effects & M0_IN or op.unit == EXPORT:
                uses += [register(M0)] if op.unit == EXPORT else []  # its row, which only some exports have
                self.add(
                    self.moves[SCALAR],
                    [register(M0)],
                    [self.in_bank(extra, SCALAR) if extra[0].bank == VECTOR else extra[0]],
                )
            elif op.effects & VCC_IN:
                uses.append(self.in_bank([self.fresh_copy(part, SCALAR) for part in extra], SCALAR))
            elif op.effects & TIED or is_dpp:
                tied = len(uses)
                uses.append(self.in_bank(extra, SCALAR if op.unit == SALU else VECTOR, shared=False))
        elif op.effects & WMMA and any(part.bank != CONSTANT for part in sources[2]):
            tied = 2
        made: list[Parts] = []
        defs: list[Operand] = []
        misplaced: list[tuple[Operand, Operand]] = []
        for position, slot in enumerate(op.results):
            if position >= len(results) and position:
                defs.append(register(NULL, self.mask_dwords))
                continue
            made.append(self._result(slot, results[position] if results else [], op, misplaced))
            defs.append(made[-1][0] if len(made[-1]) == 1 else self.in_bank(made[-1], made[-1][0].bank))
        self.add(op, defs, uses, fields).tied = tied
        for target, source in misplaced:
            self.move(target, source)
        return made

    def emit_without_result(self, op: Opcode, sources: list[Parts], fields: dict[str, int] = NO_FIELDS) -> None:
        """A store, or an atomic in the form that returns nothing."""
        self.add(op, [], self._fit(op, sources, False), fields)

    def emit_tied(
        self, op: Opcode, start: Parts, sources: list[Parts], wanted: list[Operand | None], fields: dict[str, int]
    ) -> None:
        """An access whose result's registers must first hold `start`: an atomic's data, or zeros before a load."""
        copies = [self.in_bank([part], VECTOR, shared=False) for part in start]
        is_data = len(sources) < len(op.sources)
        self.emit(
            op, [copies, *sources] if is_data else sources, [wanted + [None] * (len(start) - len(wanted))], fields
        )
        inst = next(inst for inst in reversed(self.unit.insts) if inst.op is op)
        inst.tied = 0 if is_data else len(inst.uses)
        if not is_data:
            inst.uses.append(self.in_bank(copies, VECTOR))

    def _result(
        self, slot: Slot, wanted: list[Operand | None], op: Opcode, misplaced: list[tuple[Operand, Operand]]
    ) -> Parts:
        bank = VECTOR if slot.kind == "v" else SCALAR
        count = self.mask_dwords if slot.is_mask else slot.dwords
        if op.effects & (WMMA | TRANSPOSES):  # whose widths follow the wave's size
            count = len(wanted)
        elif op.unit > VALU:  # which may add a status word, or return in wider data
            count = max(count, len(wanted))
        made: Parts = []
        for at in range(count):
            part = wanted[at] if at < len(wanted) else None
            if part is None or part.bank != bank:
                made.append(self.machine.temp(bank))
                if part is not None:
                    misplaced.append((part, made[-1]))
            else:
                made.append(part)
        return made
