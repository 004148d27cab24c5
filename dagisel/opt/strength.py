"""A 64-bit product of a loop's counter becomes a value that the loop steps, together with the address made from it."""

from typing import Final

from dagisel.analysis.ranges import counter_step
from dagisel.ir.edit import constant, copy_of, derived, new_phi, replace_uses
from dagisel.ir.model import NSW, NUW, Block, Function, Loop, Value
from dagisel.ir.types import I32, I64, POINTER, signed

_MOST_STEPPED: Final = 6  # in a loop, since each holds two registers


def reduce_strength(function: Function) -> None:
    replacements: dict[Value, Value] = {}
    for loop in function.loops if "mul" in function.ops else ():
        insts = [
            inst for block in function.blocks[loop.first : loop.last + 1] if block.loop is loop for inst in block.insts
        ]
        if any(inst.op == "mul" and inst.type is I64 for inst in insts):
            replacements |= _Reducer(function, loop).run(insts)
    replace_uses(function, replacements)


class _Reducer:
    def __init__(self, function: Function, loop: Loop) -> None:
        self.loop = loop
        self.preheader = function.blocks[loop.first - 1]
        self.latch = function.blocks[loop.last]
        self.counters = {phi: found for phi in loop.header.phis if (found := counter_step(phi))}
        # The values that gain the same on every trip, each with the one operand that varies.
        self.linear: dict[Value, Value] = {phi: phi for phi in self.counters if phi.type is I64}

    def run(self, insts: list[Value]) -> dict[Value, Value]:
        products: set[Value] = set()
        needed: dict[Value, None] = {}  # those that something else than a linear value uses
        for inst in insts:
            varying = [arg for arg in inst.args if arg.block is not None and self.loop.contains(arg.block)]
            if len(varying) == 1 and self._is_linear(inst, varying[0]):
                self.linear[inst] = varying[0]
                if varying[0] in products or inst.op == "mul" and all(arg.op != "const" for arg in inst.args):
                    products.add(inst)
            else:
                needed.update({arg: None for arg in varying if arg in products})
        return {inst: self._stepped(inst) for inst in needed} if len(needed) <= _MOST_STEPPED else {}

    def _is_linear(self, inst: Value, operand: Value) -> bool:
        if inst.op in ("sext", "zext"):
            is_counter = operand in self.counters and operand.type is I32 and inst.type is I64
            return is_counter and self.counters[operand][1].flags & (NSW if inst.op == "sext" else NUW) != 0
        if operand not in self.linear or operand.type is not I64 or inst.type.bits != 64:
            return False
        if inst.op == "getelementptr":
            return inst.type.kind == POINTER
        return inst.op in ("add", "mul") or inst.op == "shl" and inst.args[1].op == "const"

    def _add(self, block: Block, value: Value) -> Value:
        value.block, value.flags, value.name = block, 0, ""
        block.insts.insert(-1, value)
        return value

    def _first_and_gain(self, inst: Value) -> tuple[Value, Value]:
        """Both are made before the loop."""
        chain = [inst]
        while chain[-1] not in self.counters:
            chain.append(self.linear[chain[-1]])
        first, following = self.counters[chain.pop()]
        step = following.args[1]
        gain = constant(I64, step.number if chain[-1].op == "zext" else signed(step.number, step.type.bits))
        for link in reversed(chain):
            at = link.args.index(self.linear[link])
            first = self._add(self.preheader, copy_of(link, [*link.args[:at], first, *link.args[at + 1 :]]))
            if link.op in ("mul", "shl"):
                gain = self._add(self.preheader, derived(link, link.op, I64, [gain, link.args[1 - at]]))
            elif link.op == "getelementptr":
                gain = self._add(self.preheader, derived(link, "mul", I64, [gain, constant(I64, link.numbers[at - 1])]))
        return first, gain

    def _stepped(self, inst: Value) -> Value:
        first, gain = self._first_and_gain(inst)
        phi = new_phi(self.loop.header, inst.type, [first], [self.preheader])
        following = derived(inst, "add" if inst.type is I64 else "getelementptr", inst.type, [phi, gain])
        following.numbers = (1,)
        phi.args.append(self._add(self.latch, following))
        phi.targets.append(self.latch)
        phi.name, phi.ordinal = inst.name, inst.ordinal
        inst.name = ""
        return phi
