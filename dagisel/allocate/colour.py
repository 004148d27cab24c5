"""Gives each web and each lone temp the lowest registers that are free wherever it is live.

Each slot keeps its busy registers as a bit set, so one pass over a range finds every free register at once.
"""

from bisect import bisect_left
from functools import reduce
from heapq import heappop, heappush
from operator import or_
from typing import Final

from dagisel.allocate.coalesce import Web
from dagisel.allocate.liveness import Liveness, ranges_of
from dagisel.isa.inst import SCALAR, VCC, VECTOR, VGPR
from dagisel.machine.assembly import Statement, in_bank
from dagisel.machine.model import CALL_SITE, CALLEE_SAVED_VGPRS, EDGE, Temp

_ALIGNED: Final = {align: sum(1 << at for at in range(0, 256, align)) for align in (1, 2, 4)}
_LOW_EVEN: Final = _ALIGNED[2] & (1 << 32) - 1
_LONG: Final = 100
_LONGEST_IN_VCC: Final = 12  # slots; a mask that lives longer would keep others from the short encodings


def _priority(width: int, temp: Temp, longest_first: bool) -> int:
    return -width - (_LONG + (temp.end - temp.start) if longest_first and temp.end - temp.start > _LONG else 0)


class Colouring:
    def __init__(self, liveness: Liveness, allowed: int) -> None:
        self.liveness = liveness
        self.allowed = allowed
        self.is_scalar = liveness.bank == SCALAR
        self.base = 0 if self.is_scalar else VGPR
        self.busy = [0] * (liveness.bounds[-1] + 1)
        self.vcc = 3 << VCC if self.is_scalar else 0
        preserved = liveness.machine.frame.kept_sgprs if self.is_scalar else CALLEE_SAVED_VGPRS
        for slot, inst in liveness.constrained:
            if inst.op is CALL_SITE:
                self.busy[slot] = (allowed | self.vcc) & ~preserved
            elif isinstance(inst, Statement):
                self.busy[slot - 1] |= in_bank(inst.taken_before, liveness.bank)
                self.busy[slot] |= in_bank(inst.taken_after, liveness.bank)

    def _taken(self, ranges: list[int]) -> int:
        taken = 0
        for at in range(0, len(ranges), 2):
            taken = reduce(or_, self.busy[ranges[at] : ranges[at + 1]], taken)
        return taken

    def _take(self, ranges: list[int], register: int) -> None:
        busy, bit = self.busy, 1 << register
        for at in range(0, len(ranges), 2):
            start, end = ranges[at], ranges[at + 1]
            busy[start:end] = [taken | bit for taken in busy[start:end]]

    def _choose(self, free: int, hint: int, length: int, preferred: int) -> int:
        if hint >= 0 and free >> hint & 1 and (hint != VCC or not self.is_scalar or length <= _LONGEST_IN_VCC):
            return hint
        free &= self.allowed
        free = free & preferred or free
        return (free & -free).bit_length() - 1

    def run(self, stand_ins: list[Temp], longest_first: bool) -> bool:
        """Says whether everything found a register. Fixed and hinted temps go first, then the widest webs."""
        jobs: dict[Temp | Web, tuple[int, int, int]] = {}
        simple = []
        edges = [slot for slot, inst in self.liveness.constrained if inst.op is EDGE] + [len(self.busy)]
        for temp in self.liveness.temps + stand_ins:
            web = temp.web
            rank = 0 if temp.fixed else 1 if temp.start <= 1 and temp.hint >= 0 and temp.hint != VCC else 2
            if isinstance(web, Web):
                key = (rank, _priority(len(web.lanes), temp, longest_first), temp.start)
                jobs[web] = min(key, jobs.get(web, key))
            elif rank < 2 or temp.ranges or longest_first or edges[bisect_left(edges, temp.start)] < temp.end:
                jobs[temp] = (rank, _priority(1, temp, longest_first), temp.start)
            else:
                simple.append(temp)
        for job in sorted(jobs, key=jobs.__getitem__):
            if isinstance(job, Temp):
                ranges = ranges_of(job)
                if not self._place(job, self._taken(ranges), -1):
                    return False
                self._take(ranges, job.code - self.base)
            elif not self._place_web(job):
                return False
        return self._sweep(simple)

    def _place(self, temp: Temp, taken: int, preferred: int) -> bool:
        like = temp.like
        hint = like.code if like is not None and like.code >= self.base and like.code != VCC else temp.hint
        register = self._choose((self.allowed | self.vcc) & ~taken, hint - self.base, temp.end - temp.start, preferred)
        temp.code = self.base + register
        return register >= 0

    def _place_web(self, web: Web) -> bool:
        free = _ALIGNED[web.align]
        usable = self.allowed | self.vcc if len(web.lanes) <= 2 else self.allowed  # no tuple runs on into VCC
        for lane, ranges in enumerate(web.lanes):
            free &= (usable & ~self._taken(ranges)) >> lane
        hint = max([temp.hint - temp.lane for temp in web.temps if temp.hint >= 0], default=-1)
        register = self._choose(free, hint - self.base, web.lanes[0][-1] - web.lanes[0][0] if web.lanes[0] else 0, -1)
        if register < 0:
            return False
        for lane, ranges in enumerate(web.lanes):
            self._take(ranges, register + lane)
        for temp in web.temps:
            temp.code = self.base + register + temp.lane
        return True

    def _sweep(self, temps: list[Temp]) -> bool:
        """Most temps have one short range. Taken in order, they need not be entered in `busy`.

        Neighbouring results get one even and one odd VGPR where that costs no occupancy, so that they can be paired.
        """
        temps.sort(key=_start)
        busy = self.busy
        ending: list[tuple[int, int]] = []
        active = bit = 0
        preferred = -1
        # Once there are spills every register is paid for. Going round them leaves room to move reloads up.
        rotates = not self.is_scalar and self.liveness.machine.spills[VECTOR] > 0
        for temp in temps:
            start = temp.start
            while ending and ending[0][0] <= start:
                active ^= heappop(ending)[1]
            if rotates:
                preferred = -(bit << 1)
            if not self._place(temp, reduce(or_, busy[start : temp.end], active), preferred):
                return False
            bit = 1 << temp.code - self.base
            active |= bit
            heappush(ending, (temp.end, bit))
            if not self.is_scalar:
                preferred = _LOW_EVEN << (bit & _ALIGNED[2] != 0)
        return True


def _start(temp: Temp) -> int:
    return temp.start
