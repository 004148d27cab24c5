"""The wait counters: which one an instruction counts on, what a wait asks for, and the results held back till then."""

from collections.abc import Callable
from typing import Final

from dagisel.isa.counters import unpack_combined, unpack_waitcnt
from dagisel.isa.inst import Inst
from dagisel.isa.table import ATOMIC, INVALIDATE, LDS, LOAD, MESSAGE, SMEM, STORE, VMEM, WRITEBACK
from dagisel.target.chips import Chip

# The counters go by their gfx12 names. Where they are not split, "ds" also counts what "km" would.
_COUNTERS: Final = ("load", "store", "ds", "km")
_WAITS_ON_ONE: Final = {
    "s_waitcnt_vmcnt": "load", "s_waitcnt_vscnt": "store", "s_waitcnt_lgkmcnt": "ds",
    "s_wait_loadcnt": "load", "s_wait_storecnt": "store", "s_wait_dscnt": "ds", "s_wait_kmcnt": "km",
}  # fmt: skip


def counters_of(inst: Inst, chip: Chip) -> tuple[str, ...]:
    op = inst.op
    split = "split_counters" in chip.features
    if op.effects & MESSAGE or (op.unit == SMEM and op.effects & LOAD):
        return ("km" if split else "ds",)
    if op.unit == LDS:
        return ("ds",)
    if op.unit != VMEM or not op.effects & (LOAD | STORE | ATOMIC | (INVALIDATE | WRITEBACK if split else 0)):
        return ()
    own = "load" if inst.defs or op.effects & (INVALIDATE | WRITEBACK) == INVALIDATE else "store"
    return (own, "ds") if op.format == "FLAT" else (own,)


def limits_of(inst: Inst) -> dict[str, int]:
    """How many operations a wait leaves pending on each counter that it names."""
    name, value = inst.op.name, inst.fields.get("simm16", 0)
    if name == "s_wait_idle":
        return dict.fromkeys(_COUNTERS, 0)
    if name == "s_waitcnt":
        return dict(zip(("load", "ds"), unpack_waitcnt(value), strict=False))
    if name.endswith("cnt_dscnt"):
        return dict(zip((name[len("s_wait_") : -len("cnt_dscnt")], "ds"), unpack_combined(value), strict=True))
    return {_WAITS_ON_ONE[name]: value} if name in _WAITS_ON_ONE else {}


class _Operation:
    __slots__ = ("counters_left", "deliver", "in_order")

    def __init__(self, counters_left: int, deliver: Callable[[], None] | None, in_order: bool) -> None:
        self.counters_left = counters_left
        self.deliver = deliver
        self.in_order = in_order


class Pending:
    """A wave's operations in flight. Each completes as late as the waits allow."""

    def __init__(self) -> None:
        self._queues: dict[str, list[_Operation]] = {counter: [] for counter in _COUNTERS}
        self._scc: _Operation | None = None

    def issue(
        self,
        counters: tuple[str, ...],
        deliver: Callable[[], None] | None = None,
        in_order: bool = True,
        scc: bool = False,
    ) -> None:
        operation = _Operation(len(counters), deliver, in_order)
        if scc:
            self._scc = operation
        for counter in counters:
            self._queues[counter].append(operation)

    def wait(self, counter: str, limit: int) -> None:
        queue = self._queues[counter]
        if len(queue) <= limit or (limit and not all(operation.in_order for operation in queue)):
            return
        done = queue[: len(queue) - limit]
        del queue[: len(done)]
        # Unordered results land newest first, which shows up two loads into one register.
        for operation in done if all(operation.in_order for operation in done) else _unordered(done):
            operation.counters_left -= 1
            if not operation.counters_left and operation.deliver:
                operation.deliver()

    def land_scc(self) -> None:
        """Passing a barrier also proves that its signal has written SCC."""
        operation = self._scc
        if operation and operation.counters_left and operation.deliver:
            operation.deliver()
            operation.deliver = None


def _unordered(operations: list[_Operation]) -> list[_Operation]:
    return [o for o in operations if o.in_order] + [o for o in reversed(operations) if not o.in_order]
