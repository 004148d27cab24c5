"""Times the views, `check`, `run` and `bisect` from the command line, and prints the worst case of each.

    python tools/view_speed.py                         every case of tests/corpus, on each of its chips
    python tools/view_speed.py CORPUS --largest 15 -v  the largest files and the smallest, with a line for each
    python tools/view_speed.py --only html,explain     some of the commands
    python tools/view_speed.py --size 20000 -v         vector_add, and one block of that many instructions

Times are CPU seconds of a fresh process, start included. `dot` is kept off the path, so the page's time has no layout
in it. `bisect` looks for a wrong rule for `xor`, and stops at once if that breaks nothing.
The exit status is 1 if a command fails or takes more than the limit.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import shapes

ROOT = Path(__file__).resolve().parent.parent
LIMIT = 3.0  # seconds
COMMANDS = ("text", "dot", "html", "explain", "pressure", "check", "run", "bisect")
WRONG_RULE = "wrong: (xor:i32 x y) => (v_or_b32 x y)\n"


def files_of(corpus):
    """Each case's folder, kernel, chip and IR, the largest first."""
    found = []
    for path in sorted(corpus.rglob("case.json")):
        case, folder = json.loads(path.read_text()), path.parent
        for chip in case["cpus"]:
            ir = folder / f"{chip}.ll"
            found.append((folder, case["kernel"], chip, ir if ir.exists() else folder / "kernel.ll"))
    return sorted(found, key=lambda file: -file[3].stat().st_size)


def large_case(folder, size):
    """shapes.long_block, with its results."""
    folder.mkdir()
    (folder / "kernel.ll").write_text(shapes.long_block(size))
    lanes = np.arange(64, dtype=np.uint32)
    expected = np.concatenate([lanes, *[lanes * (2 * row + 3) ^ 5 for row in range(1, size // 4)]])
    np.savez(folder / "data.npz", **{"p": np.zeros_like(expected), "p.expected": expected})
    launch = {"kernel": "kernel", "cpus": ["gfx1100"], "grid": [1, 1, 1], "block": [64, 1, 1], "outputs": {"p": {}}}
    (folder / "case.json").write_text(json.dumps(launch | {"args": [{"buffer": "p"}, {"buffer": "p"}, {"i32": 5}]}))
    return folder


def last_value(ir, kernel):
    """The line of the kernel's last instruction with a result, whose divergence has the longest way to come."""
    text = ir.read_text()
    start = re.search(rf'^define [^\n]*@"?{re.escape(kernel)}"?\(', text, re.M).end()
    end = text.index("\n}", start)
    *_, last = re.compile(r"^[ \t]*%\S+ = ", re.M).finditer(text, start, end)
    return text.count("\n", 0, last.start()) + 1


def command_lines(folder, kernel, chip, ir, rules):
    view = [ir, f"-mcpu={chip}", "--function", kernel]
    dag = ["dag", *view, "--format"]
    return {
        "text": [*dag, "text", "--stage", "scheduled"],  # the last stage costs the most
        "dot": [*dag, "dot", "--stage", "scheduled"],
        "html": [*dag, "html"],
        "explain": ["explain", *view, "--line", str(last_value(ir, kernel))],
        "pressure": ["pressure", *view],
        "bisect": ["bisect", folder, f"-mcpu={chip}", "--rules", rules],
        "check": ["check", ir, f"-mcpu={chip}"],
        "run": ["run", folder, f"-mcpu={chip}"],
    }


def cpu_seconds(words):
    """The time, and what the command said if it failed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-P", "-m", "dagisel", *words], env=os.environ | {"PATH": ""}, capture_output=True, text=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    has_failed = done.returncode and (words[0] != "bisect" or done.stderr)
    failure = f"status {done.returncode}: {(done.stderr or done.stdout)[-300:].strip()}" if has_failed else ""
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, failure


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", nargs="?", type=Path, default=ROOT / "tests" / "corpus")
    parser.add_argument("--largest", type=int, metavar="N", help="only the N largest files, and the smallest")
    parser.add_argument("--size", type=int, metavar="N", help="in place of a corpus")
    parser.add_argument("--only", default=",".join(COMMANDS), help="default: %(default)s")
    parser.add_argument("-v", "--verbose", action="store_true")
    args = parser.parse_args()
    files, commands = files_of(args.corpus), args.only.split(",")
    if args.size:
        files = files_of(large_case(scratch / "block", args.size)) + files_of(ROOT / "examples/vector_add")[:1]
    (scratch / "wrong.rules").write_text(WRONG_RULE)
    if not files or not set(commands) <= set(COMMANDS):
        parser.error(f"name a folder that has cases, and commands among {', '.join(COMMANDS)}")
    if args.largest is not None:
        files = files[:-1][: args.largest] + files[-1:]
    times = {command: [] for command in commands}
    failures = 0
    for folder, kernel, chip, ir in files:
        name = f"{folder.parent.name}/{folder.name} {chip}"
        lines = command_lines(folder, kernel, chip, ir, scratch / "wrong.rules")
        for command in commands:
            seconds, failure = cpu_seconds(lines[command])
            times[command].append((seconds, name))
            if failure:
                failures += 1
                print(f"{name}: {command} failed with {failure}", flush=True)
        if args.verbose:
            print(f"{name:52}", *(f"{command} {times[command][-1][0]:5.2f} " for command in commands), flush=True)
    print(f"CPU seconds over {len(files)} files")
    for command, rows in times.items():
        (worst, name), over = max(rows), sum(seconds > LIMIT for seconds, _ in rows)
        middle = median(seconds for seconds, _ in rows)
        print(f"  {command:8} median {middle:5.2f}   {over:3} over {LIMIT:g} s   worst {worst:5.2f}, {name}")
        failures += over
    return int(failures > 0)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
