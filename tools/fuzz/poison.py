"""Kernels that make poison in some lanes and some vector elements, beside values that must come out right.

Flags, attributes and shift amounts are chosen without regard to the operands. The interpreter says which results are
still defined, and only those are compared. Two things need more:

- A freeze stores its result. The interpreter takes that as its choice, so every other use must agree with it.
- A use of poison that would be undefined, as an address, a divisor or a condition, stands behind a gate: a byte of
  input, which is set for just the lanes where the value is defined.
"""

from dataclasses import dataclass
from random import Random

import numpy as np
from interpret.group import Group
from interpret.judge import simulate, wrong_bytes
from interpret.memory import Memory
from interpret.syntax import Module

from dagisel.ir import types
from dagisel.ir.source import DATA_LAYOUT
from dagisel.loader.code_object import CodeObject
from dagisel.sim.launch import Buffer, Case, scalar
from dagisel.sim.run import MAX_STEPS
from fuzz.expressions import I1, I32, I64, Expressions, Type, Value, literal
from fuzz.host import interesting_words

_GLOBAL = "ptr addrspace(1)"
_SLOT_BYTES = 32
_MAX_GATES = 4
_ARRAY_WORDS = 32  # of `array`, for each work-item
_SCALARS = [Type(name) for name in ("i8", "i8", "i16", "i16", "i32", "i32", "i32", "i64", "i1", "i24")]
_VECTORS = [Type("i16", 2), Type("i16", 2), Type("i8", 4), Type("i8", 4), Type("i8", 2), Type("i16", 3), Type("i16", 4)]
_VECTORS += [Type("i8", 3), Type("i8", 8), Type("i32", 2), Type("i1", 4), Type("i4", 4)]
_WRAPS = ("nuw", "nsw", "nuw nsw")
_PREDICATES = ("eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge")


