"""A finished module: all that the assembly printer and the ELF writer need."""

from typing import Final, NamedTuple

from dagisel.ir.debug import SourceFrame
from dagisel.isa.inst import CONSTANT, LITERAL, Inst, Label, Operand
from dagisel.isa.table import Opcode
from dagisel.target.chips import Chip

# The arrays list constructors and destructors. A linker joins them in the order of their numbers, the plain one last.
SECTION_NAME: Final = r"\.(?:data|rodata|bss|(?:init|fini)_array(?:\.[0-9]{1,10})?)"


class Symbol(NamedTuple):
    name: str
    binding: str = "global"  # local, global or weak
    visibility: str = "default"  # default, hidden or protected


class Alias(NamedTuple):
    symbol: Symbol
    target: str
    offset: int = 0


class Kernel(NamedTuple):
    """What the descriptor and the metadata say about a kernel. Counts cover its callees."""

    arguments: list[dict[str, int | str | bool]]  # the metadata's .args, keyed as there: ".offset", ".size", ...
    kernarg_bytes: int
    kernarg_align: int
    lds_bytes: int
    scratch_bytes: int
    dynamic_stack: bool
    vgprs: int
    sgprs: int  # numbered ones, without VCC
    uses_vcc: bool
    user_sgprs: list[str]  # of dispatch_ptr, queue_ptr, kernarg_segment_ptr, dispatch_id, in that order
    user_sgpr_count: int  # with any padding
    workgroup_ids: tuple[bool, bool, bool]
    workitem_ids: int  # 0, 1 or 2 for x, xy or xyz
    max_workgroup_size: int
    required_workgroup_size: tuple[int, ...]  # empty if there is none
    uniform_workgroups: bool
    cu_mode: bool
    denormals_f32: int  # the descriptor's 2-bit modes
    denormals_f16_f64: int
    ieee_mode: bool
    sgpr_spills: int
    vgpr_spills: int
    occupancy: int  # waves per SIMD
    properties: dict[str, object] | None = None  # the metadata's other entries: ".language", ".kind", ...


class Shader(NamedTuple):
    """What a graphics driver is told about a function."""

    convention: str
    needs: Kernel
    frame_bytes: int  # its own
    pixel_inputs: tuple[int, int]  # those that are enabled, and those that have registers
    clamps_nans: bool
    has_dynamic_vgprs: bool


FINISHED: Final = Opcode("finished", "PSEUDO", "-", "-", 0, "0")  # stands for a run of instructions: see finished.py


class Run(Operand):
    __slots__ = ("encoded", "lines")

    def __init__(self, encoded: bytes, lines: list[str]) -> None:
        super().__init__(CONSTANT, LITERAL)
        self.encoded = encoded
        self.lines = lines


def run_of(finished: Inst) -> Run:
    run = finished.uses[0]
    assert isinstance(run, Run)
    return run


class Function:
    def __init__(
        self, symbol: Symbol, blocks: list[Label], wave_size: int, is_entry: bool, kernel: Kernel | None = None
    ) -> None:
        self.symbol = symbol
        self.blocks = blocks  # in layout order; every branch is in range
        self.wave_size = wave_size
        self.is_entry = is_entry  # a kernel or a shader, aligned to 256 bytes
        self.kernel = kernel
        self.shader: Shader | None = None  # outside HSA
        self.source: SourceFrame | None = None  # if it has debug information
        self.block_names: dict[Label, str] = {}  # of the IR, for comments


class Variable:
    def __init__(
        self,
        symbol: Symbol,
        size: int,
        align: int,
        constant: bool,
        data: bytes,
        pointers: list[tuple[int, str, int]] | None = None,
        named_section: str = "",
    ) -> None:
        self.symbol = symbol
        self.size = size
        self.align = align
        self.constant = constant
        self.data = data  # empty when all zero
        self.pointers = pointers or []  # offset, symbol, addend: 64-bit addresses
        self.named_section = named_section  # one that SECTION_NAME matches, if its contents are not to decide

    @property
    def section(self) -> str:
        """A constant that holds pointers is writable too, since the loader fills them in."""
        if self.named_section or self.pointers:
            return self.named_section or ".data"
        return ".rodata" if self.constant else ".data" if self.data else ".bss"


class Program:
    def __init__(
        self,
        chip: Chip,
        triple: str,
        code_object_version: int,
        functions: list[Function],
        variables: list[Variable],
        undefined: list[Symbol],
        aliases: list[Alias] | None = None,
    ) -> None:
        self.chip = chip
        self.triple = triple  # such as amdgcn-amd-amdhsa; its system decides what metadata is written
        self.code_object_version = code_object_version  # 4, 5 or 6
        self.printf: list[str] | None = None  # the formats, if the module has a list of them
        self.pal = b""  # the front end's PAL metadata, as MessagePack
        self.pal_registers: list[int] | None = None  # or in its legacy form: keys and values, in turn
        self.functions = functions
        self.variables = variables
        self.undefined = undefined  # declared and referred to, but not defined here
        self.aliases = aliases or []
        self.assembly = ""  # the module-level text, which linking turns into functions and variables

    @property
    def system(self) -> str:
        return [*self.triple.split("-"), "", ""][2]

    @property
    def is_for_mesa(self) -> bool:
        return self.system not in ("amdhsa", "amdpal")

    @property
    def has_debug_info(self) -> bool:
        return any(function.source is not None for function in self.functions)
