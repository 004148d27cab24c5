"""Stops each corpus case after each machine pass, goes on from the text, and compares the objects byte for byte.

python tools/round_trip.py                       every case, on both chips
python tools/round_trip.py triton/ --mode O0     those whose name contains a word, compiled another way
"""

import argparse
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from oracles import corpus_cases  # noqa: E402

import dagisel  # noqa: E402
from dagisel import views  # noqa: E402
from dagisel.pipeline import MACHINE_PASSES  # noqa: E402
from dagisel.sim.launch import load_case  # noqa: E402

MODES = {
    "O2": {},
    "O0": {"opt_level": 0},
    "spilling": {"max_vgprs": 16, "max_sgprs": 20},
    "wave64": {"mattr": "+wavefrontsize64", "retarget": True},
}


def faults(ir, chip, passes=MACHINE_PASSES, **options):
    """A line for each pass after which the text gives another object, or none."""
    expected = dagisel.compile(ir, chip, **options).object
    for name in passes:
        text = views.dump(ir, chip, stop_after=name, **options)
        try:
            if dagisel.compile(text, **options).object != expected:
                yield f"after {name}: the object differs"
        except dagisel.CompileError as error:
            yield f"after {name}: {error}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--mode", choices=MODES, default="O2")
    parser.add_argument("--after", action="append", choices=MACHINE_PASSES, help="default: every machine pass")
    parser.add_argument("-mcpu", default="", help="default: both chips")
    args = parser.parse_args()
    passes = args.after or MACHINE_PASSES
    count = failed = 0
    for case in corpus_cases("*/*/"):
        folder, chip = case.values
        if args.mcpu in ("", chip) and any(word in folder.as_posix() for word in args.words):
            ir = load_case(folder).ir_path(chip).read_bytes()
            try:
                found = list(faults(ir, chip, passes, **MODES[args.mode]))
            except dagisel.CompileError as error:
                print(f"{case.id}: does not compile: {error}")
                failed += args.mode == "O2"  # the other modes may be refused
                continue
            count, failed = count + len(passes), failed + len(found)
            print("".join(f"{case.id} {fault}\n" for fault in found), end="", flush=True)
    print(f"{count} round trips, {failed} failed")
    return 1 if failed or not count else 0


if __name__ == "__main__":
    sys.exit(main())
