"""What the spiller chooses from: the gaps between one touch of a value and the next, over which it needs no register.

A value that a loop reads but does not make is also touched before the loop and at its end. Reloading it for the whole
loop is then a gap like any other, and costs what the preheader does.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import Final

from dagisel.isa.inst import CONSTANT, VECTOR, Address, Label, Operand
from dagisel.isa.table import PSEUDO
from dagisel.mir.blocks import Graph, writes_exec
from dagisel.mir.model import EDGE, GLUED, MachineInst, Temp, temps_in
from dagisel.passes.allocate.coalesce import Web
from dagisel.passes.allocate.liveness import Life, Liveness, ranges_of

# The kinds of touch. A touch is its slot times KINDS, plus its kind.
LOOP_END: Final = 0
READ: Final = 1
GIVEN: Final = 2  # to phis
BEFORE_LOOP: Final = 3
WRITE: Final = 4
AFTER_LOOP: Final = 5  # a place to store what the loop made
PHI: Final = 6
KINDS: Final = 8

_TRIPS: Final = 8  # that a loop is taken to make
_DEEPEST: Final = 5
_CHEAP: Final = frozenset(
    f"v_{name}"
    for name in "mov_b32 and_b32 or_b32 xor_b32 add_nc_u32 sub_nc_u32 lshlrev_b32 lshrrev_b32 ashrrev_i32 bfe_u32 "
    "lshl_or_b32 lshl_add_u32 add_lshl_u32 and_or_b32 or3_b32 xor3_b32 add3_u32 xad_u32 mul_u32_u24 mad_u32_u24".split()
) | {"s_mov_b32"}


class Value:
    """Temps of one tuple that are always touched together, and so are spilled together."""

    __slots__ = ("gaps", "is_stored", "life", "recipe", "temps", "touches")

    def __init__(self, life: Life, touches: list[int]) -> None:
        self.life = life
        self.temps: list[Temp] = []
        self.touches = touches
        self.gaps: list[Gap] = []
        self.recipe: MachineInst | None = None  # that makes it again, in place of a reload
        self.is_stored = False

    def drop_gaps(self) -> None:
        """Leaves no cycles for the garbage collector."""
        for gap in self.gaps:
            gap.forces.clear()
        self.gaps = []


class Gap:
    """The slots from `start` up to `end`. If it is cut, the value is out of its registers up to `until`."""

    __slots__ = ("after", "before", "beyond", "end", "forces", "is_cut", "is_reloaded", "start", "until", "value")

    def __init__(self, value: Value, before: int, after: int, is_reloaded: bool) -> None:
        self.value = value
        self.before = before  # the touches around it
        self.after = after
        kind = before % KINDS
        self.start = before // KINDS + (1 if kind in (WRITE, AFTER_LOOP) else -1 if kind == BEFORE_LOOP else 0)
        self.is_reloaded = is_reloaded  # if not, the touch after it can do without a register
        self.end = self.until = after // KINDS + (-1 if is_reloaded else int(after % KINDS == AFTER_LOOP))
        self.forces: list[Gap] = []  # those that are cut with it
        self.beyond = (0, 0)  # the slots that it also frees, past a loop's back edge
        self.is_cut = False

    def pieces(self) -> list[tuple[int, int]]:
        """Where the value is live in it."""
        ranges = self.value.life.ranges
        if len(ranges) <= 2:
            return [(self.start, self.end)]
        first = bisect_right(ranges, self.start) & -2
        return [
            (max(ranges[at], self.start), min(ranges[at + 1], self.end))
            for at in range(first, bisect_left(ranges, self.end), 2)
        ]


class Survey:
    """Of the code before any spill. Every attempt starts from it."""

    def __init__(self, liveness: Liveness) -> None:
        self.liveness = liveness
        self.machine = machine = liveness.machine
        self.bank = liveness.bank
        self.graph = Graph(machine.blocks)
        self.labels: list[tuple[int, int, Label]] = []  # each with its own slot and its block
        self.weights: list[int] = []  # how often each slot runs
        self.label_starts: list[int] = []  # by slot
        self.floors: list[int] = []  # by slot: the first instruction that a reload for it may go before
        self.clock: list[int] = []  # the dwords read so far
        self.glued: set[int] = set()
        self.given: dict[Temp, list[tuple[int, Temp]]] = {}  # to which phi, at which slot
        self.edges: dict[Temp, list[tuple[int, MachineInst, Operand]]] = {}  # of each phi, with its value
        self.makers: dict[Temp, MachineInst] = {}  # of those that are cheap to make again
        self.rewritten: dict[Temp, list[Temp]] = {}  # masks that are set more than once, with their halves
        self.values: dict[Temp, Value] = {}
        touches = self._find_touches()
        alike: dict[object, Value] = {}
        for life in liveness.lives.values():
            temp, own = life.temp, touches[life.temp]
            if len(own) > 1 or temp in liveness.phis:
                is_tuple = isinstance(life.web, Web) and len(life.web.lanes) > 1 and temp not in self.makers
                key = (life.web, life.block, *own) if is_tuple else temp
                value = alike.get(key) or alike.setdefault(key, Value(life, self._with_loops(life, own)))
                value.temps.append(temp)
                self.values[temp] = value
        self.distinct = list(alike.values())

    def _find_touches(self) -> dict[Temp, list[int]]:
        bank = self.bank
        touches: dict[Temp, list[int]] = {life.temp: [] for life in self.liveness.lives.values()}
        slot = clock = 0
        for block in self.machine.blocks:
            for phi in block.phis:
                if phi.bank == bank:
                    touches[phi].append(slot * KINDS + PHI)
            for label in block.labels:
                self.labels.append((slot, block.index, label))
                self.label_starts += [slot] * (len(label.insts) + 1)
                self.floors.append(slot)
                self.clock.append(clock)
                slot = floor = slot + 1
                for inst in label.insts:
                    assert isinstance(inst, MachineInst)
                    reads = temps_in(inst.uses[len(inst.moves) :] if inst.op is EDGE else inst.uses)
                    for temp in reads:
                        if temp.bank == bank and touches[temp][-1:] != [slot * KINDS + READ]:
                            touches[temp].append(slot * KINDS + READ)
                    if inst.op is EDGE:
                        self._note_edge(inst, slot, touches)
                    for temp in temps_in(inst.defs):
                        if temp.bank == bank:
                            if touches[temp]:
                                self.rewritten[temp] = temps_in(inst.defs)
                                self.makers.pop(temp, None)
                            elif _is_cheap(inst):
                                self.makers[temp] = inst
                            touches[temp].append(slot * KINDS + WRITE)
                    if inst.flags & GLUED:
                        self.glued.add(slot)
                    self.floors.append(floor)
                    self.clock.append(clock)
                    clock += len(reads)
                    slot += 1
                    floor = slot if is_barrier(inst) else floor
            depth = min(len(self.graph.loops_around(block.index)), _DEEPEST)
            self.weights += [_TRIPS**depth] * (slot - len(self.weights))
        self.weights.append(1)
        return touches

    def _note_edge(self, edge: MachineInst, slot: int, touches: dict[Temp, list[int]]) -> None:
        for phi, source in zip(edge.phis(), edge.uses):
            if phi.bank == self.bank:
                self.edges.setdefault(phi, []).append((slot, edge, source))
            if source.bank == self.bank and isinstance(source, Temp):
                self.given.setdefault(source, []).append((slot, phi))
                if not touches[source] or touches[source][-1] // KINDS != slot:
                    touches[source].append(slot * KINDS + GIVEN)

    def block_at(self, slot: int) -> int:
        return bisect_right(self.liveness.bounds, slot) - 1

    def dominates(self, one: int, other: int) -> bool:
        while other > one:
            other = self.graph.idom[other]
        return other == one

    def _with_loops(self, life: Life, touches: list[int]) -> list[int]:
        """An SGPR is reloaded in each label that reads it, since the wave's paths are not those of the blocks."""
        bounds, blocks = self.liveness.bounds, self.machine.blocks
        if self.bank != VECTOR or touches[-1] // KINDS < bounds[life.block + 1]:
            return touches
        readers = {self.block_at(touch // KINDS) for touch in touches}
        added = []
        for header in {header for index in readers for header in self.graph.loops_around(index) if header > life.block}:
            tail = bounds[header - 1] + sum([len(label.insts) + 1 for label in blocks[header - 1].labels[:2]])
            added += [tail * KINDS + BEFORE_LOOP, bounds[blocks[header].loop_last + 1] * KINDS + LOOP_END]
        header = self.graph.header[life.block]
        after = blocks[header].loop_last + 1
        if header >= 0 and max(readers) >= after and self.dominates(life.block, after):
            if all(self.dominates(after, index) for index in readers if index >= after):
                added.append((bounds[after] + len(blocks[after].labels[0].insts) + 1) * KINDS + AFTER_LOOP)
        return sorted(touches + added)

    def phis_given(self, value: Value, slot: int) -> list[Temp]:
        return [phi for temp in value.temps for at, phi in self.given[temp] if at == slot]

    def make_gaps(self, value: Value, in_memory: set[Temp]) -> list[Gap]:
        """`in_memory` are the phis that their edges store, which take a value from wherever it is."""
        touches = value.touches
        gaps = []
        for at in range(1, len(touches)):
            kind = touches[at] % KINDS
            is_reloaded = kind == READ or kind == BEFORE_LOOP
            if kind == GIVEN:
                phis = self.phis_given(value, touches[at] // KINDS)
                is_reloaded = any(phi.bank == self.bank and phi not in in_memory for phi in phis)
            gaps.append(Gap(value, touches[at - 1], touches[at], is_reloaded))
        if self.bank != VECTOR:
            crossing = [gap for gap in gaps if self.label_starts[gap.after // KINDS] > gap.before // KINDS]
            for gap in gaps:
                gap.forces = crossing
            return gaps
        entries = []
        for at, gap in enumerate(gaps):
            kind = gap.after % KINDS
            if not gap.is_reloaded:
                gap.forces += gaps[at + 1 : at + 2]
            if kind == BEFORE_LOOP:
                gaps[at + 1].forces.append(gap)
                is_given = self.block_at(gaps[at + 1].after // KINDS) == self.block_at(gap.after // KINDS)
                entries.append(at + 1 + (is_given and gaps[at + 1].after % KINDS == GIVEN))
            elif kind == LOOP_END:  # with no phi to bring it round, it is in memory at both ends of the loop
                first = entries.pop()
                for inside in gaps[first : at + 1]:
                    inside.forces += [gaps[first], gap]
                gaps[first].beyond, gap.beyond = (gap.start, gap.end), (gaps[first].start, gaps[first].end)
        return gaps

    def earliest_reload(self, slot: int, lead: int) -> int:
        """The instruction to reload before, so that about `lead` dwords are read before the one at `slot`."""
        early = bisect_left(self.clock, self.clock[slot] - lead, self.floors[slot], slot)
        while early < slot and early in self.glued:
            early += 1
        return early


def is_barrier(inst: MachineInst) -> bool:
    """No spill or reload is moved across it."""
    return inst.op.unit == PSEUDO and inst.op.name != "fence" and inst.op.name != "order" or writes_exec(inst)


def _is_cheap(inst: MachineInst) -> bool:
    return (
        inst.op.name in _CHEAP
        and not inst.fields
        and all(
            use.bank == CONSTANT and not isinstance(use, Address) or use.bank == VECTOR and isinstance(use, Temp)
            for use in inst.uses
        )
    )


def covers(life: Life, counts: list[int]) -> bool:
    """Whether it is live in any of the slots that `counts` adds up."""
    ranges = ranges_of(life)
    return any(counts[ranges[at + 1]] > counts[ranges[at]] for at in range(0, len(ranges), 2))
