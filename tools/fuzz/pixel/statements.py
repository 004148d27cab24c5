"""The statements that hold no others. Each is made from a `Choices`, writes its IR in `emit` and acts in `run`."""

import numpy as np

from dagisel.sim import floats
from dagisel.sim.textures import DIMENSIONS, Lookup, channel_of, is_absent, parameters
from fuzz.pixel.state import BUFFER, DESCRIPTOR_WORDS, SAMPLER, SLOTS, TEXTURES, TOTAL, WRITTEN

_OPERATIONS = {"add": np.add, "sub": np.subtract, "xor": np.bitwise_xor, "mul": np.multiply}
_REDUCTIONS = {"add": (np.add, 0), "xor": (np.bitwise_xor, 0), "or": (np.bitwise_or, 0), "and": (np.bitwise_and, -1)}
_DIMENSION_NAMES = ("1d", "2d", "3d", "cube", "1darray", "2darray")
_ROW_SHIFT_RIGHT, _ROW_XOR = 0x110, 0x160


class Statement:
    target = None
    bodies = ()


class Arithmetic(Statement):
    def __init__(self, choose):
        self.target, self.sources = choose.assignment(2)
        self.operation, self.shift = choose.random.choice(list(_OPERATIONS)), choose.random.randrange(1, 12)

    def emit(self, text):
        a, b = (text.values[source] for source in self.sources)
        text.values[self.target] = text.let(f"{self.operation} i32 {a}, {text.let(f'lshr i32 {b}, {self.shift}')}")

    def run(self, lanes):
        a, b = (lanes.values[source] for source in self.sources)
        lanes.set(self.target, _OPERATIONS[self.operation](a, b >> self.shift), lanes.all_known(self.sources))


class Constant(Statement):
    """Its register must be written in the helper lanes too, though no operand says so."""

    def __init__(self, choose):
        self.target, self.value = choose.variable("v"), choose.random.choice((0, 1, 0x3F800000, 0x3E99999A))

    def emit(self, text):
        text.values[self.target] = self.value

    def run(self, lanes):
        lanes.set(self.target, self.value)


class Copy(Statement):
    """Through an intrinsic that changes nothing but the lanes in which the value is worked out."""

    def __init__(self, choose):
        self.target, (self.source,) = choose.assignment(1)
        self.intrinsic = choose.random.choice(("wqm", "softwqm"))

    def emit(self, text):
        text.values[self.target] = text.call("i32", self.intrinsic, f"i32 {text.values[self.source]}")

    def run(self, lanes):
        lanes.set(self.target, lanes.values[self.source], lanes.known[self.source])


class Load(Statement):
    """Of a word of the first descriptor, which helper lanes can read too."""

    def __init__(self, choose):
        self.target, (self.source,) = choose.assignment(1)

    def emit(self, text):
        index = text.let(f"and i32 {text.values[self.source]}, {DESCRIPTOR_WORDS - 1}")
        address = text.let(f"getelementptr i32, ptr addrspace(4) %table, i32 {index}")
        text.values[self.target] = text.let(f"load i32, ptr addrspace(4) {address}")

    def run(self, lanes):
        lanes.set(self.target, lanes.table[0, lanes.values[self.source] % DESCRIPTOR_WORDS], lanes.known[self.source])


class Export(Statement):
    """Before the end, to a target of its own."""

    def __init__(self, choose):
        self.number, self.source = choose.targets.pop(), choose.variable("v")

    def emit(self, text):
        sources = ["float poison"] * 3 + [f"float {text.as_float(self.source)}"]
        text.call("void", "exp", f"i32 {self.number}, i32 8", *sources, "i1 0, i1 0")

    def run(self, lanes):
        lanes.exports[self.number] = lanes.live & lanes.active, lanes.values[self.source], lanes.known[self.source]


class Compare(Statement):
    def __init__(self, choose, target=None, odds=8):
        """It holds in `odds` lanes of sixteen."""
        self.target = target or choose.condition()
        self.source, self.odds = choose.source(self.target[1]), odds
        self.shift, self.as_floats = choose.random.randrange(16), choose.random.random() < 0.4

    def emit(self, text):
        digit = text.let(f"and i32 {text.let(f'lshr i32 {text.values[self.source]}, {self.shift}')}, 15")
        if self.as_floats:
            test = f"fcmp olt float {text.let(f'uitofp i32 {digit} to float')}, {self.odds}.0"
        else:
            test = f"icmp ult i32 {digit}, {self.odds}"
        text.values[self.target] = text.let(test)

    def run(self, lanes):
        lanes.set(self.target, lanes.values[self.source] >> self.shift & 15 < self.odds, lanes.known[self.source])


