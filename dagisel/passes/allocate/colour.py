"""Gives each web and each lone temp the lowest registers that are free wherever it is live.

Each register keeps its busy slots as a bit set, so one AND tests a whole life. Short lives come last, in one sweep.
Tuples leave gaps, and the order of placing decides how many, so there are several orders to try.
"""

from bisect import bisect_left
from functools import reduce
from heapq import heappop, heappush
from itertools import accumulate
from operator import or_, xor
from typing import Final, NamedTuple

from dagisel.isa.inst import SCALAR, UNASSIGNED, VCC, VGPR
from dagisel.mir.model import CALL_SITE, EDGE
from dagisel.mir.statement import Statement, in_bank
from dagisel.passes.allocate.coalesce import Coalescer, Web
from dagisel.passes.allocate.liveness import Life, members, pressure, ranges_of, slots_of
from dagisel.passes.allocate.marks import Marks
from dagisel.passes.allocate.partners import Partners
from dagisel.target.chips import MAX_VGPRS

WIDEST_FIRST: Final = 0
CROWDED_FIRST: Final = 1  # those that are live in most of the slots near the peak
LARGEST_FIRST: Final = 2  # by width times length
LATEST_FIRST: Final = 3  # by width, and then from the end of the program
_OVERFLOW: Final = 64  # imaginary VGPRs past the last, which show by how much a colouring fails

_MOST: Final = MAX_VGPRS + _OVERFLOW
_EVERY: Final = {step: sum(1 << at for at in range(0, _MOST, step)) for step in (1, 2, 4)}
_NO_WISHES: Final[list[int]] = []
_NEAR_PEAK: Final = 24
_LONGEST_IN_VCC: Final = 12  # slots; a mask that lives longer would keep others from the short encodings


class Wishes(NamedTuple):
    partners: Partners | None
    roomy: int  # they are granted among these registers
    widest: int  # and for webs up to this width


