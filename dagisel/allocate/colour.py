"""Gives each web and each lone temp the lowest registers that are free wherever it is live.

Each slot keeps its busy registers as a bit set, so one pass over a range finds every free register at once.
"""

from functools import reduce
from operator import or_
from typing import Final

from dagisel.allocate.coalesce import Web
from dagisel.allocate.liveness import Liveness, ranges_of
from dagisel.isa.inst import SCALAR, VCC, VGPR
from dagisel.machine.assembly import Statement, in_bank
from dagisel.machine.model import CALL_SITE, CALLEE_SAVED_SGPRS, CALLEE_SAVED_VGPRS, Temp

_ALIGNED: Final = {align: sum(1 << at for at in range(0, 256, align)) for align in (1, 2, 4)}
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
        preserved = CALLEE_SAVED_SGPRS & ~(3 << 30) if self.is_scalar else CALLEE_SAVED_VGPRS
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

    def _choose(self, free: int, hint: int, length: int) -> int:
        if hint >= 0 and free >> hint & 1 and (hint != VCC or not self.is_scalar or length <= _LONGEST_IN_VCC):
            return hint
        free &= self.allowed
        return (free & -free).bit_length() - 1

    def run(self, stand_ins: list[Temp], longest_first: bool) -> bool:
        """Says whether everything found a register. Fixed and hinted temps go first, then the widest webs."""
        base = self.base
        jobs: dict[object, tuple[int, int, int]] = {}
        for temp in self.liveness.temps + stand_ins:
            web = temp.web
            rank = 0 if temp.fixed else 1 if temp.hint >= 0 and temp.hint != VCC and temp.start <= 1 else 2
            if not isinstance(web, Web):
                jobs[temp] = (rank, _priority(1, temp, longest_first), temp.start)
            else:
                key = (rank, _priority(len(web.lanes), temp, longest_first), temp.start)
                jobs[web] = min(key, jobs.get(web, key))
        webs = list(jobs)
        webs.sort(key=jobs.__getitem__)
        usable = self.allowed | self.vcc
        for job in webs:
            if isinstance(job, Temp):
                ranges = ranges_of(job)
                like = job.like
                hint = like.code if like is not None and like.code >= base and like.code != VCC else job.hint
                register = self._choose(usable & ~self._taken(ranges), hint - base, job.end - job.start)
                if register < 0:
                    return False
                self._take(ranges, register)
                job.code = base + register
                continue
            assert isinstance(job, Web)
            free = _ALIGNED[job.align]
            for lane, ranges in enumerate(job.lanes):
                free &= (usable & ~self._taken(ranges)) >> lane
            hint = max([temp.hint - temp.lane for temp in job.temps if temp.hint >= 0], default=-1)
            register = self._choose(free, hint - base, job.lanes[0][-1] - job.lanes[0][0] if job.lanes[0] else 0)
            if register < 0:
                return False
            for lane, ranges in enumerate(job.lanes):
                self._take(ranges, register + lane)
            for temp in job.temps:
                temp.code = base + register + temp.lane
        return True
