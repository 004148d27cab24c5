"""Which bits of MODE a function may change: by intrinsics, by inline assembly, or by what it calls."""

import re
from typing import Final

from dagisel.analysis.call_graph import CallGraph
from dagisel.ir.model import Function, Value
from dagisel.target.mode import DENORMALS, EVERY_BIT, ROUNDING, mode_bits

_SETREG: Final = "amdgcn.s.setreg"
_SETTERS: Final = {
    "set.rounding": ROUNDING,
    "set.fpenv.i64": EVERY_BIT,
    "set.fpmode.i32": EVERY_BIT,
    "reset.fpenv": EVERY_BIT,
    "reset.fpmode": EVERY_BIT,
}
_WRITERS: Final = frozenset((_SETREG, *_SETTERS, "asm"))
_WRITE_IN_ASSEMBLY: Final = re.compile(r"s_setreg|s_round_mode|s_denorm_mode|\{mode\}", re.IGNORECASE)


def _bits_written(inst: Value) -> int:
    if inst.op == "asm":
        return EVERY_BIT if _WRITE_IN_ASSEMBLY.search(inst.text) else 0
    if inst.op != "intrinsic":
        return 0
    return mode_bits(inst.args[0].number) if inst.text == _SETREG else _SETTERS.get(inst.text, 0)


def changed_modes(calls: CallGraph) -> dict[Function, int]:
    """The bits of MODE that may change while each function runs, or that a caller may have changed."""
    own = {function: _own_changes(function, function in calls.calls_unknown) for function in calls.functions}
    if not any(own.values()):
        return own
    changed = calls.gather(own)
    pending = [function for function in calls.functions if changed[function]]
    while pending:
        caller = pending.pop()
        for callee in calls.callees[caller] + (calls.address_taken if caller in calls.calls_unknown else []):
            if changed[caller] & ~changed[callee]:
                changed[callee] |= changed[caller]
                pending.append(callee)
    return changed


def _own_changes(function: Function, calls_unknown: bool) -> int:
    """Code that cannot be seen changes what the attributes let it change."""
    bits = 0
    if calls_unknown or "asm" in function.ops:
        attributes = function.attributes
        if "strictfp" in attributes:
            return EVERY_BIT
        if "dynamic" in attributes.get("denormal-fp-math", "") + attributes.get("denormal-fp-math-f32", ""):
            bits = DENORMALS
    if not _WRITERS.isdisjoint(function.ops):
        for block in function.blocks:
            for inst in block.insts:
                bits |= _bits_written(inst)
    return bits


def ends_epoch(inst: Value) -> bool:
    """In a function that changes MODE at all, every call and all inline assembly are taken to."""
    return inst.op == "call" or inst.op == "asm" or _bits_written(inst) != 0
