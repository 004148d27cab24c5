"""Runs one wave of a shader: what a driver and the rasterizer set up for it, and what it leaves behind."""

from dataclasses import dataclass, field
from typing import Final

import numpy as np

from dagisel.errors import DagiselError
from dagisel.isa.inst import EXEC
from dagisel.loader.code_object import CodeObject
from dagisel.loader.shader import PIXEL_INPUTS, read_shader
from dagisel.sim.lanes import WORD, Lanes, whole_quads
from dagisel.sim.memory import GlobalMemory, Region
from dagisel.sim.program import Program
from dagisel.sim.scheduler import MAX_STEPS, Scheduler
from dagisel.sim.step import DX10_CLAMP
from dagisel.sim.wave import Wave, Workgroup
from dagisel.target.chips import MAX_LDS_BYTES

SHADER_MODE: Final = 0xF0 | DX10_CLAMP  # denormals are kept, and IEEE mode is off


@dataclass
class ShaderLaunch:
    name: str
    wave_size: int
    lanes: int  # EXEC at the start: of a pixel shader, the pixels that are covered
    sgprs: dict[int, int]  # by operand code
    inputs: list[Lanes]  # each has a row for each of its VGPRs
    is_pixel: bool = True  # then the first inputs are those of SPI_PS_INPUT_ADDR, and helper lanes get them too
    mode: int = SHADER_MODE
    memory: GlobalMemory = field(default_factory=GlobalMemory)  # a run changes it
    lds: Region = field(default_factory=lambda: Region("LDS", MAX_LDS_BYTES))


def run_shader(launch: ShaderLaunch, code: CodeObject, max_steps: int = MAX_STEPS) -> tuple[Wave, bool]:
    """The wave at its end, and whether it ran on into an epilogue. Each load's result is withheld until its wait."""
    if not code.is_linked:
        raise DagiselError("a relocatable object cannot be run: link it into a code object", code.file)
    size = launch.wave_size
    shader = read_shader(code, launch.name, size)
    program = Program(code, size, shader.vgprs, launch.memory)
    group = Workgroup((0, 0, 0), 1, launch.memory, launch.lds)
    wave = Wave(group, 0, size, Region("scratch", shader.scratch_bytes + 3 & -4, size), withhold=True)
    wave.pc, wave.mode = program.base + shader.symbol.value, launch.mode
    program.epilogue = wave.pc + shader.symbol.size
    for register, value in (launch.sgprs | {EXEC: launch.lanes & WORD, EXEC + 1: launch.lanes >> 32}).items():
        wave.set_scalars(register, [value])
    wave.sync_exec()
    first, filled = 0, whole_quads(launch.lanes) if launch.is_pixel else launch.lanes
    for number, rows in enumerate(launch.inputs):
        is_optional = launch.is_pixel and number < len(PIXEL_INPUTS)
        if is_optional and not shader.placed_inputs >> number & 1:
            continue
        if not is_optional or shader.loaded_inputs >> number & 1:
            wave.set_vectors(range(first, first + len(rows)), rows, None, filled)
        first += len(rows)
    with np.errstate(all="ignore"):
        (trace,) = Scheduler(program, max_steps).run_workgroup([wave])
    return wave, trace[-1].address == program.epilogue
