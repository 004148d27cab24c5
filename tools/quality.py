"""Compares dagisel's code with llc -O2's in the simulator: instructions executed, estimated cycles and code bytes.

    python tools/quality.py                              the clang, Triton and tinygrad cases, on both chips
    python tools/quality.py matmul clang/ --sort cycles  those whose name contains a word, worst first
    python tools/quality.py --cache llc.json --markdown

Ratios are dagisel's figure over llc's, so less than 1 is better. Pairs are dagisel's, then llc's.
"""

import argparse
import hashlib
import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from llc_code import llc_hsaco  # noqa: E402
from oracles import CHIPS, CORPUS  # noqa: E402

import dagisel  # noqa: E402
from dagisel.errors import DagiselError  # noqa: E402
from dagisel.sim.launch import load_case  # noqa: E402
from dagisel.sim.run import run_case  # noqa: E402

GROUPS = ("clang", "triton", "tinygrad")
RATIOS = ("instructions", "cycles", "bytes")
HEADINGS = ("kernel", "instructions", "estimated cycles", "code bytes", "occupancy", "scratch", "WMMA loop")


@dataclass
class Figures:
    instructions: int
    cycles: int
    bytes: int
    occupancy: int
    scratch: int
    wmma_loop: int  # instructions a trip; 0 without a loop that has WMMA


@dataclass
class Row:
    name: str
    ours: Figures
    llc: Figures

    def ratio(self, measure):
        return getattr(self.ours, measure) / getattr(self.llc, measure)

    def cells(self, absolute):
        def pair(measure):
            return f"{getattr(self.ours, measure)} / {getattr(self.llc, measure)}"

        ratios = [f"{self.ratio(measure):.2f}" + (f" ({pair(measure)})" if absolute else "") for measure in RATIOS]
        others = [pair(m) if getattr(self.ours, m) or getattr(self.llc, m) else "" for m in ("scratch", "wmma_loop")]
        return [self.name, *ratios, pair("occupancy"), *others]


def measure(case, hsaco):
    report = run_case(case, hsaco, profile=True)
    if not report.ok:
        raise DagiselError(f"wrong result: {report.mismatches[0]}")
    profile, loop = report.profile, report.profile.hottest_loop
    wmma_loop = loop.instructions if loop and loop.wmmas else 0
    return Figures(
        report.instructions, profile.cycles, profile.code_bytes, profile.occupancy, profile.scratch_bytes, wmma_loop
    )


def digest(paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths) if path.is_file())).hexdigest()[:16]


class LlcFigures:
    """llc's figures. A cached one is used only while the case and the simulator are unchanged."""

    def __init__(self, path):
        self.path = path
        self.known = json.loads(path.read_text()) if path and path.exists() else {}
        self.simulator = digest([*ROOT.glob("dagisel/sim/*.py"), ROOT / "targets/instructions.txt"])

    def get(self, name, case, chip):
        key, stamp = f"{name} {chip}", self.simulator + digest(case.folder.iterdir())
        if self.known.get(key, {}).get("stamp") != stamp:
            self.known[key] = {"stamp": stamp, "figures": asdict(measure(case, llc_hsaco(case.folder, chip)))}
            if self.path:
                self.path.write_text(json.dumps(self.known, indent=1))
        return Figures(**self.known[key]["figures"])


def compare(cases, chip, llc):
    """A row for each case that dagisel gets right, and a message for each other one."""
    rows, failures = [], []
    for name, case in cases.items():
        if chip in case.cpus:
            theirs = llc.get(name, case, chip)
            try:
                hsaco = dagisel.compile(case.ir_path(chip).read_bytes(), mcpu=chip).hsaco
                rows.append(Row(name, measure(case, hsaco), theirs))
            except DagiselError as error:
                failures.append(f"{name}: {error.message.splitlines()[0]}")
    return rows, failures


def summary(rows):
    """The table's last rows, and the remarks under it."""
    means = ["geometric mean", *(f"{geometric_mean(row.ratio(m) for row in rows):.3f}" for m in RATIOS), "", "", ""]
    worst = [max(rows, key=lambda row, m=m: row.ratio(m)) for m in RATIOS]
    ratios = (f"{row.ratio(m):.2f}" for row, m in zip(worst, RATIOS, strict=True))
    lower = [row.name for row in rows if row.ours.occupancy < row.llc.occupancy]
    remarks = {
        "Worst in instructions, cycles and bytes": [row.name for row in worst],
        f"Occupancy is at least llc's on {len(rows) - len(lower)} of {len(rows)} kernels; lower on": lower,
        "Scratch where llc uses none": [row.name for row in rows if row.ours.scratch and not row.llc.scratch],
        "WMMA loops longer than llc's": [row.name for row in rows if row.ours.wmma_loop > row.llc.wmma_loop > 0],
    }
    lines = [f"{remark}: {', '.join(names) or 'none'}" for remark, names in remarks.items()]
    return [means, ["worst", *ratios, "", "", ""]], lines


def format_table(table, markdown):
    if markdown:
        table = [table[0], ["---"] + ["---:"] * (len(table[0]) - 1), *table[1:]]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in table)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]).rstrip() for cells in table
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="keep the cases whose GROUP/NAME contains one of these")
    parser.add_argument("-mcpu", "--mcpu", choices=CHIPS, help="only this chip")
    parser.add_argument("--corpus", type=Path, default=CORPUS, help="the folder that holds the groups of cases")
    parser.add_argument("--cache", type=Path, metavar="FILE", help="keep llc's figures in this file")
    parser.add_argument("--sort", choices=RATIOS, help="list the worst ratio first")
    parser.add_argument("--absolute", action="store_true", help="show both figures beside each ratio")
    parser.add_argument("--markdown", action="store_true", help="print Markdown tables")
    args = parser.parse_args(argv)
    folders = {f"{g}/{file.parent.name}": file.parent for g in GROUPS for file in args.corpus.glob(f"{g}/*/case.json")}
    names = sorted(name for name in folders if any(word in name for word in args.words or [""]))
    if not names:
        parser.error("no case matches")
    cases, llc = {name: load_case(folders[name]) for name in names}, LlcFigures(args.cache)
    failed = False
    for chip in [args.mcpu] if args.mcpu else CHIPS:
        rows, failures = compare(cases, chip, llc)
        failed |= bool(failures)
        if args.sort:
            rows.sort(key=lambda row: -row.ratio(args.sort))
        totals, remarks = summary(rows) if rows else ([], [])
        print(f"### {chip}\n" if args.markdown else chip)
        print(format_table([HEADINGS, *(row.cells(args.absolute) for row in rows), *totals], args.markdown) + "\n")
        for line in remarks + [f"FAILED, and left out: {failure}" for failure in failures]:
            print(f"- {line}")
        print(flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
