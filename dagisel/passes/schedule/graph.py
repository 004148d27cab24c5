"""Finds which units of a block must follow which: by temps, by memory, and by MODE and EXEC."""

import re
from functools import cache, partial

from dagisel.ir.types import CONSTANT, FLAT
from dagisel.isa.inst import EXEC, M0, NULL, Inst
from dagisel.isa.table import CALL, EXEC_OUT, LDS, LOAD, MODE_IN, MODE_OUT, PSEUDO, STORE, VALU, Opcode
from dagisel.mir.aliasing import Histories, may_pass, past_stores
from dagisel.mir.model import MachineInst, Temp, keeps_order, temps_in
from dagisel.mir.statement import ASSEMBLY, Statement
from dagisel.passes.schedule.units import Unit


@cache
def _bytes_moved(op: Opcode) -> int:
    """By each address of a plain load or store; 0 for any other instruction."""
    named = re.fullmatch(r"[a-z]+_(?:load|store)(?:_2addr|_stride64|_d16|_hi)*_[bui](\d+)(?:_d16|_hi)*", op.name)
    return int(named[1]) // 8 if named else 0


def _offsets(inst: Inst) -> list[int]:
    if "_2addr" not in inst.op.name:
        return [inst.fields.get("offset", 0)]
    step = _bytes_moved(inst.op) * (64 if "stride64" in inst.op.name else 1)
    return [step * inst.fields.get("offset0", 0), step * inst.fields.get("offset1", 0)]


def _address(inst: Inst) -> list[object]:
    operands = (
        inst.uses[:1] if inst.op.format in ("DS", "FLAT") else [inst.uses[0], inst.uses[len(inst.op.sources) - 1]]
    )
    return [temps_in([operand]) or operand.code for operand in operands]


def _is_beside(load: MachineInst, store: MachineInst | None) -> bool:
    if store is None or load.access is None or store.access is None or not may_pass(load.access, store.access):
        return False
    read, written = _bytes_moved(load.op), _bytes_moved(store.op)
    if not read or not written or _address(load) != _address(store):
        return False
    return all(one >= other + written or other >= one + read for one in _offsets(load) for other in _offsets(store))


def _join(units: list[Unit], reads: list[Unit]) -> Unit:
    joined = Unit([])
    joined.after, joined.is_root = list(reads), True
    units.append(joined)
    return joined


class Dependences:
    """`units` are in the order of the code, which keeps every dependence."""

    def __init__(self, units: list[Unit], mode_varies: bool) -> None:
        self.units: list[Unit] = []
        self.makers: dict[Temp, Unit] = {}
        self._memory: Histories[Unit] = Histories(partial(_join, self.units))
        self._stores: dict[Unit, MachineInst] = {}  # the plain ones
        self._earlier_writes: dict[Unit, list[Unit]] = {}
        self._wall: Unit | None = None
        self._ordered: list[Unit] = []  # the last that keeps its order
        effects = 0
        for unit in units:
            self._add(unit)
            self.units.append(unit)
            effects |= unit.effects
        if effects & (MODE_OUT | CALL):
            self._order_around_mode(mode_varies)

    def _add(self, unit: Unit) -> None:
        makers, inputs, outputs = self.makers, unit.inputs, unit.outputs
        access: MachineInst | None = None
        is_ordered = is_wall = False
        for inst in unit.insts:
            for operand in inst.defs:
                if operand.code >= 0 and operand.code != NULL and operand.code != M0 and inst.op.unit != PSEUDO:
                    is_wall = True
            if keeps_order(inst):
                is_ordered = True
                is_wall = is_wall or isinstance(inst, Statement) and inst.taken_after >> EXEC & 3 != 0
            elif inst.access is not None:
                is_ordered = is_ordered or access is not None
                access = inst
        for temp in inputs:
            maker = makers.get(temp)
            if maker is not None:
                unit.after.append(maker)
        for temp in outputs:
            makers[temp] = unit
        is_wall = is_wall or unit.effects & EXEC_OUT != 0
        if is_ordered:
            unit.after += self._ordered
            self._ordered = [unit]
        if is_ordered and unit.kind == VALU and unit.insts[0].op is ASSEMBLY and not unit.effects & CALL:
            unit.is_root = True  # arithmetic in assembly, which accesses may pass
        elif is_ordered or is_wall or access is not None and not access.op.effects & STORE and not outputs:
            self._write(unit, FLAT, None)
            unit.kind = PSEUDO
        elif access is not None:
            self._access(unit, access)
        elif unit.kind == LDS:
            unit.is_load = True
        if is_wall:  # it changes EXEC or the stack pointer, so nothing crosses it
            unit.after += self.units[self.units.index(self._wall) if self._wall else 0 :]
            self._wall = unit
        elif self._wall is not None:
            unit.after.append(self._wall)

    def _writes_before(self, store: Unit) -> list[Unit]:
        return self._earlier_writes[store]

    def _write(self, unit: Unit, space: int, target: str | None) -> None:
        earlier = self._memory.before_write(space, target)
        self._memory.note_write(unit, space, target)
        self._earlier_writes[unit] = [other for other in earlier if not other.is_load]
        unit.after += earlier
        unit.is_root = True

    def _access(self, unit: Unit, inst: MachineInst) -> None:
        access, stores = inst.access, self._stores
        assert access is not None
        if not inst.op.effects & LOAD:
            stores[unit], unit.is_store = inst, True
            self._write(unit, access.space, access.target)
            return
        unit.is_load = True
        if inst.tied >= 0 and "d16" in inst.op.name:
            unit.other_half = inst.uses[inst.tied]
        if not access.unchanging and (writes := self._memory.before_read(access.space, access.target)):
            unit.after += past_stores(writes, lambda write: _is_beside(inst, stores.get(write)), self._writes_before)
        if access.space != CONSTANT:
            self._memory.note_read(unit, access.space, access.target)

    def _order_around_mode(self, mode_varies: bool) -> None:
        """Whatever reads MODE stays between the writes that it stands between. A call or inline assembly may do both.

        Where the mode is otherwise fixed, a unit that sets the denormal mode twice leaves it as it was.
        """
        write: list[Unit] = []
        reads: list[Unit] = []
        for unit in self.units:
            writes = unit.effects & (MODE_OUT | CALL if mode_varies else MODE_OUT) != 0
            if writes and not mode_varies:
                writes = [inst.op.name for inst in unit.insts if inst.op.effects & MODE_OUT] != ["s_denorm_mode"] * 2
            if writes:
                unit.after += write + reads
                write, reads = [unit], []
            elif unit.effects & (MODE_IN | MODE_OUT | CALL):
                unit.after += write
                reads.append(unit)
