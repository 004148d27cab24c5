"""Turns each statement of inline assembly into instructions, so that the passes for waits and hazards see them."""

import re
from typing import Final

from dagisel.errors import AssemblyError
from dagisel.ir.model import Unsupported
from dagisel.isa.assemble import assemble
from dagisel.isa.expressions import read_integer
from dagisel.isa.inst import Label, register
from dagisel.isa.printer import register_name
from dagisel.isa.table import BRANCH, CALL, ENDS
from dagisel.mir.model import IS_ASSEMBLY, MachineFunction, MachineInst, machine_inst
from dagisel.mir.registers import noted
from dagisel.mir.statement import Statement, stand_ins

_ESCAPE: Final = re.compile(r"\$(?:([0-9]+)|\{([0-9]*)(?::(\w+))?\}|(.?))", re.DOTALL)
# Each statement has labels of its own, so one number serves them all.
_SPECIAL: Final = {"uid": "0", "comment": ";", "private": ".L"}


def expand_assembly(machine: MachineFunction) -> None:
    labels = []
    for label in machine.labels:
        insts, label.insts = label.insts, []
        labels.append(label)
        for inst in insts:
            if isinstance(inst, Statement):
                labels[-1].insts += _swaps(machine, inst)
                labels += _expand(machine, inst, labels[-1])
                labels[-1].insts += _swaps(machine, inst)
            else:
                labels[-1].insts.append(inst)
    machine.labels = labels


def _swaps(machine: MachineFunction, statement: Statement) -> list[MachineInst]:
    """Exchanges each register of the stack that the statement takes with its stand-in."""
    xor, swaps = machine.subtarget.isa["s_xor_b32"], []
    for code, spare in stand_ins(machine.frame, statement.taken_before).items():
        for target in (code, spare, code):
            swap = MachineInst(xor, [register(target)], [register(code), register(spare)], flags=IS_ASSEMBLY)
            swaps.append(noted(swap.at(statement)))
    return swaps


def _text(statement: Statement) -> str:
    def substitute(escape: re.Match[str]) -> str:
        number, modifier = escape[1] or escape[2], escape[3]
        if escape[4] == "$":
            return "$"
        if not number and modifier in _SPECIAL:
            return _SPECIAL[modifier]
        if not number or int(number) >= len(statement.places):
            raise AssemblyError(f"{escape[0]} names no operand")
        place = statement.places[int(number)]
        if isinstance(place, str) and modifier in (None, "r", "c", "n"):
            return str(-read_integer(place)) if modifier == "n" else place
        if isinstance(place, str) or modifier not in (None, "r"):
            raise AssemblyError(f"the modifier in {escape[0]} is not supported")
        operand = statement.uses[place] if place >= 0 else statement.defs[~place]
        return register_name(operand.code, operand.size)

    return _ESCAPE.sub(substitute, statement.text)


def _expand(machine: MachineFunction, statement: Statement, label: Label) -> list[Label]:
    """Adds the first instructions to `label`, and returns the labels that follow it. A branch ends its label."""
    try:
        runs = assemble(machine.subtarget.isa, _text(statement), machine.subtarget.wave_size)
    except AssemblyError as error:
        raise Unsupported(f"in inline assembly: {error.message}", statement.location) from None
    own = {run: machine.label() if run.index else label for run in runs}
    labels = []
    for run in runs:
        labels.append(own[run])
        for written in run.insts:
            op = written.op
            if (
                op.effects & CALL
                or op.name.startswith(("s_setpc", "s_rfe"))
                or op.effects & BRANCH
                and not written.target
            ):
                raise Unsupported(
                    f"{op.mnemonic} in inline assembly may only go to one of its labels", statement.location
                )
            inst = noted(machine_inst(written, IS_ASSEMBLY))
            inst.location = statement.location
            inst.target = own[written.target] if written.target else None
            labels[-1].insts.append(inst)
            if op.effects & (BRANCH | ENDS):
                labels.append(machine.label())
    return labels[1:]
