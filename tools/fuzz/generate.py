"""Makes a random program from a seed: statements, memory accesses, calls and control flow.

Every backward branch counts its trips, and every other branch goes forward, so each program ends. A forward branch may
go anywhere: out of several loops, or into the middle of one, which makes an irreducible cycle.
"""

from random import Random

from fuzz.exchanges import EXCHANGES
from fuzz.expressions import I1, I32, I64, Expressions, Type, Value, literal
from fuzz.host import INPUT_BYTES
from fuzz.program import AREA_BYTES, DEVICE, HOST, MAX_BLOCK, Block, Function, Program

_COMMON = ["i1", "i8", "i16", "i32", "i64", "half", "float", "float", "double"]
_RARE = ["i3", "i7", "i12", "i24", "i33", "i48", "i65", "i96", "i128", "bfloat"]
_SLOT_BYTES = 64  # of output, for each variable
_ATOMICS = ("add", "xor", "or", "and", "umax", "umin", "max", "min", "sub")
_GLOBAL, _LOCAL, _CONSTANT, _PRIVATE = (f"ptr addrspace({space})" for space in (1, 3, 4, 5))


def generate(seed):
    random = Random(seed)
    types = [I32] + [_random_type(random) for _ in range(random.randint(1, 5))]
    if random.random() < 0.25:  # cheap statements, which leave the control flow to be tested
        types = [I32, I32, I1]
    block = random.choice((1, 1, 7, 32, 40, 64, 64, 70, MAX_BLOCK))
    functions, callees = [], []
    for number in range(random.choice((0, 0, 0, 1, 2))):
        writer = _Writer(random, types, list(callees))
        result, parameters = random.choice(types), random.choices(types, k=random.choice((1, 2, 3, 5, 20)))
        convention = random.choice(("ccc", "ccc", "fastcc", "amdgpu_gfx"))
        functions.append(writer.callee(f"@callee{number}", convention, result, parameters))
        callees.append((f"@callee{number}", convention, result, parameters))
    variables = random.choice((4, 6, 8, 12, 30))
    stride = AREA_BYTES + _SLOT_BYTES * (variables + 1)
    functions.append(_Writer(random, types, callees).kernel(variables, block, stride))
    table = ", ".join(f"i64 {random.getrandbits(64)}" for _ in range(AREA_BYTES // 8))
    globals = [
        f"@table = internal addrspace(4) constant [{AREA_BYTES // 8} x i64] [{table}], align 16",
        f"@lds = internal addrspace(3) global [{AREA_BYTES * MAX_BLOCK} x i8] poison, align 16",
        f"@exchange = internal addrspace(3) global [{MAX_BLOCK} x i64] poison, align 8",
    ]
    scalars = [random.getrandbits(random.choice((3, 32))), random.getrandbits(random.choice((20, 64)))]
    groups, attribute = random.choice((1, 2)) if block > 1 else 1, random.choice(("", "noalias"))
    return Program(seed, groups, block, stride, scalars, attribute, globals, functions, random.random() < 0.35)


def _random_type(random):
    if random.random() < 0.12:
        return Type(random.choice(_RARE))
    return Type(random.choice(_COMMON), random.choice((1, 2, 2, 2, 3, 4, 4, 5, 8)) if random.random() < 0.25 else 0)


class _Writer(Expressions):
    """Writes one function."""

    def __init__(self, random, types, callees):
        super().__init__(random, types)
        self.callees = callees
        self.prologue = []
        self.variables = []  # (variable, is uniform)
        self.counters = []
        self.blocks = [Block("start")]
        self.jumps = []  # (block, the lines that compute the condition, the condition)
        self.areas = []  # pointers to memory that the work-item owns
        self.simple_share = random.choice((0.35, 0.65, 0.65))
        self.uniform_share = random.choice((0.1, 0.4, 0.4, 0.9))

    def kernel(self, count, block, stride):
        self.prologue = [
            f"%first = mul i32 %group, {block}",
            "%id = add i32 %first, %item",
            f"%offset = mul i32 {'%id' if block > 1 else 0}, {stride}",  # a lone work-item's stores are uniform
            f"%own = getelementptr i8, {_GLOBAL} %out, i32 %offset",
            f"%own.input = getelementptr [16 x i8], {_GLOBAL} %in, i32 %item",
            f"%lds = getelementptr [{AREA_BYTES} x i8], {_LOCAL} @lds, i32 %item",
            _copy(f"{_LOCAL} align 16 %lds", f"{_GLOBAL} align 16 %own.input", AREA_BYTES),
        ]
        self.areas = [Value(_GLOBAL, "%own")] + [Value(_LOCAL, "%lds")] * (self.random.random() < 0.3)
        self.sources = [
            (Value(I32, name), name in ("%a", "%group"), False) for name in ("%a", "%group", "%id", "%item")
        ]
        self.sources.append((Value(I64, "%b"), True, False))
        self._declare(count)
        self._region(self.random.choice((6, 15, 25, 40, 70)), 0)
        for _ in range(self.random.choice((0, 0, 0, 1, 3))):
            self._exchange(block)
        self._finish()
        for number, (variable, _) in enumerate(self.variables):
            value = self.replace_nan(self._read(variable))
            if value.type.width % 8:
                value = self.cast("zext", value, value.type.of(f"i{value.type.width + 7 & -8}"))
            address = self._offset(self.areas[0], literal(I32, AREA_BYTES + _SLOT_BYTES * number))
            self._statement(f"store {value}, {address}, align 16")
        return Function("", self.prologue, self.blocks, ["ret void"])

    def callee(self, name, convention, result, parameters):
        values = [Value(type, f"%p{number}") for number, type in enumerate(parameters)]
        self.sources = [(value, True, False) for value in values]
        self.areas = [Value("ptr", "%own")]
        self._declare(3, result)
        self._region(self.random.choice((2, 8)), 1)
        self._finish()
        returned = self._read(self.variables[0][0])
        if alike := [callee for callee in self.callees if callee[2] == result]:
            returned = self._call_of(self.random.choice(alike), Value("ptr", "%own"), "tail ")
        arguments = ", ".join([f"{_GLOBAL} %in", "ptr %own", *map(str, values)])
        header = f"define internal {convention} {result} {name}({arguments}) noinline"
        return Function(header, self.prologue, self.blocks, [*self._take(), f"ret {returned}"])

    def _variable(self, type):
        variable = Value(type, self.fresh("%v"))
        self.prologue.append(f"{variable.name} = alloca {type}, addrspace(5)")
        self.prologue.append(f"store {type} zeroinitializer, {_PRIVATE} {variable.name}")
        return variable

    def _declare(self, count, first_type=None):
        self.prologue.append("%pointer = alloca ptr, addrspace(5)")
        if self.random.random() < 0.35:
            self.prologue.append(f"%array = alloca [{AREA_BYTES // 4} x i32], align 16, addrspace(5)")
            self.prologue.append(_copy(f"{_PRIVATE} align 16 %array", f"{_GLOBAL} align 16 %in", AREA_BYTES))
            self.areas.append(Value(_PRIVATE, "%array"))
        for number in range(count):
            variable = self._variable(first_type if first_type and not number else self.random.choice(self.types))
            self._choose_uniformity()
            self._assign(variable, self._load(variable.type, self._input()))
            self.variables.append((variable, self.uniform))
            self.sources.append((variable, self.uniform, True))
        self.path = self._variable(I32)
        self.variables.append((self.path, False))

    def _choose_uniformity(self):
        self.uniform = self.random.random() < self.uniform_share

    def _take(self):
        lines, self.lines = self.lines, []
        return lines

    def _statement(self, *last):
        self.blocks[-1].statements.append([*self._take(), *last])

    def _read(self, variable):
        return self.emit(variable.type, f"load {variable.type}, {_PRIVATE} {variable.name}")

    def _assign(self, variable, value):
        self._statement(f"store {self.convert(value, variable.type)}, {_PRIVATE} {variable.name}")

    # Memory

    def _input(self):
        if self.random.random() < 0.1:
            return Value(_CONSTANT, "@table"), AREA_BYTES
        return Value(_GLOBAL, "%in"), INPUT_BYTES

    def _area(self):
        base = self.random.choice(self.areas)
        if self.random.random() < 0.2:
            flat = [self.cast("addrspacecast", area, "ptr") for area in (base, self.random.choice(self.areas))]
            base = self.select(self.expression(I1, 1), *flat)
        return base, AREA_BYTES

    def _offset(self, base, index, element="i8"):
        return self.emit(base.type, f"getelementptr {self.random.choice(('', 'inbounds '))}{element}, {base}, {index}")

    def _address(self, area, size):
        """A pointer to `size` bytes, of at most half the area, and its alignment."""
        (base, room), random = area, self.random
        align = random.choice((1, 2, 4, 4, 4, 8, 16, 16))
        if random.random() < 0.7:
            index = self.binary("and", self.expression(I32, random.randrange(2)), room // 2 // align - 1)
            if random.random() < 0.3:  # the base lies outside the area, and the index brings it back
                bias = random.choice((-70000, -4096, -3, -1, 1, 2, 100, 5000, 1 << 22))
                index = self.binary(random.choice(("add", "add nsw")), index, bias)
                base = self.emit(base.type, f"getelementptr i8, {base}, i32 {-bias * align}")
                index = self.cast("sext", index, random.choice((I32, I64)))
                return self.emit(base.type, f"getelementptr [{align} x i8], {base}, {index}"), align
            index = self.cast("zext", index, random.choice((I32, I64)))
            base, room = self._offset(base, index, f"[{align} x i8]"), room // 2
        return self._offset(base, literal(I32, random.randint(0, room - size) & -align)), align

    def _load(self, type, area):
        stored = type.of(f"i{type.width + 7 & -8}") if type.width % 8 else type
        address, align = self._address(area, stored.bits // 8)
        volatile = "volatile " * (self.random.random() < 0.05)
        loaded = self.emit(stored, f"load {volatile}{stored}, {address}, align {align}")
        return self.convert(self.replace_nan(loaded), type)

    def _store(self):
        type = self.random.choice([type for type in self.types if type.width % 8 == 0])
        value = self.replace_nan(self.operand(type, 1))
        address, align = self._address(self._area(), type.bits // 8)
        self._statement(f"store {value}, {address}, align {align}")

    def _bulk(self):
        size = self.random.choice((1, 3, 8, 12, 17, 32, 64))
        length = literal(I32, size) if self.random.random() < 0.6 else self.binary("urem", self.leaf(I32), size + 1)
        target, align = self._address(self._area(), size)
        name = self.random.choice(("memset", "memcpy", "memmove"))
        if name == "memset":
            source = self.operand(Type("i8"), 0)
        else:
            source, _ = self._address(self._input() if name == "memcpy" else self._area(), size)
        self._statement(f"call void @llvm.{name}({target.type} align {align} {target.name}, {source}, {length}, i1 0)")

    def _tile(self, variable):
        """Loads at neighbouring indices, some under a test of a bound. The sums may wrap, and still reach the input."""
        random = self.random
        element = random.choice((I32, Type("i16")))
        count = random.choice((4, 8, 8, 12, 28))
        near = self.binary("and", self.leaf(I32), 63)
        bias = random.choice((0, 0, -20, 2**31 - 200))
        first = self.binary("add", near, bias)
        base = self.emit(_GLOBAL, f"getelementptr {element}, {_GLOBAL} %in, i64 {-bias}")
        bound = (
            self.leaf(I32)
            if random.random() < 0.5
            else self.binary("add", self.binary("and", self.leaf(I32), 63), bias)
        )
        predicate = random.choice(("", "", "slt", "sle", "sgt", "sge"))
        add, stride = random.choice(("add", "add nsw")), random.choice((1, 2, 3))
        wraps = add == "add" and bias > 0 and random.random() < 0.5
        if wraps:  # each load is made from whichever of two bases its index is near
            first = self.binary("add", first, 160)
        tile = literal(Type(element.element, count), 0)
        for at in range(count):
            index = self.binary(add, first, at * stride)
            address = self.emit(_GLOBAL, f"getelementptr {element}, {base}, {self.cast('sext', index, I64)}")
            if wraps:
                address = self.select(self.compare("slt", index, 0), Value(_GLOBAL, "%in"), address)
            loaded = self.emit(element, f"load {element}, {address}, align {element.width // 8}")
            if predicate:
                loaded = self.select(self.compare(predicate, index, bound), loaded, literal(element, 0))
            tile = self.emit(tile.type, f"insertelement {tile}, {loaded}, i32 {at}")
        words = self.cast("bitcast", tile, Type("i32", tile.type.bits // 32))
        self._assign(variable, self.intrinsic("vector.reduce.add", words, type=I32))

    def _update_in_place(self):
        """Loads and stores from one base, which sometimes overlap."""
        base, align = self._address(self._area(), 64)
        aligned = f"align {min(align, 4)}"
        for _ in range(self.random.randint(2, 6)):
            type = self.random.choice((I32, I32, I32, I64, Type("i8")))
            source, target = (self._offset(base, literal(I32, 4 * self.random.randrange(6))) for _ in range(2))
            value = self.binary("add", self.emit(type, f"load {type}, {source}, {aligned}"), self.operand(type, 0))
            self.lines.append(f"store {value}, {self.random.choice((source, target))}, {aligned}")
        self._statement()

    def _product_of_counter(self, variable):
        """In a loop this is linear, and may be stepped."""
        counter = self._read(self.random.choice(self.counters))
        wide = self.cast(self.random.choice(("sext", "zext")), counter, I64)
        factor = self.binary("add", wide, Value(I64, "%b")) if self.random.random() < 0.3 else wide
        product = self.binary("mul", factor, Value(I64, "%b"))
        address = self.emit(_GLOBAL, f"getelementptr [3 x i32], {_GLOBAL} null, {product}, i32 1")
        self._assign(variable, self.random.choice((product, self.cast("ptrtoint", address, I64))))

    def _atomic(self, variable):
        type, number = self.random.choice((I32, I32, I64)), self.random.randrange(len(_ATOMICS))
        value = self.expression(type, 1)
        if self.areas[0].type == _GLOBAL and self.random.random() < 0.6:
            # Each total has one operation, which commutes, so the order of the lanes does not matter.
            address = self._offset(Value(_GLOBAL, "%totals"), literal(I32, 16 * number + 8 * (type == I64)))
            self._statement(f"{self.fresh('%t')} = atomicrmw {_ATOMICS[number]} {address}, {value} monotonic")
        else:
            address = self._offset(self.random.choice(self.areas), literal(I32, 8 * number))
            if self.random.random() < 0.3:
                both = self.emit(
                    f"{{ {type}, i1 }}", f"cmpxchg {address}, {self.operand(type, 0)}, {value} monotonic monotonic"
                )
                return self._assign(variable, self.emit(type, f"extractvalue {both}, 0"))
            op = self.random.choice((*_ATOMICS, "xchg", "nand", "uinc_wrap", "udec_wrap"))
            self._assign(variable, self.emit(type, f"atomicrmw {op} {address}, {value} monotonic"))

    # Across lanes. The host runs one lane at a time, so it gets a plain equivalent.

    def _split(self, type, device, host):
        name = self.fresh("%t")
        self.lines += [DEVICE + line.replace("$", name) for line in device]
        self.lines += [HOST + line.replace("$", name) for line in host]
        return Value(type, name)

    def _own_ballot_bit(self):
        condition = self.expression(I1, 1)
        device = [
            f"$.mask = call i64 @llvm.amdgcn.ballot.i64({condition})",
            "$.size = call i32 @llvm.amdgcn.wavefrontsize()",
            "$.lane = urem i32 %item, $.size",
            "$.wide = zext i32 $.lane to i64",
            "$.bit = lshr i64 $.mask, $.wide",
            "$ = trunc i64 $.bit to i1",
        ]
        return self._split(I1, device, [f"$ = or {condition}, 0"])

    def _first_lane(self):
        """Of a value that is the same in all lanes, though no analysis can tell."""
        same = self.binary("add", self.binary("sub", Value(I32, "%id"), Value(I32, "%item")), Value(I32, "%a"))
        return self._split(I32, [f"$ = call i32 @llvm.amdgcn.readfirstlane({same})"], [f"$ = or {same}, 0"])

    def _exchange(self, block):
        """At the start, where every lane is on, each work-item takes a value that another has loaded."""
        type = self.random.choice((I32, I32, I64, Type("i16")))
        device, host = self.random.choice(EXCHANGES)(self.random, type, block).lines(self.random.randrange(9))
        self.uniform = False
        variable = self.random.choice(self.variables)[0]
        value = self.convert(self._split(type, device, host), variable.type)
        self.blocks[0].statements.append([*self._take(), f"store {value}, {_PRIVATE} {variable.name}"])

    def _call_of(self, callee, area, mark=""):
        name, convention, result, parameters = callee
        if self.random.random() < 0.2:  # through a pointer that the compiler cannot see to be the same in all lanes
            slot = Value(_PRIVATE, "%pointer")
            self.lines.append(f"store volatile ptr {name}, {slot}")
            name = self.emit("ptr", f"load volatile ptr, {slot}").name
        own = self.cast("addrspacecast", area, "ptr")
        arguments = ", ".join(str(self.operand(type, 0)) for type in parameters)
        return self.emit(result, f"{mark}call {convention} {result} {name}({_GLOBAL} %in, {own}, {arguments})")

    def _simple(self):
        roll = self.random.random()
        variable, self.uniform = self.random.choice(self.variables)
        if roll < 0.1:
            self._store()
        elif roll < 0.2:
            self._assign(variable, self._load(variable.type, self._input() if self.uniform else self._area()))
        elif roll < 0.215:
            self._bulk()
        elif roll < 0.24:
            self._atomic(variable)
        elif roll < 0.26 and self.areas[0].type == _GLOBAL:
            self._assign(variable, self._first_lane() if self.uniform else self._own_ballot_bit())
        elif roll < 0.275:
            self._tile(variable)
        elif roll < 0.295:
            self._update_in_place()
        elif roll < 0.33 and self.counters and self.areas[0].type == _GLOBAL:
            self._product_of_counter(variable)
        elif roll < 0.41 and self.callees:
            self._assign(variable, self._call_of(self.random.choice(self.callees), self.random.choice(self.areas)))
        else:
            value = self.expression(variable.type, self.random.randint(0, 3))
            if self.random.random() < 0.5:  # so that earlier results still reach the output
                value = self.binary("fadd" if value.type.is_float else "xor", value, self._read(variable))
            self._assign(variable, value)

    # Control flow

    def _open(self, label=None):
        self.blocks.append(Block(label or self.fresh("b")))
        if self.random.random() < 0.4:  # leaves a mark of the path taken
            mark = self.binary("add", self.binary("mul", self._read(self.path), 3), len(self.blocks))
            self.blocks[-1].statements.append([*self._take(), f"store {mark}, {_PRIVATE} {self.path.name}"])
        return self.blocks[-1].label

    def _condition(self):
        self._choose_uniformity()
        if self.random.random() < 0.4:
            return self.compare("eq", self.binary("and", self.leaf(I32), 1 << self.random.randrange(5)), 0)
        return self.expression(I1, self.random.randint(0, 2))

    def _region(self, size, depth):
        while size > 0:
            roll, part = self.random.random(), self.random.randint(1, size)
            if self.random.random() < self.simple_share or depth > 3:
                self._simple()
                size -= 1
            elif roll < 0.04 and not depth:
                self._counted_loop()
                size -= 1
            elif roll < 0.27:
                condition = self._condition()
                self.jumps.append((len(self.blocks) - 1, self._take(), condition))
                self._open()
                size -= 1
            else:
                (self._if if roll < 0.6 else self._loop if roll < 0.9 else self._switch)(part, depth + 1)
                size -= part

    def _arms(self, labels, size, depth, join, fall_through):
        for label in labels:
            self._open(label)
            self._region(size // len(labels), depth)
            if self.random.random() >= fall_through:
                self.blocks[-1].branch = [f"br label %{join}"]
        self._open(join)

    def _if(self, size, depth):
        condition, join = self._condition(), self.fresh("b")
        arms = [self.fresh("b") for _ in range(self.random.randint(1, 2))]
        first, second = self.random.sample([*arms, join][:2], 2)
        self.blocks[-1].branch = [*self._take(), f"br {condition}, label %{first}, label %{second}"]
        self._arms(arms, size, depth, join, 0.0)

    def _switch(self, size, depth):
        self._choose_uniformity()
        value, join = self.binary("and", self.leaf(Type(self.random.choice(("i8", "i32", "i64")))), 7), self.fresh("b")
        arms = [self.fresh("b") for _ in range(self.random.randint(2, 4))]
        numbers = self.random.sample(range(8), len(arms) + 2)
        targets = arms + self.random.choices([*arms, join], k=2)
        cases = " ".join(f"{value.type} {n}, label %{label}" for n, label in zip(numbers, targets, strict=True))
        self.blocks[-1].branch = [*self._take(), f"switch {value}, label %{self.random.choice(targets)} [ {cases} ]"]
        self._arms(arms, size, depth, join, 0.3)

    def _loop(self, size, depth):
        random = self.random
        type, first, step = random.choice((I32, I32, I64)), random.choice((0, 0, 1, 5, 8)), random.choice((1, 1, 3, 4))
        counter = self._variable(type)
        self._assign(counter, literal(type, first))
        header = self._open()
        self.sources.append((counter, True, True))
        self.counters.append(counter)
        for latches in range(self.random.choice((1, 1, 1, 2)), 0, -1):
            self._region(size // latches, depth)
            size -= size // latches
            self._choose_uniformity()
            before = self._read(counter)
            trips = self.binary(random.choice(("add", "add nsw", "add nuw nsw")), before, step)
            limit = first + step * random.randint(1, 3)
            if random.random() < 0.6:
                limit = self.binary("add", self.binary("and", self.leaf(type), 3), first)
            again = self.compare(random.choice(("ult", "ule", "slt", "sle")), random.choice((before, trips)), limit)
            block, store = self.blocks[-1], f"store {trips}, {_PRIVATE} {counter.name}"
            following = self.fresh("b")
            block.branch = [*self._take(), store, f"br {again}, label %{header}, label %{following}"]
            self._open(following)

    def _counted_loop(self):
        """As a front end writes one: the test comes first, and the limit is a constant."""
        random = self.random
        first, step = random.choice((0, 0, 3)), random.choice((1, 1, 2))
        counter = self._variable(I32)
        self._assign(counter, literal(I32, first))
        header, body, following = (self.fresh("b") for _ in range(3))
        self.blocks.append(Block(header, ends_a_loop=True))
        again = self.compare(random.choice(("ult", "sle")), self._read(counter), random.choice((0, 2, 7, 19, 41)))
        self.blocks[-1].branch = [*self._take(), f"br {again}, label %{body}, label %{following}"]
        self.blocks.append(Block(body))
        self.sources.append((counter, True, True))
        self.counters.append(counter)
        for _ in range(random.randint(1, 3)):
            self._simple()
        stepped = f"store {self.binary('add', self._read(counter), step)}, {_PRIVATE} {counter.name}"
        self.blocks[-1].branch = [*self._take(), stepped, f"br label %{header}"]
        self._open(following)

    def _finish(self):
        self._open()
        for index, lines, condition in self.jumps:
            target = self.random.choice(self.blocks[index + 1 : index + self.random.choice((4, 8, 99))])
            following = self.blocks[index + 1]
            self.blocks[index].branch = [*lines, f"br {condition}, label %{target.label}, label %{following.label}"]


def _copy(target, source, size):
    return f"call void @llvm.memcpy({target}, {source}, i32 {size}, i1 0)"
