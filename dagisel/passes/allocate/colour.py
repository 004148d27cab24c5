"""Gives each web and each lone temp the lowest registers that are free wherever it is live.

Webs and long lives are placed one by one, and short lives last, in one sweep.
Tuples leave gaps, and the order of placing decides how many, so there are several orders to try.
"""

from bisect import bisect_left
from itertools import accumulate
from typing import Final, NamedTuple

from dagisel.isa.inst import SCALAR, UNASSIGNED, VCC, VGPR
from dagisel.mir.model import CALL_SITE, EDGE
from dagisel.mir.statement import Statement, in_bank
from dagisel.passes.allocate.busy import Busy, without_seams
from dagisel.passes.allocate.coalesce import Coalescer, Web
from dagisel.passes.allocate.liveness import Life, pressure, ranges_of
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
_LONGEST_LEAD: Final = 48  # slots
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
        self._taken = Busy(liveness.bounds[-1])
        self._granted: dict[int, int] = {}  # the first registers that some banks allow, by width and banks
        clobbers: dict[int, int] = {}
        for slot, inst in liveness.constrained:
            if inst.op is CALL_SITE:
                clobbers[slot] = (allowed | self.vcc) & ~liveness.machine.frame.kept_in(liveness.bank)
            elif isinstance(inst, Statement):
                clobbers[slot - 1] = clobbers.get(slot - 1, 0) | in_bank(inst.taken_before, liveness.bank)
                clobbers[slot] = in_bank(inst.taken_after, liveness.bank)
        for slot, registers in clobbers.items():
            self._taken.add([slot, slot + 1], registers)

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
        if hint < 0 or hint == VCC and self.is_scalar and length > _LONGEST_IN_VCC:
            return False
        return free >> hint & 1 != 0 and self.hintable >> hint & 1 != 0

    def _wishes(self, job: Life | Web, width: int) -> list[int]:
        """Sets of first registers, the best first."""
        if self.marks is not None:
            return self.marks.wishes(job.lives if isinstance(job, Web) else [job], 0)
        if self.partners is None or width > self.widest_wish or job not in self.partners.parities:
            return []
        pairing, best = self.partners.banks_for(job)
        wishes = [self._in_banks(best, width)]
        return wishes if best == pairing else [wishes[0], self._in_banks(pairing, width)]

    def _in_banks(self, banks: int, width: int) -> int:
        key = width << 4 | banks
        if key not in self._granted:
            self._granted[key] = _EVERY[4] * banks & self.roomy >> width - 1
        return self._granted[key]

    def _take_row(self, job: Life | Web, lanes: list[list[int]], align: int, hint: int, length: int) -> int:
        """The first of some neighbouring registers, each free over its lane's ranges, or -1."""
        usable = self.hintable if self.is_scalar and len(lanes) <= 2 else self.allowed  # no tuple runs on into VCC
        lanes = [without_seams(ranges) if len(ranges) > 2 else ranges for ranges in lanes]
        starts = _EVERY[align]
        for lane, ranges in enumerate(lanes):
            starts &= (usable & ~self._taken.during(ranges)) >> lane
        if self._may_take_hint(hint, starts, length):
            first = hint
        else:
            first = _lowest(starts & self.allowed, self._wishes(job, len(lanes)))
            if first < 0:
                return -1
        for lane, ranges in enumerate(lanes):
            self._taken.add(ranges, 1 << first + lane)
        self.used |= (1 << len(lanes)) - 1 << first
        if self.partners is not None and job in self.partners.parities:
            self.partners.place(job, first)
        return first

    def run(self) -> bool:
        """Says whether everything found a register. Fixed and hinted temps go first."""
        jobs: dict[Life | Web, tuple[int, int, int, int]] = {}
        simple = []
        edges = [slot for slot, inst in self.liveness.constrained if inst.op is EDGE] + [self.liveness.bounds[-1] + 1]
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
        self.busy = self._taken.by_slot()
        return self._sweep(simple)

    def _weights(self, order: int) -> list[int]:
        """The sum of the slots' weights before each."""
        if order == WIDEST_FIRST or order == LATEST_FIRST:
            return []
        counts = pressure(self.liveness)
        near = max(counts) - _NEAR_PEAK
        return [0, *accumulate([int(count > near) * (1 if order == CROWDED_FIRST else 2) for count in counts])]

    def _place_web(self, web: Web) -> int:
        hints = [life.hint - life.lane for life in web.lives if life.hint >= 0]
        hint = max(hints) if hints else -1
        length = web.lanes[0][-1] - web.lanes[0][0] if web.lanes[0] else 0
        register = self._take_row(web, web.lanes, web.align, hint - self.base, length)
        for life in web.lives:
            life.temp.code = self.base + register + life.lane
        return register

    def _sweep(self, lives: list[Life]) -> bool:
        """Most temps have one short range. Taken in order, they need not be entered in `busy`."""
        lives.sort(key=_start)
        busy, usable, partners, marks = self.busy, self.allowed | self.vcc, self.partners, self.marks
        turns = [slot for slot in range(1, len(busy)) if busy[slot] != busy[slot - 1]] + [len(busy)]
        ending = [0] * (len(busy) + 1)  # the registers that each slot frees
        active = used = now = turn = 0
        for life in lives:
            start = life.start
            while now < start:
                now += 1
                if ending[now]:
                    active ^= ending[now]
                if turns[turn] == now:
                    turn += 1
            taken, later = active | busy[start], turn
            while turns[later] < life.end:
                taken |= busy[turns[later]]
                later += 1
            free = usable & ~taken
            register = self._hint(life) if life.hint >= 0 or life.like is not None else -1
            is_paired = partners is not None and life in partners.parities
            wishes = self._wishes(life, 1) if is_paired else marks.wishes([life], start) if marks else _NO_WISHES
            if register >= 0 and marks and not wishes[0] >> register & 1 and free & self.allowed & wishes[0]:
                register = -1
            if register < 0 or not self._may_take_hint(register, free, life.end - start):
                free = free & self.allowed if self.is_scalar else free
                register = _lowest(self._longest_free(free, start, ending) if life.is_reloaded else free, wishes)
                if register < 0:
                    return False
            if is_paired and partners is not None:
                partners.place(life, register)
            life.temp.code = self.base + register
            if marks:
                marks.place(life.temp, True)
            bit = 1 << register
            active |= bit
            used |= bit
            ending[life.end] |= bit
        self.used |= used
        return True

    def _longest_free(self, free: int, start: int, ending: list[int]) -> int:
        """Those into which a reload could go furthest ahead of its use. The `reloads` pass moves it there."""
        best = free & self.roomy
        for slot in range(start, max(start - _LONGEST_LEAD, 0), -1):
            idle = best & ~(self.busy[slot - 1] | ending[slot])
            if not idle:
                break
            best = idle
        return best or free


def _lowest(free: int, wishes: list[int]) -> int:
    """Of those that the first possible wish allows, or -1 if none is free."""
    for wish in wishes:
        if granted := free & wish:
            free = granted
            break
    return (free ^ free - 1).bit_length() - 1 if free else -1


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
