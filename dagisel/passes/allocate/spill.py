"""Writes the spills and reloads for the gaps that were cut. VGPRs go to scratch memory, and SGPRs to lanes of VGPRs.

    [%v1 %v2] = ds_load_b64 ...            [%v1 %v2] = ds_load_b64 ...
    ...                              ->    spill [%v1 %v2] slot:0
    ds_store_b64 ..., [%v1 %v2]            ...
                                           [%v3 %v4] = reload slot:0
                                           ds_store_b64 ..., [%v3 %v4]

A value is stored once, where it is made or after the loop that makes it. A reloaded VGPR serves the blocks that it
dominates until the next cut, so no phi is added. A phi in memory leaves its edges, which store what is not there yet.
"""

from typing import Final

from dagisel.isa.inst import CONSTANT, VECTOR, Inst, Label, Operand
from dagisel.mir.model import EDGE, IS_COPY, IS_RELOAD, RELOAD, SPILL, Group, MachineInst, Temp, temps_in
from dagisel.passes.allocate.coalesce import parts_of
from dagisel.passes.allocate.evict import Evictions
from dagisel.passes.allocate.gaps import AFTER_LOOP, BEFORE_LOOP, KINDS, PHI, READ, Value, is_barrier
from dagisel.passes.allocate.slots import MOST_DWORDS, Place, Slots

_NOTHING: Final = MachineInst(SPILL, [], [])  # where a spill stood before it joined a later one


def _operand(temps: list[Temp]) -> Operand:
    return Group(temps) if len(temps) > 1 else temps[0]


