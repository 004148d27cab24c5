"""What a graphics driver reads about each shader: PAL's metadata, or Mesa's .AMDGPU.config section.

Both hold the values of hardware registers. PAL's is merged with what the front end put in the IR.
"""

import struct
from typing import Any, Final, NamedTuple

import msgpack

from dagisel.emit.program import Function, Kernel, Program, Shader
from dagisel.errors import DagiselError
from dagisel.target.elf import KERNEL_HEADER_BYTES


class _Stage(NamedTuple):
    rsrc1: int  # registers are numbered by dword; RSRC2 is the next
    ordered_bit: int  # of RSRC1, or 0
    wgp_bit: int
    wave32_register: int
    wave32_bit: int
    position: int  # among the stages, in the legacy keys


_STAGES: Final = {
    "ls": _Stage(0x2D4A, 0, 0, 0, 0, 0),
    "hs": _Stage(0x2D0A, 1 << 24, 1 << 26, 0xA2D5, 1 << 21, 1),
    "es": _Stage(0x2CCA, 0, 0, 0, 0, 2),
    "gs": _Stage(0x2C8A, 1 << 25, 1 << 27, 0xA2D5, 1 << 22, 3),
    "vs": _Stage(0x2C4A, 1 << 27, 0, 0xA2D5, 1 << 23, 4),
    "ps": _Stage(0x2C0A, 1 << 25, 0, 0xA1B6, 1 << 15, 5),
    "cs": _Stage(0x2E12, 1 << 30 | 1 << 31, 1 << 29, 0x2E00, 1 << 15, 6),  # with forward progress
}
_INPUT_ENA: Final = 0xA1B3
_INPUT_ADDR: Final = 0xA1B4
_COMPUTE_SCRATCH: Final = 0x2E18
_GRAPHICS_SCRATCH: Final = 0xA1BA
_SPILLED_SGPRS: Final = 1  # no registers, but numbered like them
_SPILLED_VGPRS: Final = 2
_LEGACY_KEYS: Final = {".vgpr_count": 0x10000021, ".sgpr_count": 0x10000028, ".scratch_memory_size": 0x10000044}
_PIXEL_INPUTS: Final = (
    "persp_sample persp_center persp_centroid persp_pull_model linear_sample linear_center linear_centroid "
    "line_stipple_tex pos_x_float pos_y_float pos_z_float pos_w_float front_face ancillary sample_coverage pos_fixed_pt"
).split()
_LDS_BLOCK: Final = 512  # bytes
_SCRATCH_BLOCK: Final = 256  # bytes for a wave
_KERNEL_HEADER: Final = struct.Struct("<II4Hq24x6IQIHH12x4Bi")
_USER_SGPR_BITS: Final = {
    "dispatch_ptr": 1 << 1,
    "queue_ptr": 1 << 2,
    "kernarg_segment_ptr": 1 << 3,
    "dispatch_id": 1 << 4,
}
_FIXED_PROPERTIES: Final = 1 << 17 | 1 << 19  # private elements of four bytes, and pointers of eight

Map = dict[Any, Any]


