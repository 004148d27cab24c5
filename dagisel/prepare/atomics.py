"""Atomic operations that no instruction does safely become compare-and-swap loops."""

import re
from typing import Final

from dagisel.analysis.memory import Pointers
from dagisel.ir.edit import Expansion
from dagisel.ir.model import VOLATILE, Unsupported, Value
from dagisel.ir.types import BF16, F16, FAT_BUFFER, FLAT, GLOBAL, LOCAL, PRIVATE, VECTOR, Type
from dagisel.target.subtarget import Subtarget

# The new value, from %old and %b.
UPDATES: Final = {
    "xchg": "%new = freeze T %b",
    "nand": "%both = and T %old, %b\n%new = xor T %both, -1",
    "uinc_wrap": "%more = add T %old, 1\n%wraps = icmp uge T %old, %b\n%new = select i1 %wraps, T 0, T %more",
    "udec_wrap": "%less = add T %old, -1\n%new = call T @llvm.umin(T %less, T %b)",
    "usub_cond": "%less = sub T %old, %b\n%enough = icmp uge T %old, %b\n%new = select i1 %enough, T %less, T %old",
} | {op: f"%new = {op} T %old, %b" for op in ("add", "sub", "and", "or", "xor", "fadd", "fsub")} | {
    op: f"%new = call T @llvm.{name}(T %old, T %b)"
    for op, name in {
        "max": "smax", "min": "smin", "umax": "umax", "umin": "umin", "usub_sat": "usub.sat", "fmax": "maxnum",
        "fmin": "minnum", "fmaximum": "maximum", "fminimum": "minimum",
    }.items()
}  # fmt: skip
_OPERATIONS: Final = {
    "xchg": "swap_b", "add": "add_u", "sub": "sub_u", "and": "and_b", "or": "or_b", "xor": "xor_b", "max": "max_i",
    "min": "min_i", "umax": "max_u", "umin": "min_u", "uinc_wrap": "inc_u", "udec_wrap": "dec_u", "fadd": "add_f",
    "fmax": "max_f", "fmin": "min_f", "usub_cond": "cond_sub_u", "usub_sat": "csub_u", "": "cmpswap_b",
}  # fmt: skip
_LDS_NAMES: Final = {"swap": "storexchg", "cmpswap": "cmpstore", "csub": "sub_clamp"}
_ALWAYS_SAFE: Final = ("xchg", "add", "")


def atomic_operation(operation: str, type: Type) -> str:
    """The end of the name of the instruction for an atomicrmw operation, or for cmpxchg given an empty one."""
    if type.kind == VECTOR and operation != "xchg":
        packs = operation == "fadd" and type.count == 2 and type.element in (F16, BF16)
        return ("pk_add_f16" if type.element is F16 else "pk_add_bf16") if packs else "none"
    return f"{_OPERATIONS.get(operation, 'none')}{type.bits}"


def atomic_instruction(family: str, operation: str, returns: bool) -> str:
    if family != "ds":
        return f"{family}_atomic_{operation}"
    stem, _, suffix = operation.rpartition("_")
    return f"ds_{_LDS_NAMES.get(stem, stem)}{'_rtn' if returns or stem == 'swap' else ''}_{suffix}"


def _is_native(atomic: Value, space: int, subtarget: Subtarget) -> bool:
    family = "ds" if space == LOCAL else "flat" if space == FLAT else "buffer" if space == FAT_BUFFER else "global"
    if subtarget.isa.get(atomic_instruction(family, atomic_operation(atomic.text, atomic.args[1].type), True)) is None:
        return False
    if space == LOCAL or atomic.text in _ALWAYS_SAFE or "!amdgpu.no.fine.grained.memory" in atomic.metadata:
        return True
    # The other instructions may fail on fine-grained or host memory.
    assert atomic.ordering is not None
    return "scoped_caches" in subtarget.features and atomic.ordering.scope not in ("", "one-as")


def expand_atomic(atomic: Value, pointers: Pointers, subtarget: Subtarget, is_written: bool) -> Expansion | None:
    """`is_written` is false for an atomic that an expansion made, whose address has been tested if it needs to be."""
    type = atomic.args[1].type
    pointer = atomic.args[0].type
    space = pointers.origin(atomic.args[0])[0]
    if space == PRIVATE:
        text = _without_atomicity(atomic, "%result") + "\nbr label %after"
    elif type.bits not in (8, 16, 32, 64) or atomic.number < type.store_size:
        raise Unsupported(f"an atomic operation on {type} with alignment {atomic.number} is not supported", atomic)
    elif is_written and space == FLAT and type.bits == 64 and "!noalias.addrspace" not in atomic.metadata:
        text = _unless_private(atomic)
    elif type.bits < 32:
        text = _within_dword(atomic)
    elif pointer.space in (GLOBAL, LOCAL) and atomic.op == "atomicrmw" or _is_native(atomic, space, subtarget):
        return None  # the former may yet be shared by the wave, so `expand_retries` comes later
    else:
        text = _retry_loop(atomic)
    return _expansion(atomic, text)


