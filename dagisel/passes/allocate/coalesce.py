"""Gathers temps that should share or neighbour a register into webs, and finds the copies that remain.

A web is a row of lanes, each a register that its temps take in turn. Groups and tied operands must be in one web, and
get a copy where they cannot; phis and moves join one where that causes no conflict.
"""

from bisect import bisect_right

from dagisel.isa.inst import CONSTANT, SCALAR, Operand
from dagisel.isa.table import PSEUDO, REPEATS_SOURCE, VALU
from dagisel.mir.model import EDGE, Group, MachineInst, Temp
from dagisel.mir.statement import Statement
from dagisel.passes.allocate.liveness import Life, Liveness, ranges_of


class Web:
    __slots__ = ("align", "lanes", "lives")

    def __init__(self, width: int, align: int) -> None:
        self.align = align
        self.lanes: list[list[int]] = [[] for _ in range(width)]  # sorted starts and ends
        self.lives: list[Life] = []

    def adopt(self, life: Life, lane: int) -> None:
        life.web, life.lane = self, lane
        self.lives.append(life)
        _insert(self.lanes[lane], ranges_of(life))

    def reserve(self, lane: int, slot: int) -> bool:
        is_free = not _overlap([slot, slot + 1], self.lanes[lane])
        if is_free:
            _insert(self.lanes[lane], [slot, slot + 1])
        return is_free


def _overlap(one: list[int], other: list[int]) -> bool:
    if len(one) > len(other):
        one, other = other, one
    if not one or one[0] >= other[-1]:
        return False
    for at in range(0, len(one), 2):
        place = bisect_right(other, one[at])
        if place & 1 or place < len(other) and other[place] < one[at + 1]:
            return True
    return False


def _insert(into: list[int], ranges: list[int]) -> None:
    for at in range(0, len(ranges), 2):
        start, end = ranges[at], ranges[at + 1]
        place = bisect_right(into, start) if into and start < into[-1] else len(into)
        into.insert(place, end)
        into.insert(place, start)


def web_of(life: Life) -> Web:
    web = life.web
    if not isinstance(web, Web):
        web = Web(1, 1)
        web.adopt(life, 0)
    return web


def _join(one: Web, other: Web, shift: int) -> bool:
    """Puts `other`'s lane 0 at `one`'s lane `shift`, if the narrower then lies in the wider and nothing overlaps."""
    if one is other:
        return shift == 0
    wider = len(other.lanes) - len(one.lanes)
    if wider > 0 or not wider and len(other.lives) > len(one.lives):
        one, other, shift = other, one, -shift
    if shift < 0 or shift + len(other.lanes) > len(one.lanes) or shift % other.align:
        return False
    for at, ranges in enumerate(other.lanes):
        if _overlap(one.lanes[shift + at], ranges):
            return False
    for at, ranges in enumerate(other.lanes):
        _insert(one.lanes[shift + at], ranges)
    for life in other.lives:
        life.web = one
        life.lane += shift
    one.lives += other.lives
    one.align = max(one.align, other.align)
    return True


def is_live(life: Life, slot: int) -> bool:
    """Whether the temp, or another that shares its lane, is live at a slot."""
    web = life.web
    return _overlap([slot, slot + 1], web.lanes[life.lane] if isinstance(web, Web) else ranges_of(life))


def parts_of(operand: Operand) -> list[Temp]:
    return operand.parts if isinstance(operand, Group) else [operand] if isinstance(operand, Temp) else []


