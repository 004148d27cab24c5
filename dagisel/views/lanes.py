"""Why an instruction runs for other lanes than the live ones of its block, from what `lanes` and `switches` record."""

from collections.abc import Callable
from typing import Final

from dagisel.isa.inst import Inst
from dagisel.mir.causes import Cause

# By the kind of a cause: a few words for a graph, and a sentence. Each takes the instruction that the cause names.
_MODES: Final = {
    "helpers-feed": ("whole quads, for {}", "runs in whole-quad mode: {} needs its result in the helper lanes too"),
    "helpers-need": ("needs whole quads", "needs its operands in every lane of a quad, so helper lanes compute them"),
    "helpers-steer": (
        "whole quads, on the way to {}",
        "runs in whole-quad mode: it steers the helper lanes, or may pass them a value, on their way to {}",
    ),
    "helpers-stay": ("whole quads, until {}", "runs in whole-quad mode only because {} still needs the helper lanes"),
    "helpers-load": ("whole quads, until {}", "runs in whole-quad mode: a parameter is spread over its quad until {}"),
    "exact": ("live lanes only", "runs for the live lanes alone, since a helper lane must not make this access"),
    "quads": ("strict whole quads, for {}", "runs for every lane of each quad that has one on, as {} needs"),
    "wave": ("whole wave, for {}", "runs for every lane of the wave, as {} needs"),
}
_ADDED: Final = {
    "helpers-start": "It turns on the helper lanes, which starts whole-quad mode: {} needs them.",
    "helpers-end": "It ends whole-quad mode: nothing later needs the helper lanes, and they must not reach {}.",
    "kill": "It is part of turning off the lanes that {} kills, and of ending the wave if none is left.",
    "demote": "It is part of making helpers of the lanes that {} demotes, and of ending the wave if none is live.",
    "switch": "It changes the lanes that are on, for {}.",
    "switch-back": "It turns the block's own lanes on again after {}.",
    "results": "It leaves only the live lanes on, for the code that takes the shader's results.",
    "init-exec": "It is part of setting the lanes that the shader starts with, for {}.",
    "live": "It keeps the mask of live lanes, which {} is the first to need.",
    "no-lanes": "It is part of ending a wave with no live lane. A pixel shader must still send its last export.",
    "past-end": "It jumps over the end of a wave with no live lane, to the code that takes the shader's results.",
}
Namer = Callable[[Inst], str]


def mode_note(cause: Cause | None, name: Namer) -> str:
    if cause is None or cause.inst is None or cause.kind not in _MODES:
        return ""
    return _MODES[cause.kind][0].format(name(cause.inst))


def mode_sentence(cause: Cause | None, name: Namer) -> str:
    if cause is None or cause.inst is None or cause.kind not in _MODES:
        return ""
    return f"It {_MODES[cause.kind][1].format(name(cause.inst))}."


def reason_for_adding(cause: Cause | None, name: Namer) -> str:
    if cause is None or cause.inst is None or cause.kind not in _ADDED:
        return ""
    return _ADDED[cause.kind].format(name(cause.inst))
