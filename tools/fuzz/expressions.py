"""Random expressions whose every bit is defined: no poison, and nothing that depends on a NaN's sign or payload."""

import struct
from typing import NamedTuple

FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_FLOAT_SUFFIXES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
_FLOATS = (0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -4.0, 3.0, 0.75, -2.5, 100.0, 255.0, 2.0**-14, float("inf"))
_INTEGER_PREDICATES = ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"]
_FLOAT_PREDICATES = [order + test for order in "ou" for test in ("eq", "ne", "lt", "le", "gt", "ge")] + ["ord", "uno"]
_FIELD_MASKS = (0xFF, 0xFF00, 0xFFFF, 0xFF0000, 0xFF00FF, 0xFFFFFF, 0xFF000000, 0xFFFF0000, 0xFFFFFFFF, 31, 127, -128)
_REDUCTIONS = ["add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"]


class Type(NamedTuple):
    element: str
    count: int = 0  # 0 for a scalar

    def __str__(self):
        return f"<{self.count} x {self.element}>" if self.count else self.element

    @property
    def is_float(self):
        return self.element in FLOAT_BITS

    @property
    def width(self):
        return FLOAT_BITS.get(self.element) or int(self.element[1:])

    @property
    def bits(self):
        return self.width * max(self.count, 1)

    @property
    def suffix(self):
        return (f"v{self.count}" if self.count else "") + _FLOAT_SUFFIXES.get(self.element, self.element)

    def of(self, element):
        return Type(element, self.count)


I1, I32, I64 = Type("i1"), Type("i32"), Type("i64")


class Value(NamedTuple):
    type: Type
    name: str

    def __str__(self):
        return f"{self.type} {self.name}"


def literal(type, number):
    if type.is_float:
        text = f"0x{struct.unpack('<Q', struct.pack('<d', number))[0]:016X}"
    else:
        text = str(number % (1 << type.width))
    return Value(type, f"splat ({type.element} {text})" if type.count else text)