def needs_retries(atomic: Value, subtarget: Subtarget) -> bool:
    space = atomic.args[0].type.space
    return space in (GLOBAL, LOCAL) and not _is_native(atomic, space, subtarget)


def expand_retries(atomic: Value, subtarget: Subtarget) -> Expansion | None:
    return _expansion(atomic, _retry_loop(atomic)) if needs_retries(atomic, subtarget) else None


def _expansion(atomic: Value, text: str) -> Expansion:
    pointer, type = atomic.args[0].type, atomic.args[1].type
    words = {"PTR": pointer.name, "T": type.name, "VOLATILE ": "volatile " if atomic.flags & VOLATILE else ""}
    return Expansion(re.sub(r"\b(?:PTR\b|T\b|VOLATILE )", lambda match: words[match[0]], text))


def _update(atomic: Value) -> str:
    if atomic.text not in UPDATES:
        raise Unsupported(f"atomicrmw {atomic.text} is not supported", atomic)
    return UPDATES[atomic.text]


def ordering_words(atomic: Value) -> str:
    ordering = atomic.ordering
    assert ordering is not None
    names = (("monotonic", "release"), ("acquire", "seq_cst" if ordering.sequential else "acq_rel"))
    return f'syncscope("{ordering.scope}") {names[ordering.acquire][ordering.release]} monotonic'


def _pair(name: str, value: str, flag: str) -> str:
    return f"%half = insertvalue {{ T, i1 }} poison, T {value}, 0\n{name} = insertvalue {{ T, i1 }} %half, i1 {flag}, 1"


def _without_atomicity(atomic: Value, name: str) -> str:
    """No other lane can see private memory."""
    if atomic.op == "cmpxchg":
        update = "%same = icmp eq T %old, %b\n%new = select i1 %same, T %c, T %old\n" + _pair(name, "%old", "%same")
    else:
        update = f"{_update(atomic)}\n{name} = freeze T %old"
    place = f"PTR %a, align {atomic.number}"
    return f"%old = load VOLATILE T, {place}\n{update}\nstore VOLATILE T %new, {place}"


def _unless_private(atomic: Value) -> str:
    """A 64-bit flat atomic does nothing on scratch memory."""
    operands = "PTR %a, T %b" + (", T %c" if atomic.op == "cmpxchg" else "")
    return f"""
%in_scratch = call i1 @llvm.amdgcn.is.private(ptr %a)
br i1 %in_scratch, label %private, label %shared
private:
{_without_atomicity(atomic, "%own")}
br label %done
shared:
%common = call {atomic.type} @self({operands})
br label %done
done:
%result = phi {atomic.type} [ %own, %private ], [ %common, %shared ]
br label %after"""


def _retry_loop(atomic: Value) -> str:
    bits = f"i{atomic.type.bits}"
    return f"""
%first = load atomic {bits}, PTR %a syncscope("singlethread") monotonic, align {atomic.number}
br label %retry
retry:
%expected = phi {bits} [ %first, %before ], [ %seen, %retry ]
%old = bitcast {bits} %expected to T
{_update(atomic)}
%wanted = bitcast T %new to {bits}
%outcome = cmpxchg VOLATILE PTR %a, {bits} %expected, {bits} %wanted {ordering_words(atomic)}, align {atomic.number}
%seen = extractvalue {{ {bits}, i1 }} %outcome, 0
%swapped = extractvalue {{ {bits}, i1 }} %outcome, 1
%result = bitcast {bits} %seen to T
br i1 %swapped, label %after, label %retry"""


def _within_dword(atomic: Value) -> str:
    """A narrow value is updated by swapping the dword around it, which poison must not spoil."""
    bits = f"i{atomic.args[1].type.bits}"
    if atomic.op == "cmpxchg":
        update = "%same = icmp eq T %old, %b\n%new = select i1 %same, T %c, T %old\n" + _pair(
            "%result", "%old", "%same"
        )
    else:
        update = f"{_update(atomic)}\n%result = freeze T %old"
    return f"""
%address = ptrtoint PTR %a to i32
%within = and i32 %address, {3 & -atomic.number}
%back = sub i32 0, %within
%dword = getelementptr i8, PTR %a, i32 %back
%shift = shl i32 %within, 3
%first = load atomic i32, PTR %dword syncscope("singlethread") monotonic, align 4
br label %retry
retry:
%expected = phi i32 [ %first, %before ], [ %seen, %retry ]
%lowered = lshr i32 %expected, %shift
%old_bits = trunc i32 %lowered to {bits}
%old = bitcast {bits} %old_bits to T
{update}
%new_bits = bitcast T %new to {bits}
%flipped = xor {bits} %old_bits, %new_bits
%contained = freeze {bits} %flipped
%flips = zext {bits} %contained to i32
%raised = shl i32 %flips, %shift
%wanted = xor i32 %expected, %raised
%outcome = cmpxchg VOLATILE PTR %dword, i32 %expected, i32 %wanted {ordering_words(atomic)}, align 4
%seen = extractvalue {{ i32, i1 }} %outcome, 0
%swapped = extractvalue {{ i32, i1 }} %outcome, 1
br i1 %swapped, label %after, label %retry"""
