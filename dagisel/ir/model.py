"""The project's own IR: modules, functions, blocks and values."""

from __future__ import annotations

import re
from typing import Final, Protocol

from dagisel.ir.types import VOID, Type

# Flags of an instruction.
NUW: Final = 1 << 0
NSW: Final = 1 << 1
EXACT: Final = 1 << 2
DISJOINT: Final = 1 << 3
INBOUNDS: Final = 1 << 4
NNAN: Final = 1 << 5
NINF: Final = 1 << 6
NSZ: Final = 1 << 7
ARCP: Final = 1 << 8
CONTRACT: Final = 1 << 9
AFN: Final = 1 << 10
REASSOC: Final = 1 << 11
ULP1: Final = 1 << 12  # !fpmath allows an error of 1 ulp
ULP2: Final = 1 << 13  # of 2.5 ulp
VOLATILE: Final = 1 << 14
MUSTTAIL: Final = 1 << 15
TAIL: Final = 1 << 16  # the callee uses nothing of the caller's frame
LOW_ONLY: Final = 1 << 17  # in selection: only the low half of a 64-bit node is used
NOUNDEF: Final = 1 << 18  # on `bounded`: the bound is a fact, and no promise that poison could break
PROMISES: Final = NUW | NSW | EXACT | DISJOINT  # a result that breaks one is poison
FLAGS: Final = {
    "nuw": NUW, "nsw": NSW, "exact": EXACT, "disjoint": DISJOINT, "inbounds": INBOUNDS, "nnan": NNAN, "ninf": NINF,
    "nsz": NSZ, "arcp": ARCP, "contract": CONTRACT, "afn": AFN, "reassoc": REASSOC, "ulp1": ULP1, "ulp2": ULP2,
    "fast": NNAN | NINF | NSZ | ARCP | CONTRACT | AFN | REASSOC, "volatile": VOLATILE, "low_only": LOW_ONLY,
    "nneg": 0, "nusw": 0, "samesign": 0, "weak": 0, "atomic": 0, "inalloca": 0, "swifterror": 0,
}  # fmt: skip

# Levels. Each includes the one before, so `|` gives the level of a result from those of its operands.
UNIFORM: Final = 0  # and held in scalar registers
IN_VGPR: Final = 1  # uniform, but made by the vector unit; a boolean is then a lane mask
DIVERGENT: Final = 3

NO_VALUES: Final[list[Value]] = []
NO_BLOCKS: Final[list[Block]] = []

KERNEL_CONVENTIONS: Final = ("amdgpu_kernel", "spir_kernel")


class Written(Protocol):
    """Something that knows its place among its function's instructions as written."""

    ordinal: int


class Unsupported(Exception):
    """A construct that cannot be compiled. The pipeline turns it into a CompileError with its place."""

    def __init__(self, message: str, where: Written | None = None) -> None:
        super().__init__(message)
        self.where = where


class Attributes:
    """Of a parameter or a result."""

    __slots__ = ("align", "pointee", "words")

    def __init__(self) -> None:
        self.words: list[str] = []
        self.align = 0
        self.pointee: Type | None = None  # of byval or byref


class Ordering:
    """How an atomic operation or a fence orders memory."""

    __slots__ = ("acquire", "release", "scope", "sequential")

    def __init__(self, names: list[str], scope: str) -> None:
        self.sequential = "seq_cst" in names
        both = self.sequential or "acq_rel" in names
        self.acquire = both or "acquire" in names
        self.release = both or "release" in names
        self.scope = "singlethread" if "unordered" in names else scope  # which synchronizes with nothing


class Value:
    """An instruction, an argument or a constant. `op` is LLVM's opcode, with these differences:

    - A comparison is named by its predicate, with an `f` before a floating-point one: `slt`, `folt`.
    - `getelementptr` adds `number` and each further operand times its entry in `numbers`.
    - `const` holds its bits in `number`; `zero`, `undef`, `aggregate`, `bytes` and `global` are the other constants.
    - `call` has its callee last. `intrinsic` names its own in `text`, as `atomicrmw` does its operation.
    - A `call` whose `text` is `variadic` has the count of its named arguments in `number`.
    - A memory access has its alignment in `number`. A `switch` has its cases in `numbers`, the default target first.
    - `asm` holds its template in `text`, and its constraints in `constraints`.
    - `slice` is the bytes of its operand from offset `number` on, and `concat` those of its operands in a row.
    """

    __slots__ = (
        "args", "attributes", "block", "constraints", "flags", "level", "metadata", "name", "node", "number", "numbers",
        "op", "ordering", "ordinal", "targets", "text", "type",
    )  # fmt: skip

    def __init__(self, op: str, type: Type, args: list[Value] = NO_VALUES, number: int = 0) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.number = number
        self.name = ""
        self.flags = 0
        self.text = ""
        self.constraints: tuple[str, ...] = ()
        self.metadata = ""  # as printed
        self.numbers: tuple[int, ...] = ()
        self.targets = NO_BLOCKS  # of a terminator; of a phi, where each operand comes from
        self.ordering: Ordering | None = None
        self.attributes: tuple[Attributes, ...] = ()  # of an argument; of a call, the result's and then each operand's
        self.block: Block | None = None
        self.ordinal = -1  # among its function's instructions as written, which finds its line
        self.level = UNIFORM
        self.node: object = None  # in the DAG

    def __repr__(self) -> str:
        return self.name or self.op


