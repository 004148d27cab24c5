"""Runs random kernels through the compiler, the checker and the simulator, and compares them with the host's results.

python tools/fuzz 0 1000               seeds 0 to 999; a seed decides the kernel, the chip and the options
python tools/fuzz 0 20000 --seconds 60 stops early, and says which seed to resume from
python tools/fuzz 417 --shrink found/  one seed; writes the first failure of each kind, shrunk, to found/SEED.ll
python tools/fuzz 0 100 --llc          llc's code in place of ours, which tests the generator and the simulator
"""

import argparse
import ctypes
import multiprocessing
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(ROOT), str(ROOT / "tools"), str(ROOT / "tests")]

from fuzz.generate import generate  # noqa: E402
from fuzz.trial import attempt, compile_with_dagisel, count_instructions, options_for, shrink  # noqa: E402


def compile_with_llc(ir, options):
    from llc_code import link, llc_object

    flags = (f"-O{options.get('opt_level', 2)}", f"-mattr={options.get('mattr', '')}")
    return link(llc_object(ir.replace("amdgpu_gfx", "ccc"), options["mcpu"], *flags))


def write_shrunk(program, options, compiler, kind, folder):
    def fails(candidate):
        failure = attempt(candidate, options, compiler)
        return failure is not None and failure.kind == kind

    small = shrink(program, fails)
    notes = [f"seed {program.seed}, {options}", f"{small.groups} x {small.block} work-items, scalars {small.scalars}"]
    notes += attempt(small, options, compiler).detail.splitlines()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{program.seed}.ll").write_text("".join(f"; {note}\n" for note in notes) + small.device_ir())


def try_seeds(args, counts, deadline):
    compiler = compile_with_llc if args.llc else compile_with_dagisel
    kinds = set()
    while counts.seed < (args.end or args.first + 1):
        if time.monotonic() > deadline:
            print(f"out of time: resume from seed {counts.seed}")
            return
        program, options = generate(counts.seed), options_for(counts.seed)
        if failure := attempt(program, options, compiler):
            counts.failed += 1
            print(f"seed {counts.seed}, {options}: {failure.kind}", flush=True)
            if failure.kind not in kinds:
                kinds.add(failure.kind)
                print(failure.detail[-700:], flush=True)
                if args.shrink:
                    write_shrunk(program, options, compiler, failure.kind, args.shrink)
        counts.kernels += 1
        counts.instructions += count_instructions(program.device_ir())
        counts.seed += 1


class Counts(ctypes.Structure):
    """In shared memory, so that they outlive a worker: the host's JIT aborts on a rare kernel."""

    _fields_ = [(name, ctypes.c_int64) for name in ("seed", "kernels", "instructions", "failed")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, nargs="?")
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
    mean = counts.instructions / max(counts.kernels, 1)
    print(f"{counts.kernels} kernels of {mean:.0f} IR instructions on average; {counts.failed} failed")
    return int(counts.failed > 0)


if __name__ == "__main__":
    sys.exit(main())
