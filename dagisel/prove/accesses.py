"""What can be checked of a rule that selects a load or a store: that its instruction is of the root's kind and size."""

import re
from typing import Final

from dagisel.isa.table import LOAD, STORE, InstructionSet
from dagisel.rules.parse import INSTRUCTION, NUMBER, OPERATION, Rule

_PREFIXES: Final = {"scalar": "s", "scalar_buffer": "s_buffer", "lds": "ds"}  # any other family is its own
# What follows `load` or `store` in an instruction's name, for each kind of root. N is the number of bits.
_SPELLINGS: Final = {
    "": "[bu]N", "_signed": "iN", "_low": "d16_bN", "_high": "d16_hi_bN", "_two": "2addr_bN",
    "_two_far": "2addr_stride64_bN",
}  # fmt: skip
_HIGH_HALF: Final = "(d16_hi_bN|bN_d16_hi)"
_ROOT: Final = re.compile(r"(load|store)(\w*)\.(\w+)")


def is_access(rule: Rule) -> bool:
    return _ROOT.fullmatch(rule.pattern.name) is not None


def access_fault(rule: Rule, isa: InstructionSet) -> str:
    root, pattern, last = _ROOT.fullmatch(rule.pattern.name), rule.pattern, rule.steps[-1][1]
    assert root is not None
    verb, kind, family = root.groups()
    if pattern.type is None:
        return "it does not say how many bits it moves"
    if last.kind != INSTRUCTION or not isa[last.name].effects & (LOAD if verb == "load" else STORE):
        return f"{last.name} is not a {verb}"
    data = pattern.args[-1]
    is_high = (
        data.kind == OPERATION and data.name == "lshr" and (data.args[-1].kind, data.args[-1].number) == (NUMBER, 16)
    )
    is_high = is_high and verb == "store" and not any(arg.kind == INSTRUCTION for arg in last.args)
    spelling = (_HIGH_HALF if is_high else _SPELLINGS[kind]).replace("N", str(pattern.type.bits))
    if not re.fullmatch(f"{_PREFIXES.get(family, family)}_{verb}_{spelling}", last.name):
        return f"{last.name} is not the unit, the kind or the size of {pattern.name}:{pattern.type}"
    used = [term.name for _, step in rule.steps for term in step.walk()]
    unused = [name for name in rule.variables if name not in used]
    return f"{last.name} is not given {unused[0]}" if unused else ""
