"""Runs random programs through the compiler, the checker and the simulator, and compares the results with a reference.

python tools/fuzz 0 1000               seeds 0 to 999; a seed decides the kernel, the chip and the options
python tools/fuzz 0 100 --kind c       C programs through clang, in place of IR
python tools/fuzz 0 20000 --seconds 60 stops early, and says which seed to resume from
python tools/fuzz 417 --shrink found/  one seed; writes the first failure of each kind to found/SEED.ll
python tools/fuzz 0 100 --llc          llc's code in place of ours, which tests the generator and the simulator

`ir` mixes the kinds `kernel` and `poison`, and `c` mixes `csmith` and `loops`. `pixel` and `compute` are shaders.
Only those and a `kernel` are shrunk.
"""

import argparse
import ctypes
import gc
import multiprocessing
import os
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(ROOT), str(ROOT / "tools"), str(ROOT / "tests")]

from fuzz.c_program import CProgram  # noqa: E402
from fuzz.kinds import KINDS, program_for  # noqa: E402
from fuzz.pixel.shader import RandomShader  # noqa: E402
from fuzz.program import Program  # noqa: E402
from fuzz.trial import attempt, compile_with_dagisel, compile_with_llc, count_instructions, options_for, shrink  # noqa: E402

_REPORT_EVERY = 250  # seeds, so that a run that is killed can be resumed


def write_failure(seed, program, options, compiler, failure, folder):
    def fails(candidate):
        found = attempt(candidate, options, compiler)
        return found is not None and found.kind == failure.kind

    folder.mkdir(parents=True, exist_ok=True)
    notes = [f"seed {seed}, {options}"]
    if isinstance(program, Program):
        program = shrink(program, fails)
        failure = attempt(program, options, compiler)
        notes.append(f"{program.groups} x {program.block} work-items, scalars {program.scalars}")
    elif isinstance(program, RandomShader):
        program = program.shrunk(fails)
        failure = attempt(program, options, compiler)
    elif isinstance(program, CProgram):
        (folder / f"{seed}.c").write_text(program.source)
    notes += failure.detail.splitlines()
    (folder / f"{seed}.ll").write_text("".join(f"; {note}\n" for note in notes) + program.device_ir())


def try_seeds(args, counts, deadline):
    compiler = compile_with_llc if args.llc else compile_with_dagisel
    kinds = set()
    gc.set_threshold(200_000)  # the default spends a quarter of the time on objects that are still in use
    while counts.seed < (args.end or args.first + 1):
        if time.monotonic() > deadline:
            print(f"out of time: resume from seed {counts.seed}")
            return
        program, options = program_for(args.kind, counts.seed), options_for(counts.seed, args.kind)
        ir = program.device_ir()
        if failure := attempt(program, options, compiler, ir):
            counts.failed += 1
            print(f"seed {counts.seed}, {options}: {failure.kind}", flush=True)
            if failure.kind not in kinds:
                kinds.add(failure.kind)
                print(failure.detail[-700:], flush=True)
                if args.shrink:
                    write_failure(counts.seed, program, options, compiler, failure, args.shrink)
        counts.kernels += 1
        counts.instructions += count_instructions(ir)
        counts.seed += 1
        if counts.seed % _REPORT_EVERY == 0:
            print(f"done up to seed {counts.seed}; {counts.failed} failed", flush=True)


class Counts(ctypes.Structure):
    """In shared memory, so that they outlive a worker: the host's JIT aborts on a rare kernel."""

    _fields_ = [(name, ctypes.c_int64) for name in ("seed", "kernels", "instructions", "failed")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, nargs="?")
    parser.add_argument("--kind", choices=KINDS, default="ir")
    parser.add_argument("--seconds", type=float, default=float("inf"))
    parser.add_argument("--shrink", type=Path, metavar="FOLDER")
    parser.add_argument("--llc", action="store_true")
    args = parser.parse_args()
    counts, deadline = multiprocessing.RawValue(Counts, args.first), time.monotonic() + args.seconds
    while True:
        worker = multiprocessing.get_context("fork").Process(target=try_seeds, args=(args, counts, deadline))
        worker.start()
        worker.join()
        if not worker.exitcode:
            break
        print(f"seed {counts.seed}: the worker died with status {worker.exitcode}", flush=True)
        counts.seed += 1
        counts.failed += 1
    size, seconds = (total / max(counts.kernels, 1) for total in (counts.instructions, sum(os.times()[2:4])))
    print(f"{counts.kernels} kernels, on average of {size:.0f} IR instructions and {seconds:.3f} s of CPU")
    print(f"{counts.failed} failed")
    return int(counts.failed > 0)


if __name__ == "__main__":
    sys.exit(main())
