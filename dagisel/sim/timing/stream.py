"""Turns the instructions that a wave executed into events, settling once all that does not depend on time.

Hints and s_wait_alu become waits of the instructions that they guard. Branches, instruction fetch, VGPR banks and
clauses depend only on what came before in the same wave.

    v_add_f32 v1, v0, v0                 v_add_f32, which sets the first of the hint clocks
    s_delay_alu instid0(VALU_DEP_1)  ->
    v_mul_f32 v2, v1, v1                 v_mul_f32, which waits for that clock
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Final

from dagisel.isa.table import BRANCH, CALL, ENDS, WAIT
from dagisel.sim.step import Step
from dagisel.sim.timing.accesses import Access, is_access
from dagisel.sim.timing.costs import FIRST_FREE_CLOCK, HINT, MEMORY, SCALAR, SEQUENCER, VECTOR, Cost
from dagisel.target.chips import Chip

# s_delay_alu can name one of the last four VALU instructions, of the last three transcendentals, or the last SALU one.
_DEPTH: Final = 4
_VALU_HINTS: Final = FIRST_FREE_CLOCK
_TRANS_HINTS: Final = _VALU_HINTS + _DEPTH
_SALU_HINT: Final = _TRANS_HINTS + _DEPTH
CLOCKS: Final = _SALU_HINT + 1
_FIRST_TRANS_ID, _FMA_ACCUMULATE_ID = 5, 8

_TAKEN_BRANCH: Final = {11: 27, 12: 9}  # by generation
_UNTAKEN_BRANCH: Final = 3
_SEQUENCER_GAP: Final = 3  # from an instruction for some unit to a wait or a clause

_CODE_LINE_BITS: Final = 7
# The cycles that a line of code takes to fetch, by how many others were run since it last was: 4 KB and 8 KB are steps.
_NEAR_LINES, _FAR_LINES = 32, 63
_NEAR_FETCH, _MIDDLE_FETCH, _FAR_FETCH = 13, 17, 28

_BANKS: Final = 4
_TWO_IN_A_BANK: Final = {11: 1, 12: 0}  # the cycles that two of three sources cost, by generation
_BANK_RECOVERY: Final = 5  # cycles from one instruction with three sources in a bank to the next
_NO_ACCESS: Final = Access(0, 0)


class Event:
    __slots__ = ("access", "busy", "cost", "fetch", "gap", "hint_clock", "in_clause", "spent", "waits")

    def __init__(self, cost: Cost, gap: int, waits: tuple[int, ...]) -> None:
        self.cost = cost
        self.gap = gap  # the fewest cycles since the wave's last event
        self.waits = waits
        self.busy = cost.busy  # with bank conflicts
        self.hint_clock = _SALU_HINT
        self.fetch = 0  # cycles to fetch its line, if it is the first there
        self.access = _NO_ACCESS
        self.in_clause = False  # follows another of its clause, so no wave can come between
        self.spent = 0  # cycles that waves have waited to issue it, and for its operands


class Lowering:
    """For the waves of one launch. `has_barriers` is false in a workgroup of one wave, which skips them."""

    def __init__(self, chip: Chip, wave_size: int, has_barriers: bool) -> None:
        self._chip = chip
        self._wave_size = wave_size
        self._has_barriers = has_barriers
        self._costs: dict[Step, Cost] = {}

    def events(self, trace: list[Step], accesses: Iterable[Access]) -> list[Event]:
        for step in set(trace).difference(self._costs):
            cost = self._costs[step] = Cost(step, self._chip, self._wave_size)
            if not self._has_barriers:
                cost.signals_barrier = cost.awaits_barrier = False
        events = _sequence([self._costs[step] for step in trace], _TAKEN_BRANCH[self._chip.generation])
        accessing = (event for event in events if event.cost.kind != VECTOR and is_access(event.cost.step.inst))
        for event, access in zip(accessing, accesses, strict=True):
            event.access = access
        _add_fetches(events)
        _add_bank_conflicts(events, _TWO_IN_A_BANK[self._chip.generation])
        return events


def _sequence(costs: list[Cost], taken_branch: int) -> list[Event]:
    events: list[Event] = []
    guards: defaultdict[int, list[int]] = defaultdict(list)  # hint ids, by the position that they guard
    waits: tuple[int, ...] = ()
    vectors = transcendentals = clause_start = clause_end = 0
    gap, after_sequencer = 1, True
    for position, cost in enumerate(costs):
        kind, step = cost.kind, cost.step
        if position in guards:
            waits += tuple([_hint_clock(id, vectors, transcendentals) for id in guards.pop(position)])
        if kind == HINT:
            waits += cost.waits
            for id, distance in cost.holds:
                if id and id != _FMA_ACCUMULATE_ID:
                    guards[position + 1 + distance].append(id)
            if after_sequencer and gap == 1:  # a hint is free only behind an instruction for some unit
                gap = 2
            continue
        event = Event(cost, gap, cost.waits + waits)
        events.append(event)
        waits, gap = (), 1 + cost.pause
        if kind == VECTOR:
            if cost.trans:
                event.hint_clock, transcendentals = _TRANS_HINTS + transcendentals % _DEPTH, transcendentals + 1
            else:
                event.hint_clock, vectors = _VALU_HINTS + vectors % _DEPTH, vectors + 1
        elif kind in (MEMORY, SCALAR):
            event.in_clause = clause_start < position <= clause_end
        elif step.inst.op.effects & (BRANCH | CALL | ENDS):
            goes_on = position + 1 < len(costs) and costs[position + 1].step.address == step.end
            gap = _UNTAKEN_BRANCH if goes_on and not _always_jumps(step) else taken_branch
        else:
            if not after_sequencer and (step.inst.op.effects & WAIT or step.inst.op.name == "s_clause"):
                event.gap = max(event.gap, _SEQUENCER_GAP)
            if step.inst.op.name == "s_clause":
                clause_start, clause_end = position + 1, position + 1 + (step.inst.fields["simm16"] & 63)
        after_sequencer = kind == SEQUENCER
    return events


def _always_jumps(step: Step) -> bool:
    return not step.inst.op.name.startswith("s_cbranch")


def _hint_clock(id: int, vectors: int, transcendentals: int) -> int:
    if id < _FIRST_TRANS_ID:
        return _VALU_HINTS + (vectors - id) % _DEPTH
    if id < _FMA_ACCUMULATE_ID:
        return _TRANS_HINTS + (transcendentals - 1 - id + _FIRST_TRANS_ID) % _DEPTH
    return _SALU_HINT


def _add_fetches(events: list[Event]) -> None:
    """Earlier waves ran the same code, so a line that is new to this one is as far away as the code is long."""
    lines = [event.cost.step.address >> _CODE_LINE_BITS for event in events]
    footprint = len(set(lines))
    recent: list[int] = []
    for event, line in zip(events, lines, strict=True):
        if recent and line == recent[0]:
            continue
        distance = footprint
        if line in recent:
            distance = recent.index(line)
            del recent[distance]
        recent.insert(0, line)
        del recent[_FAR_LINES:]
        event.fetch = _NEAR_FETCH if distance < _NEAR_LINES else _MIDDLE_FETCH if distance < _FAR_LINES else _FAR_FETCH


def _add_bank_conflicts(events: list[Event], pair_cost: int) -> None:
    """A bank gives one register a cycle. The last instruction's sources are cached, and its result is forwarded."""
    last: Step | None = None
    since_conflict = _BANK_RECOVERY
    owed = 0  # in quarters of a cycle
    for event in events:
        cost = event.cost
        if cost.kind != VECTOR:
            since_conflict += 1
            continue
        step = cost.step
        if cost.banked:
            fresh = cost.banked.difference(last.v_reads, last.v_writes) if last else cost.banked
            crowd = _most_in_a_bank(fresh)
            if step.inst.partner:
                owed += max(len(fresh) - _BANKS, 0) + _BANKS * (crowd > 2)
                event.busy, owed = event.busy + owed // _BANKS, owed % _BANKS
            elif crowd > 2:
                event.busy, since_conflict = max(event.busy + 1, _BANK_RECOVERY - since_conflict), -1
            elif crowd == 2:
                event.busy += pair_cost
        since_conflict += 1
        last = step


@lru_cache(maxsize=4096)
def _most_in_a_bank(registers: frozenset[int]) -> int:
    banks = [register % _BANKS for register in registers]
    return max(map(banks.count, banks), default=0)
