"""One work-item. It runs as a generator, which pauses before each access and wherever it must meet other work-items."""

import math
import re
from dataclasses import replace
from functools import reduce

from dagisel.ir import types
from interpret import floats, integers
from interpret.memory import Memory
from interpret.syntax import Instruction
from interpret.values import (
    MANTISSA_BITS,
    POISON,
    UNDEF,
    UNKNOWN,
    Open,
    Pointer,
    Span,
    Stuck,
    Undefined,
    bitcast,
    filled,
    openness,
    signed,
    to_float,
)

MAX_STEPS = 100_000
_NULL = Pointer(Memory(0), 0)  # it points into no object
_MEETINGS = re.compile(r"amdgcn\.(s\.barrier|ballot|icmp|fcmp|readfirstlane|readlane|wave\.reduce\.\w+)$")
_NO_EFFECT = re.compile(r"lifetime|invariant|experimental\.noalias|donothing|amdgcn\.(wave\.barrier|sched|s\.wait)")
_TOUCHES_MEMORY = re.compile(r"store|atomic|scatter|\.lds|amdgcn\.ds\.(?!swizzle|b?permute)")
_UNTIED_WMMA = re.compile(r"amdgcn\.wmma\.b?f16\.16x16x16$")  # gfx11's defines only one half of each word
_CLASS_BITS = "snan qnan ninf nnorm nsub nzero pzero psub pnorm pinf".split()
_CLASSES = {"nan": "snan qnan", "all": " ".join(_CLASS_BITS)}


def _float_class(value, type):
    """As `nofpclass` names it."""
    if isinstance(value, Span):
        return "qnan" if value.nan else ""
    number, quiet = to_float(value, type), 1 << MANTISSA_BITS[type.name] - 1
    if number != number:
        return "qnan" if value & quiet else "snan"
    size = (
        "inf"
        if math.isinf(number)
        else "zero"
        if not number
        else "sub"
        if value & type.mask >> 1 < 2 * quiet
        else "norm"
    )
    return "pn"[value >> type.bits - 1] + size


def _keeps_promises(value, type, promises):
    if "nofpclass" in promises and isinstance(value, int | Span):
        banned = " ".join(_CLASSES.get(word, f"{word} p{word} n{word}") for word in promises["nofpclass"])
        return _float_class(value, type) not in banned.split()
    words = promises.get("range") or promises.get("!range")
    if not words or not isinstance(value, int):
        return True
    bounds = [int({"true": 1, "false": 0}.get(word, word)) for word in words if word[0] != "i"]
    pairs = zip(bounds[::2], bounds[1::2], strict=True)
    return any((value - low) & type.mask < (high - low) & type.mask for low, high in pairs)


def _promised(value, type, promises):
    """The value, with poison for each element that breaks a promise of these attributes or metadata."""
    if not promises.keys() & {"range", "!range", "nofpclass"}:
        return value
    if isinstance(value, list):
        return [_promised(member, type.member(at), promises) for at, member in enumerate(value)]
    return value if _keeps_promises(value, type, promises) else POISON


def _replaced(aggregate, indices, value):
    if not indices:
        return value
    at = indices[0]
    return [*aggregate[:at], _replaced(aggregate[at], indices[1:], value), *aggregate[at + 1 :]]


def _all(value, open):
    return [_all(member, open) for member in value] if isinstance(value, list) else open


def _select(condition, a, b):
    if isinstance(condition, list):
        return list(map(_select, condition, a, b))
    return _all(a, openness(condition)) if openness(condition) else a if condition else b


def _freeze(value, choice):
    if isinstance(value, list):
        return list(map(_freeze, value, choice))
    return choice if openness(value) in (POISON, UNDEF) else value


