"""The blocks where lanes may be waiting as the wave goes through a function.

The divergence analysis follows these sets to find what they make divergent, and the `exec` pass to write the masks.
"""

from bisect import bisect_left

Waiting = tuple[int, ...]  # places in the layout, in order. With no lane on, the wave goes to the first.


def adding(waiting: Waiting, block: int) -> Waiting:
    at = bisect_left(waiting, block)
    return waiting if at < len(waiting) and waiting[at] == block else waiting[:at] + (block,) + waiting[at:]


def union(one: Waiting, other: Waiting) -> Waiting:
    return tuple(sorted({*one, *other})) if one and other and one != other else one or other


def after_entering(waiting: Waiting, block: int) -> Waiting:
    """A block starts by turning on the lanes that wait for it."""
    return waiting[1:] if waiting and waiting[0] == block else waiting


def is_direct(waiting: Waiting, block: int, target: int) -> bool:
    """Whether the wave can jump from `block` to `target` without passing lanes that wait."""
    return target <= block or not waiting or target <= waiting[0]


def route(sets: list[Waiting], block: int, targets: list[int], diverges: bool) -> list[int]:
    """Passes a block's set on along every edge that the wave may take. Returns the targets that it parks lanes for."""
    parked = []
    waiting = after_entering(sets[block], block)
    if len(waiting) != len(sets[block]):
        _resume(sets, waiting)
    if diverges:
        near, far = sorted(targets)
        parked.append(far)
        waiting = adding(waiting, far)
        targets = [near]
        if is_direct(waiting, block, near):
            _resume(sets, waiting)
    for target in targets:
        if not is_direct(waiting, block, target):
            parked.append(target)
            _resume(sets, adding(waiting, target))
        elif target > block and waiting:
            sets[target] = union(sets[target], waiting)
    return parked


def _resume(sets: list[Waiting], waiting: Waiting) -> None:
    if waiting:
        sets[waiting[0]] = union(sets[waiting[0]], waiting)
