"""Runs random kernels through the compiler, the checker and the simulator, and compares them with the host's results.

python tools/fuzz 0 1000               seeds 0 to 999; a seed decides the kernel, the chip and the options
python tools/fuzz 0 20000 --seconds 60 stops early, and says which seed to resume from
python tools/fuzz 417 --shrink found/  one seed; writes the first failure of each kind, shrunk, to found/SEED.ll
python tools/fuzz 0 100 --llc          llc's code in place of ours, which tests the generator and the simulator
"""

import argparse
import sys
import time
from collections import defaultdict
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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, nargs="?")
    parser.add_argument("--seconds", type=float, default=float("inf"))
    parser.add_argument("--shrink", type=Path, metavar="FOLDER")
    parser.add_argument("--llc", action="store_true")
    args = parser.parse_args()
    compiler = compile_with_llc if args.llc else compile_with_dagisel
    deadline, failures, sizes = time.monotonic() + args.seconds, defaultdict(list), []
    for seed in range(args.first, args.end or args.first + 1):
        if time.monotonic() > deadline:
            print(f"out of time: resume from seed {seed}")
            break
        program, options = generate(seed), options_for(seed)
        sizes.append(count_instructions(program.device_ir()))
        if failure := attempt(program, options, compiler):
            failures[failure.kind].append(seed)
            if len(failures[failure.kind]) == 1:
                print(f"seed {seed}, {options}: {failure.kind}\n{failure.detail[-700:]}", flush=True)
                if args.shrink:
                    write_shrunk(program, options, compiler, failure.kind, args.shrink)
    for kind, seeds in failures.items():
        print(f"{len(seeds):5} {kind}: seeds {' '.join(map(str, seeds[:12]))}")
    failed, mean = sum(map(len, failures.values())), sum(sizes) / max(len(sizes), 1)
    print(f"{len(sizes)} kernels of {mean:.0f} IR instructions on average; {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
