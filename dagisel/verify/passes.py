"""Which verifier follows which pass."""

from typing import Protocol

from dagisel.ir.model import Function
from dagisel.lower.context import Context
from dagisel.mir.model import MachineFunction
from dagisel.passes.allocate.allocator import Allocator
from dagisel.target.subtarget import Subtarget
from dagisel.verify.allocation import Placement, Record, verify_allocation
from dagisel.verify.dag import verify_dag
from dagisel.verify.ir import verify_ir, verify_levels
from dagisel.verify.machine import verify_final, verify_selected


class Work(Protocol):
    """What the verifiers see of a function on its way through the passes."""

    function: Function
    subtarget: Subtarget
    context: Context
    machine: MachineFunction
    allocator: Allocator
    record: object


def verify_after(name: str, job: Work) -> None:
    if name in ("control-flow", "expand", "promote-allocas", "unroll", "analyze", "waterfall", "share-atomics"):
        verify_ir(job.function)
        if name in ("analyze", "waterfall", "share-atomics"):
            verify_levels(job.function, job.subtarget.single_lane)
    elif name == "build":
        verify_ir(job.function)
    if name in ("build", "combine", "legalize", "shuffles", "hoist"):
        verify_dag(job.context.dag)
    elif name == "select":
        verify_selected(job.machine)
        job.record = Record(job.machine)
    elif name == "allocate":
        assert isinstance(job.record, Record)
        verify_allocation(job.machine, job.record, Placement(job.allocator.places, job.allocator.busy_after))
    elif name == "long-branches":
        verify_final(job.machine)
