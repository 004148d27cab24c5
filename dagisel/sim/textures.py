"""What stands in for a texture unit: each texel is a fixed, scrambled function of all that was asked.

So two codes get the same texel only if they ask the same question, and however they encode it. An operand that is left
out counts as the zero that it stands for, a 16-bit one as its 32-bit value, and each channel is worked out by itself.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, TypeAlias

import numpy as np

from dagisel.sim.lanes import Lanes, splat

# By the field `dim`: the coordinates, and how many of the first have derivatives.
DIMENSIONS: Final = ((1, 1), (2, 2), (3, 3), (3, 2), (2, 1), (3, 2), (3, 2), (4, 2))

# What has been stored, by key and channel: the value and its mark.
Texels: TypeAlias = dict[tuple[int, int], tuple[int, int]]


def scramble(keys: Lanes, *values: Lanes | int) -> Lanes:
    """64-bit keys, in which each bit of each value counts, and so does their order."""
    for value in values:
        keys = (keys ^ value) * 0x9E3779B97F4A7C15 + 1
        keys ^= keys >> 29
    return keys


def first_keys(count: int, *facts: str | int) -> Lanes:
    return np.full(count, zlib.crc32(repr(facts).encode()), np.uint64)


def moderate_floats(keys: Lanes) -> Lanes:
    """Words with 27 scrambled bits. As floats they lie within a half's range, so arithmetic on them stays finite."""
    words = (scramble(keys, 0) >> 32).astype(np.uint32)
    return (words & 0x83FFFFFF) + (123 << 23)


@dataclass
class Lookup:
    """A question to an image, with a 32-bit word for each lane in each operand."""

    kind: str  # load, sample, gather4, get_lod or get_resinfo; stores and atomics reach what a load does
    dim: int
    descriptors: Sequence[int]  # the image's words, and the sampler's
    coordinates: list[Lanes]
    # Any of: o, the offsets; b, the bias; c, the depth to compare; l, the level; cl, its clamp; mip.
    extras: dict[str, Lanes] = field(default_factory=dict)
    gradients: list[Lanes] = field(default_factory=list)
    unnormalized: bool = False

    @property
    def needs_neighbours(self) -> bool:
        return self.kind in ("sample", "gather4", "get_lod") and not self.gradients and "l" not in self.extras

    def keys(self, count: int) -> Lanes:
        extras = {name: self.extras.get(name, splat(0, count)) for name in ("o", "b", "c", "l", "cl", "mip")}
        extras["l"] = extras["l"] * ~(extras["l"].view(np.float32) <= 0)  # no level lies below zero
        extras["b"] = extras["b"] * (extras["b"].view(np.float32) != 0)
        present = [name for name in ("c", "cl") if name in self.extras]
        keys = first_keys(count, self.kind, self.dim, int(self.unnormalized), *present, *self.descriptors)
        gradients = self.gradients
        if self.needs_neighbours:
            quad = np.arange(count) & -4
            gradients = [each[quad + n] for each in self.coordinates[: DIMENSIONS[self.dim][1]] for n in range(4)]
        return scramble(keys, *self.coordinates, *extras.values(), *gradients)


def channel_of(keys: Lanes, channel: int) -> Lanes:
    """What an image holds before any store."""
    return moderate_floats(scramble(keys, channel))


def is_absent(keys: Lanes) -> Lanes:
    """For an instruction that asks, one texel in four is not resident."""
    absent: Lanes = keys >> 40 & 3 == 0
    return absent


def parameters(m0: int, attribute: int, channel: int, count: int) -> Lanes:
    """An attribute's P0, P10, P20 and a zero, in the lanes of each quad. M0 says which quads begin a primitive."""
    lane = np.arange(count)
    primitives = np.cumsum(((m0 >> 15 & 0xFFFE) >> np.arange(count // 4)) & 1).repeat(4)
    keys = first_keys(count, m0, attribute, channel)
    # With these bits fixed, each half is finite as a 16-bit attribute too.
    words = moderate_floats(scramble(keys, (4 * primitives + (lane & 3)).astype(np.uint64))) & 0xFFFFBFFF
    values: Lanes = words * (lane & 3 != 3)
    return values
