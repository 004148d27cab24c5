"""Which verifier follows which pass."""

from typing import TYPE_CHECKING

from dagisel.isa.limits import operand_fault

if TYPE_CHECKING:
    from dagisel.pipeline import Job


def verify_after(name: str, job: "Job") -> None:
    if name == "long-branches":
        for label in job.machine.labels:
            for inst in label.insts:
                if fault := operand_fault(inst, job.subtarget.isa):
                    raise AssertionError(f"{inst.op.name}: {fault}")