class Select(Statement):
    def __init__(self, choose):
        self.target, self.sources = choose.assignment(2)
        self.condition = choose.condition(self.target[0])

    def emit(self, text):
        a, b = (text.values[source] for source in self.sources)
        text.values[self.target] = text.let(f"select i1 {text.values[self.condition]}, i32 {a}, i32 {b}")

    def run(self, lanes):
        chosen = np.where(lanes.values[self.condition], *(lanes.values[source] for source in self.sources))
        lanes.set(self.target, chosen, lanes.all_known([self.condition, *self.sources]))


class IsLive(Statement):
    def __init__(self, choose):
        self.target = "cv"

    def emit(self, text):
        text.values[self.target] = text.call("i1", "live.mask")

    def run(self, lanes):
        lanes.set(self.target, lanes.live)


class Discard(Statement):
    """A kill or a demotion of the lanes where a condition fails: as an operand, or by a branch."""

    def __init__(self, choose):
        self.demotes, self.branches = choose.random.random() < 0.6, choose.random.random() < 0.4
        kind = choose.random.choice("vvvqu" if self.demotes else "vqqqu")
        self.test = Compare(choose, f"c{kind}", choose.random.choice((11, 13, 14, 15)))
        self.target = self.test.target

    def emit(self, text):
        self.test.emit(text)
        intrinsic, condition = "wqm.demote" if self.demotes else "kill", text.values[self.target]
        if not self.branches:
            return text.call("void", intrinsic, f"i1 {condition}")
        discard, onward = text.name(), text.name()
        text.do(f"br i1 {condition}, label %{onward}, label %{discard}")
        text.start(discard)
        text.call("void", intrinsic, "i1 false")
        text.do(f"br label %{onward}")
        text.start(onward)

    def run(self, lanes):
        self.test.run(lanes)
        staying = lanes.decide(self.target)
        lanes.live &= staying | ~lanes.active
        if not self.demotes:
            lanes.active = staying


