"""A finished function's code as lines of assembly, each with its instruction."""

from collections.abc import Iterator

from dagisel.dag.text import printable
from dagisel.isa.inst import Address, Inst, Label
from dagisel.isa.printer import format_inst
from dagisel.mir.model import MachineFunction


def assembly_lines(machine: MachineFunction, block_names: dict[str, str]) -> Iterator[tuple[str, Inst | None]]:
    """`block_names` has each IR block's name as the user wrote it."""
    insts = machine.instructions()
    named: set[Label | str | None] = {inst.target for inst in insts}
    named.update(use.target for inst in insts for use in inst.uses if isinstance(use, Address))
    for label in machine.labels:
        if label in machine.label_names:
            yield f".LBB_{label.index}:  ; {block_names[machine.label_names[label]]}", None
        elif label in named:
            yield f".LBB_{label.index}:", None
        for inst in label.insts:
            yield "  " + printable(format_inst(inst, machine.subtarget.isa)), inst