class Item:
    def __init__(self, group, number):
        self.group, self.number, self.steps = group, number, 0
        self.is_spoiled = False  # by undefined behaviour, so that whatever it stores from then on is poison
        self.values = {}  # the kernel's, by name

    def call(self, function, arguments, values):
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            values[parameter.value] = _promised(argument, parameter.type, parameter.attributes)
            if type := parameter.attributes.get("byval"):
                values[parameter.value] = Pointer(Memory(type.size), 0)
                self._copy(values[parameter.value], argument, type.size)
        previous, label = "", next(iter(function.blocks))
        while True:
            block = function.blocks[label]
            phis = [inst for inst in block if inst.op == "phi"]
            values |= {phi.name: self.read(phi.operands[phi.labels.index(previous)].value, values) for phi in phis}
            self.steps += len(block)
            if self.steps > MAX_STEPS:
                raise Stuck("too many steps")
            for inst in block[len(phis) :]:
                args = [self.read(operand.value, values) for operand in inst.operands]
                if inst.op == "ret":
                    return _promised(args[0], function.type, function.result_attributes) if args else None
                if inst.op in ("br", "switch"):
                    previous, label = label, self._target(inst, args)
                elif inst.op == "call":
                    result = yield from self._call(inst, args, values, function.attributes)
                    values[inst.name] = _promised(result, inst.type, inst.words)
                elif inst.op in ("load", "store", "atomicrmw", "cmpxchg"):
                    values[inst.name] = yield from self._access(inst, args)
                else:
                    values[inst.name] = self._compute(inst, args, function.attributes)

    def read(self, value, values):
        if isinstance(value, str):
            return values[value] if value[0] == "%" else self.group.address_of(value, self)
        if isinstance(value, list):
            return [self.read(member, values) for member in value]
        if isinstance(value, Instruction):
            return self._compute(value, [self.read(operand.value, values) for operand in value.operands], {})
        return value

    def _exact(self, value, use):
        if (open := openness(value)) is None:
            return value
        raise (Undefined if open in (POISON, UNDEF) else Stuck)(f"{use} depends on {open.reason}")

    def _target(self, inst, args):
        if not args:
            return inst.labels[0]
        value = self._exact(args[0], "a branch")
        if inst.op == "br":
            return inst.labels[1 - value]
        return inst.labels[args.index(value, 1) if value in args[1:] else 0]

    def place(self, pointer, size, align=1):
        """The pointer, or None if the access is undefined."""
        if not isinstance(pointer, Pointer):
            self._exact(pointer, "an address")
            raise Stuck("an address is a number")
        if 0 <= pointer.offset <= pointer.memory.size - size and not pointer.offset % align:
            return pointer
        self.group.undefined.append("an access is out of bounds or misaligned")
        return None

    def _access(self, inst, args):
        is_store = inst.op == "store"
        pointer, type = args[is_store], inst.type if inst.op == "load" else inst.operands[not is_store].type
        size, align = type.store_size, inst.words["align"]
        pointer = _NULL if pointer == 0 else pointer
        yield None
        if not self.place(pointer, size, align):
            if inst.op == "load":
                return filled(type, POISON)
            pointer.memory.spoil(pointer.offset & -align, size + align, self.number)
            self.is_spoiled |= not self.place(pointer, size)
            return [POISON, POISON] if inst.op == "cmpxchg" else filled(type, POISON)
        if inst.op == "load":
            return _promised(pointer.memory.load(pointer.offset, type), type, inst.words)
        if not is_store:
            return (yield inst, args)
        return pointer.memory.store(
            pointer.offset, type, _all(args[0], POISON) if self.is_spoiled else args[0], self.number
        )

    def _through_buffer(self, inst, args):
        *stored, resource, offset, scalar_offset, _ = args
        type = inst.operands[0].type if stored else inst.type
        if not isinstance(resource, list) or openness(offset, scalar_offset, resource[1]):
            raise Stuck("a buffer access of unknown place")
        (memory, start), at = resource[0], offset + scalar_offset
        if offset >= resource[1]:
            return filled(type, 0)
        if at + type.store_size > resource[1]:
            raise Stuck("a buffer access across the end")
        yield None
        return memory.store(start + at, type, stored[0], self.number) if stored else memory.load(start + at, type)

    def _copy(self, target, source, size):
        if not (self.place(target, size) and self.place(source, size)):
            raise Undefined("a copy is out of bounds")
        target.memory.write(target.offset, source.memory.read(source.offset, size), self.number)
        if self.is_spoiled:
            target.memory.spoil(target.offset, size, self.number)

    def _call(self, inst, args, values, attributes):
        args = [_promised(arg, given.type, given.attributes) for arg, given in zip(args, inst.operands, strict=True)]
        if not str(inst.callee).startswith("@llvm."):
            callee = self.read(inst.callee, values)
            if not isinstance(callee, Pointer) or isinstance(callee.memory, Memory):
                raise Stuck("a call of what the module does not define")
            return (yield from self.call(callee.memory, args, {}))
        name = re.sub(r"(?<!amdgcn\.mul)(\.(v\d+)?(i|f|bf|p)\d+)+$", "", inst.callee[6:])
        if _MEETINGS.match(name):
            return (yield inst, args)
        if name.startswith(("memcpy", "memmove", "memset")):
            yield None
            size, source = self._exact(args[2], "a length"), args[1]
            if name.startswith("memset"):
                source = Pointer(Memory(size), 0)
                source.memory.store(0, types.array(size, types.I8), [args[1]] * size, self.number)
            return self._copy(args[0], source, size)
        if name == "amdgcn.make.buffer.rsrc" and args[1] == 0:
            return [args[0], args[2]]
        if name in ("amdgcn.raw.ptr.buffer.load", "amdgcn.raw.ptr.buffer.store"):
            return (yield from self._through_buffer(inst, args))
        if name == "assume":
            self.is_spoiled |= args[0] in (0, POISON)
        elif not _NO_EFFECT.match(name):
            return self._intrinsic(name, inst, args, attributes)

    def _intrinsic(self, name, inst, args, attributes):
        lane = self.number % self.group.wave_size
        if name.startswith("amdgcn.workitem.id."):
            axis = "xyz".index(name[-1])
            return self.number // math.prod(self.group.block[:axis]) % self.group.block[axis]
        if name.startswith("amdgcn.workgroup.id."):
            return 0
        if name.startswith("amdgcn.mbcnt."):
            below = (1 << lane) - 1 >> 32 * name.endswith("hi")
            return openness(*args) or (args[0] & below).bit_count() + args[1] & inst.type.mask
        if name.startswith("vector.reduce.") and inst.type.kind == types.INTEGER:
            kinds = [inst.type] * 2
            return reduce(lambda *pair: self.scalar(name[14:], {}, {}, inst.type, kinds, pair), args[0])
        if name.endswith(".with.overflow"):
            pairs = zip((name[1:4], f"{name[:4]}.overflows"), inst.type.members, strict=True)
            return [self._elementwise(op, replace(inst, type=type), args, attributes) for op, type in pairs]
        if _UNTIED_WMMA.match(name) and inst.operands[0].type.count == 16:
            return [UNKNOWN if at % 2 == args[3] else UNDEF for at in range(inst.type.count)]
        if inst.type is types.VOID or _TOUCHES_MEMORY.search(name):
            raise Stuck(f"llvm.{name}")
        if inst.type.kind == types.STRUCT or any(isinstance(arg, list) for arg in args) != (inst.type.count > 0):
            return filled(inst.type, UNKNOWN)
        return self._elementwise(name, inst, args, attributes)

    def _compute(self, inst, args, attributes):
        match inst.op:
            case "alloca":
                return Pointer(Memory(inst.type.size * (self._exact(args[0], "a size") if args else 1)), 0)
            case "getelementptr":
                return self._address(inst, args)
            case "addrspacecast":
                return args[0] if isinstance(args[0], Pointer) else filled(inst.type, UNKNOWN)
            case "bitcast":
                return bitcast(args[0], inst.operands[0].type, inst.type)
            case "select":
                return self._select(inst, args, attributes)
            case "freeze":
                return _freeze(args[0], self.group.frozen(self.number, inst))
            case "extractelement":
                vector, index = args
                return openness(index) or (vector[index] if index < len(vector) else POISON)
            case "insertelement":
                vector, element, index = args
                if openness(index) or index >= len(vector):
                    return _all(vector, openness(index) or POISON)
                return _replaced(vector, [index], element)
            case "shufflevector":
                both = args[0] + args[1]
                return [POISON if openness(index) else both[index] for index in args[2]]
            case "extractvalue":
                return reduce(list.__getitem__, inst.indices, args[0])
            case "insertvalue":
                return _replaced(args[0], inst.indices, args[1])
            case "fence":
                return None
            case "unreachable":
                raise Undefined("unreachable is reached")
        if inst.type is types.VOID:
            raise Stuck(inst.op)
        return self._elementwise(inst.op, inst, args, attributes)

    def _select(self, inst, args, attributes):
        result, type = _select(*args), inst.type.scalar
        if type.kind != types.FLOAT or not floats.flags_of(inst.words, attributes):
            return result

        def under_flags(value):  # two negations change nothing but what the flags allow
            for _ in range(2):
                value = self.scalar("fneg", inst.words, attributes, type, [type], [value])
            return value

        return list(map(under_flags, result)) if isinstance(result, list) else under_flags(result)

    def _address(self, inst, args):
        if any(isinstance(arg, list) for arg in args):
            return [UNKNOWN] * max(len(arg) for arg in args if isinstance(arg, list))
        args = [_NULL if args[0] == 0 else args[0], *args[1:]]
        if not isinstance(args[0], Pointer) or openness(*args[1:]):
            return openness(*args[isinstance(args[0], Pointer) :]) or UNKNOWN
        type, offset = types.array(0, inst.type), args[0].offset
        for operand, index in zip(inst.operands[1:], args[1:], strict=True):
            offset, type = offset + type.offset(signed(index, operand.type.bits)), type.member(index)
        width = min(inst.operands[0].type.bits, 64)
        if "inbounds" in inst.words and not 0 <= offset <= args[0].memory.size:
            return Pointer(args[0].memory, -1 << 62)  # poison, but an access is known to mean this object
        return Pointer(args[0].memory, signed(offset & (1 << width) - 1, width))

    def _elementwise(self, op, inst, args, attributes):
        type, kinds = inst.type.scalar, [operand.type.scalar for operand in inst.operands]
        if inst.type.kind != types.VECTOR:
            return self.scalar(op, inst.words, attributes, type, kinds, args)
        columns = [arg if isinstance(arg, list) else [arg] * inst.type.count for arg in args]
        if not columns or any(len(column) != inst.type.count for column in columns):
            return filled(inst.type, UNKNOWN)
        return [self.scalar(op, inst.words, attributes, type, kinds, row) for row in zip(*columns, strict=True)]

    def scalar(self, op, words, attributes, type, kinds, args):
        if op in floats.OPERATIONS and types.FLOAT in (type.kind, kinds[0].kind):
            result = floats.evaluate(op, words, attributes, type, kinds, args)
            return UNKNOWN if result is None else result
        if op == "is.fpclass":
            return openness(*args) or args[1] >> _CLASS_BITS.index(_float_class(args[0], kinds[0])) & 1
        if op in ("udiv", "sdiv", "urem", "srem") and integers.divides_badly(op, type.bits, *args):
            self.group.undefined.append("a division is undefined")
            return POISON
        # Ones stand in for inexact operands, to learn whether the operation is one that passes poison on.
        exact = [arg if isinstance(arg, int) else 1 for arg in args]
        result = integers.evaluate(op, words, kinds[0].bits, type.bits, *exact) if 0 < len(args) < 4 else None
        if result is None:
            return UNKNOWN
        return openness(*args) or (result if isinstance(result, Open) else result & type.mask)
