"""Random loop nests in C, over arrays of several types that overlap by amounts known only at run time.

Indices are sums of counters, in the mixtures of signed, unsigned, narrow and wide arithmetic that real kernels have.
Each work-item has a row of each buffer, and its indices start from the middle of that row.
"""

from random import Random

import numpy as np

from fuzz.c_program import LEVELS, CProgram
from fuzz.host import interesting_words

_ROW_BYTES = 2048  # an index strays at most 3 * 3 * 9 + 8 elements from the middle, and a pointer 7 more
_SIZES = {"uint8_t": 1, "int8_t": 1, "uint16_t": 2, "int16_t": 2, "uint32_t": 4, "int32_t": 4, "uint64_t": 8}
_COUNTERS = ("int", "int", "unsigned", "unsigned", "long", "unsigned long", "short", "unsigned char")
_PRAGMAS = ("unroll", "unroll 2", "nounroll", "clang loop vectorize_width(2)", "clang loop vectorize_width(4)")


class _Writer:
    def __init__(self, random):
        self.random = random
        self.counters = []
        self.arrays = {}  # name: the variable that holds the work-item's first index
        self.lines = ["uint32_t s = n, t = in[lane]; uint64_t w = lane; float f = 1;"]

    def array(self, name, type, buffer):
        """`n` is 2**16 and some random bits: the first index has all of `n` added, and the pointer has it taken off."""
        random, row = self.random, _ROW_BYTES // _SIZES.get(type, 4)
        shift = random.choice(("0", f"(n >> {random.randrange(12)} & 7)", f"(in[lane] >> {random.randrange(9)} & 3)"))
        first, space = f"lane * {row} + {row // 2}", random.choice(("GLOBAL ", "GLOBAL ", ""))
        bias = random.choice(("0", "0", "n"))
        if random.random() < 0.3:
            shift, first = f"{shift} + {first}", "0"
        self.lines.append(f"{space}{type} *{name} = ({space}{type} *)((GLOBAL {type} *){buffer} + ({shift}) - {bias});")
        index = random.choice(("int", "long") if first == bias == "0" else ("int", "unsigned", "unsigned", "long"))
        self.lines.append(f"{index} {name}0 = {first} + {bias};")
        self.arrays[name] = f"{name}0"

    def _sum_of_counters(self):
        chosen = [counter for counter in self.counters if self.random.random() < 0.7]
        return "".join(f" {self.random.choice('+++-')} {self.random.choice((1, 1, 1, 2, 3))} * {c}" for c in chosen)

    def element(self, names):
        random, name = self.random, self.random.choice(names)
        offset = random.choice((*range(-2, 9), "(s & 7)", "(t & 3)"))
        if name == "own":
            return f"own[({offset}{self._sum_of_counters()}) & 7]"
        return f"{name}[(int)({self.arrays[name]}{self._sum_of_counters()} + {offset})]"

    def integer(self, depth):
        random = self.random
        if depth <= 0:
            uniform = f"in[({random.randrange(9)}{self._sum_of_counters()}) & 63]"
            others = ("s", "t", "w", "n", uniform, random.choice((1, 3, 255, 40000)), *self.counters)
            leaf = self.element(("a", "b", "c", "own")) if random.random() < 0.6 else random.choice(others)
            return f"({leaf} + 0u)" if leaf not in self.counters else f"(uint32_t){leaf}"
        a, b = self.integer(depth - 1), self.integer(depth - random.randint(1, 2))
        forms = [f"({a} {operator} {b})" for operator in "+++-*^&|"]
        forms += [f"({a} >> ({b} & 31))", f"({a} << {random.randrange(32)})", f"({a} / {random.choice((3, 7, 10))})"]
        return random.choice([*forms, f"({a} % ({b} | 1))", f"({self.condition()} ? {a} : {b})"])

    def real(self, depth):
        if depth <= 0:
            small = f"(float)(int8_t){self.integer(0)}"
            return self.random.choice((self.element("pq"), self.element("pq"), "f", "0.5f", small))
        return f"({self.real(depth - 1)} {self.random.choice('++-**/')} {self.real(depth - 2)})"

    def condition(self):
        random = self.random
        if random.random() < 0.15:
            return f"{self.real(0)} < {self.real(0)}"
        a, b = self.integer(0), self.integer(0)
        return random.choice((f"{a} < {b}", f"(int){a} >= (int){b}", f"{a} & 1", f"n & {1 << random.randrange(8)}"))

    def assignment(self):
        random, depth = self.random, self.random.randint(0, 2)
        if random.random() < 0.25:
            return f"{random.choice((self.element('pq'), 'f'))} {random.choice(('=', '+=', '*='))} {self.real(depth)};"
        target = self.element(("a", "b", "c", "own")) if random.random() < 0.75 else random.choice("stw")
        return f"{target} {random.choice(('=', '=', '+=', '^='))} {self.integer(depth)};"

    def loop(self):
        random, name = self.random, "ijk"[len(self.counters)]
        most = (8, 4, 3)[len(self.counters)]
        varying = (f"(n >> {random.randrange(12)}) % {most + 1}", f"in[lane + {random.randrange(9)}] % {most + 1}")
        limit = random.choice((random.randint(2, most), most, *varying, *self.counters[-1:]))
        heads = (f"0; {name} < {limit}; {name}++", f"1; {name} <= {limit}; {name}++", f"{limit}; {name} >= 1; {name}--")
        head = random.choice((*heads, f"0; {name} != {limit}; {name}++", f"0; {name} < {limit}; {name} += 2"))
        if random.random() < 0.3:
            self.lines.append(f"#pragma {random.choice(_PRAGMAS)}")
        self.lines.append(f"for ({random.choice(_COUNTERS)} {name} = {head}) {{")
        self.counters.append(name)
        self.block(random.randint(1, 3))
        self.counters.pop()
        self.lines.append("}")

    def block(self, count):
        for _ in range(count):
            roll = self.random.random()
            if roll < (0.75, 0.3, 0.15, 0)[len(self.counters)]:
                self.loop()
            elif roll > 0.95 and self.counters:
                self.lines.append(f"if ({self.condition()}) {self.random.choice(('break', 'continue', 'goto end'))};")
            elif roll > 0.85:
                self.lines.append(f"if ({self.condition()}) {{")
                self.block(self.random.randint(1, 2))
                self.lines.append("}")
            else:
                self.lines.append(self.assignment())


