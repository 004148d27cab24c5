"""Why an access has the widths and the cache bits that it has."""

import re
from collections import Counter
from typing import Final

from dagisel.dag.declined import cite
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import Value
from dagisel.ir.types import VECTOR, VOID, integer
from dagisel.mir.access import Access
from dagisel.mir.model import MachineInst
from dagisel.pipeline import Job
from dagisel.rules.ruleset import SELECT, type_fits
from dagisel.views.watch import listed

CACHE_BITS: Final = re.compile(r"\b(?:glc|slc|dlc|th:\w+|scope:\w+)")


def width_account(value: Value, pieces: list[tuple[str, int]], copies: int, job: Job) -> list[str]:
    """`pieces` has the root and the size of each access that legalization made, for all copies of the value."""
    if not pieces or value.op == "intrinsic" and "buffer" not in intrinsic_of(value).name:
        return []
    type = value.args[value.op == "store"].type if value.type is VOID else value.type
    if type.kind > VECTOR or all(size == type.store_size for _, size in pieces):
        return []
    root, size, chip = pieces[0][0], type.store_size, job.subtarget.chip.name
    rules = [rule for rule in job.rules.parse_all(SELECT, root) if type_fits(rule.pattern, integer(8 * size))]
    lacking = [name for rule in rules for name in rule.instructions if job.subtarget.isa.get(name) is None]
    if lacking:
        why = f"{chip} has no {lacking[0]}, so the rule {cite(rules[0])} drops out"
    elif rules:
        why = f"Its alignment does not allow one access of {size} bytes"
    else:
        why = f"No rule selects {root} of {size} bytes"
    sizes = Counter(size for _, size in pieces)
    parts = [
        f"{count // copies} of {size}" if count >= 2 * copies else f"one of {size}" for size, count in sizes.items()
    ]
    lines = [f"{why}.", f"Its {size} bytes take other accesses instead: {listed(parts)} bytes."]
    if max(sizes) > size:
        lines.append("The address is aligned, so the extra bytes are on the same page.")
    return lines


def cache_account(value: Value, code: list[tuple[MachineInst, str]]) -> list[str]:
    """`code` has the value's instructions, each with its text."""
    made: list[tuple[Access, str]] = [(inst.access, text) for inst, text in code if inst.access is not None]
    if not made:
        return []
    access = made[0][0]
    reasons = []
    if access.volatile and value.op == "intrinsic":
        reasons.append("Bit 31 of its last operand is set. That makes it volatile, and is not encoded itself.")
    elif access.volatile:
        reasons.append("It is volatile.")
    if access.cache_bits:
        reasons.append(f"Its last operand asks for the cache policy {access.cache_bits:#x}.")
    if access.ordering is not None:
        reasons.append(f"It is atomic, in the {access.ordering.scope or 'system'} scope.")
    reasons += ["It is marked !nontemporal."] * access.nontemporal + ["It is marked as a last use."] * access.last_use
    bits = list(dict.fromkeys(bit for _, text in made for bit in CACHE_BITS.findall(text)))
    if not reasons:
        return [f"Its result is used, so it has {listed(bits)}."] if bits and "atomic" in made[0][1] else []
    return [*reasons, f"So the memory-model pass gave it {listed(bits) or 'no cache bits'}."]
