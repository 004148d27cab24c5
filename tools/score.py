"""Scores dagisel on a folder of LLVM's tests, whose index.tsv has the columns file, cpus, functions and group.

    python tools/score.py FOLDER                         every file
    python tools/score.py FOLDER shl atomic --group compute --every 4

A file counts when, for each of its chips, it compiles, llvm-mc-22 accepts the assembly and the checker finds nothing.
"""

import argparse
import csv
import re
import signal
import subprocess
import sys
import traceback
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

import dagisel  # noqa: E402
from dagisel.check.checker import check_code  # noqa: E402

KINDS = ("crash", "hang", "assembler", "checker", "refusal")


class OutOfTime(BaseException):
    """Not an Exception, so that the compiler does not report it as its own fault."""


def _ring(*_):
    raise OutOfTime


def explain(error):
    """(kind, cause, detail). Errors with one cause are listed together."""
    if isinstance(error, dagisel.DagiselError) and error.__cause__ is None:
        return "refusal", re.sub(r"^in @\S+: |[%@][-\w.$]+", "", error.message)[:90], f"line {error.line}"
    cause = error.__cause__ or error
    frame = traceback.extract_tb(cause.__traceback__)[-1]
    function = re.search(r"in @[^:]+", str(error))
    place = f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno} {type(cause).__name__}"
    return "crash", place, f"{function[0] if function else ''} {str(cause)[:100]}"


def find_problem(ir, chip):
    result = dagisel.compile(ir, mcpu=chip)
    triple = re.search(r'target triple = "(.*)"', ir)
    command = [
        "llvm-mc-22",
        f"-triple={triple[1] if triple else 'amdgcn-amd-amdhsa'}",
        f"-mcpu={chip}",
        "-filetype=null",
    ]
    command += ["-mattr=+wavefrontsize64"] * ("+wavefrontsize64" in ir)
    done = subprocess.run(command, input=result.asm, capture_output=True, text=True)
    if done.returncode:
        message, _, rest = done.stderr.partition("error: ")[2].partition("\n")
        line = rest.partition("\n")[0].strip()
        return "assembler", f"{message}: {line.partition(' ')[0]}", line
    for finding in check_code(result.object):
        if finding.is_error:
            return "checker", finding.name, str(finding)[:200]
    return None


def guarded(seconds, function, *args):
    """(the function's result, None), or (None, the problem that stopped it)."""
    signal.signal(signal.SIGALRM, _ring)
    signal.alarm(seconds)
    try:
        return function(*args), None
    except OutOfTime:
        return None, ("hang", f"over {seconds} s", "")
    except Exception as error:
        return None, explain(error)
    finally:
        signal.alarm(0)


def report(totals, passed, problems, top):
    for kind in KINDS:
        causes = sorted(problems[kind].items(), key=lambda item: -len(item[1]))
        if causes:
            print(f"\n{kind}: {sum(len(files) for _, files in causes)} files")
        for cause, files in causes[:top]:
            print(f"{len(files):5}  {cause}  [{files[0]}]")
    print()
    for group, total in totals.most_common():
        print(f"{group:10}{passed[group]:5} of {total:4}  {passed[group] / total:6.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("words", nargs="*", help="only files whose name contains one of these")
    parser.add_argument("--group", action="append")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth file")
    parser.add_argument("--start", type=int, default=0, metavar="N", help="skip the first N files")
    parser.add_argument("--timeout", type=int, default=60, metavar="SECONDS", help="for a file on a chip")
    parser.add_argument("--top", type=int, default=25, metavar="N", help="causes to list of each kind")
    args = parser.parse_intermixed_args()
    with open(args.folder / "index.tsv") as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if not args.group or row["group"] in args.group]
    rows = [row for row in rows if not args.words or any(word in row["file"] for word in args.words)]
    totals, passed = Counter(), Counter()
    problems = {kind: defaultdict(list) for kind in KINDS}
    for row in rows[args.start :: args.every]:
        ir, chips, problem = (args.folder / row["file"]).read_text(errors="replace"), row["cpus"].split(","), None
        for chip in chips:
            found, stopped = guarded(args.timeout, find_problem, ir, chip)
            if problem := found or stopped:
                break
        totals[row["group"]] += 1
        passed[row["group"]] += problem is None
        if problem:
            problems[problem[0]][problem[1]].append(f"{row['file']} {chip} {problem[2]}")
    report(totals, passed, problems, args.top)
    return int(bool(problems["crash"] or problems["hang"]))


if __name__ == "__main__":
    sys.exit(main())
