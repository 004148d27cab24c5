"""Wraps a few lines of assembly in a kernel, and runs it in the simulator.

The lines find the work-item id in v0, their inputs in v10 up, and the address of the buffer `memory` in s[6:7].
They leave their results in v20 up, and do not touch v1 or s[4:5].
"""

import numpy as np
from llc_code import assemble, link

from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

LANE = np.arange(32, dtype=np.uint32)
TEMPLATE = """
.text
.globl k
.p2align 8
.type k,@function
k:
s_load_b128 s[4:7], s[0:1], 0
v_lshlrev_b32 v1, 2, v0
s_wait_idle
{loads}
s_wait_idle
{body}
{stores}
s_endpgm
.size k, . - k
.rodata
.p2align 6
.amdhsa_kernel k
{directives}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
- {{.name: k, .symbol: k.kd, .kernarg_segment_size: 16, .kernarg_segment_align: 8, .group_segment_fixed_size: 0,
   .private_segment_fixed_size: 0, .wavefront_size: {wave_size}, .sgpr_count: 64, .vgpr_count: 64,
   .max_flat_workgroup_size: 1024, .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}},
   {{.offset: 8, .size: 8, .value_kind: global_buffer}}]}}
.end_amdgpu_metadata
"""
DIRECTIVES = {
    "next_free_vgpr": 64, "next_free_sgpr": 64, "user_sgpr_kernarg_segment_ptr": 1, "kernarg_size": 16,
    "float_denorm_mode_32": 3, "group_segment_fixed_size": 1024, "private_segment_fixed_size": 64,
    "enable_private_segment": 1,
}  # fmt: skip


def bits(value):
    """A word, or words, from ints and from floats taken as f32."""
    array = np.asarray(value)
    return array.astype(np.float32).view(np.uint32) if array.dtype.kind == "f" else array.astype(np.uint32)


def build(body, *inputs, results=1, chip="gfx1100", wave_size=32, items=0, groups=1, memory=None, **directives):
    """A case and its code object. In `body`, a semicolon separates instructions."""
    items = items or wave_size
    rows = np.zeros((len(inputs) + results, items), np.uint32)
    for row, value in zip(rows, inputs, strict=False):
        row[:] = bits(value)
    offsets = [f"s[4:5] offset:{4 * items * row}" for row in range(len(rows))]
    directives = DIRECTIVES | {"wavefront_size32": int(wave_size == 32)} | directives
    text = TEMPLATE.format(
        loads="\n".join(f"global_load_b32 v{10 + i}, v1, {offsets[i]}" for i in range(len(inputs))),
        body=body.replace(";", "\n"),
        stores="\n".join(f"global_store_b32 v1, v{20 + i}, {offsets[len(inputs) + i]}" for i in range(results)),
        directives="\n".join(f".amdhsa_{name} {value}" for name, value in directives.items()),
        wave_size=wave_size,
    )
    buffers = {"rows": rows, "memory": np.arange(64, dtype=np.uint32) if memory is None else memory}
    arguments, outputs = [Buffer(name) for name in buffers], dict.fromkeys(buffers, Output())
    case = Case("k", (groups, 1, 1), (items, 1, 1), arguments, buffers, outputs)
    return case, link(assemble(text, chip, f"-mattr=+wavefrontsize{wave_size},+real-true16"))


def run(body, *inputs, withhold=False, **options):
    """The results, a row for each register."""
    return run_case(*build(body, *inputs, **options), withhold).buffers["rows"][len(inputs) :]