class Spills:
    """Accesses up to `reach` instructions apart are joined."""

    def __init__(self, evictions: Evictions, reach: int) -> None:
        self.survey = survey = evictions.survey
        self.machine = survey.machine
        self.bank = survey.bank
        self.in_memory = evictions.in_memory
        self.reach = reach if self.bank == VECTOR else 0
        cut = [
            value
            for value in evictions.values
            if value.temps[0] in self.in_memory or any(gap.is_cut for gap in value.gaps)
        ]
        halves = [half for value in cut for temp in value.temps for half in survey.rewritten.get(temp, ())]
        cut = list(dict.fromkeys(cut + [survey.values[half] for half in halves]))
        self.spilled = {temp: value for value in cut for temp in value.temps}
        stored = [value for value in cut if value.recipe is None]
        self.slots = Slots(survey, stored, self.in_memory, MOST_DWORDS if self.reach else 1)
        self.accesses: list[MachineInst] = []
        self.drops: dict[int, list[Temp]] = {}  # by slot: those that leave their registers after it
        self.loads: dict[int, list[tuple[int, Place, Temp]]] = {}  # those that come back before it, and their use
        self.stored_at: dict[Temp, int] = {}  # the slot of a label, for those that are not stored where they are made
        self.unread: set[Temp] = set()  # made again before any use
        for value in cut:
            self._plan(value)
        self.current: dict[Temp, tuple[Temp, int]] = {}  # each one's copy in a register, and the block that made it
        self.block = 0
        self.out: list[Inst] = []
        self._open: dict[int, tuple[int, MachineInst]] = {}  # by quad: its last access, and that one's place in `out`
        self._insts: list[tuple[MachineInst, list[Operand], list[Operand], list[Operand]]] = []
        self._labels = [(label, label.insts) for _, _, label in survey.labels]
        self._phis = [block.phis for block in self.machine.blocks]

    def _plan(self, value: Value) -> None:
        first = value.touches[0]
        store = first if first % KINDS == PHI and value.temps[0] not in self.in_memory else -1
        is_held = value.temps[0] not in self.in_memory
        for at, gap in enumerate(value.gaps):
            if gap.before % KINDS == AFTER_LOOP and is_held:
                store = gap.before
            if not gap.is_cut:
                continue
            is_held = False
            self.drops.setdefault(gap.before // KINDS, []).extend(value.temps)
            kind = gap.after % KINDS
            if kind == READ or kind == BEFORE_LOOP and not value.gaps[at + 1].is_cut:
                slot = min(max(gap.until + 1, gap.before // KINDS + 1), gap.after // KINDS)
                loads = self.loads.setdefault(slot, [])
                loads += [(gap.after, self.slots.places.get(temp, (-1, 0)), temp) for temp in value.temps]
        if value.recipe is not None:
            self.unread.update(value.temps if value.gaps[0].is_cut else ())
        elif store >= 0:
            block = self.survey.block_at(store // KINDS)
            body = self.survey.liveness.bounds[block] + len(self.machine.blocks[block].labels[0].insts) + 1
            self.stored_at.update(dict.fromkeys(value.temps, body))

    def undo(self) -> None:
        for inst, defs, uses, moves in self._insts:
            inst.defs, inst.uses, inst.moves = defs, uses, moves
        for label, insts in self._labels:
            label.insts = insts
        for block, phis in zip(self.machine.blocks, self._phis, strict=True):
            block.phis = phis

    def write(self) -> None:
        stores: dict[int, list[Temp]] = {}
        for temp in sorted(self.stored_at, key=self.slots.places.__getitem__):
            stores.setdefault(self.stored_at[temp], []).append(temp)
        phis: list[Temp] = []
        for first, index, label in self.survey.labels:
            block = self.machine.blocks[index]
            self.block, self.out = index, []
            self._open.clear()
            if label is block.labels[0]:
                phis = [phi for phi in block.phis if phi in self.spilled]
                block.phis = [phi for phi in block.phis if phi not in self.in_memory]
                self.current.update({phi: (phi, index) for phi in phis if phi not in self.in_memory})
            elif label is block.labels[1]:  # the head has set EXEC
                for phi in phis:
                    if phi in self.slots.transits:
                        self._store(self._load(self.slots.transits[phi]), self.slots.places[phi])
                        self._open.clear()
                for temp in stores.get(first, ()):
                    self._store(temp, self.slots.places[temp])
            self._write_label(first, label, label in block.labels[:2])

    def _write_label(self, first: int, label: Label, dominates: bool) -> None:
        spilled, current = self.spilled, self.current
        held = {} if dominates else dict(current)
        for slot in range(first, first + len(label.insts) + 1):
            if slot > first:
                inst = label.insts[slot - first - 1]
                assert isinstance(inst, MachineInst)
                if inst.op is EDGE or not spilled.keys().isdisjoint(temps_in(inst.uses + inst.defs)):
                    self._rewrite(inst, slot)
                else:
                    self.out.append(inst)
                    if self._open and is_barrier(inst):
                        self._open.clear()
            for temp in self.drops.get(slot, ()):
                current.pop(temp, None)
            for _, _, temp in sorted(self.loads.get(slot + 1, ()), key=lambda load: load[:2]):
                self._in_register(temp)
        label.insts = [inst for inst in self.out if inst is not _NOTHING]
        if self.bank != VECTOR:
            current.clear()
        elif not dominates:
            self.current = {temp: copy for temp, copy in current.items() if held.get(temp) == copy}

    def _rewrite(self, inst: MachineInst, slot: int) -> None:
        self._insts.append((inst, inst.defs, inst.uses, inst.moves))
        if inst.op is EDGE:
            self._split_edge(inst, slot)
        made = [temp for temp in temps_in(inst.defs) if temp in self.spilled]
        if made and made[0] in self.unread:
            return
        inst.uses = [self._read(use) for use in inst.uses]
        for temp in made:
            self.current[temp] = (self.machine.temp(self.bank) if temp in self.survey.rewritten else temp, self.block)
        if made and made[0] in self.survey.rewritten:
            inst.defs = [self._read(result) for result in inst.defs]
        self.out.append(inst)
        if is_barrier(inst):
            self._open.clear()
        for temp in made:
            if temp in self.slots.places and temp not in self.stored_at:
                self._store(self.current[temp][0], self.slots.places[temp])
                self.accesses[-1].at(inst)

    def _read(self, operand: Operand) -> Operand:
        parts = parts_of(operand)
        if self.spilled.keys().isdisjoint(parts):
            return operand
        return _operand([self._in_register(part) for part in parts])

    def _held(self, temp: Temp) -> Temp | None:
        if temp not in self.spilled:
            return temp
        copy = self.current.get(temp)
        return copy[0] if copy is not None and self.survey.dominates(copy[1], self.block) else None

    def _in_register(self, temp: Temp) -> Temp:
        copy = self._held(temp)
        if copy is None:
            copy = self._bring_back(temp)
            self.current[temp] = (copy, self.block)
        return copy

    def _bring_back(self, temp: Temp) -> Temp:
        recipe = self.spilled[temp].recipe
        if recipe is None:
            return self._load(self.slots.places[temp])
        copy = self.machine.temp(self.bank)
        self.out.append(MachineInst(recipe.op, [copy], list(recipe.uses), flags=IS_RELOAD).stands_for(recipe))
        return copy

    def _joinable(self, place: Place, is_load: bool) -> tuple[int, list[Temp]]:
        """Where the access to the slots just before this one stands, and its temps."""
        at, last = self._open.get(place[0], (-1, _NOTHING))
        temps = temps_in(last.defs if is_load else last.uses)
        if temps and last.fields["slot"] + len(temps) == place[1] and len(self.out) - at <= self.reach:
            return at, temps
        return -1, []

    def _load(self, place: Place) -> Temp:
        copy = self.machine.temp(self.bank)
        at, temps = self._joinable(place, True)
        if temps:
            self.out[at].defs = [Group([*temps, copy])]
        else:
            self._access(MachineInst(RELOAD, [copy], [], {"slot": place[1]}), place)
        return copy

    def _store(self, temp: Temp, place: Place) -> None:
        at, temps = self._joinable(place, False)
        if temp in temps:
            temps = []
        elif temps:
            self.out[at] = _NOTHING
        self._access(MachineInst(SPILL, [], [_operand([*temps, temp])], {"slot": place[1] - len(temps)}), place)

    def _access(self, inst: MachineInst, place: Place) -> None:
        self._open[place[0]] = (len(self.out), inst)
        self.out.append(inst)
        self.accesses.append(inst)

    def _copy(self, source: Operand, bank: int) -> Temp:
        copy = self.machine.temp(bank)
        move = self.machine.subtarget.isa["sv"[bank] + "_mov_b32"]
        self.out.append(MachineInst(move, [copy], [source], flags=IS_COPY))
        return copy

    def _briefly(self, source: Operand) -> Operand:
        """An edge may have more values than fit at once, so what it reloads for a store is not kept."""
        return self._held(source) or self._bring_back(source) if isinstance(source, Temp) else source

    def _split_edge(self, edge: MachineInst, slot: int) -> None:
        moves = list(zip(edge.phis(), edge.uses))
        places, transits = self.slots.places, self.slots.transits
        quads: dict[int, list[tuple[Place, Operand]]] = {}
        for phi, source in moves:
            if phi in self.in_memory:
                place = transits.get(phi) or places[phi]
                if not (isinstance(source, Temp) and places.get(source) == place and self._is_stored(source, slot)):
                    quads.setdefault(place[0], []).append((place, source))
        constants: dict[tuple[int, int], Temp] = {}
        pending: list[tuple[Temp, Place]] = []  # their reloads go out together
        for stores in quads.values():
            stores.sort(key=lambda store: store[0])
            temps = []
            before, constants = constants, {}
            for at, (_, source) in enumerate(stores):
                value = self._briefly(source)
                if value.bank == CONSTANT:
                    value = before.get((at, source.value)) or self._copy(source, self.bank)
                    constants[at, source.value] = value
                temps.append(
                    value if value.bank == self.bank and isinstance(value, Temp) else self._copy(value, self.bank)
                )
            pending += [(temp, place) for (place, _), temp in zip(stores, temps, strict=True)]
            if 3 * len(pending) >= self.reach or constants:
                self._store_all(pending)
        self._store_all(pending)
        kept = []
        for phi, source in moves:
            if phi not in self.in_memory:
                crosses = phi.bank != self.bank and source in self.spilled and source not in self.current
                kept.append((phi, self._copy(self._briefly(source), phi.bank) if crosses else source))
        for source in sorted([source for _, source in kept if source in places], key=lambda temp: places[temp]):
            self._read(source)
        edge.uses = [source for _, source in kept] + edge.uses[len(moves) :]
        edge.moves = [phi for phi, _ in kept]

    def _store_all(self, pending: list[tuple[Temp, Place]]) -> None:
        for temp, place in pending:
            self._store(temp, place)
        pending.clear()

    def _is_stored(self, temp: Temp, slot: int) -> bool:
        return self.stored_at.get(temp, 0) < slot