class Colouring:
    """One attempt."""

    def __init__(self, coalescer: Coalescer, allowed: int, order: int, wishes: Wishes) -> None:
        self.liveness = liveness = coalescer.liveness
        self.lives = [*liveness.lives.values(), *coalescer.copies]
        self.hintable = allowed | 3 << VCC if liveness.bank == SCALAR else allowed
        if liveness.bank != SCALAR:
            allowed |= (1 << _OVERFLOW) - 1 << allowed.bit_length()
        self.allowed = allowed
        self.partners, self.roomy, self.widest_wish = wishes
        self.is_scalar = liveness.bank == SCALAR
        self.base = 0 if self.is_scalar else VGPR
        self.vcc = 3 << VCC if self.is_scalar else 0
        self.order = order
        machine = liveness.machine
        has_marks = self.is_scalar and machine.is_entry and "sgpr_read_hazard" in machine.subtarget.features
        self.marks = Marks(liveness) if has_marks and order == WIDEST_FIRST and not machine.frame.has_calls else None
        self.used = 0
        self._codes: list[int] = []
        self.busy: list[int] = []  # each slot's registers
        self._occupied = [0] * _MOST  # each register's slots
        self._changes = [0] * (liveness.bounds[-1] + 1)  # the registers that become busy or free at each slot
        clobbers: dict[int, int] = {}
        for slot, inst in liveness.constrained:
            if inst.op is CALL_SITE:
                clobbers[slot] = (allowed | self.vcc) & ~liveness.machine.frame.kept_in(liveness.bank)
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

    @property
    def count(self) -> int:
        return (self.used & self.allowed).bit_length()

    def restore(self) -> None:
        for life, code in zip(self.lives, self._codes, strict=True):
            life.temp.code = code

    def clear(self) -> None:
        """Makes way for another attempt."""
        self._codes = [life.temp.code for life in self.lives]
        for life in self.lives:
            life.temp.code = UNASSIGNED
        if self.partners is not None:
            self.partners.forget_places()

    def _hint(self, life: Life) -> int:
        like = life.like
        return (
            like.code if like is not None and like.code >= self.base and like.code != VCC else life.hint
        ) - self.base

    def _may_take_hint(self, hint: int, free: int, length: int) -> bool:
        free &= self.hintable
        return hint >= 0 and free >> hint & 1 != 0 and (hint != VCC or not self.is_scalar or length <= _LONGEST_IN_VCC)

    def _wishes(self, job: Life | Web, width: int) -> list[int]:
        """Sets of first registers, the best first."""
        if self.marks is not None:
            return self.marks.wishes(job.lives if isinstance(job, Web) else [job], 0)
        if self.partners is None or width > self.widest_wish or job not in self.partners.parities:
            return []
        pairing, best = self.partners.banks_for(job)
        starts = self.roomy >> width - 1
        return [_EVERY[4] * banks & starts for banks in ((best, pairing) if best != pairing else (best,))]

    def _take_row(self, job: Life | Web, lanes: list[list[int]], align: int, hint: int, length: int) -> int:
        """The first of some neighbouring registers, each free over its lane's ranges, or -1."""
        usable = self.allowed | self.vcc if len(lanes) <= 2 else self.allowed  # no tuple runs on into VCC
        starts = _EVERY[align]
        for lane in range(len(lanes)):
            starts &= usable >> lane
        wanted = [slots_of(ranges) for ranges in lanes]
        occupied = self._occupied
        first = -1
        hinted = 1 << hint if self._may_take_hint(hint, starts, length) else 0
        starts &= self.allowed | hinted
        for choice in (hinted, *self._wishes(job, len(lanes)), -1):
            first = _first_free(occupied, wanted, starts & choice)
            if first >= 0:
                break
            starts &= ~choice
        else:
            return -1
        for lane, ranges in enumerate(lanes):
            occupied[first + lane] |= wanted[lane]
            bit = 1 << first + lane
            self.used |= bit
            for slot in ranges:
                self._changes[slot] ^= bit
        if self.partners is not None and job in self.partners.parities:
            self.partners.place(job, first)
        return first

    def run(self) -> bool:
        """Says whether everything found a register. Fixed and hinted temps go first."""
        jobs: dict[Life | Web, tuple[int, int, int, int]] = {}
        simple = []
        edges = [slot for slot, inst in self.liveness.constrained if inst.op is EDGE] + [len(self._changes)]
        order = self.order
        weights = self._weights(order)
        for life in self.lives:
            web = life.web
            rank = 0 if life.fixed else 1 if life.start <= 1 and life.hint >= 0 and life.hint != VCC else 2
            when = -life.end if order == LATEST_FIRST else life.start
            if isinstance(web, Web):
                key = jobs.get(web)
                if key is None:
                    jobs[web] = (rank, -_size(web.lanes, weights, order), -len(web.lanes), when)
                elif rank < key[0] or when < key[3]:
                    jobs[web] = (min(rank, key[0]), key[1], key[2], min(when, key[3]))
                continue
            size = _size([ranges_of(life)], weights, order) if weights else 0
            if rank < 2 or life.ranges or size > 3 or edges[bisect_left(edges, life.start)] < life.end:
                jobs[life] = (rank, -size, -1, when)
            else:
                simple.append(life)
        for job in sorted(jobs, key=jobs.__getitem__):
            if isinstance(job, Life):
                register = self._take_row(job, [ranges_of(job)], 1, self._hint(job), job.end - job.start)
                job.temp.code = self.base + register
            else:
                register = self._place_web(job)
            if register < 0:
                return False
            for life in () if self.marks is None else job.lives if isinstance(job, Web) else (job,):
                assert self.marks is not None
                self.marks.place(life.temp, False)
        self.busy = list(accumulate(self._changes, xor))
        return self._sweep(simple)

    def _weights(self, order: int) -> list[int]:
        """The sum of the slots' weights before each."""
        if order == WIDEST_FIRST or order == LATEST_FIRST:
            return []
        counts = pressure(self.liveness)
        near = max(counts) - _NEAR_PEAK
        return [0, *accumulate([int(count > near) * (1 if order == CROWDED_FIRST else 2) for count in counts])]

    def _place_web(self, web: Web) -> int:
        hint = max([life.hint - life.lane for life in web.lives if life.hint >= 0], default=-1)
        length = web.lanes[0][-1] - web.lanes[0][0] if web.lanes[0] else 0
        register = self._take_row(web, web.lanes, web.align, hint - self.base, length)
        for life in web.lives:
            life.temp.code = self.base + register + life.lane
        return register

    def _sweep(self, lives: list[Life]) -> bool:
        """Most temps have one short range. Taken in order, they need not be entered in `busy`."""
        lives.sort(key=_start)
        busy, usable, partners, marks = self.busy, self.allowed | self.vcc, self.partners, self.marks
        ending: list[tuple[int, int]] = []
        active = used = 0
        for life in lives:
            start = life.start
            while ending and ending[0][0] <= start:
                active ^= heappop(ending)[1]
            free = usable & ~reduce(or_, busy[start : life.end], active)
            register = self._hint(life) if life.hint >= 0 or life.like is not None else -1
            is_paired = partners is not None and life in partners.parities
            wishes = self._wishes(life, 1) if is_paired else marks.wishes([life], start) if marks else _NO_WISHES
            if register >= 0 and marks and not wishes[0] >> register & 1 and free & self.allowed & wishes[0]:
                register = -1
            if register < 0 or not self._may_take_hint(register, free, life.end - start):
                free &= self.allowed
                if not free:
                    return False
                for wish in wishes:
                    if free & wish:
                        free &= wish
                        break
                register = (free & -free).bit_length() - 1
            if is_paired and partners is not None:
                partners.place(life, register)
            life.temp.code = self.base + register
            if marks:
                marks.place(life.temp, True)
            bit = 1 << register
            active |= bit
            used |= bit
            heappush(ending, (life.end, bit))
        self.used |= used
        return True


def _first_free(occupied: list[int], wanted: list[int], starts: int) -> int:
    while starts:
        first = register = (starts & -starts).bit_length() - 1
        starts &= starts - 1
        for slots in wanted:
            if occupied[register] & slots:
                break
            register += 1
        else:
            return first
    return -1


def _size(lanes: list[list[int]], weights: list[int], order: int) -> int:
    """A class of sizes, since those of one class pack best by width and then in the program's order."""
    if not weights:
        return 0
    sizes = [
        sum([weights[ranges[at + 1]] - weights[ranges[at]] for at in range(0, len(ranges), 2)]) for ranges in lanes
    ]
    if order == CROWDED_FIRST:
        return max(sizes).bit_length()
    return (sum(sizes) + sum([sum(ranges[1::2]) - sum(ranges[::2]) for ranges in lanes]) // 8).bit_length()


def _start(life: Life) -> int:
    return life.start
