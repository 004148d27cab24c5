"""The patterns of `check_isel`: what they match, and whether one could match anything at all.

A pattern that must be absent passes whenever it is misspelt, so each is first held against the instruction table.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Final

from dagisel.isa import syntax
from dagisel.isa.counters import FIELDS
from dagisel.isa.table import ATOMIC, LOAD, STORE, Opcode, instruction_set
from dagisel.target.chips import CHIPS

_PLAIN_WORDS: Final = (
    "off offset0 offset1 offen idxen tfe glc slc dlc th scope format clamp neg_lo neg_hi abs op_sel_hi byte_sel "
    "index_key quad_perm dpp8 row_mask bank_mask bound_ctrl fi lit hwreg sendmsg ttmp gotpcrel32 rel32 LBB Lpc "
    "dmask dim SQ_RSRC_IMG_1D_ARRAY SQ_RSRC_IMG_2D_ARRAY SQ_RSRC_IMG_2D_MSAA_ARRAY SQ_RSRC_IMG_3D SQ_RSRC_IMG_CUBE "
    "unorm r128 a16 d16 lwe mrtz pos prim dual_src_blend done row_en attr wait_exp wait_vdst wait_va_vdst wait_vm_vsrc"
)
_AFTER_MNEMONIC: Final = re.compile(r"(?= |\\s)|(?<=\.[*+])|$")
_DEEPEST_GROUP: Final = 4


def _spellings(instruction: str) -> list[str]:
    halves = instruction.replace("v_dual_", "v_").split(" :: ")
    return [instruction, *(re.sub(r"_e(?:32|64)\b", "", half) for half in halves)]


def matches(pattern: str, instruction: str) -> bool:
    return any(re.match(rf"(?:{pattern})(?!\w)", spelling) for spelling in _spellings(instruction))


def matches_operand(pattern: str, instruction: str) -> bool:
    operands = [half.partition(" ")[2] for half in instruction.split(" :: ")]
    return any(re.search(rf"(?<!\w)(?:{pattern})(?!\w)", text) for text in operands)


@cache
def _mnemonics() -> list[str]:
    """Of every chip, since a test may well say that one chip lacks another's instruction."""
    names = {op.mnemonic for chip in CHIPS.values() for op in instruction_set(chip).all()}
    suffixes = ("_e32", "_e64", "_dpp", "_e64_dpp")
    return sorted(names) + [name + suffix for name in sorted(names) if name.startswith("v_") for suffix in suffixes]


@cache
def _operand_words() -> str:
    kinds = [Opcode("access", "PSEUDO", "-", "-", effects, "0") for effects in (LOAD, STORE, ATOMIC)]
    words = [_PLAIN_WORDS, *syntax.SPECIAL_REGISTERS.values(), *syntax.SCOPES, *syntax.OUTPUT_MODIFIERS]
    words += [*syntax.MESSAGES.values(), *syntax.DPP_MIRRORS.values(), *(row[0] for row in syntax.DPP_ROWS)]
    words += [syntax.hint_name(op, th, scope) for op in kinds for th in range(8) for scope in (0, syntax.SCOPE_SYS)]
    words += [f"HW_REG_{name}" for names in syntax.HARDWARE_REGISTERS.values() for name in names.values()]
    words += [word for name, (_, _, values) in syntax.DELAY_FIELDS.items() for word in (name, *values)]
    return " ".join(words + [f"depctr_{name}" for fields in FIELDS.values() for name in fields])


def _heads(pattern: str) -> Iterator[tuple[re.Pattern[str], str]]:
    """Each way to cut a pattern into what matches the mnemonic and what follows, the shortest first."""
    for cut in _AFTER_MNEMONIC.finditer(pattern):
        for groups in range(_DEEPEST_GROUP):
            with suppress(re.error):
                yield re.compile(rf"(?:{pattern[: cut.start()]}{')' * groups})(?!\w)"), pattern[cut.start() :]


def check_pattern(pattern: str, ir: str) -> None:
    """Raises ValueError if no instruction of any chip could match."""
    head, rest = next(_heads(pattern), (re.compile(pattern), ""))
    if not any(map(head.match, _mnemonics())):
        near = get_close_matches(pattern.partition(" ")[0], _mnemonics(), 1, 0.75)
        if any(name.startswith(pattern) for name in _mnemonics()):
            advice = f"patterns match whole words, so try {pattern}.*"
        else:
            advice = f"try {near[0]}" if near else "a pattern starts at the mnemonic; for an operand, use lacks_operand"
        raise ValueError(f"{pattern} can match no instruction of any chip: {advice}")
    check_operand_pattern(rest, f"{ir} {' '.join(_mnemonics())}" if "|" in rest or "::" in rest else ir)


def check_operand_pattern(pattern: str, ir: str) -> None:
    """Raises ValueError for a word that is part of no operand or modifier, nor of a symbol in the IR."""
    known = " ".join([_operand_words(), *re.findall(r'@(?:"[^"]*"|[-\w.$]+)|\b[sv]_\w+', ir)])
    plain = re.sub(r"\\[A-Za-z]|(?<!\\)\[[^]]*]|0x\w*", " ", pattern)
    for word in re.findall(r"[A-Za-z_]{2,}", plain):
        if word not in known:
            near = get_close_matches(word, known.split(), 1)
            raise ValueError(f"no operand has the word {word}" + (f": try {near[0]}" if near else ""))
