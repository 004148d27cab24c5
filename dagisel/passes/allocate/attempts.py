"""Tries colourings in turn, until one fits the occupancy that the peak of live values allows."""

from typing import Final

from dagisel.isa.inst import SCALAR
from dagisel.passes.allocate.coalesce import Coalescer
from dagisel.passes.allocate.colour import CROWDED_FIRST, LARGEST_FIRST, LATEST_FIRST, WIDEST_FIRST, Colouring, Wishes
from dagisel.passes.allocate.partners import Partners
from dagisel.passes.resources import waves_for_lds

Tries = tuple[tuple[int, int], ...]  # an order of colouring, and the widest web whose wishes count

_ANY: Final = 16
_SCALAR_TRIES: Final = ((WIDEST_FIRST, _ANY), (CROWDED_FIRST, 1), (LARGEST_FIRST, 1))
EVERY_ORDER: Final = ((CROWDED_FIRST, 1), (LATEST_FIRST, 1), (LARGEST_FIRST, 1), (CROWDED_FIRST, 0))
FIRST_TRIES: Final = ((CROWDED_FIRST, _ANY), *EVERY_ORDER)
_ROOM_TO_PAIR: Final = 8
_NEAR_GOAL: Final = 20  # with more VGPRs to spare than this, or
_FEW: Final = 96  # with no more than this in all, the quickest order most often fits
_WISHES_COST: Final = 4


def best_colouring(coalescer: Coalescer, allowed: int, peak: int, tries: Tries) -> Colouring | None:
    """The temps are left with its registers, of which some may be past the last that is allowed."""
    liveness = coalescer.liveness
    subtarget = liveness.machine.subtarget
    limit = goal = allowed.bit_length()
    partners = None
    if liveness.bank == SCALAR:
        tries = _SCALAR_TRIES
    else:
        chip, wave_size = subtarget.chip, subtarget.wave_size
        waves = min(chip.waves_for_vgprs(peak, wave_size), waves_for_lds(liveness.machine))
        goal = min(limit, chip.vgprs_for_waves(waves, wave_size))
        if wave_size == 32 and subtarget.enabled("pair"):
            partners = Partners(liveness, peak + _ROOM_TO_PAIR <= goal)
        if peak + _NEAR_GOAL <= goal or goal <= _FEW < limit:
            tries = ((WIDEST_FIRST, _ANY), *tries)
    best: Colouring | None = None
    for order, widest in tries:
        if not widest and best is not None and not 0 < best.count - limit <= _WISHES_COST:
            break  # pairs are worth more than a wave, but not a spill
        colouring = Colouring(coalescer, allowed, order, Wishes(partners, (1 << goal) - 1, widest))
        if colouring.run():
            if colouring.count <= goal:
                return colouring
            if best is None or colouring.count < best.count:
                best = colouring
        colouring.clear()
    if best is not None:
        best.restore()
    return best
