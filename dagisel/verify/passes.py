"""Which verifiers judge each form of a function."""

from typing import Protocol

from dagisel.ir.model import Function
from dagisel.lower.context import Context
from dagisel.mir import forms
from dagisel.mir.model import MachineFunction
from dagisel.target.subtarget import Subtarget
from dagisel.verify.allocation import Record, verify_allocation, verify_registers
from dagisel.verify.blocks import verify_blocks, verify_temps
from dagisel.verify.dag import verify_dag
from dagisel.verify.ir import verify_ir, verify_levels
from dagisel.verify.machine import verify_instructions, verify_physical


class Work(Protocol):
    """What the verifiers see of a function on its way through the passes."""

    function: Function
    subtarget: Subtarget
    context: Context
    machine: MachineFunction
    before_allocation: object
    verified: set[object]


def verify_stage(stage: forms.Stage, job: Work) -> None:
    form = stage.form
    if form <= forms.DAG:
        verify_ir(job.function)
        if form == forms.ANALYZED:
            verify_levels(job.function, job.subtarget.single_lane)
        elif form == forms.DAG:
            verify_dag(job.context.dag)
        return
    machine = job.machine
    if form == forms.PHYSICAL:
        verify_physical(machine, stage, job.verified)
        return
    verify_instructions(machine, stage)
    verify_blocks(machine, form)
    if form < forms.ALLOCATED:
        verify_temps(machine)
        job.before_allocation = Record(machine) if form == forms.VIRTUAL else None
        return
    verify_registers(machine)
    if isinstance(job.before_allocation, Record):
        verify_allocation(machine, job.before_allocation)
