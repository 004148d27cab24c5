"""Which chip and triple a module is compiled for."""

from dagisel.ir.model import Module, Unsupported
from dagisel.options import Options
from dagisel.target.chips import CHIPS, Chip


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
    for suffix in options.mcpu.split(":")[1:]:
        if suffix not in ("xnack-", "sramecc-"):
            raise Unsupported(f"{name} cannot have the suffix :{suffix}")
    others = [other for other in named if other != name]
    if others and not options.retarget:
        raise Unsupported(f"-mcpu={name} contradicts the IR, whose target-cpu is {others[0]}")
    return chip


def choose_code_object_version(module: Module, options: Options) -> int:
    named, asked = module.code_object_version, options.code_object_version
    if asked not in (0, 4, 5, 6):
        raise Unsupported(f"the code object version {asked} cannot be written: choose 4, 5 or 6")
    if named and asked and named != asked:
        raise Unsupported(f"the code object version {asked} contradicts the IR, which names {named}")
    return named or asked or 6


def choose_triple(module: Module, options: Options) -> str:
    triple = options.mtriple or module.triple or "amdgcn-amd-amdhsa"
    for named in (triple, module.triple or triple):
        if not named.startswith("amdgcn"):
            raise Unsupported(f"the target {named} is not supported: dagisel compiles for amdgcn")
    return triple
