"""Runs code in the simulator, and holds each byte that it leaves against what the interpreter allows there."""

from typing import NamedTuple

import numpy as np

from dagisel.ir import types
from dagisel.sim.dispatch import Dispatch
from dagisel.sim.scheduler import Scheduler
from interpret.values import POISON, RACE, UNDEF, UNKNOWN, Open, Span, openness

EXACT = ""


class Outcome(NamedTuple):
    """A buffer after a run."""

    data: bytes
    never_set: bytes  # not zero where the code stored a register that it had not written

    def scalar(self, piece, offset):
        """The bits of the scalar that has `piece` at this offset."""
        return int.from_bytes(self.data[offset - piece.index :][: piece.type.store_size], "little")


def launched(case, code, max_steps):
    """The dispatch after its run. Unlike `run_case` it lets never-set values be stored, as is right for poison."""
    dispatch = Dispatch(case, code, withhold=True)
    for region in dispatch.buffers.values():
        region.refuses_marks = False
    scheduler = Scheduler(dispatch.program, max_steps)
    with np.errstate(all="ignore"):
        for waves in dispatch.workgroups():
            scheduler.run_workgroup(waves)
    return dispatch


def simulate(case, code, max_steps):
    return outcomes_of(launched(case, code, max_steps))


def outcomes_of(dispatch):
    """By the buffer's name."""
    return {
        name: Outcome(region.data[: region.size].tobytes(), region.marks[: region.size].tobytes())
        for name, region in dispatch.buffers.items()
    }


def _allows(cell, outcome, offset):
    if isinstance(cell, int):
        return EXACT if outcome.data[offset] == cell and not outcome.never_set[offset] else None
    if isinstance(cell.value, Open) and cell.value != UNKNOWN:
        return cell.value.reason
    if isinstance(cell.value, int):  # its padding is open
        return UNDEF.reason if outcome.scalar(cell, offset) & cell.type.mask == cell.value else None
    if isinstance(cell.value, Span) and cell.type.kind == types.FLOAT:
        is_within = cell.value.allows(outcome.scalar(cell, offset), cell.type)
        return cell.value.reason if is_within and not outcome.never_set[offset] else None
    return openness(cell.value).reason


def allowance(group, name, outcome, offset):
    """EXACT, the reason why the IR leaves this byte open or unknown, or None if the byte is wrong."""
    memory = group.buffers[name]
    if group.has_strays and offset not in memory.stores:
        return POISON.reason
    cells = memory.candidates(offset)
    found = [reason for cell in cells if (reason := _allows(cell, outcome, offset)) is not None]
    if not found:
        return None
    reason = min(found, key=lambda reason: reason == UNKNOWN.reason)
    return RACE.reason if reason == EXACT and cells.count(cells[0]) < len(cells) else reason


def wrong_bytes(group, outcomes):
    """(buffer's name, offset) of each byte that the IR does not allow."""
    for name, outcome in outcomes.items():
        memory = group.buffers[name]
        changed = np.frombuffer(outcome.data, np.uint8) != np.frombuffer(memory.contents, np.uint8)
        for offset in sorted({*memory.stores, *np.flatnonzero(changed).tolist()}):
            if allowance(group, name, outcome, offset) is None:
                yield name, offset
