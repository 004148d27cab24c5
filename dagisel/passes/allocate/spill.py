"""Brings the number of live temps under a limit. VGPRs go to scratch memory, and SGPRs to the lanes of VGPRs.

One sweep evicts, wherever too many are live, the temp whose next use is furthest (Belady). An evicted temp is stored
after its definition and loaded before its next use. One that outlives its label then stays in memory between labels.
A constant is made again instead. A spilled phi is stored on its edges, through a second slot if its own is in use.
"""

from bisect import bisect_right
from heapq import heappop, heappush

from dagisel.isa.inst import CONSTANT, Address, Inst, Label, Operand
from dagisel.mir.model import CALL_SITE, EDGE, IS_COPY, IS_RELOAD, RELOAD, SPILL, Group, MachineInst, Temp, temps_in
from dagisel.mir.statement import Statement, in_bank
from dagisel.passes.allocate.coalesce import is_live, parts_of
from dagisel.passes.allocate.liveness import Liveness, ranges_of


class Spiller:
    def __init__(self, liveness: Liveness) -> None:
        self.liveness = liveness
        self.machine = liveness.machine
        self.bank = liveness.bank
        self.lives = liveness.lives
        self.labels: list[tuple[int, Label]] = []  # each with its own slot
        self.touches: dict[Temp, list[int]] = {life.temp: [] for life in self.lives.values()}
        self.constants: dict[Temp, Inst] = {}
        self.homed: set[Temp] = set()  # in memory between labels
        self.cuts: dict[int, list[Temp]] = {}  # those that leave their registers before each instruction
        self.evicted: set[object] = set()  # the homes of all those
        self.slots: dict[object, int] = {}
        self.in_own_slot: set[Temp] = set()  # phis
        self.rewritten: list[list[Temp]] = []  # groups that several instructions define: the masks of wave64
        edges = [inst for _, inst in liveness.constrained if inst.op is EDGE]
        self.in_phis = {operand for edge in edges for operand in edge.uses + edge.moves}  # dear to spill
        defined: set[Temp] = set()
        slot = 0
        for block in self.machine.blocks:
            for label in block.labels:
                self.labels.append((slot, label))
                for inst in label.insts:
                    slot += 1
                    for temp in self._own(inst.uses + inst.defs):
                        self.touches[temp].append(slot)
                    if inst.defs and isinstance(inst.defs[0], Group) and inst.defs[0].parts[0] in defined:
                        self.rewritten.append(inst.defs[0].parts)
                    for temp in self._own(inst.defs):
                        source = inst.uses[0] if inst.op.name[1:] == "_mov_b32" and not inst.fields else temp
                        self.constants.pop(temp, None)
                        is_constant = source.bank == CONSTANT and not isinstance(source, Address)
                        if (is_constant or inst.op is RELOAD and inst.fields["slot"] >= 0) and temp not in defined:
                            self.constants[temp] = inst
                        defined.add(temp)
                slot += 1

    def _home(self, temp: Temp) -> object:
        life = self.lives[temp]
        return (life.web, life.lane) if life.web is not None else temp

    def _own(self, operands: list[Operand]) -> list[Temp]:
        return [temp for temp in temps_in(operands) if temp.bank == self.bank]

    def choose(self, most: int, across_calls: int, allowed: int) -> bool:
        """Says whether anything is to be spilled."""
        starts: dict[int, list[Temp]] = {}
        ends: dict[int, list[Temp]] = {}
        for life in self.lives.values():
            temp, ranges = life.temp, ranges_of(life)
            for at in range(0, len(ranges), 2):
                starts.setdefault(ranges[at], []).append(temp)
                ends.setdefault(ranges[at + 1], []).append(temp)
        held: dict[Temp, None] = {}
        for first, label in self.labels:
            last = first + len(label.insts)
            for slot in range(first, last + 1):
                inst = label.insts[slot - first - 1] if slot > first else None
                limit = most
                if isinstance(inst, Statement):
                    # Several statements may leave a temp no one register, so each round keeps fewer across them.
                    taken = (allowed & in_bank(inst.taken_before | inst.taken_after, self.bank)).bit_count()
                    limit = max(0, most - taken * (1 + allowed.bit_count() - most))
                if inst is not None and inst.op is not EDGE:
                    needed = self._own(inst.uses)
                    held.update(dict.fromkeys(needed))
                    self._evict(held, limit, slot, needed, first, last)
                for temp in ends.get(slot, ()):
                    held.pop(temp, None)
                made = self._own(inst.defs) if inst is not None else []
                held.update(dict.fromkeys(made + [temp for temp in starts.get(slot, ()) if temp not in self.homed]))
                self._evict(
                    held, across_calls if inst is not None and inst.op is CALL_SITE else limit, slot, made, first, last
                )
            for temp in [temp for temp in held if temp in self.homed]:
                del held[temp]
        return bool(self.cuts)

    def _evict(self, held: dict[Temp, None], limit: int, slot: int, needed: list[Temp], first: int, last: int) -> None:
        if len(held) <= limit:
            return
        distances = []
        for temp in held:
            life, touches = self.lives[temp], self.touches[temp]
            place = bisect_right(touches, slot)
            following = touches[place] if place < len(touches) else life.end
            if (
                temp not in needed
                and not life.fixed
                and (following > slot + 1 or life.start < slot - 1 or len(touches) > 1 or temp in self.liveness.phis)
            ):
                distances.append(
                    (
                        temp in self.homed and following > last,
                        (following - slot) * (32 if self._is_cheap(temp) else 1 if temp in self.in_phis else 8),
                        temp.number,
                        temp,
                    )
                )
        distances.sort(reverse=True)
        for _, _, _, temp in distances[: len(held) - limit]:
            del held[temp]
            self.cuts.setdefault(slot, []).append(temp)
            self.evicted.add(self._home(temp))
            if self.lives[temp].start <= first or self.lives[temp].end > last:
                self.homed.add(temp)

    def _is_cheap(self, temp: Temp) -> bool:
        """Once a phi or one of its values is in memory, so are the others."""
        return temp in self.constants or temp in self.homed or temp in self.in_phis and self._home(temp) in self.evicted

    def _slot(self, temp: Temp) -> dict[str, int]:
        """Temps that would have shared a register share a slot."""
        return {"slot": self.slots.setdefault(self._home(temp), temp.number)}

    def _plan_phis(self, spilled: set[Temp]) -> dict[Temp, dict[str, int]]:
        """The slot that each edge stores to, for the phis that are no longer moves between registers."""
        moves = [
            (slot, inst, phi, source)
            for slot, inst in self.liveness.constrained
            if inst.op is EDGE
            for phi, source in zip(inst.moves, inst.uses, strict=False)
            if isinstance(phi, Temp) and phi.bank == self.bank
        ]
        homes = {self._home(temp) for temp in spilled if temp not in self.constants and temp in self.in_phis}
        spilled.update(phi for _, _, phi, _ in moves if self._home(phi) in homes)
        read = {inst: {self._home(temp) for temp in self._own(inst.uses)} for inst in {inst for _, inst, _, _ in moves}}
        demoted: dict[Temp, dict[str, int]] = {}
        for slot, inst, phi, source in moves:
            is_in_place = (
                source.bank == self.bank and isinstance(source, Temp) and self._home(source) == self._home(phi)
            )
            is_wanted = not is_in_place and (is_live(self.lives[phi], slot) or self._home(phi) in read[inst])
            if is_wanted if phi in spilled else source in spilled:
                demoted[phi] = {"slot": ~phi.number}
        self.in_own_slot = {phi for _, _, phi, _ in moves if phi in spilled and phi not in demoted}
        return demoted | {phi: self._slot(phi) for _, _, phi, _ in moves if phi in self.in_own_slot}

    def rewrite(self) -> None:
        spilled = {temp for temps in self.cuts.values() for temp in temps}
        for parts in self.rewritten:  # one half cannot stay beside each new copy of the other
            if not spilled.isdisjoint(parts):
                spilled.update(parts)
        demoted = self._plan_phis(spilled)
        self.machine.spills[self.bank] += len(spilled - self.constants.keys())
        entering = {block.labels[0]: block for block in self.machine.blocks}
        carried: list[Temp] = []
        for first, label in self.labels:
            self.out: list[Inst] = []
            self.current: dict[Temp, Temp] = {}
            self.spilled = spilled
            block = entering.get(label)
            # A block's first label sets EXEC, so its phis are loaded in the next.
            for phi in carried:
                self._define(MachineInst(RELOAD, [phi], [], demoted[phi]))
                self.current.pop(phi, None)
            carried = [phi for phi in block.phis if phi in demoted and phi not in self.in_own_slot] if block else []
            if block:
                block.phis = [phi for phi in block.phis if phi not in demoted]
            for slot, inst in enumerate(label.insts, first + 1):
                assert isinstance(inst, MachineInst)
                touched = temps_in(inst.uses + inst.defs) if slot in self.cuts else []
                for temp in self.cuts.get(slot, ()):
                    self.current.pop(temp, None)
                if inst.op is EDGE:
                    self._split_edge(inst, demoted)
                inst.uses = [self._renamed(use, False) for use in inst.uses]
                self._define(inst)
                for temp in self.cuts.get(slot, ()):
                    if temp in touched:
                        self.current.pop(temp, None)
            label.insts = self.out

    def _split_edge(self, edge: MachineInst, demoted: dict[Temp, dict[str, int]]) -> None:
        moves = list(zip(edge.moves, edge.uses, strict=False))
        for phi, source in moves:
            if isinstance(phi, Temp) and phi in demoted:
                is_stored = isinstance(source, Temp) and source in self.spilled and source not in self.constants
                if is_stored and isinstance(source, Temp) and self._slot(source) == demoted[phi]:
                    continue
                was_held = source in self.current
                stored = self._renamed(source, False)
                if stored.bank != self.bank or not isinstance(stored, Temp):
                    move = self.machine.subtarget.isa["sv"[self.bank] + "_mov_b32"]
                    self.out.append(MachineInst(move, [self.machine.temp(self.bank)], [stored], flags=IS_COPY))
                    stored = self.out[-1].defs[0]
                self.out.append(MachineInst(SPILL, [], [stored], demoted[phi]))
                if not was_held and isinstance(source, Temp):
                    self.current.pop(source, None)
        kept = [(phi, self._in_bank_of(phi, source)) for phi, source in moves if phi not in demoted]
        edge.uses = [source for _, source in kept] + edge.uses[len(moves) :]
        edge.moves = [phi for phi, _ in kept]

    def _in_bank_of(self, phi: Operand, source: Operand) -> Operand:
        """Spilled SGPRs go to an edge's VGPRs one at a time, since there may be more of them than fit at once."""
        if phi.bank == self.bank or source not in self.spilled or source in self.current:
            return source
        assert isinstance(source, Temp)
        copy = self.machine.temp(phi.bank)
        reloaded = self._renamed(source, False)
        self.out.append(MachineInst(self.machine.subtarget.isa["v_mov_b32"], [copy], [reloaded], flags=IS_COPY))
        del self.current[source]
        return copy

    def _renamed(self, operand: Operand, is_result: bool) -> Operand:
        parts = parts_of(operand)
        if operand.bank != self.bank or not any(part in self.spilled for part in parts):
            return operand
        renamed = []
        for part in parts:
            if part in self.spilled and (is_result or part not in self.current):
                fresh = self.current[part] = self.machine.temp(self.bank)
                if not is_result and part in self.constants:
                    model = self.constants[part]
                    self.out.append(MachineInst(model.op, [fresh], list(model.uses), model.fields, IS_RELOAD))
                elif not is_result:
                    self.out.append(MachineInst(RELOAD, [fresh], [], self._slot(part)))
            renamed.append(self.current[part] if part in self.spilled else part)
        return Group(renamed) if isinstance(operand, Group) else renamed[0]

    def _define(self, inst: MachineInst) -> None:
        stored = [temp for temp in self._own(inst.defs) if temp in self.spilled and temp not in self.constants]
        inst.defs = [self._renamed(result, True) for result in inst.defs]
        self.out.append(inst)
        for temp in stored:
            self.out.append(MachineInst(SPILL, [], [self.current[temp]], self._slot(temp)).at(inst))


def share_slots(liveness: Liveness) -> tuple[dict[int, int], int]:
    """A place for each slot, and how many places that takes. A slot is busy as an SGPR would be live."""
    machine = liveness.machine
    spans: dict[int, list[int]] = {}
    for slot, inst in liveness.constrained:
        if (inst.op is SPILL or inst.op is RELOAD) and (inst.defs + inst.uses)[0].bank == liveness.bank:
            spans.setdefault(inst.fields["slot"], [slot, slot])[1] = slot
    bounds = liveness.bounds
    loops = [(bounds[block.index], bounds[block.loop_last + 1]) for block in machine.blocks if block.loop_last >= 0]
    places: dict[int, int] = {}
    busy: list[tuple[int, int]] = []
    for name, (start, end) in spans.items():
        end = max([end] + [last for first, last in loops if start < first <= end < last])
        places[name] = heappop(busy)[1] if busy and busy[0][0] < start else len(busy)
        heappush(busy, (end, places[name]))
    return places, len(busy)
