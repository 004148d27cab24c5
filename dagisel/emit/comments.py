"""The comments in assembly: block names, loops, spills and reloads.

Each ends a line that is there anyway, so that a test's CHECK-NEXT is not disturbed.
"""

from typing import Final

from dagisel.emit.program import Function
from dagisel.isa.inst import Inst, Label
from dagisel.isa.table import VMEM
from dagisel.mir.model import IS_RELOAD, IS_SPILL, MachineInst

_COLUMN: Final = 48


def commented(line: str, comment: str) -> str:
    return f"{line:<{_COLUMN}} ; {comment}" if comment else line


def label_comments(function: Function) -> dict[Label, str]:
    """A loop reaches from the target of a backward branch to the last such branch."""
    places = {label: at for at, label in enumerate(function.blocks)}
    ends: dict[Label, int] = {}
    for at, label in enumerate(function.blocks):
        for inst in label.insts[-2:]:
            if inst.target is not None and places[inst.target] <= at:
                ends[inst.target] = at
    comments = {}
    loops: list[int] = []  # where those around this label end
    for at, label in enumerate(function.blocks):
        loops = [end for end in loops if end >= at] + ([ends[label]] if label in ends else [])
        name = function.block_names.get(label, "") if at else ""
        words = [name if name.isprintable() else ascii(name)] if name else []
        if label in ends:
            words.append(f"loop header, depth {len(loops)}")
        elif loops and name:
            words.append(f"in a loop, depth {len(loops)}")
        comments[label] = ", ".join(words)
    return comments


def spill_comment(inst: Inst) -> str:
    if not isinstance(inst, MachineInst) or not inst.flags & (IS_SPILL | IS_RELOAD):
        return ""
    if inst.flags & IS_SPILL:
        return "spill"
    return "reload" if inst.op.unit == VMEM or inst.op.name == "v_readlane_b32" else "made again"
