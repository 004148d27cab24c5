"""What a list of LLVM's features, such as "+cumode,-vopd", changes on a chip. targets/features.txt has each one."""

import re
from functools import cache, lru_cache
from typing import Final

from dagisel.ir.model import Unsupported
from dagisel.isa.table import InstructionSet, Opcode, instruction_set
from dagisel.tables import read_text
from dagisel.target.chips import Chip

_PLAIN: Final = ("wavefrontsize32", "wavefrontsize64", "cumode")  # these need no look at the table
_WITH_DETAIL: Final = ("pass", "workaround", "rows")


@cache
def known_features() -> dict[str, tuple[str, str]]:
    """The kind of each, and its third column."""
    known = {}
    for line in read_text("targets/features.txt").splitlines():
        if line and line[0] != "#":
            kind, *names = line.split()
            detail = names.pop() if kind in _WITH_DETAIL else ""
            known.update(dict.fromkeys(names, (kind, detail)))
    return known


class _Restricted(InstructionSet):
    """The instructions that are left are the chip's own objects, as the emitter compares them."""

    def __init__(self, chip: Chip, removed: str) -> None:
        super().__init__(chip)
        self.removed = re.compile(removed)

    def _parse(self, name: str) -> Opcode | None:
        return None if self.removed.fullmatch(name) else instruction_set(self.chip).get(name)


class Features:
    """`named` is the IR's list and `asked` the options', which wins."""

    def __init__(self, chip: Chip, named: str, asked: str) -> None:
        self.switches = {word[1:]: word[0] == "+" for word in f"{named},{asked}".split(",") if word}
        self.words: list[str] = []  # those that change the code, other than the plain ones
        self.disabled: list[str] = []  # passes
        own, removed = set(chip.features), []
        for name, on in self.switches.items():
            if name in _PLAIN:
                continue
            kind, detail = known_features().get(name, ("free", ""))  # the IR may be a newer LLVM's
            if kind.startswith("needed"):
                kind = "needed" if kind[6:] in ("", str(chip.generation)) else "absent"
            if kind == "needed" and not on:
                raise Unsupported(f"the feature {name} cannot be turned off: code for {chip.name} relies on it")
            if on and f"+{name}" in asked.split(","):
                if kind == "absent" or kind == "rows" and not _has_any(chip, detail):
                    raise Unsupported(f"the feature {name} is not supported on {chip.name}")
            if kind == "workaround":
                own = own | {detail} if on else own - {detail}
            elif kind == "rows" and not on:
                removed.append(detail)
                own.discard(name.replace("-", "_"))  # if chips.txt has it too
            elif kind == "pass" and not on:
                self.disabled.append(detail)
            elif kind != "switch":
                continue
            self.words.append("-+"[on] + name)
        self.own = frozenset(own)  # in the words of chips.txt
        self.isa = _Restricted(chip, "|".join(removed)) if removed else instruction_set(chip)


def _has_any(chip: Chip, pattern: str) -> bool:
    return any(re.fullmatch(pattern, opcode.name) for opcode in instruction_set(chip).all())


@lru_cache(maxsize=64)
def features_of(chip: Chip, named: str, asked: str) -> Features:
    return Features(chip, named, asked)


def check_features(mattr: str) -> None:
    for word in filter(None, mattr.split(",")):
        if word[0] not in "+-":
            raise Unsupported(f"a feature in -mattr starts with + or -: try +{word}")
        if word[1:] not in _PLAIN and word[1:] not in known_features():
            from difflib import get_close_matches

            near = get_close_matches(word[1:], known_features(), 2)
            raise Unsupported(f"no feature is named {word[1:]}; try {' or '.join(near) or '-mattr=help'}")
