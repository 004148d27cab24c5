"""Cuts a block's body into units, and finds which must follow which: by temps, by memory, and by MODE and EXEC.

A unit is a run of instructions that stays together. Instructions are in one if they are glued, or if SCC, M0, the PC
or a convention's registers live between them, so units never depend on each other through those.
"""

import re
from functools import cache, partial
from typing import Final

from dagisel.ir.types import CONSTANT, FLAT
from dagisel.isa.inst import EXEC, M0, NULL, Address, Inst, Operand
from dagisel.isa.table import CALL, EXEC_OUT, LOAD, M0_IN, MODE_IN, MODE_OUT, PSEUDO, SCC_IN, SCC_OUT, STORE, Opcode
from dagisel.mir.aliasing import Histories, may_pass, past_stores
from dagisel.mir.model import GLUED, INPUTS, OUTPUTS, Group, MachineInst, Temp, keeps_order, temps_in
from dagisel.mir.statement import Statement

NEVER: Final = 1 << 29


class Unit:
    __slots__ = (
        "after", "done", "earliest", "effects", "inputs", "insts", "is_load", "is_root", "other_half", "outputs",
        "position", "ready",
    )  # fmt: skip

    def __init__(self, insts: list[MachineInst]) -> None:
        self.insts = insts
        self.inputs: list[Temp] = []  # those that it does not make itself
        self.outputs: list[Temp] = []
        self.after: list[Unit] = []  # the units that must come first
        self.effects = 0  # of all its instructions
        self.is_load = False  # a plain one
        self.is_root = False  # it is needed for more than its outputs
        self.other_half: Operand | None = None  # of a load into half a register: what the other half's load made
        # For the heuristics.
        self.done = False
        self.position = 0
        self.earliest = 0  # the cycle when what it needs from other blocks has likely come
        self.ready = NEVER  # the cycle when its results can be used


def _runs(insts: list[MachineInst]) -> list[list[MachineInst]]:
    starts: list[int] = []
    scc = 0
    m0 = pc = -1  # where each was last written
    follows_outputs = False
    for at, inst in enumerate(insts):
        op = inst.op
        effects = op.effects
        since = at - 1 if inst.flags & GLUED or follows_outputs or op is INPUTS else at
        follows_outputs = op is OUTPUTS
        if effects & (SCC_IN | SCC_OUT | M0_IN):
            since = min(since, scc if effects & SCC_IN else at, m0 if effects & M0_IN else at)
            scc = at if effects & SCC_OUT else scc
        if m0 >= 0 and any(use.code == M0 for use in inst.uses):
            since = min(since, m0)
        if pc >= 0 and inst.uses and isinstance(inst.uses[-1], Address):
            since = min(since, pc)
        if inst.defs and inst.defs[0].code == M0:
            m0 = at
        elif not inst.uses and op.name == "s_getpc_b64":
            pc = at
        if since == at or not starts:
            starts.append(at)
        while starts[-1] > since and len(starts) > 1:
            starts.pop()
    return [insts[start:end] for start, end in zip(starts, [*starts[1:], len(insts)], strict=False)]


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

    def __init__(self, insts: list[Inst], mode_varies: bool) -> None:
        self.units: list[Unit] = []
        self.makers: dict[Temp, Unit] = {}
        self._memory: Histories[Unit] = Histories(partial(_join, self.units))
        self._stores: dict[Unit, MachineInst] = {}  # the plain ones
        self._earlier_writes: dict[Unit, list[Unit]] = {}
        self._wall: Unit | None = None
        effects = 0
        for run in _runs([inst for inst in insts if isinstance(inst, MachineInst)]):
            unit = Unit(run)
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
            for operand in inst.uses:
                if isinstance(operand, Temp):
                    if operand not in inputs and operand not in outputs:
                        inputs.append(operand)
                elif isinstance(operand, Group):
                    for temp in operand.parts:
                        if temp not in inputs and temp not in outputs:
                            inputs.append(temp)
            for operand in inst.defs:
                if isinstance(operand, Temp):
                    outputs.append(operand)
                elif isinstance(operand, Group):
                    outputs += operand.parts
                elif operand.code != NULL and operand.code != M0 and inst.op.unit != PSEUDO:
                    is_wall = True
            unit.effects |= inst.op.effects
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
        if is_ordered or is_wall or access is not None and not access.op.effects & STORE and not outputs:
            self._write(unit, FLAT, None)
        elif access is not None:
            self._access(unit, access)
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
            stores[unit] = inst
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
