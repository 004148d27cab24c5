"""The registers that are taken, as a segment tree over the slots: asking and adding take logarithmic time."""

from itertools import accumulate
from operator import xor


class Busy:
    """Ranges are starts and ends, in turn. Sets of registers are bits."""

    def __init__(self, slots: int) -> None:
        self._leaves = 1 << slots.bit_length()
        self._throughout = [0] * (2 * self._leaves)  # by node of the tree: taken in all of its slots
        self._somewhere = [0] * (2 * self._leaves)  # and in any of them, but for what its ancestors hold
        self._changes = [0] * (slots + 1)  # those that become busy or free at each slot

    def during(self, ranges: list[int]) -> int:
        throughout, somewhere = self._throughout, self._somewhere
        taken = 0
        for at in range(0, len(ranges), 2):
            low, high = ranges[at] + self._leaves, ranges[at + 1] + self._leaves
            if low == high:
                continue
            left, right = low, high - 1
            while left > 1:
                if low < high:
                    if low & 1 and somewhere[low]:
                        taken |= somewhere[low]
                    if high & 1 and somewhere[high - 1]:
                        taken |= somewhere[high - 1]
                    low, high = low + 1 >> 1, high >> 1
                left, right = left >> 1, right >> 1
                if throughout[left]:
                    taken |= throughout[left]
                if left != right and throughout[right]:
                    taken |= throughout[right]
        return taken

    def add(self, ranges: list[int], registers: int) -> None:
        """None of them may be taken there already."""
        for at in range(0, len(ranges), 2):
            self._changes[ranges[at]] ^= registers
            self._changes[ranges[at + 1]] ^= registers
            low, high = ranges[at] + self._leaves, ranges[at + 1] + self._leaves
            while low < high:
                if low & 1:
                    self._cover(low, registers)
                if high & 1:
                    self._cover(high - 1, registers)
                low, high = low + 1 >> 1, high >> 1

    def _cover(self, node: int, registers: int) -> None:
        somewhere = self._somewhere
        self._throughout[node] |= registers
        while node and (more := somewhere[node] | registers) != somewhere[node]:
            somewhere[node] = more
            node >>= 1

    def by_slot(self) -> list[int]:
        return list(accumulate(self._changes, xor))


def without_seams(ranges: list[int]) -> list[int]:
    """A range that starts where the one before ends joins it."""
    joined = ranges[:2]
    for at in range(2, len(ranges), 2):
        if ranges[at] == joined[-1]:
            joined[-1] = ranges[at + 1]
        else:
            joined += ranges[at : at + 2]
    return joined
