"""The overlap-trips pass: a small loop that only reads memory makes four trips at once, so that their loads overlap.

Each trip of such a loop waits for a load, which takes far longer than its arithmetic. The loop itself is kept for the
last trips. One that asks not to be unrolled, or that has anything but arithmetic and plain loads, stays as it is.

    do { s += a[i]; } while (++i < n)      becomes      while (i < n - 3) { s += a[i]; ... s += a[i + 3]; i += 4; }
                                                        and then the old loop, if it has trips left

If the step is no constant, as where a workgroup strides over a row, the loop's own tests are made ahead of their trips.
"""

import re
from typing import Final

from dagisel.ir.edit import append, constant, copy_of, derived, jump, new_block, new_phi
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import VOLATILE, Block, Function, Module, Value
from dagisel.ir.types import CONSTANT, GLOBAL, I1, I64
from dagisel.opt.loop_copies import Counted, Exits, copy_trip, counted, incoming

_AT_ONCE: Final = 4
_LARGEST_LOOP: Final = 48  # instructions of the IR
_MOST_LOADED: Final = 10  # dwords on a trip, each of which then holds four registers
_LONGEST_TEST: Final = 7  # instructions, with the phis and their steps
_CHEAP: Final = frozenset(
    "phi add sub shl ashr and trunc zext sext getelementptr eq ne ult ule ugt uge slt sle sgt sge".split()
)
_EFFECTS: Final = frozenset("store atomicrmw cmpxchg fence call asm alloca udiv sdiv urem srem fdiv".split())


def overlap_trips(module: Module, function: Function) -> bool:
    """Says whether it changed the graph."""
    exits = Exits(function)
    for loop in function.loops:
        block = loop.header
        if loop.first == loop.last and block.insts[-1].args and _waits_for_loads(block):
            found = counted(function, loop)
            if _may_unroll(module, block, found) and (found is not None or _control_of(block)):
                _unroll(function, function.blocks[loop.first - 1], block, found, exits)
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


def _may_unroll(module: Module, block: Block, loop: Counted | None) -> bool:
    """Not if someone has decided how often already, nor if it is known to be short."""
    hints = module.loop_hints(block.insts[-1].metadata)
    if any(re.search(r"unroll\.(disable|count|runtime)|disable_nonforced", hint) for hint in hints):
        return False
    if loop is None or loop.first.op != "const" or loop.limit.op != "const":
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


def _control_of(block: Block) -> set[Value]:
    """What the loop's test is made of, on any trip. Empty unless that is a little arithmetic on counters."""
    control: set[Value] = set()
    pending = list(block.insts[-1].args)
    while pending:
        value = pending.pop()
        if value.block is block and value not in control:
            if value.op not in _CHEAP or len(control) == _LONGEST_TEST:
                return set()
            control.add(value)
            pending += [incoming(value, block)] if value.op == "phi" else value.args
    return control


def _and_goes_on(loop: Block, block: Block, test: Value, room: Value) -> Value:
    """A select, since `room` may be poison if the loop ends at `test`."""
    branch = loop.insts[-1]
    arms = [room, constant(I1, 0)][:: 1 if branch.targets[0] is loop else -1]
    return append(block, derived(branch, "select", I1, [test, *arms]))


def _tests_ahead(loop: Block, block: Block, phis: dict[Value, Value]) -> Value:
    """As `_has_room`, for the trips that start with these values. They may never be made, so no flag holds."""
    control, current = _control_of(loop), dict(phis)
    tests = []
    for _ in range(_AT_ONCE - 1):
        for inst in loop.insts:
            if inst in control:
                current[inst] = append(block, copy_of(inst, [current.get(arg, arg) for arg in inst.args]))
                current[inst].flags, current[inst].name = 0, ""
        tests.append(current[loop.insts[-1].args[0]])
        current |= {phi: current.get(incoming(phi, loop), incoming(phi, loop)) for phi in phis if phi in control}
    room = constant(I1, 1)
    for test in reversed(tests):
        room = _and_goes_on(loop, block, test, room)
    return room


def _strides(block: Block) -> bool:
    """Whether a counter's step is no constant. Then the lanes mostly share one range, and differ by a trip at most."""
    steps = [incoming(value, block) for value in _control_of(block) if value.op == "phi"]
    return any(len(step.args) == 2 and step.args[1].op != "const" for step in steps)


def _in_every_lane(block: Block, room: Value) -> Value:
    """If only some lanes made four trips, the wave would make three more for the others."""
    stops = append(block, derived(room, "xor", I1, [room, constant(I1, 1)]))
    lanes = append(block, derived(room, "intrinsic", I64, [stops]))
    lanes.text = "amdgcn.ballot"
    return append(block, derived(room, "eq", I1, [lanes, constant(I64, 0)]))


def _unroll(function: Function, before: Block, old: Block, loop: Counted | None, exits: Exits) -> None:
    branch = old.insts[-1]
    body, after = new_block(function, old.name + ".unrolled"), new_block(function, old.name + ".rest")
    before.insts.pop()
    firsts = {phi: incoming(phi, before) for phi in old.phis}
    is_joint = loop is None and function.is_kernel and _strides(old)  # a shader's ballot may leave out helper lanes
    room = _tests_ahead(old, before, firsts) if loop is None else _has_room(loop, before, loop.first)
    jump(before, [body, old], _in_every_lane(before, room) if is_joint else room)
    phis = {phi: new_phi(body, phi.type, [first], [before]) for phi, first in firsts.items()}
    current: dict[Value, Value] = {}
    following = dict(phis)
    for _ in range(_AT_ONCE):
        current |= following
        copy_trip(old, body, current)
        following = {phi: current.get(incoming(phi, old), incoming(phi, old)) for phi in phis}
    if loop is None:
        room = _tests_ahead(old, body, following)
    else:
        # One step from the phi, so that it is still seen to be a counter. Its flags held for each of the four.
        stepped = following[loop.counter]
        stepped.args = [phis[loop.counter], constant(stepped.type, _AT_ONCE * loop.step)]
        room = _has_room(loop, body, stepped)
    for phi, copy in phis.items():
        copy.ordinal = phi.ordinal
        copy.args, copy.targets = [*copy.args, following[phi]], [before, body]
        phi.args, phi.targets = [*phi.args, following[phi]], [*phi.targets, after]
    test = current.get(branch.args[0], branch.args[0])
    if loop is None or loop.op == "ne" and loop.counter in branch.args[0].args:  # it may have passed the limit
        room = _and_goes_on(old, body, test, room)
    jump(body, [body, after], _in_every_lane(body, room) if is_joint else room)
    exits.join(old, after, current)
    jump(after, list(branch.targets), test)
