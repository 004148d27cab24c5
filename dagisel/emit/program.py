"""A finished module: all that the assembly printer and the ELF writer need."""

from dataclasses import dataclass, field

from dagisel.isa.inst import Label
from dagisel.target.chips import Chip


@dataclass
class Symbol:
    name: str
    binding: str = "global"  # local, global or weak
    visibility: str = "default"  # default, hidden or protected


@dataclass
class Kernel:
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


@dataclass
class Function:
    symbol: Symbol
    blocks: list[Label]  # in layout order; every branch is in range
    wave_size: int
    is_entry: bool  # a kernel or a shader, aligned to 256 bytes
    kernel: Kernel | None = None


@dataclass
class Variable:
    symbol: Symbol
    size: int
    align: int
    constant: bool
    data: bytes  # empty when all zero
    pointers: list[tuple[int, str, int]] = field(default_factory=list)  # offset, symbol, addend: 64-bit addresses

    @property
    def section(self) -> str:
        """A constant that holds pointers is writable too, since the loader fills them in."""
        if self.pointers:
            return ".data"
        return ".rodata" if self.constant else ".data" if self.data else ".bss"


@dataclass
class Program:
    chip: Chip
    triple: str  # such as amdgcn-amd-amdhsa; descriptors and metadata are written for amdhsa only
    code_object_version: int  # 5 or 6
    functions: list[Function]
    variables: list[Variable]
    undefined: list[Symbol]  # declared and referred to, but not defined here
    aliases: list[tuple[Symbol, str]] = field(default_factory=list)  # each with the name that it stands for
