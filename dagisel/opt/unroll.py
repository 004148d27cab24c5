"""Unrolls the counted loops of unoptimized IR: a header that tests a counter, and one block of work.

An optimizer moves the test to the end, so a loop of this shape is one that no optimizer has seen and chosen to keep.
A short one disappears. A long one becomes one block of several trips with the test at its end.
"""

from typing import Final

from dagisel.ir.edit import append, constant, copy_of, derived, jump, new_block, new_phi, rename_pred, replace_uses
from dagisel.ir.model import NSW, NUW, Block, Function, Module, Value
from dagisel.ir.types import I1, INTEGER

# A weight is about an instruction, of up to 8 bytes, and each trip of a loop slows once its code passes 4 KB.
_MOST_UNROLLED: Final = 400  # the weight of a loop that disappears, so that a loop around it still fits
_MOST_IN_A_LOOP: Final = 200  # half of that, since nearly as much again may follow the loop as its last trips
_MOST_COPIES: Final = 2000  # with those that leave no code, which still take time to compile
_MOST_TRIPS_AT_ONCE: Final = 16  # only a sixteenth of the branches are then left to save
_NEVER_COPIED: Final = ("call", "asm", "alloca")
_MOSTLY_FREE: Final = frozenset("getelementptr extractelement insertelement shufflevector bitcast slice concat".split())


def unroll_loops(module: Module, function: Function) -> bool:
    """Says whether it changed the graph."""
    replacements: dict[Value, Value] = {}
    for loop in function.loops:
        header, body = loop.header, function.blocks[loop.last]
        if loop.last != loop.first + 1 or len(body.succs) != 1 or len(header.succs) != 2:
            continue
        if body.insts[-1].metadata and module.loop_hints(body.insts[-1].metadata):
            continue
        work = header.insts[:-1] + body.insts[:-1]
        counted = _counter(header, body)
        if counted and all(inst.op not in _NEVER_COPIED for inst in work):
            unroller = _Unroller(function.blocks[loop.first - 1], header, body, *counted)
            unroller.run(function, work)
            replacements |= unroller.current
    replace_uses(function, replacements)
    return bool(replacements)


def _counter(header: Block, body: Block) -> tuple[Value, range] | None:
    """The phi that the header tests, and its value on each trip, if it counts up and never turns negative."""
    branch = header.insts[-1]
    test = branch.args[0]
    if test.op not in ("ult", "slt", "ule", "sle") or branch.targets[0] is not body:
        return None
    phi, limit = test.args
    if phi not in header.phis or phi.type.kind != INTEGER or limit.op != "const":
        return None
    step, first = phi.args if phi.targets[0] is body else phi.args[::-1]
    if first.op != "const" or step.op != "add" or step.args[0] is not phi or step.args[1].op != "const":
        return None
    stride = step.args[1].number
    if not stride or (max(first.number, limit.number) + stride) >> min(phi.type.bits, 63) - 1:
        return None
    return phi, range(first.number, limit.number + (test.op[1:] == "le"), stride)


def _weight(inst: Value) -> int:
    """Constant indices and offsets mostly fold away, and a load holds its register for long."""
    if inst.op in _MOSTLY_FREE or inst.op == "add" and inst.args[1].op == "const":
        return 0
    return 2 if inst.op == "load" else 1


class _Unroller:
    def __init__(self, preheader: Block, header: Block, body: Block, counter: Value, values: range) -> None:
        self.header = header
        self.body = body
        self.counter = counter
        self.values = values
        self.block = preheader  # where copies go
        self.current = {phi: phi.args[phi.targets.index(preheader)] for phi in header.phis}  # each value's latest copy

    def run(self, function: Function, work: list[Value]) -> None:
        header, values = self.header, self.values
        size, trips = sum(map(_weight, work)), len(values)
        self.block.insts.pop()
        looped = 0
        if trips > 1 and (size * trips > _MOST_UNROLLED or len(work) * trips > _MOST_COPIES):
            # A power of two leaves the counter's low bits clear, so that each trip's offset can join an address.
            fitting = min(_MOST_TRIPS_AT_ONCE, trips // 2, _MOST_IN_A_LOOP // size, _MOST_COPIES // len(work))
            at_once = 1 << max(fitting.bit_length() - 1, 0)
            looped = trips - trips % at_once
            self._loop(function, at_once, looped)
        for number in values[looped:]:
            self._trip(constant(self.counter.type, number))
        self.current[self.counter] = constant(self.counter.type, values.start + trips * values.step)
        self._copy(header)
        jump(self.block, [header.succs[1]])
        rename_pred(header.succs[1], header, self.block)

    def _copy(self, block: Block) -> None:
        current = self.current
        for inst in block.insts[:-1]:
            current[inst] = append(self.block, copy_of(inst, [current.get(arg, arg) for arg in inst.args]))

    def _trip(self, count: Value) -> None:
        current, phis = self.current, self.header.phis
        current[self.counter] = count
        self._copy(self.header)
        self._copy(self.body)
        following = [phi.args[phi.targets.index(self.body)] for phi in phis]
        current |= {phi: current.get(value, value) for phi, value in zip(phis, following, strict=True)}

    def _loop(self, function: Function, at_once: int, trips: int) -> None:
        before, values, test = self.block, self.values, self.header.insts[-1]
        loop = self.block = new_block(function, self.body.name)
        jump(before, [loop])
        phis = {old: new_phi(loop, old.type, [self.current[old]], [before]) for old in self.header.phis}
        self.current |= phis
        counts = [phis[self.counter]]
        for trip in range(1, at_once + 1):
            self._trip(counts[-1])
            step = constant(self.counter.type, trip * values.step)
            counts.append(append(loop, derived(test, "add", step.type, [counts[0], step])))
            counts[-1].flags = NSW | NUW
        self.current[self.counter] = counts[-1]
        for old, phi in phis.items():
            phi.name = old.name
            phi.args.append(self.current[old])
            phi.targets.append(loop)
        end = constant(self.counter.type, values.start + trips * values.step)
        self.block = new_block(function, self.body.name + ".rest")
        jump(loop, [loop, self.block], append(loop, derived(test, "ult", I1, [counts[-1], end])))