class Expressions:
    """Appends instructions to `lines`. With `uniform` set, it reads only what starts out equal in all lanes."""

    def __init__(self, random, types):
        self.random = random
        self.types = types
        self.lines = []
        self.sources = []  # (value, is uniform, is a variable that must be loaded)
        self.uniform = False
        self._names = 0

    def fresh(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def emit(self, type, text):
        name = self.fresh("%t")
        self.lines.append(f"{name} = {text}")
        return Value(type, name)

    def binary(self, op, a, b):
        return self.emit(a.type, f"{op} {a}, {b.name if isinstance(b, Value) else literal(a.type, b).name}")

    def compare(self, predicate, a, b):
        result = self.binary(f"{'f' if a.type.is_float else 'i'}cmp {predicate}", a, b)
        return Value(a.type.of("i1"), result.name)

    def select(self, condition, a, b):
        return self.emit(a.type, f"select {condition}, {a}, {b}")

    def cast(self, op, value, type):
        return value if value.type == type else self.emit(type, f"{op} {value} to {type}")

    def intrinsic(self, name, *args, type=None):
        type = type or args[0].type
        return self.emit(type, f"call {type} @llvm.{name}({', '.join(map(str, args))})")

    def replace_nan(self, value, number=1.5):
        if not value.type.is_float:
            return value
        return self.select(self.compare("uno", value, value), literal(value.type, number), value)

    def constant(self, type):
        random = self.random
        if type.count and random.random() < 0.6:
            return Value(type, f"<{', '.join(str(self.constant(Type(type.element))) for _ in range(type.count))}>")
        if type.is_float:
            return literal(type, random.choice(_FLOATS))
        power = 1 << random.randrange(type.width)
        small, sign = random.randint(-17, 65), 1 << type.width - 1
        numbers = (0, 1, -1, small, small, power, power - 1, -power, sign, sign - 1, random.getrandbits(type.width))
        return literal(type, random.choice(numbers if random.random() < 0.7 else _FIELD_MASKS))

    def leaf(self, type):
        allowed = [source for source in self.sources if source[1] or not self.uniform]
        exact = [source for source in allowed if source[0].type == type]
        value, _, is_variable = self.random.choice(exact if exact and self.random.random() < 0.8 else allowed)
        if is_variable:
            value = self.emit(value.type, f"load {value.type}, ptr addrspace(5) {value.name}")
        return self.convert(value, type)

    def convert(self, value, type):
        source, random = value.type, self.random
        if source == type:
            return value
        if source.bits == type.bits and random.random() < 0.6:
            return self.replace_nan(self.cast("bitcast", self.replace_nan(value), type))
        if source.count != type.count:
            return self.convert(self._reshape(value, type.count), type)
        if "bfloat" in (source.element, type.element) and "float" not in (source.element, type.element):
            return self.convert(self.convert(value, type.of("float")), type)
        if source.is_float and type.is_float:
            return self.cast("fpext" if source.width < type.width else "fptrunc", value, type)
        if not source.is_float and not type.is_float:
            return self.cast("trunc" if source.width > type.width else random.choice(("zext", "sext")), value, type)
        if (type if source.is_float else source).width > 64:
            return self.convert(self.convert(value, type.of("i64")), type)
        if type.is_float:
            return self.cast(random.choice(("sitofp", "uitofp")), value, type)
        sign = random.choice("su")
        if random.random() < 0.3 and type.width > 1:
            return self.intrinsic(f"fpto{sign}i.sat", value, type=type)
        size = self.intrinsic("fabs", value)
        fits = self.compare("olt", size, 2.0 ** min(type.width - 1, 15 if source.width == 16 else 63))
        safe = self.select(fits, value if sign == "s" else size, literal(source, 0.0))
        return self.cast(f"fpto{sign}i", safe, type)

    def _index(self, count):
        if self.random.random() < 0.55:
            return literal(I32, self.random.randrange(count))
        return self.binary("urem", self.leaf(I32), count)

    def _reshape(self, value, count):
        source, type = value.type, Type(value.type.element, count)
        if not count and not source.is_float and self.random.random() < 0.2:
            return self.intrinsic(f"vector.reduce.{self.random.choice(_REDUCTIONS)}", value, type=type)
        if not count:
            return self.emit(type, f"extractelement {value}, {self._index(source.count)}")
        if not source.count:
            return self.emit(type, f"insertelement {self.constant(type)}, {value}, {self._index(count)}")
        return self._shuffle(value, self.constant(source), count)

    def _shuffle(self, a, b, count):
        mask = ", ".join(f"i32 {self.random.randrange(2 * a.type.count)}" for _ in range(count))
        return self.emit(Type(a.type.element, count), f"shufflevector {a}, {b}, <{count} x i32> <{mask}>")

    def operand(self, type, depth):
        return self.constant(type) if self.random.random() < 0.3 else self.expression(type, depth)

    def expression(self, type, depth):
        roll, random = self.random.random(), self.random
        if depth <= 0 or roll < 0.1:
            return self.leaf(type)
        depth -= random.choice((1, 1, 2))
        if type.element == "i1" and roll < 0.7:
            return self._comparison(type, depth)
        if roll < 0.2:
            condition = self.expression(random.choice((I1, type.of("i1"))), max(depth, 1))
            return self.select(condition, self.operand(type, depth), self.operand(type, depth))
        if roll < 0.3:
            return self.convert(self.expression(random.choice(self.types), depth), type)
        a = self.expression(type, depth)
        if type.count and roll < 0.37:
            return self._shuffle(a, self.operand(type, depth), type.count)
        if type.count and roll < 0.44:
            element = self.operand(Type(type.element), depth)
            return self.emit(type, f"insertelement {a}, {element}, {self._index(type.count)}")
        return self._float(a, depth) if type.is_float else self._integer(a, depth)

    def _comparison(self, type, depth):
        compared = type.of(self.random.choice(self.types).element)
        a = self.expression(compared, depth)
        if compared.is_float and self.random.random() < 0.1:
            classes = self.random.getrandbits(8) << 2 | self.random.choice((0, 3))
            return self.intrinsic("is.fpclass", a, literal(I32, classes), type=type)
        predicates = _FLOAT_PREDICATES if compared.is_float else _INTEGER_PREDICATES
        return self.compare(self.random.choice(predicates), a, self.operand(compared, depth))

    def _integer(self, a, depth):
        type, roll, choose = a.type, self.random.random(), self.random.choice
        if roll > 0.92 and type.width > 1:
            name = choose(["ctpop", "bitreverse", "ctlz", "cttz", "abs"] + ["bswap"] * (type.width % 16 == 0))
            return self.intrinsic(name, a, *[literal(I1, 0)] * (name in ("ctlz", "cttz", "abs")))
        if roll > 0.74 and type.width > 1:
            if self.random.random() < 0.6:
                amount = literal(type, self.random.randrange(0, type.width, choose((1, 8))))
            else:
                amount = self.binary("and", self.expression(type, depth), (1 << type.width.bit_length() - 1) - 1)
            return self.binary(choose(("shl", "lshr", "ashr")), a, amount)
        b = self.operand(type, depth)
        if roll < 0.54 or type.width == 1:
            a, b = (b, a) if self.random.random() < 0.2 else (a, b)
            return self.binary(choose(("add", "add", "sub", "mul", "and", "or", "xor", "xor")), a, b)
        if roll < 0.59:
            if not b.name.isdigit() or int(b.name) in (0, (1 << type.width) - 1):
                b = self.select(self.compare("ult", self.binary("add", b, 1), 2), literal(type, 1), b)
            return self.binary(choose(("udiv", "sdiv", "urem", "srem")), a, b)
        if roll < 0.6:
            return self.intrinsic(choose("su") + "cmp", a, b)
        if roll < 0.68:
            return self.intrinsic(choose("su") + choose(("min", "max", "min", "max", "add.sat", "sub.sat")), a, b)
        if roll < 0.71:
            return self.intrinsic(choose(("fshl", "fshr")), a, b, self.operand(type, depth))
        pair = f"{{ {type}, {type.of('i1')} }}"
        both = self.intrinsic(f"{choose('su')}{choose(('add', 'sub', 'mul'))}.with.overflow", a, b, type=pair)
        overflow = self.emit(type.of("i1"), f"extractvalue {both}, 1")
        return self.select(overflow, a, self.emit(type, f"extractvalue {both}, 0"))

    def _float(self, a, depth):
        type, roll, choose = a.type, self.random.random(), self.random.choice
        if roll < 0.1:
            return self.emit(type, f"fneg {a}")
        if roll < 0.27:
            names = ("fabs", "fabs", "fabs", "floor", "ceil", "trunc", "rint", "round", "sqrt")
            return self.intrinsic(choose(names), a)
        b = self.operand(type, depth)
        if roll < 0.285 and type.element != "double":  # whose remainder can take thousands of steps
            return self.binary("frem", a, b)
        if roll < 0.75:
            a, b = (b, a) if self.random.random() < 0.2 else (a, b)
            return self.binary(choose(("fadd", "fadd", "fsub", "fsub", "fmul", "fmul", "fdiv")), a, b)
        if roll < 0.84 and type.width > 16:  # the host rounds a narrow one twice
            return self.intrinsic("fma", a, b, self.operand(type, depth))
        if roll < 0.89:
            return self.intrinsic("copysign", a, self.replace_nan(b))
        if roll < 0.93:
            return self.intrinsic(choose(("minimum", "maximum")), a, b)
        # Of two zeros either may be chosen, and the sum is +0 both ways.
        return self.binary("fadd", self.intrinsic(choose(("minnum", "maxnum")), a, b), 0.0)
