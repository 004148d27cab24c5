"""A function that only this module can call saves only the registers that its callers need.

Callers are compiled first, and note which callee-saved registers hold nothing at any of their calls. A function keeps
the whole convention if its address is taken, or if one of its callers cannot go first.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import TypeVar

from dagisel.mir.model import CALL_SITE, MachineFunction
from dagisel.passes.allocate.liveness import Life, Liveness, ranges_of

Function = TypeVar("Function")


def callers_first(
    callees: dict[Function, list[Function]], is_private: Callable[[Function], bool]
) -> list[tuple[Function, list[Function]]]:
    """Each function with its callers, if it is private and they all come before it. The others keep their order."""
    callers: dict[Function, list[Function]] = {function: [] for function in callees}
    for function, own in callees.items():
        for callee in dict.fromkeys(own):
            if is_private(callee):
                callers[callee].append(function)
    waiting = {function: len(own) for function, own in callers.items()}
    order = [function for function in callees if not waiting[function]]
    for function in order:
        for callee in dict.fromkeys(callees[function]):
            waiting[callee] -= 1
            if not waiting[callee]:
                order.append(callee)
    return [(each, callers[each]) for each in order] + [(each, []) for each in callees if waiting[each] > 0]


def live_across_calls(liveness: Liveness, lives: list[Life]) -> int:
    """A bit for each operand code."""
    calls = [slot for slot, inst in liveness.constrained if inst.op is CALL_SITE]
    registers = 0
    for life in lives:
        ranges = ranges_of(life)
        if any(bisect_left(calls, ranges[at]) < bisect_left(calls, ranges[at + 1]) for at in range(0, len(ranges), 2)):
            registers |= 1 << life.temp.code
    return registers


def unneeded_by(callers: list[MachineFunction]) -> int:
    registers = (1 << 512) - 1 if callers else 0
    for caller in callers:
        registers &= ~caller.needed_across_calls & (-1 if caller.is_entry else caller.unsaved)
    return registers