class Sample(Statement):
    """Of a texture that is fixed, or that a variable picks."""

    def __init__(self, choose):
        random = choose.random
        self.kind, *self.extras = random.choice(
            ("sample",) * 6 + ("sample.b", "sample.c", "sample.l", "sample.b.cl", "sample.c.o", "gather4", "sample.d")
        ).split(".")
        self.dim = random.choice((1, 3, 5) if self.kind == "gather4" else (0, 1, 1, 1, 2, 3, 4, 5))
        self.target = choose.derived()
        coordinates, derivatives = DIMENSIONS[self.dim]
        counts = {"o": 1, "b": 1, "c": 1, "d": 2 * derivatives, "": coordinates, "l": 1, "cl": 1}
        kinds = "vvvvqu" + "t" * (self.target[0] == "t")
        self.operands = {
            role: [choose.variable(random.choice(kinds)) for _ in range(count)]
            for role, count in counts.items()
            if role in ("", *self.extras)
        }
        self.dmask = 1 << random.randrange(4) if self.kind == "gather4" else random.randrange(1, 16)
        self.count = 4 if self.kind == "gather4" else self.dmask.bit_count()
        self.used = random.sample(range(self.count), random.randint(1, self.count))
        self.texture = choose.source("q") if random.random() < 0.12 else random.randrange(TEXTURES)
        self.has_status, self.takes_halves, self.gives_halves = (random.random() < 0.15 for _ in range(3))
        self.has_status &= not (self.gives_halves and self.kind == "gather4")  # there is no such instruction

    def _operand(self, text, role, variable):
        if role == "o":
            return f"i32 {text.values[variable]}"
        if role == "c" or not self.takes_halves:
            return f"float {text.as_float(variable)}"
        return "half " + text.let(f"bitcast i16 {text.let(f'trunc i32 {text.values[variable]} to i16')} to half")

    def _word(self, text, channel):
        if not self.gives_halves:
            return text.as_word(channel)
        return text.let(f"zext i16 {text.let(f'bitcast half {channel} to i16')} to i32")

    def emit(self, text):
        arguments = [self._operand(text, role, each) for role, variables in self.operands.items() for each in variables]
        texture = self.texture
        if isinstance(texture, str):
            texture = text.let(f"and i32 {text.values[texture]}, {TEXTURES - 1}")
        arguments += [
            text.descriptor(texture, 8),
            text.descriptor(SAMPLER, 4),
            f"i1 0, i32 {int(self.has_status)}, i32 0",
        ]
        element = "half" if self.gives_halves else "float"
        type = f"<{self.count} x {element}>" if self.count > 1 else element
        name = ".".join(["image", self.kind, *self.extras, _DIMENSION_NAMES[self.dim]])
        whole = f"{{{type}, i32}}" if self.has_status else type
        texel, total = text.call(whole, name, f"i32 {self.dmask}", *arguments), text.values[self.target]
        if self.has_status:
            texel, status = (text.let(f"extractvalue {whole} {texel}, {index}") for index in range(2))
            total = text.let(f"xor i32 {total}, {status}")
        for index in self.used:
            channel = text.let(f"extractelement {type} {texel}, i32 {index}") if self.count > 1 else texel
            total = text.let(f"add i32 {text.let(f'lshr i32 {total}, 1')}, {self._word(text, channel)}")
        text.values[self.target] = total

    def run(self, lanes):
        words = {role: [lanes.values[variable] for variable in variables] for role, variables in self.operands.items()}
        for role in words.keys() - {"o", "c"} if self.takes_halves else ():
            words[role] = [x.astype(np.uint16).view(np.float16).astype(np.float32).view(np.uint32) for x in words[role]]
        extras = {role: values[0] for role, values in words.items() if role not in ("", "d")}
        known = lanes.all_known([variable for variables in self.operands.values() for variable in variables])
        picks = self.texture
        if isinstance(picks, str):
            picks, known = lanes.values[picks] % TEXTURES, known & lanes.known[picks]
            known &= picks == picks[lanes.number & ~np.uint32(3)]
        keys = np.zeros(lanes.size, np.uint64)
        for texture in range(TEXTURES):
            descriptors = lanes.table[texture].tolist() + lanes.table[SAMPLER, :4].tolist()
            lookup = Lookup(self.kind, self.dim, descriptors, words[""], extras, words.get("d", []))
            keys = np.where(picks == texture, lookup.keys(lanes.size), keys)
        channels = [channel for channel in range(4) if self.dmask >> channel & 1]
        if self.kind == "gather4":
            channels = [4 * channels[0] + corner for corner in range(4)]
        absent = is_absent(keys) & self.has_status
        total = lanes.values[self.target] ^ absent
        for index in self.used:
            word = channel_of(keys, channels[index]) * ~absent
            total = (total >> 1) + (
                word.view(np.float32).astype(np.float16).view(np.uint16) if self.gives_halves else word
            )
        known = lanes.in_whole_quad(known) if lookup.needs_neighbours else known
        lanes.set(self.target, total, known & lanes.known[self.target])


def _from_quad(text, value, pattern, through_lds=False):
    control = sum(lane << 2 * place for place, lane in enumerate(pattern))
    if through_lds:
        return text.call("i32", "ds.swizzle", f"i32 {value}", f"i32 {0x8000 | control}")
    return text.call("i32", "mov.dpp", f"i32 {value}", f"i32 {control}, i32 15, i32 15, i1 true")


class Derivative(Statement):
    """Coarse or fine, along x or y."""

    def __init__(self, choose):
        self.target, self.source = choose.derived(), choose.variable("v")
        self.patterns = choose.random.choice(
            (((1,) * 4, (0,) * 4), ((2,) * 4, (0,) * 4), ((1, 1, 3, 3), (0, 0, 2, 2)), ((2, 3, 2, 3), (0, 1, 0, 1)))
        )
        self.through_lds, self.as_floats = choose.random.random() < 0.2, choose.random.random() < 0.5

    def emit(self, text):
        value = text.values[self.source]
        if self.as_floats:
            value = text.as_word(text.let(f"sitofp i32 {value} to float"))
        a, b = (_from_quad(text, value, pattern, self.through_lds) for pattern in self.patterns)
        if self.as_floats:
            a, b = (text.let(f"bitcast i32 {word} to float") for word in (a, b))
            difference = text.as_word(text.call("float", "wqm", f"float {text.let(f'fsub float {a}, {b}')}"))
        else:
            difference = text.call("i32", "wqm", f"i32 {text.let(f'sub i32 {a}, {b}')}")
        text.values[self.target] = text.let(f"add i32 {text.values[self.target]}, {difference}")

    def run(self, lanes):
        value = lanes.values[self.source]
        value = value.view(np.int32).astype(np.float32) if self.as_floats else value
        a, b = (value.reshape(-1, 4)[:, pattern].reshape(-1) for pattern in self.patterns)
        known = lanes.in_whole_quad(lanes.known[self.source]) & lanes.known[self.target]
        lanes.set(self.target, lanes.values[self.target] + (a - b).view(np.uint32), known)


