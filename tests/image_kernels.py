"""Kernels that between them call every image intrinsic, with random shapes, operands and uses of the result."""

import random
import re

import numpy as np

from dagisel.sim.launch import Buffer, Case, Output

# Coordinates, and derivatives in each direction.
DIMENSIONS = {
    "1d": (1, 1), "2d": (2, 2), "3d": (3, 3), "cube": (3, 2), "1darray": (2, 1), "2darray": (3, 2), "2dmsaa": (3, 0),
    "2darraymsaa": (4, 0),
}  # fmt: skip
SAMPLES = [
    f"sample{compare}{level}{offset}"
    for compare in ("", ".c")
    for level in ("", ".cl", ".b", ".b.cl", ".d", ".d.cl", ".l", ".lz")
    for offset in ("", ".o")
]
GATHERS = [f"gather4{c}{level}" for c in ("", ".c") for level in ("", ".cl", ".b", ".b.cl", ".l", ".lz", ".lz.o")]
READS = [*SAMPLES, *GATHERS, "gather4.o", "getlod", "getresinfo", "load", "load.mip", "msaa.load"]
ATOMICS = [f"atomic.{name}" for name in "swap cmpswap add sub smin umin smax umax and or xor inc dec".split()]
FLOAT_ATOMICS = {
    "atomic.add.flt": "float", "atomic.min.flt": "float", "atomic.max.flt": "float", "atomic.pk.add.f16": "<2 x half>",
    "atomic.pk.add.bf16": "<4 x bfloat>",
}  # fmt: skip
RAYS = {
    "image.bvh.intersect.ray": ("<4 x i32>", "i32,float,<3 x float>,<3 x float>,<3 x float>"),
    "image.bvh.intersect.ray.i64": ("<4 x i32>", "i64,float,<3 x float>,<3 x half>,<3 x half>"),
    "ds.bvh.stack.rtn": ("{i32, i32}", "i32,i32,<4 x i32>"),
}
_WIDE_RESULT = "{<10 x i32>, <3 x float>, <3 x float>}"
NEWER_RAYS = {
    "image.bvh8.intersect.ray": (_WIDE_RESULT, "i64,float,i8,<3 x float>,<3 x float>,i32"),
    "image.bvh.dual.intersect.ray": (_WIDE_RESULT, "i64,float,i8,<3 x float>,<3 x float>,<2 x i32>"),
    "ds.bvh.stack.push4.pop1.rtn": ("{i32, i32}", "i32,i32,<4 x i32>"),
    "ds.bvh.stack.push8.pop1.rtn": ("{i32, i32}", "i32,i32,<8 x i32>"),
    "ds.bvh.stack.push8.pop2.rtn": ("{i64, i32}", "i32,i32,<8 x i32>"),
}
_LANES = 64
_INPUTS = 64  # rows of a word for each lane
_START = """define amdgpu_kernel void @kernel(ptr addrspace(1) noalias %in, ptr addrspace(1) noalias %out) {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(1) %in, i32 %lane
  %quad = lshr i32 %lane, 2
  %third = urem i32 %quad, 3
  %some = getelementptr i32, ptr addrspace(1) %in, i32 %third"""


def names(chip):
    newer = [*FLOAT_ATOMICS, *NEWER_RAYS] if chip.startswith("gfx12") else []
    return [*READS, "store", "store.mip", *ATOMICS, *RAYS, *newer]


def _vector(count, element):
    return f"<{count} x {element}>" if count > 1 else element