class _Writer(Expressions):
    """Each value that is made joins `values`, from which later operands are drawn."""

    def __init__(self, random, values):
        super().__init__(random, _SCALARS)
        self.values = values
        self.callees = []
        self.slots = 0
        self.frozen = {}  # the name of a freeze: its slot
        self.gated = []  # the names of the values behind each gate

    def pick(self, type):
        """Mostly a recent value, so that the compiler sees through several steps."""
        value = self.random.choice(self.values[-self.random.choice((2, 4, 99)) :])
        if type.count and value.type.count != type.count:
            return self.vector(type, self.pick(Type(type.element)))
        if value.type.count and not type.count:
            value = self.extract(value)
        return self.resize(value, type)

    def resize(self, value, type):
        if value.type.width > type.width:
            return self.cast(self.random.choice(("trunc",) * 6 + ("trunc nuw", "trunc nsw")), value, type)
        return self.cast(self.random.choice(("zext", "zext", "sext", "zext nneg")), value, type)

    def plain(self, type):
        """A value that is never poison."""
        source = self.random.choice(self.sources)
        return self.cast("trunc" if source.type.width > type.width else "zext", source, type)

    def small(self, type):
        """Few enough bits that a flag holds in some lanes, and that the compiler knows something of them."""
        value = self.pick(type) if type.count or self.random.random() < 0.3 else self.plain(type)
        return self.binary("and", value, self.random.choice((1, 3, 7, 15, 31, 31, 0x81, 255)))

    def some(self, type):
        return self.random.choice((self.pick, self.pick, self.small, self.constant))(type)

    def extract(self, vector):
        index = literal(I32, self.random.randrange(vector.type.count))
        index = self.binary("and", self.plain(I32), 3) if self.random.random() < 0.1 else index
        return self.emit(Type(vector.type.element), f"extractelement {vector}, {index}")

    def vector(self, type, odd_one):
        random, element = self.random, Type(type.element)
        vector = Value(type, "poison") if random.random() < 0.5 else self.constant(type)
        doubtful = random.randrange(type.count)
        for at in range(type.count):
            if at == doubtful or random.random() < 0.7:
                value = odd_one if at == doubtful else self.plain(element)
                vector = self.emit(type, f"insertelement {vector}, {value}, i32 {at}")
        return vector

    def doubtful(self, type):
        """An operation that makes poison of some operands."""
        random, kind = self.random, self.random.randrange(12)
        a = random.choice((self.small, self.small, self.pick))(type)
        if kind < 3 or type.width == 1:
            return self.binary("or disjoint", a, random.choice((self.small, self.small, self.some))(type))
        if kind < 5:
            return self.binary(f"{random.choice(('add', 'sub', 'mul'))} {random.choice(_WRAPS)}", a, self.some(type))
        if kind < 7:
            op = random.choice(("shl", "lshr", "ashr", "shl nuw", "shl nsw", "lshr exact", "ashr exact"))
            return self.binary(op, a, self.small(type) if random.random() < 0.5 else random.randrange(type.width))
        if kind < 9:
            return self.intrinsic(random.choice(("cttz", "ctlz", "cttz", "abs")), a, literal(I1, 1))
        if kind == 9:
            return self.binary(random.choice(("udiv exact", "sdiv exact")), a, random.choice((2, 3, 4, 6)))
        if kind == 10:
            call = f"{type} @llvm.{random.choice(('umax', 'smin'))}({a}, {self.some(type)})"
            return self.emit(type, f"call {self._range(type)} {call}")
        if type.count or type.width % 8 or random.random() < 0.5:
            real = self.binary("fmul", self.cast("sitofp", a, type.of("float")), random.choice((-1.0, 9.0)))
            return self.cast(random.choice(("fptoui", "fptosi")), real, type)
        address = self.emit(_GLOBAL, f"getelementptr i64, {_GLOBAL} %own.in, i32 {random.randrange(4)}")
        return self.emit(type, f"load {type}, {address}, !range !{{{type} 0, {type} {random.choice((2, 16, 100))}}}")

    def _range(self, type):
        return f"range({type.element} {self.random.choice((0, 0, 1))}, {self.random.choice((2, 4, 7))})"

    def few_bits(self, type):
        """A value that has at most so many bits unless it is poison, and that number."""
        random, kind = self.random, self.random.randrange(6)
        bits = random.randint(1, 6)
        a, b = (self.binary("and", self.plain(type), (1 << bits) - 1) for _ in range(2))
        if kind < 2:
            return self.binary("or disjoint", a, b), bits
        if kind < 4:
            count = self.intrinsic(
                random.choice(("cttz", "ctlz")), random.choice((a, self.plain(type))), literal(I1, 1)
            )
            return count, type.width.bit_length()
        if kind == 4:
            return self.binary(random.choice(("sub nuw", "lshr", "udiv exact")), a, self.binary("or", b, 1)), bits
        return self.emit(type, f"call range({type} 0, {1 << bits}) {type} @llvm.umax({self.plain(type)}, {a})"), bits

    def beside_good_ones(self, _):
        """A vector with one element whose bits would just fill it, were it not poison."""
        type = Type(self.random.choice(("i8", "i16")))
        value, bits = self.few_bits(self.random.choice((I32, I32, type)))
        if self.random.random() < 0.7:
            value = self.binary("shl", value, type.width - bits)
        return self.in_vector(self.cast("trunc", value, type))

    def in_vector(self, value):
        """Arithmetic on a register that the value shares with good neighbours."""
        type = self.random.choice([type for type in _VECTORS if type.width == value.type.width] or _VECTORS)
        vector = self.vector(type, self.resize(self.extract(value) if value.type.count else value, Type(type.element)))
        return self.binary(self.random.choice(("add", "xor", "sub", "or", "and")), vector, self.constant(type))

    def ordinary(self, type):
        random, a = self.random, self.pick(type)
        roll = random.random()
        if roll < 0.3:
            return self.binary(random.choice(("shl", "shl", "lshr", "ashr")), a, self._amount(type))
        if roll < 0.8:
            return self.binary(random.choice(("add", "sub", "mul", "and", "or", "xor")), a, self.some(type))
        if roll < 0.9 or not type.count:
            return self.intrinsic(random.choice(("umin", "umax", "smin", "smax", "uadd.sat")), a, self.some(type))
        picks = (random.choice(("poison", *range(2 * type.count))) for _ in range(type.count))
        mask = ", ".join(f"i32 {pick}" for pick in picks)
        return self.emit(type, f"shufflevector {a}, {self.some(type)}, <{type.count} x i32> <{mask}>")

    def _amount(self, type):
        """Often just so far that the few bits which a value is known to have reach the top of a byte or a half."""
        return self.random.choice((self.random.randrange(64), 1, 2, 3, 4, 5, 11, 12, 13)) % type.width

    def chosen(self, type):
        """A select under a condition that may be frozen."""
        random, a, b = self.random, self.pick(type), self.some(type)
        condition = self.compare(random.choice(("", "", "samesign ")) + random.choice(_PREDICATES), a, b)
        condition = self.freeze(condition) if random.random() < 0.5 else condition
        return self.select(condition, *random.sample((a, b, self.some(type)), 2))

    def extreme(self, _):
        """Under a frozen condition this is no minimum or maximum, and so need not have few bits."""
        random, type = self.random, self.random.choice((I32, I32, I32, I64, Type("i16")))
        (a, bits), b = self.few_bits(type), self.plain(type)
        condition = self.freeze(self.compare(random.choice(_PREDICATES[2:6] * 2 + _PREDICATES[6:]), a, b))
        shifted = self.binary("lshr", self.select(condition, *random.sample((a, b), 2)), bits)
        return self.select(condition, self.constant(type), shifted) if random.random() < 0.5 else shifted

    def freeze(self, value):
        frozen = self.emit(value.type, f"freeze {value}")
        self.frozen[frozen.name] = self.slots
        self.store(frozen)
        return frozen

    def store(self, value):
        value = self.cast("zext", value, _stored(value.type))
        address = self.emit(_GLOBAL, f"getelementptr [{_SLOT_BYTES} x i8], {_GLOBAL} %own.out, i32 {self.slots}")
        self.lines.append(f"store {value}, {address}, align 8")
        self.slots += 1

    def call(self, type):
        """Extension attributes say nothing of an argument or a result that is poison."""
        random, name = self.random, f"@callee{len(self.callees)}"
        parameters = [Value(random.choice(_SCALARS[:3] + _SCALARS[:5]), f"%p{number}") for number in range(2)]
        marks = [random.choice(("zeroext", "zeroext", "signext", self._range(value.type))) for value in parameters]
        body = _Writer(random, parameters[::-1])
        body.sources = parameters[1:]
        body.values.append(body.in_vector(parameters[0]))
        type = random.choice((type, body.values[-1].type))
        returned = body.values[-1] if type == body.values[-1].type else body.pick(type)
        result = f"{'' if type.count else random.choice(('', 'zeroext', 'signext'))} {type}"

        def listed(values):
            return ", ".join(f"{value.type} {mark} {value.name}" for value, mark in zip(values, marks, strict=True))

        header = f"define internal {result} {name}({listed(parameters)}) noinline {{"
        self.callees += ["\n  ".join([header, *body.lines, f"ret {returned}"]) + "\n}"]
        first = self.few_bits(I32)[0] if random.random() < 0.7 else self.doubtful(random.choice(_SCALARS))
        first = self.resize(first, parameters[0].type)
        return self.emit(type, f"call {result} {name}({listed([first, self.plain(parameters[1].type)])})")

    def _branch(self, condition, write):
        """Returns the label before the branch, that of its arm, and what `write` made there."""
        before, arm, after = (self.fresh("b") for _ in range(3))
        self.lines += [f"br label %{before}", f"{before}:", f"br {condition}, label %{arm}, label %{after}", f"{arm}:"]
        made = write()
        self.lines += [f"br label %{after}", f"{after}:"]
        return before, arm, made

    def joined(self, type):
        other = self.random.choice((self.pick(type), Value(type, "poison")))
        before, arm, made = self._branch(self.plain(I1), lambda: self.doubtful(type))
        return self.emit(type, f"phi {type} [{other.name}, %{before}], [{made.name}, %{arm}]")

    def gate(self, value, write):
        address = self.emit(_GLOBAL, f"getelementptr i8, {_GLOBAL} %own.gates, i32 {len(self.gated)}")
        self.gated.append(value.name)
        self._branch(self.compare("ne", self.emit(Type("i8"), f"load i8, {address}"), 0), write)

    def neighbouring_stores(self):
        """At indices a constant apart, one of which is poison in some lanes."""
        random = self.random
        row = self.binary("add", self.binary("mul", Value(I32, "%item"), _ARRAY_WORDS), Value(I32, "%a"))
        first = self.binary("add", row, self.binary("and", self.plain(I32), 7))

        def address(index):
            index = self.cast("sext", index, random.choice((I32, I64)))
            return self.emit(_GLOBAL, f"getelementptr {inbounds}i32, {_GLOBAL} %array, {index}")

        inbounds, offsets = random.choice(("", "inbounds ")), random.sample(range(1, 12), random.randint(2, 8))
        index = self.binary("or disjoint", self.binary("add", first, offsets[0]), random.choice((1, 2, 3)))
        doubtful = address(index)
        for offset in offsets[1:]:
            self.lines.append(f"store {self.plain(I32)}, {address(self.binary('add', first, offset))}")
        self.gate(index, lambda: self.lines.append(f"store i32 7, {doubtful}"))

    def risky_use(self):
        value = self.binary("or", self.pick(I32), 1)
        if self.random.random() < 0.5:
            self.gate(value, lambda: self.store(self.binary("udiv", self.plain(I32), value)))
        else:
            is_large = self.compare("ugt", value, 9)
            self.gate(value, lambda: self._branch(is_large, lambda: self.store(self.plain(I32))))

    def statement(self, kinds):
        random, roll = self.random, self.random.random()
        if roll < 0.06 and len(self.gated) < _MAX_GATES:
            return random.choice((self.neighbouring_stores, self.risky_use))()
        makers = (self.doubtful, self.ordinary, self.extreme, self.beside_good_ones, self.call) * 2
        makers += (self.chosen, self.joined)
        self.values.append(random.choice(makers)(random.choice(kinds)))
        if random.random() < 0.2:
            self.values.append(self.binary("shl", self.values[-1], self._amount(self.values[-1].type)))
        if random.random() < 0.3:
            self.values.append(self.in_vector(self.values[-1]))
        value = self.values[-1]
        self.store(self.extract(value) if value.type.count and random.random() < 0.2 else value)
        if random.random() < 0.15:
            self.values.append(self.freeze(value))
        if random.random() < 0.6:  # or poison soon reaches everything
            self.values = [*self.sources]
        return None


