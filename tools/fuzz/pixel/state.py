"""What a statement works on: the text so far, or the lanes of a wave.

Variables are i32, or i1 if their names start with `c`. A lane's value is *known* unless the IR leaves it open, as it
does a derivative in a quad that is not whole. A lane that branches on such a value is *lost*, with all that it leaves.
"""

import numpy as np

from dagisel.sim.lanes import lanes_of

SLOTS = 4  # the words that each lane has of the buffer, of the image that is written, and of its private array
TOTAL = 64 * SLOTS  # the word of the buffer that all lanes add to
TEXTURES = 2  # the table of descriptors holds these, then the image that is written, the sampler and the buffer
WRITTEN, SAMPLER, BUFFER = range(TEXTURES, TEXTURES + 3)
DESCRIPTOR_WORDS = 8


def type_of(variable):
    return "i1" if variable[0] == "c" else "i32"


class Text:
    def __init__(self, wave_size, is_pixel):
        self.wave_size, self.is_pixel = wave_size, is_pixel
        self.callees = []  # their texts
        self.first_lines, self.lines = [], []
        self.values = {}  # of each variable
        self.block = "entry"
        self.breaks = []  # from the innermost loop: the block and the values
        self.count = 0

    def name(self):
        self.count += 1
        return f"n{self.count}"

    def do(self, line):
        self.lines.append(f"  {line}")

    def let(self, expression):
        name = f"%{self.name()}"
        self.do(f"{name} = {expression}")
        return name

    def call(self, type, intrinsic, *arguments):
        line = f"call {type} @llvm.amdgcn.{intrinsic}({', '.join(arguments)})"
        return self.do(line) if type == "void" else self.let(line)

    def start(self, block):
        self.block = block
        self.lines.append(f"{block}:")

    def join(self, block, arrivals):
        self.start(block)
        for variable in self.values:
            if len({values[variable] for _, values in arrivals}) > 1:
                sources = ", ".join(f"[{values[variable]}, %{origin}]" for origin, values in arrivals)
                self.values[variable] = self.let(f"phi {type_of(variable)} {sources}")

    def here(self):
        return self.block, dict(self.values)

    def is_live(self):
        return self.call("i1", "live.mask") if self.is_pixel else "true"

    def as_float(self, variable):
        return self.let(f"bitcast i32 {self.values[variable]} to float")

    def as_word(self, value):
        return self.let(f"bitcast float {value} to i32")

    def descriptor(self, index, words):
        address = self.let(f"getelementptr [{DESCRIPTOR_WORDS} x i32], ptr addrspace(4) %table, i32 {index}")
        return f"<{words} x i32> " + self.let(f"load <{words} x i32>, ptr addrspace(4) {address}, align 32")


class Cells:
    """Rows of words, a column for each lane."""

    def __init__(self, values):
        self.values = values.copy()
        self.known = np.ones(values.shape, bool)

    def store(self, row, lanes, values, known):
        self.values[row] = np.where(lanes, values, self.values[row])
        self.known[row] = np.where(lanes, known, self.known[row])


class Lanes:
    def __init__(self, covered, running, size, table, primitives):
        self.size = size
        self.table = table  # the descriptors
        self.primitives = primitives  # M0, for attributes
        self.number = np.arange(size, dtype=np.uint32)
        self.live = lanes_of(covered, size).copy()  # neither helpers nor killed
        self.active = lanes_of(running, size).copy()  # those that run this statement, helpers too
        self.lost = np.zeros(size, bool)
        self.broken = self.lost.copy()  # those that have left the innermost loop
        self.values, self.known = {}, {}
        self.memory = {}  # Cells, by name
        self.exports = {}  # those before the end, by target: the lanes, the values and which are known
        self.total, self.total_is_known = 0, True

    def set(self, variable, values, known=True):
        self.values[variable] = np.where(self.active, values, self.values[variable]).astype(self.values[variable].dtype)
        self.known[variable] = np.where(self.active, known, self.known[variable])

    def all_known(self, variables):
        return np.logical_and.reduce([self.known[variable] for variable in variables])

    def in_whole_quad(self, lanes):
        return (lanes & self.active).reshape(-1, 4).all(axis=1).repeat(4)

    def decide(self, variable):
        """The active lanes where it is not zero."""
        self.lost |= self.active & ~self.known[variable]
        self.active = self.active & ~self.lost
        return self.active & (self.values[variable] != 0)

    def wave_is_known(self, variable):
        """Whether it is known which live lanes are here, and what each holds."""
        return not (self.live & (self.lost | self.active & ~self.known[variable])).any()