class _Described:
    """One function's needs, in the units of the registers."""

    def __init__(self, program: Program, function: Function, shader: Shader) -> None:
        self.name = function.symbol.name
        self.shader = shader
        self.needs: Kernel = shader.needs
        self.wave_size = function.wave_size
        self.is_entry = function.is_entry
        self.has_ieee_mode = "ieee_mode" in program.chip.features
        self.stage = shader.convention[-2:] if shader.convention[-2:] in _STAGES else "cs"
        self.sgprs = max(self.needs.sgprs + 2 * self.needs.uses_vcc, 1)
        self.vgpr_blocks = (self.needs.vgprs - 1) // (256 // function.wave_size)
        self.lds_blocks = -(-self.needs.lds_bytes // _LDS_BLOCK)
        self.extra_lds_blocks = -(-self.lds_blocks // 2)  # a pixel shader's are twice the size
        self.scratch_blocks = -(-self.needs.scratch_bytes * function.wave_size // _SCRATCH_BLOCK)
        self.has_scratch = self.scratch_blocks > 0 or self.needs.dynamic_stack

    def rsrc1(self) -> int:
        needs, stage = self.needs, _STAGES[self.stage]
        bits = self.vgpr_blocks | needs.denormals_f32 << 16 | needs.denormals_f16_f64 << 18 | stage.ordered_bit
        bits |= self.shader.clamps_nans << 21 | needs.ieee_mode << 23 if self.has_ieee_mode else 0
        return bits | (0 if needs.cu_mode else stage.wgp_bit)

    def rsrc2(self) -> int:
        needs = self.needs
        if self.stage != "cs":
            return self.has_scratch | (self.extra_lds_blocks << 8 if self.stage == "ps" else 0)
        ids = sum([is_on << 7 + axis for axis, is_on in enumerate(needs.workgroup_ids)])
        return self.has_scratch | needs.user_sgpr_count << 1 | ids | needs.workitem_ids << 11 | self.lds_blocks << 15


def _described(program: Program) -> list[_Described]:
    return [_Described(program, each, each.shader) for each in program.functions if each.shader is not None]


def mesa_config(program: Program) -> list[int]:
    """For each function in turn, pairs of a register's byte address and its value."""
    pairs: list[tuple[int, int]] = []
    for each in _described(program):
        rsrc1, scratch = _STAGES[each.stage].rsrc1, each.scratch_blocks << 12
        if each.stage == "cs" and each.shader.convention != "amdgpu_gfx":
            values = [each.rsrc1(), each.rsrc2(), scratch] if each.is_entry else [0, 0, 0]
            pairs += zip((rsrc1, rsrc1 + 1, _COMPUTE_SCRATCH), values, strict=True)
        else:
            pairs += [(rsrc1, each.vgpr_blocks), (_GRAPHICS_SCRATCH, scratch)]
        if each.stage == "ps":
            enabled, placed = each.shader.pixel_inputs
            pairs += [(rsrc1 + 1, each.extra_lds_blocks << 8), (_INPUT_ENA, enabled), (_INPUT_ADDR, placed)]
        pairs += [(_SPILLED_SGPRS, each.needs.sgpr_spills), (_SPILLED_VGPRS, each.needs.vgpr_spills)]
    return [word for register, value in pairs for word in (4 * register, value)]


def kernel_header(program: Program, function: Function) -> bytes:
    """The amd_kernel_code_t that a mesa3d kernel starts with."""
    assert function.shader is not None
    each = _Described(program, function, function.shader)
    needs, name = each.needs, program.chip.name
    minor, stepping = (0, 0) if "generic" in name else (int(name[5], 16), int(name[6], 16))
    properties = sum([_USER_SGPR_BITS[sgprs] for sgprs in needs.user_sgprs])
    properties |= _FIXED_PROPERTIES | (function.wave_size == 32) << 10 | needs.dynamic_stack << 20
    return _KERNEL_HEADER.pack(
        1, 2, 1, program.chip.generation, minor, stepping, KERNEL_HEADER_BYTES,  # versions, and where the code is
        each.rsrc1(), each.rsrc2(), properties, needs.scratch_bytes, needs.lds_bytes, 0, needs.kernarg_bytes,
        0, each.sgprs, needs.vgprs,
        max(needs.kernarg_align.bit_length() - 1, 4), 4, 4, function.wave_size.bit_length() - 1, -1,  # exponents
    ).ljust(KERNEL_HEADER_BYTES, b"\0")  # fmt: skip


def _malformed(what: str) -> DagiselError:
    return DagiselError(f"!amdgpu.pal.metadata.msgpack is malformed: {what}")


def _inner(outer: Map, *keys: str) -> Map:
    for key in keys:
        found = outer.setdefault(key, {})
        if not isinstance(found, dict):
            raise _malformed(f"{key} is no map")
        outer = found
    return outer


class _Pal:
    def __init__(self, program: Program) -> None:
        try:
            self.root = msgpack.unpackb(program.pal or b"\x80", strict_map_key=False)
        except (TypeError, ValueError, msgpack.UnpackException):
            raise _malformed("it is not MessagePack") from None
        pipelines = self.root.setdefault("amdpal.pipelines", []) if isinstance(self.root, dict) else None
        if not isinstance(pipelines, list) or pipelines and not isinstance(pipelines[0], dict):
            raise _malformed("it must be a map, whose amdpal.pipelines is a list of maps")
        pipelines += [] if pipelines else [{}]
        self.pipeline: Map = pipelines[0]
        self.version = self.root.get("amdpal.version", [2, 6])
        if not isinstance(self.version, list) or any(type(number) is not int for number in self.version):
            raise _malformed("amdpal.version is no list of numbers")
        self.registers = _inner(self.pipeline, ".registers")
        given = program.pal_registers or []
        for register, value in zip(given[::2], given[1::2]):
            self.set_bits(register, value)
        for each in sorted(_described(program), key=lambda each: each.is_entry):  # a shader has the last word
            if each.is_entry:
                self._add_stage(each)
            elif each.shader.convention == "amdgpu_gfx":
                self._add_function(each)

    def set_bits(self, register: int, bits: int) -> None:
        before = self.registers.get(register)
        self.registers[register] = bits | (before if isinstance(before, int) else 0)

    def _add_stage(self, each: _Described) -> None:
        stage, own = _STAGES[each.stage], _inner(self.pipeline, ".hardware_stages", "." + each.stage)
        own |= {".entry_point_symbol": each.name, ".vgpr_count": each.needs.vgprs, ".sgpr_count": each.sgprs}
        own[".scratch_memory_size"] = each.needs.scratch_bytes + -each.needs.scratch_bytes % 16
        if self.version < [3, 6]:
            own[".entry_point"] = f"_amdgpu_{each.stage}_main"
        self._add_modes(each)
        enabled, placed = each.shader.pixel_inputs
        if self.version >= [3]:
            own |= {".debug_mode": False, ".scratch_en": each.has_scratch}
        elif each.wave_size == 32 and stage.wave32_bit and each.shader.convention.endswith(each.stage):
            self.set_bits(stage.wave32_register, stage.wave32_bit)
        if each.stage == "ps" and self.version >= [3]:
            registers = _inner(self.pipeline, ".graphics_registers")
            registers[".ps_extra_lds_size"] = each.extra_lds_blocks * 2 * _LDS_BLOCK
            for key, bits in ((".spi_ps_input_ena", enabled), (".spi_ps_input_addr", placed)):
                _inner(registers, key).update(
                    {f".{name}_ena": bits >> at & 1 == 1 for at, name in enumerate(_PIXEL_INPUTS)}
                )
        elif each.stage == "ps":
            self.set_bits(_INPUT_ENA, enabled)
            self.set_bits(_INPUT_ADDR, placed)

    def _add_modes(self, each: _Described) -> None:
        if self.version < [3]:
            self.set_bits(_STAGES[each.stage].rsrc1, each.rsrc1())
            self.set_bits(_STAGES[each.stage].rsrc1 + 1, each.rsrc2())
            return
        own = _inner(self.pipeline, ".hardware_stages", "." + each.stage)
        own |= {".wgp_mode": not each.needs.cu_mode, ".mem_ordered": True, ".forward_progress": True}
        own[".lds_size"] = each.lds_blocks * _LDS_BLOCK
        if each.shader.has_dynamic_vgprs:
            _inner(self.pipeline, ".compute_registers")[".dynamic_vgpr_en"] = True
        own |= {".ieee_mode": each.needs.ieee_mode} if each.has_ieee_mode else {}
        own |= {".trap_present": False, ".excp_en": 0} if each.stage == "cs" else {}

    def _add_function(self, each: _Described) -> None:
        """A driver may call it from a compute shader of its own."""
        self._add_modes(each)
        _inner(self.pipeline, ".shader_functions", each.name).update(
            {".stack_frame_size_in_bytes": each.shader.frame_bytes, ".backend_stack_size": each.shader.frame_bytes}
            | {".lds_size": each.needs.lds_bytes, ".sgpr_count": each.sgprs, ".vgpr_count": each.needs.vgprs}
        )


def _sorted(value: Any) -> Any:
    """With its keys in LLVM's order: numbers, then strings."""
    if isinstance(value, dict):
        if not all(type(key) in (int, str) for key in value):
            raise _malformed("a key is neither a number nor a string")
        return {key: _sorted(value[key]) for key in sorted(value, key=lambda key: (isinstance(key, str), key))}
    if not isinstance(value, (list, int, float, str)) and value is not None:
        raise _malformed("assembly has no way to say its binary data")
    return [_sorted(item) for item in value] if isinstance(value, list) else value


def pal_metadata(program: Program) -> Map:
    metadata: Map = _sorted(_Pal(program).root)
    return metadata


def legacy_metadata(program: Program) -> list[int]:
    """Pairs of a key and a value."""
    pal = _Pal(program)
    for name, own in pal.pipeline.get(".hardware_stages", {}).items():
        for key, first in _LEGACY_KEYS.items():
            pal.set_bits(first + _STAGES[name[1:]].position, own[key])
    return [word for pair in sorted(pal.registers.items()) for word in pair]


def as_bytes(words: list[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)