def _stored(type):
    return type.of(f"i{8 if type.width < 8 else 32 if type.width == 24 else type.width}")


@dataclass
class PoisonProgram:
    seed: int
    lanes: int
    text: str
    writer: _Writer

    def device_ir(self):
        return self.text

    def _case(self, module):
        random = np.random.default_rng(self.seed)
        sizes = {"in": 8, "out": self.writer.slots * _SLOT_BYTES // 4, "array": _ARRAY_WORDS, "gates": _MAX_GATES // 4}
        buffers = {name: interesting_words(random, size * self.lanes) for name, size in sizes.items()}
        gates = buffers["gates"] = np.zeros((self.lanes, _MAX_GATES), np.uint8)
        arguments = [*map(Buffer, buffers), scalar("u32", int(random.integers(8)))]
        case = Case("kernel", (1, 1, 1), (self.lanes, 1, 1), arguments, buffers)
        for item in Group(module, case).items if self.writer.gated else ():
            gates[item.number, : len(self.writer.gated)] = [
                isinstance(item.values[name], int) for name in self.writer.gated
            ]
        return case

    def mismatches(self, code):
        module = Module(self.text)
        case = self._case(module)
        outcomes = simulate(case, CodeObject(code), MAX_STEPS)
        stored = Memory(len(outcomes["out"].data), outcomes["out"].data)

        def frozen(item, inst):
            value = stored.load(
                (item * self.writer.slots + self.writer.frozen[inst.name]) * _SLOT_BYTES, _widened(inst.type)
            )
            return [bits & inst.type.element.mask for bits in value] if inst.type.count else value & inst.type.mask

        group = Group(module, case, frozen=frozen)
        assert not group.undefined, group.undefined
        found = []
        for name, offset in list(wrong_bytes(group, outcomes))[:4]:
            item, own = divmod(offset, case.buffers[name].nbytes // self.lanes)
            actual = "never set" if outcomes[name].never_set[offset] else outcomes[name].data[offset]
            expected = group.buffers[name].candidates(offset)[0]
            found.append(f"work-item {item}: byte {own} of its part of {name} is {actual}, expected {expected}")
        return found


def _widened(type):
    return types.shaped_like(type, types.integer(_stored(Type(type.scalar.name)).width))


def generate(seed, options):
    random = Random(seed)
    sources = [Value(I32, "%item"), Value(I32, "%a"), Value(I32, "%x"), Value(I32, "%y"), Value(I64, "%z")]
    writer = _Writer(random, [*sources])
    writer.sources = sources
    kinds = random.choices(_SCALARS, k=3) + random.choices(_VECTORS)
    for _ in range(random.randint(4, 14)):
        writer.statement(kinds)
    writer.store(writer.values[-1])
    parameters = "".join(f"{_GLOBAL} noalias %{name}, " for name in ("in", "out", "array", "gates"))
    lines = [
        f"define amdgpu_kernel void @kernel({parameters}i32 %a) {{",
        "%item = call i32 @llvm.amdgcn.workitem.id.x()",
        f"%own.in = getelementptr [4 x i64], {_GLOBAL} %in, i32 %item",
        f"%own.out = getelementptr [{writer.slots * _SLOT_BYTES} x i8], {_GLOBAL} %out, i32 %item",
        f"%own.gates = getelementptr [{_MAX_GATES} x i8], {_GLOBAL} %gates, i32 %item",
        f"%z = load i64, {_GLOBAL} %own.in",
        f"%at.x = getelementptr i64, {_GLOBAL} %own.in, i32 1",
        f"%x = load i32, {_GLOBAL} %at.x",
        "%y = mul i32 %item, 7",
        *writer.lines,
        "ret void",
    ]
    target = f'target datalayout = "{DATA_LAYOUT}"\ntarget triple = "amdgcn-amd-amdhsa"'
    text = "\n".join([target, *writer.callees, "\n  ".join(lines), "}\n"])
    return PoisonProgram(seed, 36 if "mattr" in options else random.choice((8, 16)), text, writer)