class Coalescer:
    def __init__(self, liveness: Liveness) -> None:
        self.liveness = liveness
        self.bank = liveness.bank
        # For an instruction's operand: the temp that stands in for each part, which may need a copy from it.
        self.gathered: list[tuple[MachineInst, int, list[Temp]]] = []
        self.repeats: list[tuple[MachineInst, int]] = []  # groups that must be in the first source's registers
        self.copies: list[Life] = []  # the stand-ins that are new
        self.shared: list[tuple[MachineInst, int, list[Temp]]] = []  # operands that read an earlier one's stand-ins
        self._rows: dict[tuple[Temp, ...], tuple[int, list[Life]]] = {}  # each copied group's last slot and row
        self.reserved: list[tuple[MachineInst, Temp]] = []  # edges, with a phi whose register is its own already

    def run(self, shares_copies: bool) -> None:
        """With `shares_copies`, a group that needs copies keeps them for its later readers in the block."""
        bank, constrained, lives = self.bank, self.liveness.constrained, self.liveness.lives
        for _, inst in constrained:
            for operand in inst.defs:
                if operand.bank == bank and isinstance(operand, Group) and lives[operand.parts[0]].web is None:
                    web = self._empty_web(operand.size)
                    for lane, temp in enumerate(operand.parts):
                        web.adopt(lives[temp], lane)
        for slot, inst in constrained:
            if inst.tied >= 0 and inst.defs[0].bank == bank:
                self._gather(slot, inst, inst.tied, lives[parts_of(inst.defs[0])[0]])
            elif isinstance(inst, Statement):
                for position, result in inst.ties.items():
                    if inst.defs[result].bank == bank:
                        self._gather(slot, inst, position, lives[parts_of(inst.defs[result])[0]])
        for slot, inst in constrained:
            for position, operand in enumerate(inst.uses):
                if operand.bank == bank and position != inst.tied and isinstance(operand, Group):
                    if position and inst.op.effects & REPEATS_SOURCE and operand.parts == parts_of(inst.uses[0]):
                        self.repeats.append((inst, position))
                    elif not isinstance(inst, Statement) or position not in inst.ties:
                        if not (shares_copies and self._gather_again(slot, inst, position)):
                            self._gather(slot, inst, position, None)
        for _, inst in reversed(constrained):  # back edges before the ways into their loops
            if inst.op is EDGE:
                for phi, source in zip(inst.moves, inst.uses):
                    if phi.bank == bank == source.bank and isinstance(phi, Temp) and isinstance(source, Temp):
                        one, other = lives[phi], lives[source]
                        _join(web_of(one), web_of(other), one.lane - other.lane)
        if bank != SCALAR:
            self._chain_sums()

    def _chain_sums(self) -> None:
        """A multiply-add in its addend's register is shorter, and can be paired. A loaded tuple is not held for it."""
        lives = self.liveness.lives
        loaded = {inst.defs[0] for _, inst in self.liveness.constrained if inst.defs and inst.op.unit > VALU}
        in_loads = {part for operand in loaded for part in parts_of(operand) if operand.size > 1}
        for life in lives.values():
            if life.like is not None:
                addend = lives[life.like]
                if life.like not in in_loads and (addend.ranges or addend.end == life.start):
                    if addend.web is not None and life.web is None and not life.ranges:
                        web = web_of(addend)
                        if not _overlap([life.start, life.end], web.lanes[addend.lane]):
                            web.adopt(life, addend.lane)
                    else:
                        _join(web_of(addend), web_of(life), addend.lane - life.lane)

    def keep_clear_of_other_lanes(self) -> None:
        """A constant for the lanes that leave is cheapest to set if those that stay may get it as well."""
        for slot, inst in self.liveness.constrained:
            if inst.op is EDGE and len(inst.uses) > len(inst.moves):
                for phi, source in zip(inst.moves, inst.uses):
                    if source.bank == CONSTANT and phi.bank == self.bank and isinstance(phi, Temp):
                        life = self.liveness.lives[phi]
                        if web_of(life).reserve(life.lane, slot):
                            self.reserved.append((inst, phi))

    def _empty_web(self, width: int) -> Web:
        return Web(width, 1 if self.bank != SCALAR or width == 1 else 2 if width == 2 else 4)

    def _gather(self, slot: int, inst: MachineInst, position: int, tied_to: Life | None) -> None:
        """Each part either joins the row in its place, or is copied there just before the instruction."""
        parts = self.liveness.lives_of(inst.uses[position])
        moment = [slot - 1, slot]
        anchor = Life(Temp(self.bank, 0), -1, -1, -1)  # marks the row's first lane as webs are joined
        row = self._empty_web(len(parts)) if tied_to is None else web_of(tied_to)
        anchor.web, anchor.lane = row, 0 if tied_to is None else tied_to.lane
        row.lives.append(anchor)
        # A result that is tied must not land on the instruction's other operands.
        others = (
            {temp for at, use in enumerate(inst.uses) if at != position for temp in parts_of(use)} if tied_to else set()
        )
        stand_ins = []
        copied = len(self.copies)
        for at, part in enumerate(parts):
            row, web = web_of(anchor), web_of(part)
            first = part.lane - at
            if web is not row and part.temp not in others and _may_hold(web, first, parts, moment):
                _join(row, web, anchor.lane - first)
            row = web_of(anchor)
            if part.web is not row or part.lane != anchor.lane + at:
                part = Life(self.liveness.machine.temp(self.bank), -1, slot - 1, slot)
                row.adopt(part, anchor.lane + at)
                self.copies.append(part)
            stand_ins.append(part)
        self.gathered.append((inst, position, [life.temp for life in stand_ins]))
        if tied_to is None and len(self.copies) > copied:
            self._rows[tuple([part.temp for part in parts])] = (slot, stand_ins)

    def _gather_again(self, slot: int, inst: MachineInst, position: int) -> bool:
        parts = tuple(parts_of(inst.uses[position]))
        last, row = self._rows.get(parts, (-1, []))
        if not row or last == slot or not _in_one_body(self.liveness, last, slot) or inst.op.unit == PSEUDO:
            return False
        copies = [life for life in row if life.block < 0]
        if any(_overlap([last, slot], web_of(life).lanes[life.lane]) for life in copies):
            return False
        for life in copies:
            life.end = slot
            _insert(web_of(life).lanes[life.lane], [last, slot])
        self._rows[parts] = (slot, row)
        self.shared.append((inst, position, [life.temp for life in row]))
        return True


def _in_one_body(liveness: Liveness, first: int, last: int) -> bool:
    block = liveness.machine.blocks[bisect_right(liveness.bounds, last) - 1]
    body = liveness.bounds[block.index] + len(block.labels[0].insts) + 1
    return body < first and last <= body + len(block.labels[1].insts)


def _may_hold(web: Web, first: int, parts: list[Life], moment: list[int]) -> bool:
    """Whether each lane from `first` on holds the right part at that moment, or nothing."""
    for at, part in enumerate(parts):
        in_place = part.web is web and part.lane == first + at
        if not in_place and 0 <= first + at < len(web.lanes) and _overlap(moment, web.lanes[first + at]):
            return False
    return True
