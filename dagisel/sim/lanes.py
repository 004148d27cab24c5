"""A value for each lane is a NumPy array, and a lane mask is an int. No such array is ever changed in place."""

from functools import lru_cache
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

Lanes: TypeAlias = NDArray[Any]

WORD: Final = 0xFFFFFFFF
UNSIGNED: Final[dict[int, Any]] = {8: np.uint8, 16: np.uint16, 32: np.uint32, 64: np.uint64}
SIGNED: Final[dict[int, Any]] = {8: np.int8, 16: np.int16, 32: np.int32, 64: np.int64}
FLOAT: Final[dict[int, Any]] = {16: np.float16, 32: np.float32, 64: np.float64}


@lru_cache(maxsize=4096)
def lanes_of(mask: int, count: int) -> Lanes:
    """A lane mask as booleans."""
    return np.unpackbits(np.frombuffer(mask.to_bytes(8, "little"), np.uint8), count=count, bitorder="little").view(bool)


@lru_cache(maxsize=4096)
def numbers_of(mask: int) -> Lanes:
    """The numbers of the lanes in a mask."""
    return np.flatnonzero(lanes_of(mask, 64))


def mask_of(values: Lanes) -> int:
    """The mask of the lanes that are not zero."""
    return int.from_bytes(np.packbits(values, bitorder="little").tobytes(), "little")


def whole_quads(mask: int) -> int:
    """All the lanes of each four that has one in the mask."""
    mask |= mask >> 2
    return ((mask | mask >> 1) & 0x1111111111111111) * 15


@lru_cache(maxsize=4096)
def splat(value: int, count: int, width: int = 32) -> Lanes:
    return np.full(count, value, UNSIGNED[width])


def join(low: Lanes, high: Lanes) -> Lanes:
    """64-bit values from their two words."""
    words = np.empty(2 * len(low), np.uint32)
    words[0::2] = low
    words[1::2] = high
    return words.view(np.uint64)


def pack(low: Lanes, high: Lanes) -> Lanes:
    """Words from the low 16 bits of two integers."""
    packed: Lanes = low.astype(np.uint32) & 0xFFFF | high.astype(np.uint32) << 16
    return packed


def fields_of(words: Lanes, width: int, signed: bool = False) -> Lanes:
    """The `width`-bit fields of each word, lowest first, along a new last axis."""
    fields: Lanes = words.astype(np.int64)[..., None] >> np.arange(0, 32, width) & (1 << width) - 1
    return sign_extend(fields, width) if signed else fields


def sign_extend(value: Any, width: int) -> Any:
    """The low `width` bits of an int or of signed lanes, read as a signed number."""
    sign = 1 << width - 1
    return ((value & 2 * sign - 1) ^ sign) - sign


@lru_cache(maxsize=64)
def garbage(words: int) -> Lanes:
    """What never-set storage holds: no byte is zero, and no part is a valid address or a negligible float."""
    scrambled = np.arange(1, words + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15 >> 24
    return scrambled.astype(np.uint32) & 0xDBFFDBFF | 0x51015101
