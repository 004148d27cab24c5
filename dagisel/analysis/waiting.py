"""The blocks where lanes may be waiting as the wave goes through a function, a bit for each place in the layout.

The divergence analysis follows these sets to find what they make divergent, and the `exec` pass to write the masks.
"""


def first_waiting(waiting: int) -> int:
    return (waiting ^ waiting - 1).bit_length() - 1 if waiting else -1


def is_direct(waiting: int, block: int, target: int) -> bool:
    """Whether the wave can jump from `block` to `target` without passing lanes that wait."""
    return target <= block or not waiting or target <= first_waiting(waiting)


def route(sets: list[int], block: int, targets: list[int], diverges: bool) -> list[int]:
    """Passes a block's set on along every edge that the wave may take. Returns the targets that it parks lanes for."""
    parked = []
    waiting = sets[block] & ~(1 << block)
    if waiting != sets[block]:
        _resume(sets, waiting)
    if diverges:
        near, far = sorted(targets)
        parked.append(far)
        waiting |= 1 << far
        targets = [near]
        if is_direct(waiting, block, near):
            _resume(sets, waiting)
    for target in targets:
        if not is_direct(waiting, block, target):
            parked.append(target)
            _resume(sets, waiting | 1 << target)
        elif target > block:
            sets[target] |= waiting
    return parked


def _resume(sets: list[int], waiting: int) -> None:
    """With no lane on, the wave goes to the first block where some may wait."""
    if waiting:
        sets[first_waiting(waiting)] |= waiting
