"""A C program, compiled by clang once for the device and once for this machine, which gives the expected results.

A program defines `work`, which one work-item runs. It may write only its own parts of the buffers.
"""

import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from oracles import run_tool

from dagisel.sim.launch import Buffer, Case, Output, scalar
from fuzz.host import mismatches

_BOTH_SIDES = ("-xc", "-w", "-ffreestanding", "-fno-strict-aliasing", "-ffp-contract=off", "-I/usr/include/csmith")
_PRELUDE = """\
#include <limits.h>
#include <stdint.h>
#ifdef __AMDGCN__
#define GLOBAL __attribute__((address_space(1)))
#define LDS __attribute__((address_space(3), loader_uninitialized))
#else
#define GLOBAL
#define LDS
void _exit(int);
long read(int, void *, unsigned long), write(int, const void *, unsigned long);
static int fuel;
static int spend(void) { if (!fuel--) _exit(1); return 0; }
#define for(...) for (__VA_ARGS__) if (spend()); else
#define goto if (spend()); else goto
#endif
#define PARAMETERS GLOBAL uint32_t *in, GLOBAL uint32_t *out, GLOBAL float *reals, uint32_t n
"""
_ENTRIES = """
#ifdef __AMDGCN__
__attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, LANES))) void kernel(PARAMETERS) {
  work(in, out, reals, n, LANES == 1 ? 0 : __builtin_amdgcn_workitem_id_x());
}
#else
#undef for
static _Alignas(64) struct { uint32_t in[IN], out[OUT]; float reals[REALS]; uint32_t n; } memory;
int main(void) {
  for (long got = 0, more; (more = read(0, (char *)&memory + got, sizeof memory - got)) > 0;) got += more;
  for (uint32_t lane = 0; lane < LANES; lane++) {
    fuel = TRIPS;
    work(memory.in, memory.out, memory.reals, memory.n, lane);
  }
  return write(1, &memory, sizeof memory) != sizeof memory;
}
#endif
"""
LEVELS = ("-O0", "-O1", "-O1", "-O2", "-O2", "-O2", "-O3", "-O3", "-Os", "-Oz")


@dataclass
class CProgram:
    body: str
    level: str
    options: dict  # the compiler's, which name the chip and the size of a wave
    lanes: int
    buffers: dict  # in, out and reals, each a multiple of 16 bytes
    n: int
    trips: int  # the most that a work-item may make round its loops, which bounds the simulator's time

    @property
    def source(self):
        sizes = {name.upper(): len(data) for name, data in self.buffers.items()}
        sizes |= {"LANES": self.lanes, "TRIPS": self.trips}
        defines = "".join(f"#define {name} {size}\n" for name, size in sizes.items())
        return f"// {self.level}, n = {self.n}\n{defines}{_PRELUDE}{self.body}{_ENTRIES}"

    def device_ir(self):
        return self._ir

    @cached_property
    def _ir(self):
        target = ["--target=amdgcn-amd-amdhsa", f"-mcpu={self.options['mcpu']}", "-nogpulib"]
        target += ["-mwavefrontsize64"] * ("mattr" in self.options)
        target += ["-mllvm", "-hints-allow-reordering=false"]  # or a pragma that vectorizes would reorder float sums
        flags = (*_BOTH_SIDES, *target, self.level, "-S", "-emit-llvm", "-o-", "-")
        return run_tool("clang-22", *flags, input=self.source).decode()

    def mismatches(self, code):
        return mismatches(self.case, code)

    @cached_property
    def case(self):
        """None if the program makes too many trips, or does what C leaves undefined."""
        given = b"".join(data.tobytes() for data in self.buffers.values()) + scalar("u32", self.n)
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder, "host")
            checks = ("-fsanitize=undefined", "-fsanitize-trap=all")
            run_tool("clang-22", *_BOTH_SIDES, *checks, "-fuse-ld=lld", "-o", program, "-", input=self.source)
            done = subprocess.run(program, input=given, capture_output=True)
        if done.returncode:
            return None
        outputs, start = {}, 0
        for name, data in self.buffers.items():
            outputs[name] = Output(np.frombuffer(done.stdout, data.dtype, len(data), start))
            start += data.nbytes
        arguments = [*map(Buffer, self.buffers), scalar("u32", self.n)]
        return Case("kernel", (1, 1, 1), (self.lanes, 1, 1), arguments, self.buffers, outputs)
