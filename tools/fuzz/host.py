"""The expected results: a program run one work-item at a time on this machine, through llvmlite's JIT."""

import ctypes
import ctypes.util
import sys
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from dagisel.sim.launch import Buffer, Case, Output, scalar
from dagisel.sim.run import run_case

INPUT_BYTES = 2048
_KERNEL = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_uint32, ctypes.c_uint64, *[ctypes.c_uint32] * 2)
# Older C runtimes lack this routine.
_ROUND_TO_BFLOAT = """
define bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %half = add i32 %odd, 32767
  %sum = add i32 %bits, %half
  %rounded = lshr i32 %sum, 16
  %nan = fcmp uno float %x, %x
  %chosen = select i1 %nan, i32 32704, i32 %rounded
  %narrow = trunc i32 %chosen to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
}
"""


@cache
def _target():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # By its full name on Linux: conda's Python finds libgcc_s.so, which is a linker script.
    helpers = "libgcc_s.so.1" if sys.platform == "linux" else ctypes.util.find_library("gcc_s")
    for library in filter(None, (ctypes.util.find_library("m"), helpers)):
        llvm.load_library_permanently(library)
    return llvm.Target.from_triple(llvm.get_process_triple())


def _aligned(data):
    room = np.zeros(data.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: data.nbytes].view(data.dtype)
    copy[:] = data
    return copy


def interesting_words(random, count):
    """A mix of random bits, small integers, edge values and moderate floats of each width."""
    kinds = [
        random.integers(0, 1 << 32, count, np.uint32),
        random.integers(0, 1 << 32, count, np.uint32),
        random.integers(-4, 40, count, np.int32).view(np.uint32),
        random.choice(np.array([0, 1 << 31, (1 << 31) - 1, (1 << 32) - 1, 0x7F800000, 0x8000FFFF], np.uint32), count),
        random.normal(0, 50, count).astype(np.float32).view(np.uint32),
        random.normal(0, 9, 2 * count).astype(np.float16).view(np.uint32),
        random.normal(0, 50, count).view(np.uint32)[1::2],
    ]
    return np.choose(random.integers(0, len(kinds), count), kinds)


def mismatches(case, code):
    return run_case(case, code, withhold=True).mismatches


def make_case(program):
    random = np.random.default_rng(program.seed)
    sizes = {"in": INPUT_BYTES, "out": program.groups * program.block * program.stride, "totals": 256}
    buffers = {name: interesting_words(random, size // 4) for name, size in sizes.items()}
    after = {name: _aligned(data) for name, data in buffers.items()}
    # The newest vector extensions are left out: they flush bfloat denormals.
    features = llvm.get_host_cpu_features()
    wanted = ",".join(f"+{name}" for name in ("sse4.2", "f16c", "fma") if features.get(name))
    machine = _target().create_target_machine(features=wanted, opt=0, jit=True)
    with llvm.create_context() as context:
        text = f'target datalayout = "{machine.target_data}"\n{program.host_ir()}{_ROUND_TO_BFLOAT}'
        with llvm.create_mcjit_compiler(llvm.parse_assembly(text, context), machine) as engine:
            engine.finalize_object()
            kernel = _KERNEL(engine.get_function_address("kernel"))
            for group in range(program.groups):
                for item in range(program.block):
                    kernel(*(data.ctypes.data for data in after.values()), *program.scalars, item, group)
    arguments = [*map(Buffer, buffers), scalar("u32", program.scalars[0]), scalar("u64", program.scalars[1])]
    outputs = {name: Output(after[name]) for name in ("out", "totals")}
    return Case("kernel", (program.groups, 1, 1), (program.block, 1, 1), arguments, buffers, outputs)
