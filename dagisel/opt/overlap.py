"""The overlap-trips pass: a small loop that only reads memory makes four trips at once, so that their loads overlap.

Each trip of such a loop waits for a load, which takes far longer than its arithmetic. The loop itself is kept for the
last trips. One that asks not to be unrolled, or that has anything but arithmetic and plain loads, stays as it is.

    do { s += a[i]; } while (++i < n)      becomes      while (i < n - 3) { s += a[i]; ... s += a[i + 3]; i += 4; }
                                                        and then the old loop, if it has trips left
"""

import re
from typing import Final

from dagisel.ir.edit import append, constant, derived, jump, new_block, new_phi
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import VOLATILE, Block, Function, Module, Value
from dagisel.ir.types import CONSTANT, GLOBAL, I1
from dagisel.opt.loop_copies import Counted, Exits, copy_trip, counted, incoming

_AT_ONCE: Final = 4
_LARGEST_LOOP: Final = 48  # instructions of the IR
_MOST_LOADED: Final = 10  # dwords on a trip, each of which then holds four registers
_EFFECTS: Final = frozenset("store atomicrmw cmpxchg fence call asm alloca udiv sdiv urem srem fdiv".split())


def overlap_trips(module: Module, function: Function) -> bool:
    """Says whether it changed the graph."""
    exits = Exits(function)
    for loop in function.loops:
        found = counted(function, loop)
        if found is not None and _waits_for_loads(found.block) and _may_unroll(module, found):
            _unroll(function, found, exits)
    return exits.finish()


def _waits_for_loads(block: Block) -> bool:
    if len(block.insts) > _LARGEST_LOOP:
        return False
    for inst in block.insts:
        if inst.op in _EFFECTS or inst.flags & VOLATILE or inst.ordering is not None:
            return False
        if inst.op == "intrinsic" and intrinsic_of(inst).effect != "pure":
            return False
    loads = [inst for inst in block.insts if inst.op == "load" and inst.args[0].type.space in (GLOBAL, CONSTANT)]
    return 0 < sum([load.type.dwords for load in loads]) <= _MOST_LOADED


def _may_unroll(module: Module, loop: Counted) -> bool:
    """Not if someone has decided how often already, nor if it is known to be short."""
    hints = module.loop_hints(loop.block.insts[-1].metadata)
    if any(re.search(r"unroll\.(disable|count|runtime)|disable_nonforced", hint) for hint in hints):
        return False
    if loop.first.op != "const" or loop.limit.op != "const":
        return True
    return abs(loop.limit.number - loop.first.number) >= 2 * _AT_ONCE * abs(loop.step)


def _has_room(loop: Counted, block: Block, counter: Value) -> Value:
    """Whether all but the last of the next trips will go on. What does not vary is made in the preheader."""
    model, type = loop.block.insts[-1], counter.type
    ahead = constant(type, (_AT_ONCE - 1) * abs(loop.step))
    if loop.op == "ne":
        left = append(block, derived(model, "sub", type, [loop.limit, counter][:: 1 if loop.step > 0 else -1]))
        return append(block, derived(model, "ugt", I1, [left, ahead]))
    last = append(block, derived(model, "intrinsic", type, [loop.limit, ahead]))
    last.text = loop.op[0] + "sub.sat"
    return append(block, derived(model, loop.op, I1, [counter, last]))


def _unroll(function: Function, loop: Counted, exits: Exits) -> None:
    before, old = loop.preheader, loop.block
    branch = old.insts[-1]
    body, after = new_block(function, old.name + ".unrolled"), new_block(function, old.name + ".rest")
    before.insts.pop()
    jump(before, [body, old], _has_room(loop, before, loop.first))
    phis = {phi: new_phi(body, phi.type, [incoming(phi, before)], [before]) for phi in old.phis}
    current: dict[Value, Value] = {}
    following = dict(phis)
    for _ in range(_AT_ONCE):
        current |= following
        copy_trip(old, body, current)
        following = {phi: current.get(incoming(phi, old), incoming(phi, old)) for phi in phis}
    # One step from the phi, so that it is still seen to be a counter. Its flags held for each of the four.
    step = constant(loop.counter.type, _AT_ONCE * loop.step)
    stepped = following[loop.counter] = append(body, derived(branch, "add", step.type, [phis[loop.counter], step]))
    stepped.flags = loop.following.flags
    for phi, copy in phis.items():
        copy.ordinal = phi.ordinal
        copy.args, copy.targets = [*copy.args, following[phi]], [before, body]
        phi.args, phi.targets = [*phi.args, following[phi]], [*phi.targets, after]
    test = current.get(branch.args[0], branch.args[0])
    room = _has_room(loop, body, stepped)
    if loop.op == "ne":  # the last of the trips may have passed the limit
        arms = [room, constant(I1, 0)][:: 1 if branch.targets[0] is old else -1]
        room = append(body, derived(branch, "select", I1, [test, *arms]))
    jump(body, [body, after], room)
    exits.join(old, after, current)
    jump(after, list(branch.targets), test)