class Kernel:
    """Stores what each call returns. What a call writes to an image is read back."""

    def __init__(self, calls, seed):
        self.random = random.Random(seed)
        self.lines = [_START]
        self.rows = 0
        for at, name in enumerate(calls):
            runs = self._let(f"icmp ne i32 %third, {at % 3}") if self.random.random() < 0.4 else ""
            self.lines += [f"br i1 {runs}, label %then{at}, label %end{at}", f"then{at}:"] * bool(runs)
            self._ray(name) if "bvh" in name else self._image(name)
            self.lines += [f"br label %end{at}", f"end{at}:"] * bool(runs)
        self.ir = "\n  ".join([*self.lines, "ret void\n}\n"])

    def case(self):
        data = np.random.default_rng(0).uniform(-4, 4, 2 * _LANES * _INPUTS).astype(np.float16).view(np.uint32)
        buffers = {"in": data, "out": np.zeros(4 * _LANES * self.rows + 1, np.uint32)}
        return Case("kernel", (1, 1, 1), (_LANES, 1, 1), [Buffer("in"), Buffer("out")], buffers, {"out": Output()})

    def _let(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def _value(self, type, bases=("%own",) * 5 + ("%in", "")):
        """Most differ between lanes, and the others are uniform or constant."""
        base = self.random.choice(bases)
        if not base:
            return f"{type} " + ("3" if type[0] == "i" else "zeroinitializer" if type[0] == "<" else "2.0")
        place = self._let(
            f"getelementptr i32, ptr addrspace(1) {base}, i32 {_LANES * self.random.randrange(_INPUTS - 1)}"
        )
        return f"{type} " + self._let(f"load {type}, ptr addrspace(1) {place}, align 4")

    def _descriptor(self, dwords):
        """Some differ between quads. Within one, llc's loop may put a result over a neighbour's address."""
        return self._value(f"<{dwords} x i32>", ("%in", "%in", "%in", "%some"))

    def _keep(self, type, value):
        place = self._let(f"getelementptr [4 x i32], ptr addrspace(1) %out, i32 {_LANES * self.rows}")
        place = self._let(f"getelementptr [4 x i32], ptr addrspace(1) {place}, i32 %lane")
        self.lines.append(f"store {type} {value}, ptr addrspace(1) {place}, align 4")
        self.rows += 1

    def _keep_elements(self, type, value, indices):
        shape = re.fullmatch(r"<\d+ x (\w+)>", type)
        for index in indices:
            self._keep(shape[1], self._let(f"extractelement {type} {value}, i32 {index}")) if shape else self._keep(
                type, value
            )

    def _ray(self, name):
        result, types = (RAYS | NEWER_RAYS)[name]
        operands = [self._value(type) for type in types.split(",")]
        operands.append("i32 16" if "stack" in name else self._descriptor(4))
        value = self._let(f"call {result} @llvm.amdgcn.{name.removesuffix('.i64')}({', '.join(operands)})")
        members = result[1:-1].split(", ") if result[0] == "{" else [result]
        for at, type in enumerate(members):
            member = self._let(f"extractvalue {result} {value}, {at}") if members[1:] else value
            self._keep_elements(type, member, range(int(type[1:3]) if type[0] == "<" else 1))

    def _addresses(self, words, dimension, has_sampler):
        coordinates, derivatives = DIMENSIONS[dimension]
        is_short = self.random.random() < 0.3
        type = ("half" if is_short else "float") if has_sampler else "i16" if is_short else "i32"
        types = [extra for word, extra in (("o", "i32"), ("b", type), ("c", "float")) if word in words]
        types += [self.random.choice(["half", "float"])] * 2 * derivatives * ("d" in words)
        types += [type] * (1 if "getresinfo" in words else coordinates + bool({"l", "cl", "mip"} & set(words)))
        return [self._value(each) for each in types]

    def _image(self, name):
        choose, words = self.random.choice, name.split(".")
        has_sampler = words[0] in ("sample", "gather4", "getlod")
        dimensions = list(DIMENSIONS)[6 * ("msaa" in words) : 6 if has_sampler or "mip" in words else 8]
        dimension = choose(["2d", "cube", "2darray"] if "gather4" in words else dimensions)
        operands = [*self._addresses(words, dimension, has_sampler), self._descriptor(8)]
        operands += [self._descriptor(4), f"i1 {choose([0, 1])}"] if has_sampler else []
        callee, where = f"@llvm.amdgcn.image.{name}.{dimension}", ", ".join(operands)
        dmask = choose([1, 2, 4, 8]) if words[0] in ("gather4", "msaa") else choose([15, self.random.randrange(1, 16)])
        count = 4 if words[0] in ("gather4", "msaa") else dmask.bit_count()
        type = _vector(count, "float" if name.startswith("get") else choose(["float", "float", "half"]))
        if words[0] == "atomic":
            type = FLOAT_ATOMICS.get(name) or choose(["i32", "i64"])
            data = ", ".join([self._value(type) for _ in range(1 + ("cmpswap" in words))])
            old = self._let(f"call {type} {callee}({data}, {where}, i32 0, i32 0)")
            if choose([True, True, False]):
                self._keep(type, old)
        elif words[0] == "store":
            self.lines.append(f"call void {callee}({self._value(type)}, i32 {dmask}, {where}, i32 0, i32 0)")
        else:
            self._read(
                callee,
                type,
                f"i32 {dmask}, {where}",
                count,
                0 if name.startswith("get") or "gather4" in words and "half" in type else choose([0, 0, 0, 1]),
            )
            return
        loader = f"@llvm.amdgcn.image.load{'.mip' * ('mip' in words)}.{dimension}"
        self._keep("<4 x float>", self._let(f"call <4 x float> {loader}(i32 15, {where}, i32 0, i32 0)"))

    def _read(self, callee, type, operands, count, tfe):
        result = f"{{{type}, i32}}" if tfe else type
        value = self._let(f"call {result} {callee}({operands}, i32 {tfe}, i32 0)")
        if tfe:
            self._keep("i32", self._let(f"extractvalue {result} {value}, 1"))
            value = self._let(f"extractvalue {result} {value}, 0")
        self._keep_elements(type, value, self.random.sample(range(count), self.random.randint(1, count)))