def generate(seed, options):
    random, numbers = Random(seed), np.random.default_rng(seed)
    lanes = random.choice((1, 7, 32, 32) if "mattr" not in options else (7, 40, 64))
    words = lanes * _ROW_BYTES // 4
    buffers = {"in": interesting_words(numbers, 128), "out": interesting_words(numbers, words)}
    buffers["reals"] = numbers.normal(0, 2, words).astype(np.float32)
    while True:
        writer, types = _Writer(random), random.choices(list(_SIZES), k=random.choice((1, 1, 3)))
        for name in "abc":
            writer.array(name, random.choice(types), "out")
        for name in "pq":
            writer.array(name, "float", "reals")
        writer.lines.append(f"{random.choice(types)} own[8] = {{1, 2, t, 4, n}};")
        writer.block(random.randint(2, 4))
        writer.lines += ["end:;", f"GLOBAL uint32_t *last = out + lane * {_ROW_BYTES // 4};"]
        writer.lines.append("last[0] = s, last[1] = t, last[2] = w ^ w >> 32, last[3] = own[t & 7];")
        writer.lines.append(f"reals[lane * {_ROW_BYTES // 4}] = f;")
        body = "\n".join(["static void work(PARAMETERS, uint32_t lane) {", *writer.lines, "}"])
        n = 1 << 16 | random.getrandbits(16)
        program = CProgram(body, random.choice(LEVELS), options, lanes, buffers, n, trips=300)
        if program.case:
            return program
