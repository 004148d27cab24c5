"""The kinds of random program. Each has `device_ir()`, and `mismatches(code)`, which runs a code object."""

from fuzz import csmith, generate, loop_nests, poison
from fuzz.pixel.shader import RandomShader
from fuzz.trial import options_for

_GENERATORS = {
    "kernel": lambda seed, _: generate.generate(seed),
    "poison": poison.generate,
    "csmith": csmith.generate,
    "loops": loop_nests.generate,
    "pixel": RandomShader,
    "compute": lambda seed, options: RandomShader(seed, options, is_pixel=False),
}
# Eleven shares no factor with the periods of the options, so each kind meets them all.
_MIXTURES = {"ir": ["kernel"] * 8 + ["poison"] * 3, "c": ["csmith", "loops"] * 5 + ["csmith"]}
KINDS = [*_MIXTURES, *_GENERATORS]


def program_for(kind, seed):
    mixture = _MIXTURES.get(kind, [kind])
    return _GENERATORS[mixture[seed % len(mixture)]](seed, options_for(seed))
