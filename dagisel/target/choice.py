"""Which chip and triple a module is compiled for."""

from dagisel.ir.model import Module, Unsupported
from dagisel.options import Options
from dagisel.target.chips import CHIPS, Chip
from dagisel.target.subtarget import SWITCHABLE_FEATURES


def chip_named(name: str) -> Chip:
    if name not in CHIPS:
        from difflib import get_close_matches

        near = get_close_matches(name, CHIPS, 3, 0.5) or list(CHIPS)
        raise Unsupported(f"the chip {name} is not supported; the nearest are {', '.join(near)}")
    return CHIPS[name]


def choose_chip(module: Module, options: Options) -> Chip:
    named = sorted({name for function in module.functions if (name := function.attributes.get("target-cpu"))})
    name = options.mcpu.partition(":")[0] or (named[0] if len(named) == 1 else "")
    if not name:
        raise Unsupported(
            f"the IR names {'several chips' if named else 'no chip'}: choose one with -mcpu, such as -mcpu=gfx1100"
        )
    chip = chip_named(name)
    others = [other for other in named if other != name]
    if others and not options.retarget:
        raise Unsupported(f"-mcpu={name} contradicts the IR, whose target-cpu is {others[0]}")
    return chip


def check_features(mattr: str) -> None:
    """LLVM has hundreds that change nothing here, so only a word that cannot be one, or a misspelling, is refused."""
    for word in filter(None, mattr.split(",")):
        if word[0] not in "+-":
            raise Unsupported(f"a feature in -mattr starts with + or -: try +{word}")
        if word[1:] not in SWITCHABLE_FEATURES:
            from difflib import get_close_matches

            for near in get_close_matches(word[1:], SWITCHABLE_FEATURES, 1, 0.85):
                raise Unsupported(f"no feature is named {word[1:]}; try {near}")


def choose_triple(module: Module, options: Options) -> str:
    triple = options.mtriple or module.triple or "amdgcn-amd-amdhsa"
    for named in (triple, module.triple or triple):
        if not named.startswith("amdgcn"):
            raise Unsupported(f"the target {named} is not supported: dagisel compiles for amdgcn")
    return triple
