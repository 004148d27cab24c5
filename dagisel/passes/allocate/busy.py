"""The registers that are taken, kept by runs of 32 slots, so that a long range is passed a run at a time."""

from typing import Final

_SHIFT: Final = 5


class Busy:
    """Ranges are starts and ends, in turn. Sets of registers are bits."""

    def __init__(self, slots: int) -> None:
        runs = (slots >> _SHIFT) + 1
        self._throughout = [0] * runs  # taken by a range that crosses the run
        self._in_part = [0] * runs  # by one that starts or ends in it
        self._ranges: list[list[tuple[int, int, int]]] = [[] for _ in range(runs)]  # those, each with its registers
        self._changes = [0] * (slots + 1)  # the registers that become busy or free at each slot

    def during(self, ranges: list[int]) -> int:
        taken = 0
        for at in range(0, len(ranges), 2):
            start, end = ranges[at], ranges[at + 1]
            first, last = start >> _SHIFT, end - 1 >> _SHIFT
            for run in range(first, last + 1 if start < end else 0):
                taken |= self._throughout[run]
                if first < run < last:
                    taken |= self._in_part[run]
                    continue
                for since, until, registers in self._ranges[run]:
                    if since < end and start < until:
                        taken |= registers
        return taken

    def add(self, ranges: list[int], registers: int) -> None:
        """None of them may be taken there already."""
        for at in range(0, len(ranges), 2):
            start, end = ranges[at], ranges[at + 1]
            self._changes[start] ^= registers
            self._changes[end] ^= registers
            first, last = start >> _SHIFT, end - 1 >> _SHIFT
            for run in range(first, last + 1 if start < end else 0):
                if first < run < last:
                    self._throughout[run] |= registers
                else:
                    self._in_part[run] |= registers
                    self._ranges[run].append((start, end, registers))

    def by_slot(self) -> list[int]:
        busy, now = [], 0
        for change in self._changes:
            if change:
                now ^= change
            busy.append(now)
        return busy


def without_seams(ranges: list[int]) -> list[int]:
    """A range that starts where the one before ends joins it."""
    joined = ranges[:2]
    for at in range(2, len(ranges), 2):
        if ranges[at] == joined[-1]:
            joined[-1] = ranges[at + 1]
        else:
            joined += ranges[at : at + 2]
    return joined
