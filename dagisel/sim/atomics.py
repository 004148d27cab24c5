"""Atomic read-modify-write operations, one lane after another from the lowest."""

from collections.abc import Callable
from functools import partial
from typing import Final, TypeAlias

import numpy as np

from dagisel.sim import floats
from dagisel.sim.float_ops import pick_number
from dagisel.sim.lanes import FLOAT, UNSIGNED, WORD, Lanes, sign_extend
from dagisel.sim.memory import Part

# From the value in memory, the data, and a second datum where there is one, to the new value. All are bit patterns.
Update: TypeAlias = Callable[[int, int, int], int]

_INTEGER: Final[dict[str, Update]] = {
    "swap": lambda old, x, _: x,
    "cmpswap": lambda old, x, expected: x if old == expected else old,
    "add": lambda old, x, _: old + x,
    "sub": lambda old, x, _: old - x,
    "rsub": lambda old, x, _: x - old,
    "inc": lambda old, limit, _: 0 if old >= limit else old + 1,
    "dec": lambda old, limit, _: limit if old == 0 or old > limit else old - 1,
    "min": lambda old, x, _: min(old, x),
    "max": lambda old, x, _: max(old, x),
    "and": lambda old, x, _: old & x,
    "or": lambda old, x, _: old | x,
    "xor": lambda old, x, _: old ^ x,
    "mskor": lambda old, mask, x: old & ~mask | x,
    "wrap": lambda old, x, y: old - x if old >= x else old + y,
    "cond_sub": lambda old, x, _: old - x if old >= x else old,
    "sub_clamp": lambda old, x, _: max(old - x, 0),
    # The low word is a ticket: only its holder adds to the high word, and passes the turn on.
    "ordered_add": lambda old, x, _: (old >> 32) + (x >> 32) << 32 | old + 1 & WORD if not (old ^ x) & WORD else old,
    # Each word is replaced if the top bit of its datum is set.
    "condxchg32": lambda old, x, _: sum((x & WORD >> 1 << n if x >> n + 31 & 1 else old & WORD << n) for n in (0, 32)),
}
_SYNONYMS: Final = {"storexchg": "swap", "cmpstore": "cmpswap", "csub": "sub_clamp"}
_FLOAT: Final[dict[str, Callable[[Lanes, Lanes, Lanes], Lanes]]] = {
    "add": lambda old, x, _: old + x,
    "pk_add": lambda old, x, _: old + x,
    "min": lambda old, x, _: pick_number(old, x, False),
    "max": lambda old, x, _: pick_number(old, x, True),
    "cmpswap": lambda old, x, expected: np.where(old == expected, x, old),
}


def update_of(name: str) -> tuple[Update, int]:
    """What an atomic instruction does, and to how many bytes."""
    *words, type = (word for word in name.split("_")[1:] if word not in ("atomic", "rtn", "2addr", "stride64"))
    operation = "_".join(words)
    operation = _SYNONYMS.get(operation, operation)
    size = 8 if type.endswith("64") else 4
    if "f" in type:
        return partial(_update_floats, _FLOAT[operation], type, size), size
    update = _INTEGER[operation]
    if type[0] == "i":
        return lambda old, x, _: update(sign_extend(old, 8 * size), sign_extend(x, 8 * size), 0), size
    return update, size


def _update_floats(function: Callable[..., Lanes], type: str, size: int, *patterns: int) -> int:
    values = np.array(patterns, UNSIGNED[8 * size])[:, None]
    if type == "bf16":
        result = floats.to_bfloat(function(*floats.wide(floats.from_bfloat(values.view(np.uint16)))))
    else:
        result = function(*values.view(FLOAT[int(type[1:])]))
    return int.from_bytes(result.tobytes(), "little")


def modify(
    parts: list[Part], update: Update, size: int, data: Lanes, data_marks: Lanes | None
) -> tuple[Lanes, Lanes | None]:
    """The old values and their marks, a row for each dword. `data` has a row for each lane, of one or two data."""
    count, mask = len(data), (1 << 8 * size) - 1
    operands = data.view(UNSIGNED[8 * size]).tolist()
    others = operands if data_marks is None else (data ^ data_marks).view(UNSIGNED[8 * size]).tolist()
    olds, old_marks = [0] * count, [0] * count
    for region, lanes, offsets in parts:
        memory, marks = region.data.data, region.marks.data
        for lane, offset in zip(lanes.tolist(), offsets.tolist(), strict=True):
            place = slice(offset, offset + size)
            old = olds[lane] = int.from_bytes(memory[place], "little")
            mark = old_marks[lane] = int.from_bytes(marks[place], "little")
            new = update(old, operands[lane][0], operands[lane][-1]) & mask
            if mark or operands[lane] != others[lane]:
                mark = new ^ update(old ^ mark, others[lane][0], others[lane][-1]) & mask
                # A loop on a byte at the very end of a buffer writes the rest of its word back.
                if region.refuses_marks and mark & (1 << 8 * min(size, region.size - offset)) - 1:
                    raise region.never_set(offset, lane)
                marks[place] = mark.to_bytes(size, "little")
                region.marked = True
            memory[place] = new.to_bytes(size, "little")
    values, value_marks = (
        np.array(x, UNSIGNED[8 * size]).view(np.uint32).reshape(count, -1).T for x in (olds, old_marks)
    )
    return values, value_marks if any(old_marks) else None
