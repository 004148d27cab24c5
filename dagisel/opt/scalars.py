"""Two passes that keep uniform work on the scalar unit."""

from dagisel.analysis.divergence import level_in
from dagisel.analysis.memory import is_launch_data
from dagisel.ir.edit import copy_of, derived, replace_uses
from dagisel.ir.model import DIVERGENT, IN_VGPR, UNIFORM, VOLATILE, Block, Function, Loop, Value
from dagisel.ir.types import CONSTANT, FLOAT, GLOBAL, INTEGER, POINTER
from dagisel.prepare.uniform import scalar_operands


def load_both_choices(function: Function) -> None:
    """The launch-loads pass. OpenCL's `get_local_size` reads one of two 16-bit fields of the launch's data.

    At a chosen address that is a second trip to memory, and on gfx11 one through the vector cache. Both fields are
    always there, so they are read with their neighbours and the choice is made afterwards.

        load (base + select c, 12, 18)      becomes      select c, load (base + 12), load (base + 18)
    """
    if "amdgcn.implicitarg.ptr" not in function.ops:
        return
    for block in function.blocks:
        insts = []
        for inst in block.insts:
            if inst.op == "load" and not inst.flags & VOLATILE and inst.ordering is None:
                insts += _both_choices(inst)
            insts.append(inst)
        block.insts = insts


def _both_choices(load: Value) -> list[Value]:
    """Turns the load into the select, and returns what must come before it."""
    address, size = load.args[0], load.type.store_size
    if address.op != "getelementptr" or len(address.args) != 2 or load.type.kind != INTEGER:
        return []
    base, index = address.args
    if index.op != "select" or any(arm.op != "const" for arm in index.args[1:]):
        return []
    places = [
        derived(load, address.op, address.type, [base], address.number + arm.number * address.numbers[0])
        for arm in index.args[1:]
    ]
    if not all(is_launch_data(place, size) and place.number % load.number == 0 for place in places):
        return []
    loads = [copy_of(load, [place]) for place in places]
    for each in loads:
        each.name = each.metadata = ""  # a range holds only of the one that is chosen
    load.op, load.args, load.number, load.metadata = "select", [index.args[0], *loads], 0, ""
    return places + loads


def move_to_scalars(function: Function) -> bool:
    """The scalarize pass. A uniform integer that only the vector unit can make moves to SGPRs once, where it is made.

    That costs a crossing between the units, so it is done only if a descriptor depends on it, or else the test or the
    base of an address in a later loop. These would cross again at each use, or hold VGPRs. Says whether it moved any.
    """
    pending: list[tuple[Value, Block, Loop | None]] = []  # with where it is used, and the loop that it must precede
    for block in function.blocks:
        for inst in block.insts:
            if inst.op == "intrinsic":
                if any(arg.level == IN_VGPR for arg in inst.args):
                    pending += [(inst.args[at], block, None) for at in scalar_operands(inst) if at < len(inst.args)]
            elif block.loop is not None and inst.args and inst.args[0].level == IN_VGPR:
                is_base = inst.op == "getelementptr" and inst.level == DIVERGENT
                if inst.op == "br" or is_base and inst.type.space in (GLOBAL, CONSTANT):
                    pending.append((inst.args[0], block, block.loop))
    seen: set[Value] = set()
    moved: dict[Value, Value] = {}
    while pending:
        value, user, loop = pending.pop()
        if value in seen or value.block is None or level_in(value, user) != IN_VGPR:
            continue
        seen.add(value)
        is_whole = value.type.scalar.kind in (INTEGER, POINTER)
        is_read = value.op == "load" or value.op == "intrinsic" and "load" in value.text
        is_cast = value.op in ("fptosi", "fptoui", "bitcast") and value.args[0].type.scalar.kind == FLOAT
        if is_whole and not (is_read or is_cast):
            pending += [(arg, value.block, loop) for arg in value.args]
        elif is_whole and (loop is None or not loop.contains(value.block)):
            moved[value] = derived(value, "intrinsic", value.type, [])
    replace_uses(function, moved)
    for block in function.blocks if moved else ():
        block.insts = [each for inst in block.insts for each in ((inst, moved[inst]) if inst in moved else (inst,))]
        for value in block.phis + block.insts:
            value.level = UNIFORM  # since the analysis only raises the levels in a cycle
    for value, move in moved.items():
        move.text, move.args = "amdgcn.readfirstlane", [value]
    return bool(moved)
