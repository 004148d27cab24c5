"""Runs the one workgroup of a case. The work-items take turns, an access each, as the lanes of a wave do."""

import math
from collections import defaultdict
from functools import reduce

from dagisel.ir import types
from dagisel.sim.launch import Buffer, LdsPointer
from interpret import floats, integers
from interpret.item import Item
from interpret.memory import EVERYONE, Memory
from interpret.values import RACE, UNDEF, UNKNOWN, Pointer, Stuck, Undefined, filled, openness, to_float

_COMMUTING = {op: op for op in ("add", "sub", "and", "or", "xor", "umin", "umax")} | {"min": "smin", "max": "smax"}


def _any_value(_, freeze):
    return filled(freeze.type, UNDEF)


class Group:
    """Raises Stuck. `frozen(work-item, instruction)` gives the value that a freeze of poison chooses."""

    def __init__(self, module, case, wave_size=32, frozen=_any_value):
        self.module, self.block, self.wave_size, self.frozen = module, case.block, wave_size, frozen
        self.buffers = {name: Memory(data.nbytes, data.tobytes()) for name, data in case.buffers.items()}
        self.undefined = []  # what was done that the IR does not define
        self.has_strays = False  # work-items whose later stores could be anywhere
        self._variables = {"": Memory(case.dynamic_lds)}
        kernel = module.function(f"@{case.kernel}")
        arguments = [self._argument(*pair) for pair in zip(case.args, kernel.parameters, strict=True)]
        self.items = [Item(self, number) for number in range(math.prod(case.block))]
        self._run({item: item.call(kernel, arguments, item.values) for item in self.items})

    def _argument(self, given, parameter):
        if isinstance(given, Buffer):
            return Pointer(self.buffers[given.name], 0)
        if isinstance(given, LdsPointer):
            return Pointer(self._variables[""], given.offset)
        memory = Memory(len(given), given)
        return Pointer(memory, 0) if "byref" in parameter.attributes else memory.load(0, parameter.type)

    def address_of(self, name, item):
        if name not in self._variables:
            if (variable := self.module.variable(name)) is None:
                return Pointer(function, 0) if (function := self.module.function(name)) else UNKNOWN
            self._variables[name] = Memory(variable.type.size)
            self._variables[name].store(0, variable.type, item.read(variable.value, {}), EVERYONE)
        return Pointer(self._variables[name], 0)

    def _run(self, runs):
        answers, waiting = dict.fromkeys(runs), {}
        while answers or waiting:
            if not answers:
                answers = self._meet(waiting)
            for item, answer in list(answers.items()):
                del answers[item]
                try:
                    request = runs[item].send(answer)
                except StopIteration:
                    continue
                except Undefined as error:
                    self.undefined.append(str(error))
                    self.has_strays = True
                    continue
                (waiting if request else answers)[item] = request

    def _meet(self, waiting):
        """Answers the work-items at the earliest instruction, or at a barrier once no other is left."""
        inst = min(
            (inst for inst, _ in waiting.values()), key=lambda inst: ("barrier" in str(inst.callee), inst.number)
        )
        parties, answers = defaultdict(dict), {}
        for item in sorted((item for item in waiting if waiting[item][0] is inst), key=lambda item: item.number):
            args = waiting.pop(item)[1]
            parties[item.number // self.wave_size if inst.callee else args[0]][item] = args
        for party in parties.values():
            answers |= dict.fromkeys(party, self._across_lanes(inst, party) if inst.callee else _atomic(inst, party))
        return answers

    def _across_lanes(self, inst, party):
        lanes = {item.number % self.wave_size: args for item, args in party.items()}
        name, first = inst.callee.split(".")[2], lanes[min(lanes)]
        if name == "s":
            for memory in (*self.buffers.values(), *self._variables.values()):
                memory.settle()
            return None
        if name == "readfirstlane":
            return first[0]
        if name == "readlane":
            return lanes[first[1]][0] if first[1] in lanes else filled(inst.type, UNKNOWN)
        if name == "wave":
            op, values = _COMMUTING.get(inst.callee.split(".")[4]), [args[0] for args in lanes.values()]
            return UNKNOWN if op in (None, "sub") else _combined(self.items[0], op, inst.type, values)
        if open := openness(*(arg for args in lanes.values() for arg in args)):
            return open
        return sum(_vote(name, inst.operands[0].type, *args) << lane for lane, args in lanes.items()) & inst.type.mask


def _combined(item, op, type, values):
    return reduce(lambda *pair: item.scalar(op, {}, {}, type, [type] * 2, pair), values)


def _vote(name, type, a, b=0, predicate=0):
    if name == "ballot":
        return a
    if predicate not in (range(32, 42) if name == "icmp" else range(16)):
        raise Undefined("a comparison has no such predicate")
    if name == "icmp":
        return integers.compare(predicate, type.bits, a, b)
    return floats.compare(predicate, to_float(a, type), to_float(b, type))


def _atomic(inst, party):
    """Updates one address for all the party, in an order that is open. Returns what each of them gets."""
    (item, (pointer, *operands)), type = next(iter(party.items())), inst.operands[1].type
    old = pointer.memory.load(pointer.offset, type)
    op, values = next((word for word in inst.words if word != "volatile"), ""), [args[-1] for args in party.values()]
    if inst.op == "cmpxchg":
        if len(party) > 1:
            raise Stuck("cmpxchg by several work-items")
        equal = item.scalar("icmp", {"eq": []}, {}, types.I1, [type] * 2, [old, operands[0]])
        new, old = openness(equal) or (values[0] if equal else old), [old, equal]
    elif op in _COMMUTING:
        new = _combined(item, _COMMUTING[op], type, [old, *values])
    elif op == "fadd" and type.kind == types.VECTOR:
        new = [floats.sum_in_any_order(type.element, column) for column in zip(old, *values, strict=True)]
    elif op == "fadd":
        new = floats.sum_in_any_order(type, [old, *values])
    else:
        new = values[0] if op == "xchg" and values.count(values[0]) == len(values) else filled(type, UNKNOWN)
    pointer.memory.store(pointer.offset, type, new, EVERYONE)
    return old if len(party) == 1 else filled(type, RACE)
