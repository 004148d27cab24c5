"""Why a load goes through the scalar unit, or why it cannot."""

from typing import Final

from dagisel.analysis.divergence import level_in
from dagisel.analysis.memory import is_scalar_load
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import DIVERGENT, VOLATILE, Value
from dagisel.ir.types import CONSTANT, CONSTANT_32, FAT_BUFFER, FLAT, GLOBAL, LOCAL, PRIVATE, RESOURCE
from dagisel.pipeline import Job
from dagisel.views.names import Names, key_of
from dagisel.views.nodes import values_of

_OTHER_SPACES: Final = {
    LOCAL: "It reads LDS, which the scalar unit cannot reach.",
    PRIVATE: "It reads private memory, which the scalar unit cannot reach.",
    FLAT: "Its pointer is flat, and is not known to point to global memory.",
    FAT_BUFFER: "It reads through a buffer pointer.",
}


def load_account(load: Value, job: Job, names: Names, is_scalar: bool | None) -> list[str]:
    """`is_scalar` is what lowering chose, or None if the load made no node of its own."""
    assert load.block is not None
    space, target = job.pointers.origin(load.args[0])
    reasons = [_OTHER_SPACES[space]] if space in _OTHER_SPACES else []
    if not reasons:
        if level_in(load.args[0], load.block) == DIVERGENT:
            reasons.append("Its address is divergent.")
        if load not in job.pointers.unchanging:
            reasons.append(_why_changing(load, target, job, names))
        size, align = load.type.store_size, load.number
        if not is_scalar_load(job.subtarget, True, True, size, align):
            lacks = f"{job.subtarget.chip.name} has no scalar load of less than a dword"
            reasons.append(f"It is aligned to only {align} bytes" + (f", and {lacks}." if align >= size else "."))
    if is_scalar or is_scalar is None and not reasons:
        if space in (CONSTANT, CONSTANT_32):
            why = "it reads constant memory"
        elif "!invariant.load" in load.metadata:
            why = "it is marked !invariant.load"
        else:
            why = "nothing in the kernel can have written that memory before it"
        return [f"It is a scalar load: its address is uniform, and {why}."]
    return ["It is not a scalar load:", *(f"  {reason}" for reason in reasons or ["Its address is in VGPRs."])]


def _why_changing(load: Value, target: object, job: Job, names: Names) -> str:
    if load.ordering is not None or load.flags & VOLATILE:
        return f"It is {'atomic' if load.ordering else 'volatile'}, and the scalar cache may hold stale bytes."
    if not job.function.is_entry:
        return "It is not in a kernel, so a caller may have written the memory, which the scalar cache would miss."
    assert load.block is not None
    loop = load.block.loop
    while loop is not None and loop.parent is not None:
        loop = loop.parent
    values = values_of(job.function)
    before = values[: values.index(load)]
    again = [value for value in values[len(before) :] if loop and value.block and loop.contains(value.block)]
    stale = "and the scalar cache does not see vector stores"
    for group, when in ((before[::-1], "before it"), (again, "in an earlier iteration")):
        for value in group:
            if _may_write(value, target, job):
                hint = " Marking the pointer arguments noalias may help." if value.op == "store" else ""
                is_known = isinstance(target, Value) or value.op == "store" and value.args[0] is load.args[0]
                subject = _capital(names.phrase(key_of(value)))
                return f"{subject} may write the same memory {when}, {stale}.{'' if is_known else hint}"
    for value in before[::-1] + again:
        is_barrier = value.op == "intrinsic" and intrinsic_of(value).effect == "orders"
        if is_barrier or value.ordering is not None and value.ordering.acquire:
            return f"After {names.phrase(key_of(value))} it must see other waves' writes, {stale}."
    return f"The memory may have been written, {stale}."


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _may_write(value: Value, target: object, job: Job) -> bool:
    if value.op in ("store", "atomicrmw", "cmpxchg"):
        space, written = job.pointers.origin(value.args[0])
        return space in (FLAT, GLOBAL, FAT_BUFFER, RESOURCE) and (None in (target, written) or written == target)
    return value.op in ("call", "asm") or value.op == "intrinsic" and intrinsic_of(value).effect == "writes"
