"""Two ways to look along all paths: forward to a fixed point, and backward from one instruction."""

import heapq
from collections.abc import Callable
from typing import Final, TypeVar

from dagisel.check.finding import Finding
from dagisel.check.routine import Routine
from dagisel.check.step import Step

Key = TypeVar("Key")

# A finding, and the earlier instruction that causes it. Only the first finding for each cause is kept.
Report = tuple[Step, Finding]


def flow_forward(
    routine: Routine,
    initial: dict[Key, int],
    run: Callable[[list[Step], dict[Key, int]], tuple[dict[Key, int], list[Report]]],
    combine: Callable[[int, int], int],
) -> list[Finding]:
    """`run` takes a copy of the state through a block. A join keeps every key, and combines the values they share."""
    if routine.entry is None:
        return []
    states = {routine.entry.address: initial}
    leaders = {routine.entry.address: routine.entry}
    reports: dict[int, list[Report]] = {}
    queue = [routine.entry.address]
    while queue:
        address = heapq.heappop(queue)
        block = _block_from(leaders[address], routine.entry)
        state, reports[address] = run(block, dict(states[address]))
        for successor in block[-1].successors:
            old = states.get(successor.address)
            new = state
            if old is not None:
                new = old | {key: combine(value, old.get(key, value)) for key, value in state.items()}
            if new != old:
                states[successor.address], leaders[successor.address] = new, successor
                if successor.address not in queue:
                    heapq.heappush(queue, successor.address)
    first: dict[tuple[Step, str], Finding] = {}
    for address in sorted(reports):
        for cause, finding in reports[address]:
            first.setdefault((cause, finding.name), finding)
    return list(first.values())


def _block_from(leader: Step, entry: Step) -> list[Step]:
    block = [leader]
    while len(block[-1].successors) == 1 and not block[-1].runs_on:
        following = block[-1].successors[0]
        if len(following.predecessors) > 1 or following is entry:
            break
        block.append(following)
    return block


FOUND: Final = -1
CLEARED: Final = -2


def look_back(step: Step, state: int, visit: Callable[[Step, int], int]) -> Step | None:
    """The nearest earlier instruction for which `visit` gives FOUND. CLEARED ends a path; anything else carries on."""
    waiting = [(earlier, state) for earlier in step.predecessors]
    seen = set(waiting)
    for earlier, state in waiting:
        state = visit(earlier, state)
        if state == FOUND:
            return earlier
        if state != CLEARED:
            for before in earlier.predecessors:
                if (before, state) not in seen:
                    seen.add((before, state))
                    waiting.append((before, state))
    return None
