"""Times `dagisel compile` from the command line, beside llc-22 -O2, for gfx1100. Each time is the best of several.

    python tools/command_speed.py [CORPUS] [-j N]

It measures the dagisel that this Python has installed, so run it with the one that has the mypyc build.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter

from speed import ROOT, corpus

CHIP = "gfx1100"
OURS = [sys.executable, "-P", "-m", "dagisel", "compile", f"-mcpu={CHIP}", "-filetype=obj"]
LLC = ["llc-22", "-O2", f"-mcpu={CHIP}", "-filetype=obj"]
SLOW = 0.2  # seconds of llc's


def seconds(commands, jobs=1):
    start = perf_counter()
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda command: subprocess.run(command, check=True), commands))
    return perf_counter() - start


def compare(what, ours, theirs, repeats, jobs=1):
    turns = [(seconds([ours]), seconds(theirs, jobs)) for _ in range(repeats)]
    mine, peers = map(min, zip(*turns, strict=True))
    print(f"{what:52}{1e3 * mine:7.0f} ms, the peer{1e3 * peers:7.0f} ms{peers / mine:7.2f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", nargs="?", type=Path, default=ROOT / "tests" / "corpus")
    parser.add_argument("-j", dest="jobs", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = {}
        for name, chip, ir in corpus([""], args.corpus):
            if chip == CHIP:
                files[name] = Path(folder, name.replace("/", "-") + ".ll")
                files[name].write_text(ir)
        llc = {name: [*LLC, file, "-o", file.with_suffix(".o")] for name, file in files.items()}
        output = ["-o", Path(folder, "ours.o")]
        small = [*OURS, ROOT / "examples/vector_add/kernel.ll", *output]
        compare("vector_add, beside importing llvmlite", small, [[sys.executable, "-c", "import llvmlite.binding"]], 15)
        for name, file in files.items():
            if seconds([llc[name]]) > SLOW:
                compare(name, [*OURS, file, *output], [llc[name]], 7)
        batch = [*OURS, *files.values(), "--output-dir", Path(folder, "out"), "-j", str(args.jobs)]
        compare(f"{len(files)} files, {args.jobs} at a time", batch, llc.values(), 5, args.jobs)


if __name__ == "__main__":
    main()
