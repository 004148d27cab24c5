"""The cache bits of each access, and the waits, invalidates and write-backs around it (docs/memory.md)."""

from typing import Final

from dagisel.ir.types import FLAT, LOCAL, PRIVATE
from dagisel.mir.access import Access
from dagisel.mir.model import LDS_ACCESSES, LOADS, ORDER, STORES, SYSTEM
from dagisel.select.operands import Emitter
from dagisel.target.subtarget import Subtarget

# How far an access must be seen. The numbers are gfx12's scope field.
_OWN_CACHE: Final = 0
_WORKGROUP: Final = 1
_AGENT: Final = 2
_WAVE: Final = -1
_SCOPES: Final = {
    "": SYSTEM,
    "agent": _AGENT,
    "cluster": _AGENT,
    "workgroup": _WORKGROUP,
    "wavefront": _WAVE,
    "singlethread": _WAVE,
}
_NONTEMPORAL: Final = 1
_LAST_USE: Final = 3


def known_scope(name: str) -> bool:
    return name.removesuffix("one-as").rstrip("-") in _SCOPES


def _scope(access: Access, subtarget: Subtarget) -> int:
    if access.ordering is None or access.space == PRIVATE:
        return _WAVE
    scope = _SCOPES[access.ordering.scope.removesuffix("one-as").rstrip("-")]
    scope = min(scope, _WORKGROUP) if access.space == LOCAL else scope
    return _OWN_CACHE if scope == _WORKGROUP and subtarget.cu_mode else scope


def cache_fields(access: Access, kind: str, returns: bool, subtarget: Subtarget) -> dict[str, int]:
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
        "glc": glc | (kind == "load" and scope >= _WORKGROUP),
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


def _wait(emitter: Emitter, counters: int) -> None:
    if counters:
        emitter.add(ORDER, [], [], {"counters": counters})


def before_access(emitter: Emitter, access: Access, kind: str) -> None:
    ordering = access.ordering
    scope = _scope(access, emitter.subtarget)
    if ordering is None or scope == _WAVE:
        return
    if ordering.sequential if kind == "load" else ordering.release:
        counters = _ordered_counters(access)
        if kind != "load" and scope == SYSTEM and counters & STORES and (write_back := emitter.isa.get("global_wb")):
            _wait(emitter, LOADS | STORES)
            emitter.add(write_back, [], [], {"scope": SYSTEM})
        _wait(emitter, counters)


def after_access(emitter: Emitter, access: Access, kind: str, returns: bool) -> None:
    own = LOADS if kind == "load" or returns else STORES
    ordering = access.ordering
    if ordering is None:
        if access.volatile and kind != "atomic" and access.family not in ("ds", "s"):
            _wait(emitter, own)
        return
    scope = _scope(access, emitter.subtarget)
    if scope == _WAVE or kind == "store" or not ordering.acquire:
        return
    ordered = _ordered_counters(access)
    if kind != "fence":
        own = LDS_ACCESSES if access.family == "ds" else own | LDS_ACCESSES if access.family == "flat" else own
    waited = ordered if kind == "fence" else own & ordered
    _wait(
        emitter,
        waited & LDS_ACCESSES if scope == _OWN_CACHE and not ordering.sequential and not ordering.release else waited,
    )
    if scope == _OWN_CACHE or not ordered & LOADS:
        return
    if invalidate := emitter.isa.get("global_inv"):
        emitter.add(invalidate, [], [], {"scope": scope})
        return
    _wait(emitter, LOADS)  # these are not ordered after earlier loads, which could bring stale lines back
    for name in ("buffer_gl1_inv", "buffer_gl0_inv")[scope == _WORKGROUP :]:
        emitter.add(emitter.isa[name], [], [])
