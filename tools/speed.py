"""Times dagisel from IR text to object, in process, beside LLVM -O2 (llvmlite's emit_object) on the same text.

    python tools/speed.py                  the clang, Triton and tinygrad cases, on both chips
    python tools/speed.py ir/ matmul -v    those whose name contains a word, with a line for each
    python tools/speed.py --tests FOLDER   every tenth compute file of LLVM's tests
    python tools/speed.py --memory         the process's memory over 2,000 kernels
    python tools/speed.py --scaling        how time and memory grow from 3,000 to 30,000 instructions

The two compilers take turns, and each one's best time of several counts. Neither keeps a cache of results.
"""

import argparse
import csv
import json
import multiprocessing
import re
import resource
import subprocess
import sys
from collections import Counter, defaultdict
from functools import cache
from itertools import cycle
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

import llvmlite.binding as llvm

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT))  # last, so that an installed mypyc build is the one measured

from shapes import SHAPES, nested_loops  # noqa: E402

import dagisel  # noqa: E402
from dagisel.dag import graph  # noqa: E402
from dagisel.ir.source import DATA_LAYOUT  # noqa: E402

TRIPLE = "amdgcn-amd-amdhsa"
CHIPS = ("gfx1100", "gfx1200")
CORPUS = ROOT / "tests" / "corpus"
GROUPS = ("clang/", "triton/", "tinygrad/")


def common_text(ir):
    """With the triple and the data layout, and without clang's uncalled OpenCL twins."""
    for twin in re.finditer(r"^define [^\n]*(@__clang_ocl_kern_imp_\w+\().*?^\}\n", ir, re.M | re.S):
        if ir.count(twin[1]) == 1:
            ir = ir.replace(twin[0], "")
    ir = re.sub(r'^target (triple|datalayout) = ".*"', "", ir, flags=re.M)
    return f'target datalayout = "{DATA_LAYOUT}"\ntarget triple = "{TRIPLE}"\n{ir}'


@cache
def llvm_machine(chip):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(TRIPLE).create_target_machine(chip, opt=2, reloc="pic", codemodel="small")


def time_llvm(ir, chip):
    machine, start = llvm_machine(chip), perf_counter()
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        machine.emit_object(module)
    return perf_counter() - start


def time_dagisel(ir, chip):
    """The seconds in all, and by stage."""
    start = perf_counter()
    result = dagisel.compile(ir, mcpu=chip)
    compiled = perf_counter()
    assert result.object
    timings = result.timings
    del result  # LLVM's time includes freeing its module too
    end = perf_counter()
    return end - start, {**timings, "emit": end - compiled}


def corpus(words, root=CORPUS):
    for file in sorted(root.glob("*/*/case.json")):
        folder = file.parent
        name = f"{folder.parent.name}/{folder.name}"
        # LLVM's code generator cannot take tinygrad's raw IR, whose allocas are in address space 0.
        if any(word in name for word in words) and not folder.name.startswith("raw_"):
            for chip in (chip for chip in CHIPS if chip in json.loads(file.read_text())["cpus"]):
                path = next(path for path in (folder / f"{chip}.ll", folder / "kernel.ll") if path.exists())
                yield name, chip, common_text(path.read_text())


def llvm_tests(folder, every):
    """A sample of the compute files that dagisel and llc both compile as amdhsa code. LLVM would abort on the rest."""
    with open(folder / "index.tsv") as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["group"] == "compute"]
    for row in rows[::every]:
        ir, chip = common_text((folder / row["file"]).read_text(errors="replace")), row["cpus"].split(",")[0]
        command = ["llc-22", "-O2", f"-mcpu={chip}", "-filetype=null"]
        if not subprocess.run(command, input=ir, text=True, capture_output=True).returncode:
            yield f"tests/{row['file']}", chip, ir