class Global(Value):
    """A variable, a function or an alias. `name` is the symbol's."""

    __slots__ = (
        "align", "constant", "content", "function", "initializer", "is_absolute", "linkage", "section", "visibility",
    )  # fmt: skip

    def __init__(self, name: str) -> None:
        super().__init__("global", VOID)
        self.name = name
        self.linkage = "external"
        self.visibility = "default"
        self.content = VOID
        self.constant = False
        self.initializer: Value | None = None
        self.align = 0
        self.section = ""
        self.is_absolute = False  # the IR fixes its address
        self.function: Function | None = None

    @property
    def is_local(self) -> bool:
        return self.linkage in ("internal", "private")


class Loop:
    """Its blocks are contiguous in the layout, from the header to the one latch."""

    __slots__ = ("depth", "first", "header", "last", "parent", "waiting")

    def __init__(self, header: Block) -> None:
        self.header = header
        self.parent: Loop | None = None
        self.depth = 1
        self.first = 0
        self.last = 0
        self.waiting: tuple[int, ...] = ()  # the blocks outside it where lanes that left before the others wait

    def contains(self, block: Block) -> bool:
        return self.first <= block.index <= self.last


class Block:
    __slots__ = (
        "diverges", "dom_enter", "dom_leave", "idom", "index", "insts", "loop", "name", "phis", "preds", "waiting",
    )  # fmt: skip

    def __init__(self, name: str) -> None:
        self.name = name
        self.phis: list[Value] = []
        self.insts: list[Value] = []  # the terminator last
        self.preds: list[Block] = []
        self.index = -1
        self.idom: Block | None = None
        self.dom_enter = 0
        self.dom_leave = 0
        self.loop: Loop | None = None
        self.waiting: tuple[int, ...] = ()  # the blocks where lanes may be waiting when the wave arrives, in order
        self.diverges = False  # its lanes may branch different ways

    @property
    def is_masked(self) -> bool:
        """Whether lanes may be waiting here, so that it starts by turning them on."""
        return len(self.waiting) > 0 and self.waiting[0] == self.index

    @property
    def still_waiting(self) -> tuple[int, ...]:
        """The blocks where lanes may be waiting while this one runs."""
        return self.waiting[1:] if self.is_masked else self.waiting

    @property
    def succs(self) -> list[Block]:
        return self.insts[-1].targets

    def dominates(self, other: Block) -> bool:
        return self.dom_enter <= other.dom_enter <= self.dom_leave

    def __repr__(self) -> str:
        return self.name


class Function:
    def __init__(self, symbol: Global) -> None:
        self.symbol = symbol
        self.name = symbol.name
        self.convention = "ccc"
        self.result = VOID
        self.result_attributes = Attributes()
        self.args: list[Value] = []
        self.variadic = False
        self.attributes: dict[str, str] = {}
        self.metadata = ""
        self.attachments: list[str] = []  # with debug information: each instruction's metadata, by its ordinal
        self.blocks: list[Block] = []
        self.loops: list[Loop] = []  # outer before inner
        self.ops: set[str] = set()  # opcodes and intrinsics present, so that passes with nothing to do cost nothing
        self.globals: list[Global] = []  # those that it names
        self.grows_stack = False  # by amounts that only a run shows

    @property
    def is_kernel(self) -> bool:
        return self.convention in KERNEL_CONVENTIONS

    @property
    def is_entry(self) -> bool:
        return is_entry_convention(self.convention)

    @property
    def has_strict_modes(self) -> bool:
        """Whether some of it may run for lanes that are off, which have no say in a vote."""
        return any(op.startswith(("amdgcn.strict.", "amdgcn.wwm")) for op in self.ops)


class Module:
    def __init__(self, text: str) -> None:
        self.set_text(text)
        self.triple = ""
        self.assembly = ""  # at the module's level
        self.globals: dict[str, Global] = {}
        self.functions: list[Function] = []  # the defined ones
        self._metadata: dict[str, str] | None = None
        self._aggregates: dict[str, Type] = {}

    def set_text(self, text: str) -> None:
        self.text = text  # in canonical form
        self.has_fat_pointers = "addrspace(7)" in text
        self.has_printf = "!llvm.printf.fmts" in text
        self.is_opencl = "!opencl.ocl.version" in text

    def intern(self, type: Type) -> Type:
        return self._aggregates.setdefault(type.name, type)

    def metadata(self, reference: str) -> str:
        """The text of a metadata node, such as "!3" or "!llvm.ident"."""
        if self._metadata is None:
            self._metadata = dict(re.findall(r"\n(![\w.]+) = (.*)", self.text))
        return self._metadata.get(reference, "")

    def attached(self, attachments: str, kind: str) -> str:
        """The text of the node of this kind among an instruction's or a function's attachments, if any."""
        _, found, rest = attachments.partition(f"!{kind} ")
        return self.metadata(rest.split()[0].rstrip(",")) if found else ""

    def loop_hints(self, attachments: str) -> list[str]:
        """The nodes of a latch's !llvm.loop, without the loop's own and those that only debug information adds."""
        nodes = [self.metadata(reference) for reference in re.findall(r"!\d+", self.attached(attachments, "llvm.loop"))]
        return [node for node in nodes if node.startswith("!{")]

    @property
    def code_object_version(self) -> int:
        """Zero if the IR names none."""
        named = re.search(r'!"amdhsa_code_object_version", i\d+ (-?\d+)', self.text)
        if named is None:
            return 0
        version = int(named[1])
        if version not in (400, 500, 600):
            raise Unsupported(f"the code object version {version} is not supported: it must be 400, 500 or 600")
        return version // 100


def is_entry_convention(convention: str) -> bool:
    return convention in KERNEL_CONVENTIONS or convention.startswith("amdgpu_") and convention != "amdgpu_gfx"


def convention_in(words: list[str]) -> str:
    """The calling convention among the words before a function's or a call's result type."""
    for word in words:
        if word.startswith(("amdgpu_", "spir_", "cc")) or word.endswith("cc"):
            return word
    return "ccc"
