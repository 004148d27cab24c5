"""Times `dagisel compile` from the command line, beside llc-22 -O2, for gfx1100. Each time is the best of several.

    python tools/command_speed.py [FOLDER ...] [--dagisel PROGRAM] [--every N] [--table]
    python tools/command_speed.py --large 100000 [--dagisel PROGRAM] [-j N]

The first gives vector_add and the geometric mean over the folders. The second gives what -j saves on one large module.
Install PROGRAM with `pip install .`, since a checkout starts more slowly, and leave two cores idle.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

import shapes
from speed import ROOT, corpus

FLAGS = ["-O2", "-mcpu=gfx1100", "-filetype=obj"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}


def seconds(command):
    """By the wall clock, and of CPU in all its processes. Raises if it fails."""
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    program = shutil.which(command[0])
    start = perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(program, command, ENVIRONMENT, file_actions=quiet), 0)
    if status:
        raise ChildProcessError(f"{command[0]} failed")
    return perf_counter() - start, usage.ru_utime + usage.ru_stime


def best(commands, repeats):
    """For each command. They take turns, so that a busy spell falls on all."""
    turns = [[seconds(command) for command in commands] for _ in range(repeats)]
    return [tuple(map(min, zip(*times, strict=True))) for times in zip(*turns, strict=True)]


def line(what, ours, theirs):
    times = f"{1e3 * ours[0]:8.1f} ms against{1e3 * theirs[0]:8.1f}"
    return f"{what:44}{times}{theirs[0] / ours[0]:7.2f}x; CPU{1e3 * ours[1]:8.1f} against{1e3 * theirs[1]:8.1f}"


def beside_llc(args, folder):
    def both(file, repeats):
        words = [*FLAGS, str(file), "-o", str(folder / "out.o")]
        return best([[args.dagisel, "compile", *words], ["llc-22", *words]], repeats)

    print(line("vector_add", *both(ROOT / "examples/vector_add/kernel.ll", 10 * args.repeats)), flush=True)
    for root in args.folders:
        results = []
        for name, ir in [(name, ir) for name, chip, ir in corpus([""], root) if chip == "gfx1100"][:: args.every]:
            (folder / "in.ll").write_text(ir)
            try:
                results.append(both(folder / "in.ll", args.repeats))
            except ChildProcessError as error:
                print(f"{name} is left out: {error}")
                continue
            if args.table:
                print(line(name, *results[-1]), flush=True)
        means = [[geometric_mean(times) for times in zip(*side, strict=True)] for side in zip(*results, strict=True)]
        wins = sum(ours[0] < theirs[0] for ours, theirs in results)
        print(line(f"{root.name}: {len(results)} files, faster on {wins}", *means), flush=True)


def large_module(args, folder):
    makers = [shapes.long_block, shapes.divergent_ifs, shapes.aliasing_accesses, shapes.long_chain]
    kernels = [makers[at % len(makers)](500).replace("@kernel", f"@k{at}") for at in range(args.large // 500)]
    lines = "".join(kernels).splitlines(keepends=True)
    declarations = {each for each in lines if each.startswith("declare")}
    (folder / "in.ll").write_text(
        "".join([*sorted(declarations), *[each for each in lines if each not in declarations]])
    )
    command = [args.dagisel, "compile", *FLAGS, str(folder / "in.ll"), "-o"]
    commands = [[*command, str(folder / f"{jobs}.o"), f"-j{jobs}"] for jobs in (args.jobs, 1)]
    spread, alone = best(commands, args.repeats)
    assert (folder / f"{args.jobs}.o").read_bytes() == (folder / "1.o").read_bytes()
    print(line(f"{len(kernels)} kernels, -j{args.jobs} against -j1", spread, alone))
    print(f"It takes {spread[0] / alone[0]:.2f} of the time, and writes the same bytes.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("folders", nargs="*", type=Path, default=[ROOT / "tests" / "corpus"], metavar="FOLDER")
    add("--dagisel", default="dagisel", metavar="PROGRAM")
    add("--repeats", type=int, default=3, metavar="N")
    add("--every", type=int, default=1, metavar="N", help="keep every Nth file")
    add("--table", action="store_true", help="list every file")
    add("--large", type=int, default=0, metavar="N", help="a module of about N instructions")
    add("-j", dest="jobs", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (large_module if args.large else beside_llc)(args, Path(folder))


if __name__ == "__main__":
    main()
