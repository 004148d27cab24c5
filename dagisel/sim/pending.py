"""The wait counters: which one an instruction counts on, what a wait asks for, and the results held back till then."""

from collections.abc import Callable
from typing import Final

from dagisel.isa.counters import LARGEST, unpack_combined, unpack_waitcnt
from dagisel.isa.inst import Inst
from dagisel.isa.table import (
    ATOMIC,
    BVH,
    EXPORT,
    INVALIDATE,
    LDS,
    LDS_DIRECT,
    LOAD,
    MESSAGE,
    SAMPLES,
    SMEM,
    STORE,
    VMEM,
    WRITEBACK,
)
from dagisel.target.chips import Chip

# The counters go by their gfx12 names. Where they are not split, "ds" and "load" stand in for the others.
EXPORTS: Final = "exp"
COUNTERS: Final = ("load", "store", "ds", "km", "sample", "bvh", EXPORTS)
_WAITS_ON_ONE: Final = {
    "s_waitcnt_vmcnt": "load", "s_waitcnt_vscnt": "store", "s_waitcnt_lgkmcnt": "ds",
    "s_wait_loadcnt": "load", "s_wait_storecnt": "store", "s_wait_dscnt": "ds", "s_wait_kmcnt": "km",
    "s_wait_samplecnt": "sample", "s_wait_bvhcnt": "bvh", "s_waitcnt_expcnt": EXPORTS, "s_wait_expcnt": EXPORTS,
}  # fmt: skip


def counters_of(inst: Inst, chip: Chip) -> tuple[str, ...]:
    op = inst.op
    split = "split_counters" in chip.features
    if op.effects & MESSAGE or (op.unit == SMEM and op.effects & LOAD):
        return ("km" if split else "ds",)
    if op.unit == LDS:
        return ("ds",)
    if op.unit in (EXPORT, LDS_DIRECT):
        return (EXPORTS,)
    if split and op.effects & (SAMPLES | BVH):
        return ("bvh" if op.effects & BVH else "sample",)
    if op.unit != VMEM or not op.effects & (LOAD | STORE | ATOMIC | (INVALIDATE | WRITEBACK if split else 0)):
        return ()
    own = "load" if inst.defs or op.effects & (INVALIDATE | WRITEBACK) == INVALIDATE else "store"
    return (own, "ds") if op.format == "FLAT" else (own,)


def limits_of(inst: Inst) -> dict[str, int]:
    """How many operations a wait leaves pending on each counter that it names."""
    name, value = inst.op.name, inst.fields.get("simm16", 0)
    if name == "s_wait_idle":
        return dict.fromkeys(COUNTERS, 0)
    if name == "s_waitcnt":
        return dict(zip(("load", "ds", EXPORTS), unpack_waitcnt(value), strict=True))
    if name.endswith("cnt_dscnt"):
        return dict(zip((name[len("s_wait_") : -len("cnt_dscnt")], "ds"), unpack_combined(value), strict=True))
    return {_WAITS_ON_ONE[name]: value} if name in _WAITS_ON_ONE else {}


class _Operation:
    __slots__ = ("counters_left", "deliver", "kind")

    def __init__(self, counters_left: int, deliver: Callable[[], None] | None, kind: str | None) -> None:
        self.counters_left = counters_left
        self.deliver = deliver
        self.kind = kind  # those of one kind complete in order; None is of no kind


class Pending:
    """A wave's operations in flight. Each completes as late as the waits allow."""

    def __init__(self) -> None:
        self._queues: dict[str, list[_Operation]] = {counter: [] for counter in COUNTERS}
        self._scc: _Operation | None = None

    def issue(
        self,
        counters: tuple[str, ...],
        deliver: Callable[[], None] | None = None,
        kind: str | None = "",
        scc: bool = False,
    ) -> None:
        operation = _Operation(len(counters), deliver, kind)
        if scc:
            self._scc = operation
        for counter in counters:
            self._queues[counter].append(operation)
        if EXPORTS in counters:  # the wave stalls while the counter is full
            self.wait(EXPORTS, LARGEST["expcnt"])

    def wait(self, counter: str, limit: int) -> None:
        queue = self._queues[counter]
        if len(queue) <= limit or (limit and not _in_order(queue)):
            return
        done = queue[: len(queue) - limit]
        del queue[: len(done)]
        # Unordered results land newest first, which shows up two loads into one register.
        for operation in done if _in_order(done) else _unordered(done):
            operation.counters_left -= 1
            if not operation.counters_left and operation.deliver:
                operation.deliver()

    def land_scc(self) -> None:
        """Passing a barrier also proves that its signal has written SCC."""
        operation = self._scc
        if operation and operation.counters_left and operation.deliver:
            operation.deliver()
            operation.deliver = None


def _in_order(operations: list[_Operation]) -> bool:
    kind = operations[0].kind
    return kind is not None and all(operation.kind == kind for operation in operations)


def _unordered(operations: list[_Operation]) -> list[_Operation]:
    return [o for o in operations if o.kind is not None] + [o for o in reversed(operations) if o.kind is None]
