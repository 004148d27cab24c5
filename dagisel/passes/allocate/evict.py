"""Chooses the gaps to cut, so that no slot has more live values than registers.

One sweep stops wherever too many are live, and cuts the gap that frees the most crowded slots for its cost. In straight
code that is the value whose next use is furthest (Belady). A reload costs as much as its loop runs, a value's first cut
also costs its store, and making it again costs little. A phi that is cut before its first use lives in memory. That
changes what its edges need, so the sweep is repeated.
"""

from heapq import heappop, heappush
from itertools import accumulate
from typing import Final

from dagisel.isa.inst import VECTOR
from dagisel.mir.model import Temp, temps_in
from dagisel.passes.allocate.gaps import AFTER_LOOP, GIVEN, KINDS, PHI, READ, Gap, Survey, Value, covers
from dagisel.passes.allocate.liveness import ranges_of, slots_of

_ACCESS: Final = 16  # the cost of a spill or a reload, where making a value again costs 1
_MOST_SWEEPS: Final = 4
_LEAST_SHARE: Final = 2  # how many registers a source must free, to be kept in one of its own

_Entry = tuple[int, int, int, int, Gap]  # the crowded slots up to its end, negated; two tie-breaks; its piece's end


class Evictions:
    """`excess` says by how many each slot is over. Reloads start `lead` dwords of reading early where they can."""

    def __init__(self, survey: Survey, excess: list[int], registers: int, lead: int) -> None:
        self.survey = survey
        self.excess = excess
        self.lead = lead
        self.in_memory: set[Temp] = set()  # phis
        self.crowded = _count_crowded(excess)
        self.slot = self.relief = 0
        self.changes: list[int] = []  # to `relief`, the registers that the cuts free
        self.early: list[Gap] = []  # those that would free more slots if their reloads were not early
        for value in survey.distinct:
            value.drop_gaps()
            value.recipe = None
        kept = self._choose_recipes(registers // 8)
        self.values = [
            value
            for value in survey.distinct
            if value not in kept
            and len(value.touches) > 1
            and not value.life.fixed
            and covers(value.life, self.crowded)
        ]
        in_loops = [count if weight > 1 else 0 for count, weight in zip(self.excess, survey.weights)]
        if max(in_loops) > 0 and any(value.touches[0] % KINDS == PHI for value in self.values):
            self._sweep(in_loops)  # loops choose their phis first, and the code around them follows
        for _ in range(_MOST_SWEEPS):
            before = len(self.in_memory)
            self._sweep(self.excess)
            if len(self.in_memory) == before:
                break

    def _choose_recipes(self, most_kept: int) -> set[Value]:
        """Returns the sources, which stay in registers wherever a value that is made from them is live."""
        survey, lives = self.survey, self.survey.liveness.lives
        crowded = self.crowded
        long = max(1, min(crowded[-1] // 4, 64))
        sources = {
            survey.values[temp]: {survey.values[source] for source in temps_in(maker.uses) if source in survey.values}
            for temp, maker in survey.makers.items()
            if temp in survey.values and all(source in survey.values for source in temps_in(maker.uses))
        }
        shares: dict[Value, float] = {}
        for value, own in sources.items():
            if crowded[value.life.end] - crowded[value.life.start] >= long:
                for source in own:
                    shares[source] = shares.get(source, 0) + 1 / len(own)
        worthy = [source for source in shares if shares[source] >= _LEAST_SHARE and len(source.temps) == 1]
        worthy.sort(key=lambda source: (-shares[source], source.temps[0].number))
        needed = {source: slots_of(ranges_of(source.life)) for source in worthy[:most_kept]}
        for value, own in sources.items():
            if value not in needed and own <= needed.keys() and covers(value.life, crowded):
                value.recipe = survey.makers[value.temps[0]]
                for source in own:
                    needed[source] |= slots_of(ranges_of(value.life))
        for source, slots in needed.items():
            added = bin(slots & ~slots_of(ranges_of(lives[source.temps[0]])))[:1:-1]
            self.excess[: len(added)] = [count + (bit == "1") for count, bit in zip(self.excess, added)]
        self.crowded = _count_crowded(self.excess)
        return set(needed)

    def _sweep(self, excesses: list[int]) -> None:
        self.slot, self.relief, self.early = -1, 0, []
        self.changes = [0] * (len(self.excess) + 1)
        waiting = self._make_gaps()
        queues: dict[int, list[_Entry]] = {}  # by cost
        crowded = self.crowded
        for slot, excess in enumerate(excesses):
            self.slot = slot
            self.relief += self.changes[slot]
            if excess <= self.relief:
                continue
            while waiting and waiting[-1][0] <= slot:
                _, end, number, gap = waiting.pop()
                if end > slot and not gap.is_cut:
                    reach = crowded[gap.until] + crowded[gap.beyond[1]] - crowded[gap.beyond[0]]
                    heappush(queues.setdefault(self._cost(gap), []), (-reach, -gap.after, number, end, gap))
            while excess > self.relief and (self._cut_best(queues) or self._reload_later()):
                pass

    def _make_gaps(self) -> list[tuple[int, int, int, Gap]]:
        """Returns their crowded pieces, the first last."""
        survey, crowded = self.survey, self.crowded
        pieces: list[tuple[int, int, int, Gap]] = []
        for value in self.values:
            value.drop_gaps()
            value.gaps = survey.make_gaps(value, self.in_memory)
            value.is_stored = value.recipe is not None or value.temps[0] in self.in_memory
            for gap in value.gaps:
                if gap.after % KINDS == READ and self.lead:
                    early = survey.earliest_reload(gap.after // KINDS, self.lead // (4 if value.recipe else 1))
                    gap.until = min(max(early - 1, gap.start), gap.end)
                if gap.end > gap.start and crowded[gap.end] > crowded[gap.start]:
                    pieces += [(start, end, len(pieces) + at, gap) for at, (start, end) in enumerate(gap.pieces())]
        for value in self.values:
            for gap in value.gaps:
                if gap.after % KINDS == GIVEN and value.recipe is None:
                    self._tie_to_phis(gap)
        for value in self.values:
            if value.temps[0] in self.in_memory:
                self._cut(value.gaps[0])
        return sorted(pieces, reverse=True)

    def _tie_to_phis(self, gap: Gap) -> None:
        """A phi gains nothing from a register if its value is in memory, unless it is of an inner loop.

        Round a loop that holds both ways, and the two gaps are one.
        """
        survey, slot = self.survey, gap.after // KINDS
        phis = [survey.values[phi] for phi in survey.phis_given(gap.value, slot) if phi.bank == survey.bank]
        for phi in dict.fromkeys(phis):
            if phi.gaps and survey.weights[phi.life.start] <= survey.weights[slot]:
                first = phi.gaps[0]
                gap.forces = [*gap.forces, first]
                if first.start <= gap.start and survey.weights[gap.value.life.start] <= survey.weights[slot]:
                    first.forces = [*first.forces, gap]
                    gap.beyond = (first.start, max(first.start, first.end))
                    first.beyond = (gap.start, max(gap.start, gap.end))

    def _cost(self, gap: Gap) -> int:
        value, weights = gap.value, self.survey.weights
        here = weights[max(gap.after // KINDS - 1, 0)]
        made = weights[value.life.start + 1]
        if gap.after % KINDS == GIVEN and not gap.is_reloaded and made <= here and gap is value.gaps[-1]:
            return 1  # its edge would store it anyway
        reloads = here * gap.is_reloaded
        if self.survey.bank == VECTOR:
            for other in dict.fromkeys(gap.forces):
                if (
                    other is not gap
                    and other.value is value
                    and other.is_reloaded
                    and not other.is_cut
                    and other.after % KINDS == READ
                ):
                    reloads += weights[other.after // KINDS]
        if value.recipe is not None:
            return max(reloads, 1)
        for other in value.gaps if made > here else ():
            if other.before % KINDS == AFTER_LOOP and other.before <= gap.before:
                made = weights[other.start]
        return _ACCESS * max(reloads + (0 if value.is_stored else made), 1)

    def _cut_best(self, queues: dict[int, list[_Entry]]) -> bool:
        slot, passed = self.slot, self.crowded[self.slot]
        best: list[_Entry] = []
        most = 0.0
        for cost, queue in queues.items():
            while queue and (queue[0][4].is_cut or min(queue[0][3], queue[0][4].until) <= slot):
                _, _, _, end, gap = heappop(queue)
                if end > slot and not gap.is_cut:
                    self.early.append(gap)
            if queue and (-queue[0][0] - passed) / cost > most:
                best, most = queue, (-queue[0][0] - passed) / cost
        if not best:
            return False
        first = heappop(best)[4]
        self._cut(first)
        web = first.value.life.web
        while best and web is not None and best[0][4].after == first.after and best[0][4].value.life.web is web:
            self._cut(heappop(best)[4])  # the rest of its tuple
        return True

    def _reload_later(self) -> bool:
        slot = self.slot
        self.early = [gap for gap in self.early if gap.end > slot and gap.until < gap.end]
        gaps = [gap for gap in self.early if gap.until <= slot]
        if not gaps:
            return False
        gap = max(gaps, key=lambda gap: (gap.is_cut, gap.end))
        start, gap.until = gap.until, gap.end
        if gap.is_cut:
            self._free(start, gap.end, len(gap.value.temps))
        self._cut(gap)
        return True

    def _cut(self, first: Gap) -> None:
        pending = [first]
        while pending:
            gap = pending.pop()
            if not gap.is_cut:
                value = gap.value
                gap.is_cut = value.is_stored = True
                pending += gap.forces
                if gap.before % KINDS == PHI:
                    self.in_memory.update(value.temps)
                if gap.until < gap.end:
                    self.early.append(gap)
                for start, end in gap.pieces():
                    self._free(start, min(end, gap.until), len(value.temps))

    def _free(self, start: int, end: int, count: int) -> None:
        if end > max(start, self.slot):
            self.changes[end] -= count
            if start > self.slot:
                self.changes[start] += count
            else:
                self.relief += count


def _count_crowded(excess: list[int]) -> list[int]:
    """How many slots before each are over."""
    return [0, *accumulate([int(count > 0) for count in excess])]
