"""Unrolls the short counted loops of unoptimized IR: a header that tests a counter, and one block of work.

An optimizer moves the test to the end, so a loop of this shape is one that no optimizer has seen and chosen to keep.
"""

from typing import Final

from dagisel.ir.edit import append, constant, derived, jump, rename_pred, replace_uses
from dagisel.ir.evaluate import INTEGER_OPERATIONS
from dagisel.ir.model import Block, Function, Loop, Value

_MOST_INSTRUCTIONS: Final = 800  # of one loop, unrolled
_MOST_TRIPS: Final = 32
_NEVER_COPIED: Final = ("call", "asm", "alloca")


def unroll_loops(function: Function) -> bool:
    """Says whether it changed the graph."""
    replacements: dict[Value, Value] = {}
    changed = False
    for loop in function.loops:
        header, body = loop.header, function.blocks[loop.last]
        if loop.last != loop.first + 1 or len(body.succs) != 1 or len(header.succs) != 2 or body.insts[-1].metadata:
            continue
        work = header.insts[:-1] + body.insts[:-1]
        counted = _counter(loop, body)
        if (
            counted
            and len(work) * len(counted[1]) <= _MOST_INSTRUCTIONS
            and all(i.op not in _NEVER_COPIED for i in work)
        ):
            replacements |= _unroll(function.blocks[loop.first - 1], header, body, *counted)
            changed = True
    replace_uses(function, replacements)
    return changed


def _counter(loop: Loop, body: Block) -> tuple[Value, list[int]] | None:
    """The phi that the header tests, and its value each time."""
    branch = loop.header.insts[-1]
    test = branch.args[0]
    if test.op not in INTEGER_OPERATIONS or test.args[0] not in loop.header.phis or test.args[1].op != "const":
        return None
    phi = test.args[0]
    step, first = phi.args if phi.targets[0] is body else phi.args[::-1]
    if first.op != "const" or step.op != "add" or step.args[0] is not phi or step.args[1].op != "const":
        return None
    values = [first.number]
    while INTEGER_OPERATIONS[test.op](values[-1], test.args[1].number, phi.type.bits) == (branch.targets[0] is body):
        if len(values) > _MOST_TRIPS:
            return None
        values.append(values[-1] + step.args[1].number & phi.type.mask)
    return phi, values


def _unroll(preheader: Block, header: Block, body: Block, counter: Value, values: list[int]) -> dict[Value, Value]:
    """Appends every trip to the preheader, and returns what the header's values are after the last."""
    preheader.insts.pop()
    current = {phi: phi.args[phi.targets.index(preheader)] for phi in header.phis}
    for trip, number in enumerate(values, 1):
        current[counter] = constant(counter.type, number)
        for inst in header.insts[:-1] + (body.insts[:-1] if trip < len(values) else []):
            copy = derived(inst, inst.op, inst.type, [current.get(arg, arg) for arg in inst.args], inst.number)
            copy.name, copy.text, copy.flags, copy.numbers = inst.name, inst.text, inst.flags, inst.numbers
            copy.attributes, copy.metadata, copy.ordering = inst.attributes, inst.metadata, inst.ordering
            current[inst] = append(preheader, copy)
        if trip < len(values):
            following = [phi.args[phi.targets.index(body)] for phi in header.phis]
            current |= {phi: current.get(value, value) for phi, value in zip(header.phis, following, strict=True)}
    after = next(target for target in header.succs if target is not body)
    jump(preheader, [after])
    rename_pred(after, header, preheader)
    return current
