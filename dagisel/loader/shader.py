"""A shader has no descriptor. What starts its waves is in PAL's metadata, or in the section that Mesa reads."""

import struct
from dataclasses import dataclass
from typing import Any, Final

from dagisel.errors import DagiselError
from dagisel.loader.code_object import CodeObject
from dagisel.loader.elf import Symbol

# The bits of SPI_PS_INPUT_ENA and SPI_PS_INPUT_ADDR, by their names in PAL's metadata.
PIXEL_INPUTS: Final = (
    "persp_sample", "persp_center", "persp_centroid", "persp_pull_model", "linear_sample", "linear_center",
    "linear_centroid", "line_stipple_tex", "pos_x_float", "pos_y_float", "pos_z_float", "pos_w_float", "front_face",
    "ancillary", "sample_coverage", "pos_fixed_pt",
)  # fmt: skip

# Registers, by their byte addresses.
_INPUT_ENA: Final = 0x286CC
_INPUT_ADDR: Final = 0x286D0
_RESOURCES: Final = (0xB028, 0xB128, 0xB228, 0xB328, 0xB428, 0xB528, 0xB848)  # each stage's PGM_RSRC1
_SCRATCH_RINGS: Final = (0x286E8, 0xB860)
_LAST_OF_A_FUNCTION: Final = 8  # no register: it counts spilled VGPRs
_SCRATCH_GRANULE: Final = 256  # bytes of a wave


@dataclass(frozen=True)
class Shader:
    symbol: Symbol
    vgprs: int
    scratch_bytes: int  # for each lane
    placed_inputs: int  # the pixel inputs that have VGPRs
    loaded_inputs: int  # those of them that the hardware fills


def read_shader(code: CodeObject, name: str, wave_size: int) -> Shader:
    symbol = next((function for function in code.functions if function.name == name), None)
    if symbol is None:
        raise DagiselError(f"no shader named {name}", code.file)
    try:
        return _from_pal(code, symbol) if "amdpal.pipelines" in code.metadata else _from_mesa(code, symbol, wave_size)
    except (AttributeError, LookupError, StopIteration, TypeError, struct.error):
        raise code.malformed(f"the file does not say how to start {name}") from None


def _from_mesa(code: CodeObject, symbol: Symbol, wave_size: int) -> Shader:
    """The section has a run of registers for each function, in their order."""
    runs: list[dict[int, int]] = [{}]
    for key, value in struct.iter_unpack("<II", next(s.data for s in code.sections if s.name == ".AMDGPU.config")):
        runs[-1][key] = value
        if key == _LAST_OF_A_FUNCTION:
            runs.append({})
    registers = runs[len({function.value for function in code.functions if function.value < symbol.value})]
    resources, ring = (
        next(registers[key] for key in keys if key in registers) for keys in (_RESOURCES, _SCRATCH_RINGS)
    )
    vgprs, scratch = ((resources & 63) + 1) * 256 // wave_size, (ring >> 12) * _SCRATCH_GRANULE // wave_size
    return Shader(symbol, vgprs, scratch, registers.get(_INPUT_ADDR, 0), registers.get(_INPUT_ENA, 0))


def _from_pal(code: CodeObject, symbol: Symbol) -> Shader:
    pipeline: Any = code.metadata["amdpal.pipelines"][0]
    stage = next(s for s in pipeline[".hardware_stages"].values() if s.get(".entry_point_symbol") == symbol.name)

    def inputs(key: str, register: int) -> int:
        """Version 3 names each bit, where the earlier ones give the register."""
        named = pipeline.get(".graphics_registers", {}).get(key, {})
        bits = sum(1 << bit for bit, name in enumerate(PIXEL_INPUTS) if named.get(f".{name}_ena"))
        return bits or int(pipeline.get(".registers", {}).get(register // 4, 0))

    placed, loaded = inputs(".spi_ps_input_addr", _INPUT_ADDR), inputs(".spi_ps_input_ena", _INPUT_ENA)
    return Shader(symbol, stage[".vgpr_count"], stage[".scratch_memory_size"], placed, loaded)