class Interpolate(Statement):
    """Smoothly, or from one vertex. Either is defined in a quad that is not whole."""

    def __init__(self, choose):
        random = choose.random
        self.target, self.attribute, self.channel = choose.variable("v"), random.randrange(4), random.randrange(4)
        self.vertex = random.choice((None, None, None, None, 0, 1, 2))

    def emit(self, text):
        packed = text.call("float", "lds.param.load", f"i32 {self.channel}, i32 {self.attribute}, i32 %primitives")
        if self.attribute < 2:  # loaded at the start, so its helper lanes must last until here
            text.first_lines.append(text.lines.pop())
        if self.vertex is None:
            part = text.call("float", "interp.inreg.p10", f"float {packed}, float %i, float {packed}")
            value = text.as_word(text.call("float", "interp.inreg.p2", f"float {packed}, float %j, float {part}"))
        else:
            value = text.call("i32", "strict.wqm", f"i32 {_from_quad(text, text.as_word(packed), (self.vertex,) * 4)}")
        text.values[self.target] = value

    def run(self, lanes):
        packed = parameters(lanes.primitives, self.attribute, self.channel, lanes.size).view(np.float32)
        p = [packed[vertex::4].repeat(4) for vertex in range(3)]
        i, j = (lanes.values[name].view(np.float32) for name in "ij")
        value = floats.fma(p[2], j, floats.fma(p[1], i, p[0])) if self.vertex is None else p[self.vertex]
        lanes.set(self.target, value.view(np.uint32))


class Reduce(Statement):
    """Over the live lanes that are here, in whole-wave mode: across the wave, or a scan of each sixteen lanes."""

    def __init__(self, choose):
        self.target, self.source = choose.variable("v"), choose.variable("v")
        self.operation = choose.random.choice([*_REDUCTIONS, "add", "add"])
        self.form = choose.random.choice(("scan", "shifted scan", "readlane", "permlane"))

    def emit(self, text):
        identity = f"i32 {_REDUCTIONS[self.operation][1]}"
        own = text.let(f"select i1 {text.is_live()}, i32 {text.values[self.source]}, {identity}")
        value = text.call("i32", "set.inactive", f"i32 {own}", identity)

        def combine(other):
            return text.let(f"{self.operation} i32 {value}, {other}")

        for distance in (1, 2, 4, 8):
            control = distance | (_ROW_SHIFT_RIGHT if "scan" in self.form else _ROW_XOR)
            value = combine(
                text.call("i32", "update.dpp", identity, f"i32 {value}, i32 {control}, i32 15, i32 15, i1 0")
            )
        if self.form == "shifted scan":  # by one lane, and across the end of the first row
            carried = text.call("i32", "readlane", f"i32 {value}, i32 15")
            shift = f"i32 {value}, i32 {_ROW_SHIFT_RIGHT + 1}, i32 15, i32 15, i1 0"
            value = text.call("i32", "update.dpp", identity, shift)
            value = text.call("i32", "writelane", f"i32 {carried}, i32 16, i32 {value}")
        if "scan" not in self.form:
            value = combine(text.call("i32", "permlanex16", f"i32 {value}, i32 {value}, i32 -1, i32 -1, i1 0, i1 0"))
            if text.wave_size == 64:
                value = combine(text.call("i32", "permlane64", f"i32 {value}"))
        if self.form == "readlane":
            value = text.call("i32", "readlane", f"i32 {value}, i32 {text.wave_size - 1}")
        value = text.call("i32", "strict.wwm", f"i32 {value}")
        text.values[self.target] = text.let(f"xor i32 {text.values[self.target]}, {value}")

    def run(self, lanes):
        operation, identity = _REDUCTIONS[self.operation]
        own = np.where(lanes.active & lanes.live, lanes.values[self.source], np.uint32(identity % (1 << 32)))
        if "scan" in self.form:
            value = operation.accumulate(own.reshape(-1, 16), axis=1, dtype=np.uint32).reshape(-1)
            if self.form == "shifted scan":
                value = np.roll(value, 1)
                value[[start for start in (0, 32, 48) if start < lanes.size]] = identity % (1 << 32)
        else:
            value = operation.reduce(own, dtype=np.uint32)
        known = lanes.known[self.target] & lanes.wave_is_known(self.source)
        lanes.set(self.target, lanes.values[self.target] ^ value, known)


