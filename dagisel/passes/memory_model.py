"""Gives each access its cache bits, and the waits, invalidates and write-backs around it (docs/memory.md).

It reads only memory operands. What it adds is glued to the access, so the scheduler keeps it there. On gfx12:

    %v2 = global_load_b32 %v1, ... ! acquire    ->    %v2 = global_load_b32 %v1, ... scope:SCOPE_SYS
                                                      order counters:1
                                                      global_inv scope:SCOPE_SYS
"""

from typing import Final

from dagisel.ir.model import Ordering, Unsupported
from dagisel.ir.types import FLAT, LOCAL, PRIVATE
from dagisel.isa.inst import Inst
from dagisel.isa.table import ATOMIC, LOAD, STORE
from dagisel.mir.access import Access
from dagisel.mir.model import GLUED, LDS_ACCESSES, LOADS, ORDER, STORES, SYSTEM, MachineFunction, MachineInst
from dagisel.target.subtarget import Subtarget

# How far an access must be seen. The numbers are gfx12's scope field.
_OWN_CACHE: Final = 0
WORKGROUP: Final = 1
_AGENT: Final = 2
_WAVE: Final = -1
_SCOPES: Final = {
    "": SYSTEM,
    "agent": _AGENT,
    "cluster": _AGENT,
    "workgroup": WORKGROUP,
    "wavefront": _WAVE,
    "singlethread": _WAVE,
}
_NONTEMPORAL: Final = 1
_LAST_USE: Final = 3


def apply_memory_model(machine: MachineFunction) -> None:
    subtarget = machine.subtarget
    for label in machine.all_labels():
        code: list[Inst] = []
        for inst in label.insts:
            assert isinstance(inst, MachineInst)
            if inst.access is None:
                code.append(inst)
            else:
                code += _lowered(inst, inst.access, subtarget)
        label.insts = code


def _lowered(inst: MachineInst, access: Access, subtarget: Subtarget) -> list[MachineInst]:
    if access.ordering is not None and _scope_name(access.ordering) not in _SCOPES:
        raise Unsupported(f'the synchronization scope "{access.ordering.scope}" is not supported', inst.location)
    effects = inst.op.effects
    kind = "atomic" if effects & ATOMIC else "store" if effects & STORE else "load" if effects & LOAD else "fence"
    returns = kind == "atomic" and bool(inst.defs)
    if kind == "fence":
        inst.access = None
    elif fields := _cache_fields(access, kind, returns, subtarget):
        inst.fields = inst.fields | {name: int(value) for name, value in fields.items() if value}
    if access.is_simple:
        return [inst]
    code: list[MachineInst] = []
    _before_access(code, access, kind, subtarget)
    code.append(inst)
    _after_access(code, access, kind, returns, subtarget)
    first_glue = inst.flags & GLUED
    for each in code:
        each.location = inst.location
        each.flags |= GLUED
    code[0].flags ^= GLUED ^ first_glue
    return code


def _scope_name(ordering: Ordering) -> str:
    return ordering.scope.removesuffix("one-as").rstrip("-")


def _scope(access: Access, subtarget: Subtarget) -> int:
    if access.ordering is None or access.space == PRIVATE:
        return _WAVE
    scope = _SCOPES[_scope_name(access.ordering)]
    scope = min(scope, WORKGROUP) if access.space == LOCAL else scope
    return _OWN_CACHE if scope == WORKGROUP and subtarget.cu_mode else scope


def _cache_fields(access: Access, kind: str, returns: bool, subtarget: Subtarget) -> dict[str, int]:
    """`kind` is load, store or atomic."""
    aux = access.cache_bits
    if access.family == "ds" or access.is_simple and not (aux or access.nontemporal or access.last_use or returns):
        return {}
    is_plain = access.ordering is None and kind != "atomic" and access.family != "s"
    volatile, nontemporal = access.volatile and is_plain, access.nontemporal and is_plain
    scope = _scope(access, subtarget)
    if "scoped_caches" in subtarget.features:
        hint = _LAST_USE if access.last_use and is_plain else _NONTEMPORAL if nontemporal else aux & 7
        scope = SYSTEM if volatile else max(scope, aux >> 3 & 3)
        if kind == "atomic":
            hint = returns | aux & (0 if returns and scope == SYSTEM else 2)
        return {"th": hint, "scope": scope}
    glc, slc, dlc = aux & 1, aux >> 1 & 1, aux >> 2 & 1
    if kind == "atomic":
        return {"glc": int(returns), "slc": slc}
    if volatile:
        glc, dlc = glc | (kind == "load"), 1
    elif nontemporal:
        glc, slc, dlc = int(kind == "store"), 1, 1
    return {
        "glc": glc | (kind == "load" and scope >= WORKGROUP),
        "slc": 0 if access.family[0:2] == "s_" else slc,
        "dlc": dlc,
    }


def _ordered_counters(access: Access) -> int:
    """Those of every memory that the operation orders."""
    assert access.ordering is not None
    if access.ordering.scope.endswith("one-as"):
        return 0 if access.space == LOCAL else LOADS | STORES
    if access.family or access.space == FLAT:
        return LOADS | STORES | LDS_ACCESSES
    return LDS_ACCESSES if access.space == LOCAL else LOADS | STORES  # a fence for one address space


def _wait(code: list[MachineInst], counters: int) -> None:
    if counters:
        code.append(MachineInst(ORDER, [], [], {"counters": counters}))


def _before_access(code: list[MachineInst], access: Access, kind: str, subtarget: Subtarget) -> None:
    ordering = access.ordering
    scope = _scope(access, subtarget)
    if ordering is None or scope == _WAVE:
        return
    if ordering.sequential if kind == "load" else ordering.release:
        counters = _ordered_counters(access)
        if kind != "load" and scope == SYSTEM and counters & STORES and (write_back := subtarget.isa.get("global_wb")):
            _wait(code, LOADS | STORES)
            code.append(MachineInst(write_back, [], [], {"scope": SYSTEM}))
        _wait(code, counters)


def _after_access(code: list[MachineInst], access: Access, kind: str, returns: bool, subtarget: Subtarget) -> None:
    own = LOADS if kind == "load" or returns else STORES
    ordering = access.ordering
    if ordering is None:
        if access.volatile and kind != "atomic" and access.family not in ("ds", "s"):
            _wait(code, own)
        return
    scope = _scope(access, subtarget)
    if scope == _WAVE or kind == "store" or not ordering.acquire:
        return
    ordered = _ordered_counters(access)
    if kind != "fence":
        own = LDS_ACCESSES if access.family == "ds" else own | LDS_ACCESSES if access.family == "flat" else own
    waited = ordered if kind == "fence" else own & ordered
    _wait(
        code,
        waited & LDS_ACCESSES if scope == _OWN_CACHE and not ordering.sequential and not ordering.release else waited,
    )
    if scope == _OWN_CACHE or not ordered & LOADS:
        return
    if invalidate := subtarget.isa.get("global_inv"):
        code.append(MachineInst(invalidate, [], [], {"scope": scope}))
        return
    _wait(code, LOADS)  # these are not ordered after earlier loads, which could bring stale lines back
    for name in ("buffer_gl1_inv", "buffer_gl0_inv")[scope == WORKGROUP :]:
        code.append(MachineInst(subtarget.isa[name], [], []))
