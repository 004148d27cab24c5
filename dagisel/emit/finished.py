"""Code that is encoded and printed already, as another process hands it over.

Sending each instruction would cost as much as a second core saves. So a run of them that needs nothing from the rest
of the module becomes one pseudo-instruction, which holds its bytes and its text.
"""

from dagisel.emit.comments import spill_comment
from dagisel.emit.program import FINISHED, Run
from dagisel.isa.encode import encode
from dagisel.isa.inst import Address, Inst
from dagisel.isa.printer import format_inst
from dagisel.isa.table import InstructionSet, instruction_set
from dagisel.mir.model import MachineFunction, MachineInst


def _stands_alone(inst: Inst) -> bool:
    """Whether the emitter looks at more than its bytes and its text."""
    if inst.target is not None or inst.op.name == "s_getpc_b64" or spill_comment(inst):
        return True
    if inst.partner is not None and spill_comment(inst.partner):
        return True
    return any(isinstance(operand, Address) for operand in inst.uses)


def _joined(run: list[MachineInst], isa: InstructionSet, with_text: bool) -> MachineInst:
    lines = [format_inst(inst, isa, "") for inst in run] if with_text else []
    joined = MachineInst(FINISHED, [], [Run(b"".join([encode(inst, isa) for inst in run]), lines)]).at(run[0])
    for inst in run:
        joined.reads |= inst.reads
        joined.writes |= inst.writes
    return joined


def finish(machine: MachineFunction, with_text: bool) -> None:
    """With debug information, a run has one location. After a branch each is one long, as comments count back."""
    isa = instruction_set(machine.subtarget.chip)
    for label in machine.labels:
        insts: list[Inst] = []
        run: list[MachineInst] = []
        has_branch = False
        for inst in label.insts:
            assert isinstance(inst, MachineInst)
            is_alone = _stands_alone(inst)
            has_branch = has_branch or inst.target is not None
            if run and (is_alone or has_branch or machine.source is not None and inst.location is not run[0].location):
                insts.append(_joined(run, isa, with_text))
                run = []
            if is_alone:
                insts.append(inst)
            else:
                run.append(inst)
        label.insts = [*insts, _joined(run, isa, with_text)] if run else insts
