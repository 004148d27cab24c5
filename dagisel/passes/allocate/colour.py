"""Gives each web and each lone temp the lowest registers that are free wherever it is live.

Each register keeps its busy slots as a bit set, so one AND tests a whole life. Short lives come last, in one sweep.
"""

from bisect import bisect_left
from functools import reduce
from heapq import heappop, heappush
from itertools import accumulate
from operator import or_, xor
from typing import Final

from dagisel.isa.inst import SCALAR, VCC, VGPR
from dagisel.mir.abi import CALLEE_SAVED_VGPRS
from dagisel.mir.model import CALL_SITE, EDGE
from dagisel.mir.statement import Statement, in_bank
from dagisel.passes.allocate.coalesce import Web
from dagisel.passes.allocate.liveness import Life, Liveness, members, ranges_of, slots_of
from dagisel.target.chips import MAX_VGPRS

_ALIGNED: Final = {align: sum(1 << at for at in range(0, 256, align)) for align in (1, 2, 4)}
_LOW_EVEN: Final = _ALIGNED[2] & (1 << 32) - 1
_LONG: Final = 100
_LONGEST_IN_VCC: Final = 12  # slots; a mask that lives longer would keep others from the short encodings


def _priority(width: int, life: Life, longest_first: bool) -> int:
    return -width - (_LONG + (life.end - life.start) if longest_first and life.end - life.start > _LONG else 0)


class Colouring:
    def __init__(self, liveness: Liveness, allowed: int, has_spills: bool) -> None:
        self.has_spills = has_spills
        self.liveness = liveness
        self.allowed = allowed
        self.is_scalar = liveness.bank == SCALAR
        self.base = 0 if self.is_scalar else VGPR
        self.vcc = 3 << VCC if self.is_scalar else 0
        self.busy: list[int] = []  # each slot's registers
        self._occupied = [0] * MAX_VGPRS  # each register's slots
        self._changes = [0] * (liveness.bounds[-1] + 1)  # the registers that become busy or free at each slot
        preserved = liveness.machine.frame.kept_sgprs if self.is_scalar else CALLEE_SAVED_VGPRS
        clobbers: dict[int, int] = {}
        for slot, inst in liveness.constrained:
            if inst.op is CALL_SITE:
                clobbers[slot] = (allowed | self.vcc) & ~preserved
            elif isinstance(inst, Statement):
                clobbers[slot - 1] = clobbers.get(slot - 1, 0) | in_bank(inst.taken_before, liveness.bank)
                clobbers[slot] = in_bank(inst.taken_after, liveness.bank)
        clobbered: dict[int, int] = {}
        for slot, registers in clobbers.items():
            clobbered[registers] = clobbered.get(registers, 0) | 1 << slot
            self._changes[slot] ^= registers
            self._changes[slot + 1] ^= registers
        for registers, slots in clobbered.items():
            for register in members(registers):
                self._occupied[register] |= slots

    def _hint(self, life: Life) -> int:
        like = life.like
        return (
            like.code if like is not None and like.code >= self.base and like.code != VCC else life.hint
        ) - self.base

    def _may_take_hint(self, hint: int, free: int, length: int) -> bool:
        return hint >= 0 and free >> hint & 1 != 0 and (hint != VCC or not self.is_scalar or length <= _LONGEST_IN_VCC)

    def _take_row(self, lanes: list[list[int]], align: int, hint: int, length: int) -> int:
        """The first of some neighbouring registers, each free over its lane's ranges, or -1."""
        usable = self.allowed | self.vcc if len(lanes) <= 2 else self.allowed  # no tuple runs on into VCC
        starts = _ALIGNED[align]
        for lane in range(len(lanes)):
            starts &= usable >> lane
        wanted = [slots_of(ranges) for ranges in lanes]
        occupied = self._occupied
        first = hint if self._may_take_hint(hint, starts, length) else -1
        starts &= self.allowed
        while first >= 0 or starts:
            if first < 0:
                first = (starts & -starts).bit_length() - 1
                starts &= starts - 1
            register = first
            for slots in wanted:
                if occupied[register] & slots:
                    first = -1
                    break
                register += 1
            else:
                for lane, ranges in enumerate(lanes):
                    occupied[first + lane] |= wanted[lane]
                    for slot in ranges:
                        self._changes[slot] ^= 1 << first + lane
                break
        return first

    def run(self, stand_ins: list[Life], longest_first: bool) -> bool:
        """Says whether everything found a register. Fixed and hinted temps go first, then the widest webs."""
        jobs: dict[Life | Web, tuple[int, int, int]] = {}
        simple = []
        edges = [slot for slot, inst in self.liveness.constrained if inst.op is EDGE] + [len(self._changes)]
        for life in [*self.liveness.lives.values(), *stand_ins]:
            web = life.web
            rank = 0 if life.fixed else 1 if life.start <= 1 and life.hint >= 0 and life.hint != VCC else 2
            if isinstance(web, Web):
                key = (rank, _priority(len(web.lanes), life, longest_first), life.start)
                jobs[web] = min(key, jobs.get(web, key))
            elif rank < 2 or life.ranges or longest_first or edges[bisect_left(edges, life.start)] < life.end:
                jobs[life] = (rank, _priority(1, life, longest_first), life.start)
            else:
                simple.append(life)
        for job in sorted(jobs, key=jobs.__getitem__):
            if isinstance(job, Life):
                register = self._take_row([ranges_of(job)], 1, self._hint(job), job.end - job.start)
                job.temp.code = self.base + register
            else:
                register = self._place_web(job)
            if register < 0:
                return False
        self.busy = list(accumulate(self._changes, xor))
        return self._sweep(simple)

    def _place_web(self, web: Web) -> int:
        hint = max([life.hint - life.lane for life in web.lives if life.hint >= 0], default=-1)
        length = web.lanes[0][-1] - web.lanes[0][0] if web.lanes[0] else 0
        register = self._take_row(web.lanes, web.align, hint - self.base, length)
        for life in web.lives:
            life.temp.code = self.base + register + life.lane
        return register

    def _sweep(self, lives: list[Life]) -> bool:
        """Most temps have one short range. Taken in order, they need not be entered in `busy`.

        Neighbouring results get one even and one odd VGPR where that costs no occupancy, so that they can be paired.
        """
        lives.sort(key=_start)
        busy, usable = self.busy, self.allowed | self.vcc
        ending: list[tuple[int, int]] = []
        active = bit = 0
        preferred = -1
        # Once there are spills every register is paid for. Going round them leaves room to move reloads up.
        rotates = not self.is_scalar and self.has_spills
        for life in lives:
            start = life.start
            while ending and ending[0][0] <= start:
                active ^= heappop(ending)[1]
            if rotates:
                preferred = -(bit << 1)
            free = usable & ~reduce(or_, busy[start : life.end], active)
            register = self._hint(life) if life.hint >= 0 or life.like is not None else -1
            if register < 0 or not self._may_take_hint(register, free, life.end - start):
                free &= self.allowed
                if not free:
                    return False
                free = free & preferred or free
                register = (free & -free).bit_length() - 1
            life.temp.code = self.base + register
            bit = 1 << register
            active |= bit
            heappush(ending, (life.end, bit))
            if not self.is_scalar:
                preferred = _LOW_EVEN << (bit & _ALIGNED[2] != 0)
        return True


def _start(life: Life) -> int:
    return life.start