class Ballot(Statement):
    """Counts the live lanes that are here and in which a condition holds."""

    def __init__(self, choose):
        self.target, self.condition = choose.variable("v"), choose.condition()

    def emit(self, text):
        type, both = f"i{text.wave_size}", f"and i1 {text.values[self.condition]}, {text.is_live()}"
        count = text.let(f"call {type} @llvm.ctpop({type} {text.call(type, 'ballot', f'i1 {text.let(both)}')})")
        count = text.let(f"trunc i64 {count} to i32") if text.wave_size == 64 else count
        text.values[self.target] = text.let(f"add i32 {text.values[self.target]}, {count}")

    def run(self, lanes):
        count = int(np.count_nonzero(lanes.active & lanes.live & lanes.values[self.condition]))
        known = lanes.known[self.target] & lanes.wave_is_known(self.condition)
        lanes.set(self.target, lanes.values[self.target] + count, known)


class Access(Statement):
    """To one of the lane's own words, in the buffer or in an image. Helper lanes write neither."""

    def __init__(self, choose):
        self.space, self.slot = choose.random.choice(("buffer", "image")), choose.random.randrange(SLOTS)
        self.kind = choose.random.choice(("store",) * 5 + ("load", "atomic.add"))
        self.source = choose.variable(choose.random.choice("vvt"))
        self.target = None if self.kind == "store" else choose.variable("t")

    def emit(self, text):
        data = [] if self.kind == "load" else [f"i32 {text.values[self.source]}"]
        if self.space == "buffer":
            offset = text.let(f"add i32 {text.let(f'mul i32 %lane, {4 * SLOTS}')}, {4 * self.slot}")
            name, place = f"raw.buffer.{self.kind}", [text.descriptor(BUFFER, 4), f"i32 {offset}"]
        else:
            data = [f"float {text.as_float(self.source)}"] if self.kind == "store" else data
            name, place = f"image.{self.kind}.2d", [f"i32 %lane, i32 {self.slot}", text.descriptor(WRITTEN, 8)]
            place = place if "atomic" in self.kind else ["i32 1", *place]
        old = text.call("i32" if self.target else "void", name, *data, *place, "i32 0, i32 0")
        if self.target:
            text.values[self.target] = text.let(f"add i32 {text.values[self.target]}, {old}")

    def run(self, lanes):
        cells, value, known = lanes.memory[self.space], lanes.values[self.source], lanes.known[self.source]
        old, old_is_known = cells.values[self.slot].copy(), cells.known[self.slot].copy()
        if self.kind == "atomic.add":
            value, known = value + old, known & old_is_known
        if self.kind != "load":
            cells.store(self.slot, lanes.active & lanes.live, value, known)
        if self.target:
            lanes.set(
                self.target, lanes.values[self.target] + old, lanes.known[self.target] & old_is_known & lanes.live
            )


class AddToTotal(Statement):
    def __init__(self, choose):
        self.source = choose.source("v")

    def emit(self, text):
        arguments = f"i32 {text.values[self.source]}", text.descriptor(BUFFER, 4), f"i32 {4 * TOTAL}, i32 0, i32 0"
        text.call("i32", "raw.buffer.atomic.add", *arguments)

    def run(self, lanes):
        lanes.total += int(lanes.values[self.source][lanes.active & lanes.live].sum())
        lanes.total_is_known &= lanes.wave_is_known(self.source)


class PrivateAccess(Statement):
    """A store and then a load, at places that variables pick. Helper lanes must make both."""

    def __init__(self, choose):
        self.target, self.sources = choose.variable("v"), [choose.source("v") for _ in range(3)]

    def emit(self, text):
        value, *places = (text.values[source] for source in self.sources)
        to, origin = (
            text.let(f"getelementptr %Row, ptr addrspace(5) %array, i32 {text.let(f'and i32 {place}, {SLOTS - 1}')}")
            for place in places
        )
        text.do(f"store i32 {value}, ptr addrspace(5) {to}")
        text.values[self.target] = text.let(f"load i32, ptr addrspace(5) {origin}")

    def run(self, lanes):
        cells, (value, to, origin) = lanes.memory["private"], self.sources
        for slot in range(SLOTS):
            reached = lanes.active & ((lanes.values[to] % SLOTS == slot) | ~lanes.known[to])
            cells.store(slot, reached, lanes.values[value], lanes.all_known([value, to]))
        place = lanes.values[origin] % SLOTS, lanes.number
        lanes.set(self.target, cells.values[place], cells.known[place] & lanes.known[origin])
