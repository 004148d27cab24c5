"""Forward analysis over the edges that the wave takes."""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import TypeVar

from dagisel.isa.inst import Inst, Label
from dagisel.isa.table import BRANCH, CONDITIONAL, ENDS

State = TypeVar("State")


def falls_through(label: Label) -> bool:
    effects = label.insts[-1].op.effects if label.insts else 0
    return not effects & ENDS and (not effects & BRANCH or effects & CONDITIONAL != 0)


def rewrite_forward(
    labels: list[Label],
    entry: State,
    transfer: Callable[[list[Inst], State], tuple[list[Inst], State]],
    join: Callable[[State, State], State],
) -> None:
    """Replaces each label's code with what `transfer` makes of it, once the states at the labels have settled."""
    position = {label: at for at, label in enumerate(labels)}
    states = {0: entry}
    results: dict[int, list[Inst]] = {}
    pending = [0]
    while pending:
        at = heappop(pending)
        label = labels[at]
        results[at], state = transfer(label.insts, states[at])
        successors = [position[inst.target] for inst in label.insts[-2:] if inst.target is not None]
        for successor in successors + ([at + 1] if falls_through(label) and at + 1 < len(labels) else []):
            joined = join(states[successor], state) if successor in states else state
            if successor not in states or joined != states[successor]:
                states[successor] = joined
                if successor not in pending:
                    heappush(pending, successor)
    for at, insts in results.items():
        labels[at].insts = insts