def memory(count):
    """Each kernel differs from every other, in a variable's type."""
    kernels = cycle(list(corpus(GROUPS)))
    for number, (_, chip, ir) in zip(range(1, count + 1), kernels, strict=False):
        time_dagisel(f"{ir}\n@own = addrspace(1) global [{number} x i8] zeroinitializer", chip)
        if number % (count // 5) == 0:
            print(f"{number:6} kernels: at most {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.1f} MB")


def compare(kernels, repeats, verbose):
    ratios, shares, refused = defaultdict(list), Counter(), 0
    for name, chip, ir in kernels:
        if re.search(r' asm [a-z ]*"[^"]', ir):  # llvmlite has no assembler for these chips, and would abort
            continue
        try:
            turns = [(time_dagisel(ir, chip), time_llvm(ir, chip)) for _ in range(repeats)]
        except dagisel.CompileError as error:
            print(f"{name} {chip}: {error}")
            refused += 1
            continue
        ours, stages = min((turn[0] for turn in turns), key=lambda timing: timing[0])
        theirs = min(turn[1] for turn in turns)
        for group in (name.partition("/")[0], "all"):
            ratios[group].append((theirs / ours, f"{name} {chip}"))
        shares.update({stage: seconds / ours for stage, seconds in stages.items()})
        if verbose:
            print(f"{name:44}{chip}{1e3 * ours:9.1f} ms, LLVM{1e3 * theirs:9.1f} ms{theirs / ours:7.2f}x")
    print("\nshare of dagisel's time, as a mean over the kernels")
    for stage, share in shares.most_common():
        print(f"  {stage:18}{share / len(ratios['all']):6.1%}")
    build = "plain CPython" if graph.__file__.endswith(".py") else "mypyc"
    print(f"\ntimes as fast as LLVM ({build}), as a geometric mean")
    for group, rows in sorted(ratios.items(), key=lambda item: item[0] == "all"):
        mean, (least, worst) = geometric_mean(ratio for ratio, _ in rows), min(rows)
        print(f"  {group:10}{len(rows):4} kernels {mean:6.2f}   least {least:.2f}, {worst}")
    return int(refused > 0)


def _measure_shape(shape, size):
    time_dagisel(shape(30), CHIPS[0])  # loads the tables
    try:
        seconds, stages = min((time_dagisel(shape(size), CHIPS[0]) for _ in range(3)), key=lambda timing: timing[0])
    except dagisel.CompileError as error:
        return str(error)
    return seconds, max(stages, key=stages.get), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def measure_shape(shape, size, timeout):
    """(best seconds of three, costliest stage, peak megabytes) in a process of its own, or what went wrong."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_measure_shape, (shape, size)).get(timeout)
        except multiprocessing.TimeoutError:
            return f"over {timeout} s at size {size}"


def scaling(words, size, timeout):
    failed = 0
    for shape, large in [(shape, size) for shape in SHAPES] + [(nested_loops, 100)]:
        if words and not any(word in shape.__name__ for word in words):
            continue
        results = [measure_shape(shape, count, timeout) for count in (large // 10, large)]
        problem = next((result for result in results if isinstance(result, str)), "")
        if problem:
            failed += 1
            print(f"{shape.__name__:20}{problem}", flush=True)
        else:
            (before, _, _), (after, stage, megabytes) = results
            growth = f"{before:7.2f} s to{after:7.2f} s{after / before:7.1f}x"
            print(f"{shape.__name__:20}{growth}{megabytes:6} MB   most in {stage}", flush=True)
    return int(failed > 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-v", "--verbose", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    parser.add_argument("--tests", type=Path, metavar="FOLDER")
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--size", type=int, default=30_000, help="of the larger module of each shape")
    parser.add_argument("--timeout", type=int, default=60, metavar="SECONDS", help="for each shape and size")
    args = parser.parse_args()
    if args.scaling:
        return scaling(args.words, args.size, args.timeout)
    if args.memory:
        return memory(2000)
    kernels = llvm_tests(args.tests, 10) if args.tests else corpus(args.words or GROUPS, args.corpus)
    return compare(kernels, args.repeats, args.verbose)


if __name__ == "__main__":
    sys.exit(main())
