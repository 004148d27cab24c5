"""Compares dagisel's code with llc -O2's in the simulator, on every launch folder under the given folders.

    python tools/quality.py                                     the corpus's clang, Triton and tinygrad cases
    python tools/quality.py KERNELS -mcpu=gfx1100 --every 5     a sample, on one chip
    python tools/quality.py KERNELS --only gemm --table --disable pair

A ratio is dagisel's figure over llc's, so less than 1 is better, except for occupancy. Pairs are dagisel's, then llc's.
  static, executed   instructions, without waits, nops, delays and clauses; a VOPD pair is one
  latency            estimated cycles of one wave that has the SIMD to itself
  throughput         estimated cycles for each wave at the kernel's occupancy
  scratch            bytes that a lane moves to and from scratch; it has a ratio only where both codes move some

Summaries leave out optnone and unoptimized IR (raw_*). The exit status is 1 if dagisel refuses a kernel, gives a wrong
result, or makes code that `dagisel check` faults. Figures are cached by content in $XDG_CACHE_HOME/dagisel/quality.
"""

import argparse
import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from llc_code import llc_hsaco  # noqa: E402
from oracles import CHIPS, CORPUS, run_tool  # noqa: E402
from tqdm import tqdm  # noqa: E402

import dagisel  # noqa: E402
from dagisel.check.checker import check_code, find_routines, reached_from  # noqa: E402
from dagisel.cli.arguments import Command  # noqa: E402
from dagisel.cli.options import add_compile_options, options_from, positive  # noqa: E402
from dagisel.cli.output import write_output  # noqa: E402
from dagisel.errors import DagiselError  # noqa: E402
from dagisel.integrations import fingerprint  # noqa: E402
from dagisel.loader.code_object import CodeObject  # noqa: E402
from dagisel.options import Options  # noqa: E402
from dagisel.sim import performance  # noqa: E402
from dagisel.sim.launch import Case, load_case  # noqa: E402
from dagisel.sim.run import run_case  # noqa: E402
from dagisel.sim.step import Step  # noqa: E402

MEASURES = ("latency", "throughput", "executed", "static", "vgprs", "occupancy", "scratch")
LARGE = 500  # static instructions in llc's code
SCRATCH_MARGIN = 1.1
# What a figure depends on, and no more, so that a change to the compiler keeps llc's figures.
SIMULATOR = (
    "dagisel/sim/**/*.*",
    "dagisel/isa/**/*.py",
    "dagisel/loader/**/*.py",
    "dagisel/tables.py",
    "dagisel/target/chips.py",
    "targets/chips.txt",
    "targets/instructions.txt",
)
CHECKER = ("dagisel/check/**/*.py",)

Figures = dict[str, float]


def digest(*parts: bytes | str) -> str:
    hashes = (hashlib.sha256(part.encode() if isinstance(part, str) else part).digest() for part in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:32]


@cache
def source_digest(*patterns: str) -> str:
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern) if path.suffix != ".pyc")
    return digest(Path(__file__).read_bytes(), *(path.read_bytes() for path in paths))


@cache
def llc_version() -> bytes:
    return run_tool("llc-22", "--version")


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """One file for each entry, written whole, so that runs may share the cache."""
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dagisel", "quality", key)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_output(str(path), make())
    return path.read_bytes()


def cached_json(key: str, make: Callable[[], Any]) -> Any:
    return json.loads(cached(key, lambda: json.dumps(make()).encode()))


def static_instructions(code: CodeObject, name: str) -> int:
    """Those of a kernel and of the functions that it calls."""
    routines = find_routines(code)
    kernel = next(routine for routine in routines.values() if routine.kernel and routine.kernel.name == name)
    reached = {kernel, *reached_from(kernel, routines)}
    return sum(Step(s.inst, s.address, s.size, r.wave_size).is_work for r in reached for s in r.steps)


class Launch:
    """A launch folder on one chip. Its data is read only when the cache lacks a figure."""

    def __init__(self, folder: Path, chip: str) -> None:
        self.folder, self.chip = folder, chip
        self.name = f"{folder.parent.name}/{folder.name}"
        self.inputs = digest(chip, *((folder / file).read_bytes() for file in ("case.json", "data.npz")))
        self.ir = Case("", (1, 1, 1), (1, 1, 1), [], {}, folder=folder).ir_path(chip).read_bytes()

    @cached_property
    def case(self) -> Case:
        return load_case(self.folder)

    @property
    def is_optimized(self) -> bool:
        return not self.folder.name.startswith("raw_") and not re.search(rb"(?m)^[^;\n]*\boptnone\b", self.ir)

    def llc_code(self) -> bytes:
        key = digest("llc", llc_version(), self.chip, self.folder.name, self.ir)
        return cached(key, lambda: llc_hsaco(self.folder, self.chip))

    def figures(self, hsaco: bytes) -> Figures:
        def measure() -> Figures:
            code = CodeObject(hsaco)
            timing = performance.measure(self.case, code)
            return {
                "latency": timing.latency,
                "throughput": timing.throughput,
                "executed": timing.instructions,
                "static": static_instructions(code, self.case.kernel),
                "vgprs": code.kernel(self.case.kernel).metadata[".vgpr_count"],
                "occupancy": timing.occupancy,
                "scratch": timing.scratch_traffic,
            }

        return cached_json(digest("figures", source_digest(*SIMULATOR), self.inputs, hsaco), measure)

    def problem(self, hsaco: bytes) -> str:
        """What is wrong with a code object, if anything."""

        def judge() -> str:
            if mismatches := run_case(self.case, hsaco).mismatches:
                return f"wrong result: {mismatches[0]}"
            return next((f"check: {finding}" for finding in check_code(hsaco)), "")

        return cached_json(digest("problem", source_digest(*SIMULATOR, *CHECKER), self.inputs, hsaco), judge)

    def our_figures(self, options: Options) -> Figures:
        def measure() -> Figures:
            hsaco = dagisel.compile(self.ir, **options._replace(mcpu=self.chip)._asdict()).hsaco
            if problem := self.problem(hsaco):
                raise DagiselError(problem)
            return self.figures(hsaco)

        rules = (Path(file).read_bytes() for file in options.rules)
        compiler = digest(fingerprint(), repr(options._replace(mcpu="")), *rules)
        return cached_json(digest("ours", compiler, source_digest(*SIMULATOR), self.inputs, self.ir), measure)


@dataclass
class Row:
    name: str
    is_optimized: bool
    ours: Figures
    llc: Figures

    def ratio(self, measure: str) -> float | None:
        ours, llc = self.ours[measure], self.llc[measure]
        return ours / llc if ours and llc else None

    def badness(self, measure: str) -> float:
        ours, llc = self.ours[measure] or 1e-9, self.llc[measure] or 1e-9
        return llc / ours if measure == "occupancy" else ours / llc

    def pair(self, measure: str) -> str:
        return f"{self.ours[measure]:.0f}/{self.llc[measure]:.0f}"

    def cells(self) -> list[str]:
        cells = [self.name if self.is_optimized else f"{self.name} (unoptimized)"]
        cells += [f"{self.pair(measure)} {self.ratio(measure):.2f}" for measure in MEASURES[:4]]
        return cells + [self.pair(measure) for measure in MEASURES[4:]]


def find_folders(roots: Iterable[Path], words: list[str]) -> list[Path]:
    folders = sorted({file.parent.resolve() for root in roots for file in root.rglob("case.json")})
    return [f for f in folders if any(word.lower() in f"{f.parent.name}/{f.name}".lower() for word in words or [""])]


def compare(folders: list[Path], chip: str, options: Options) -> tuple[list[Row], list[str]]:
    """A row for each kernel that dagisel gets right, and a message for each other one."""
    rows, failures = [], []
    for folder in tqdm(folders, chip, leave=False, disable=None):
        blamed = "the launch, or llc's code: "
        try:
            if chip in (json.loads((folder / "case.json").read_bytes()).get("cpus") or [chip]):
                launch = Launch(folder, chip)
                llc = launch.figures(launch.llc_code())
                blamed = ""
                rows.append(Row(launch.name, launch.is_optimized, launch.our_figures(options), llc))
        except Exception as error:  # one crash must not hide the other kernels' figures
            message = error.message if isinstance(error, DagiselError) else repr(error)
            failures.append(f"{folder}: {blamed}{' '.join(message.split())[:240]}")
    return rows, failures


def statistics(rows: list[Row], measure: str) -> str:
    ratios = [ratio for row in rows if (ratio := row.ratio(measure))]
    if not ratios:
        return "-"
    worst = min(ratios) if measure == "occupancy" else max(ratios)
    return f"{geometric_mean(ratios):.3f} {median(ratios):.2f} {worst:.2f}"


def summary(rows: list[Row]) -> list[list[str]]:
    groups = {"all": rows, f"over {LARGE}": [row for row in rows if row.llc["static"] > LARGE]}
    for row in rows:
        groups.setdefault(row.name.partition("/")[0] + "/", []).append(row)
    return [[f"{name} ({len(of)})", *(statistics(of, m) for m in MEASURES)] for name, of in groups.items() if of]


def remarks(rows: list[Row], shown: int) -> Iterator[str]:
    for what, measure, limit in (
        ("Lower occupancy than llc's", "occupancy", 1),
        (f"Over {SCRATCH_MARGIN} times llc's scratch bytes", "scratch", SCRATCH_MARGIN),
    ):
        worse = sorted((row for row in rows if row.badness(measure) > limit), key=lambda row: -row.badness(measure))
        names = ", ".join(f"{row.name} {row.pair(measure)}" for row in worse[:shown])
        yield f"{what}: {len(worse)} of {len(rows)}" + (f"; worst are {names}" if names else "")


def format_table(corner: str, body: list[list[str]], markdown: bool) -> str:
    table = [[corner, *MEASURES], *body]
    if markdown:
        table.insert(1, ["---"] + ["---:"] * len(MEASURES))
        return "".join(f"| {' | '.join(cells)} |\n" for cells in table)
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return "".join("   ".join([name.ljust(first), *map(str.rjust, cells, widths)]) + "\n" for name, *cells in table)


def report(chip: str, rows: list[Row], args: argparse.Namespace) -> None:
    counted = [row for row in rows if row.is_optimized]
    print(f"### {chip}\n" if args.markdown else f"{chip}\n")
    listed = sorted(rows if args.table else counted, key=lambda row: -row.badness(args.sort))
    if listed := listed if args.table else listed[: args.worst]:
        print(format_table(f"worst in {args.sort} first", [row.cells() for row in listed], args.markdown))
    print(format_table("geomean, median, worst", summary(counted), args.markdown))
    for remark in remarks(counted, 3):
        print(f"- {remark}")
    if len(counted) < len(rows):
        print(f"- Unoptimized, and left out: {len(rows) - len(counted)}")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("folders", nargs="*", type=Path, metavar="FOLDER", help="a launch folder, or a folder that holds some")
    add("--only", action="append", default=[], metavar="WORD", help="keep a GROUP/NAME that contains one such word")
    add("--every", type=positive, default=1, metavar="N", help="keep every Nth kernel")
    add("--table", action="store_true", help="list every kernel")
    add("--worst", type=int, default=10, metavar="N", help="list the N worst kernels (default: 10)")
    add("--sort", choices=MEASURES, default="throughput", help="the measure that orders the list")
    add("--markdown", action="store_true", help="print Markdown tables")
    compiling = Command("")
    add_compile_options(compiling)
    compiling.add_to(parser)
    args = parser.parse_intermixed_args(argv)
    for folder in args.folders:
        if not folder.is_dir():
            parser.error(f"{folder} is no folder")
    roots = args.folders or [CORPUS / group for group in ("clang", "triton", "tinygrad")]
    folders = find_folders(roots, args.only)[:: args.every]
    if not folders:
        parser.error("no launch folder matches")
    chips, options = [args.mcpu] if args.mcpu else CHIPS, options_from(args)
    try:
        dagisel.compile("", **options._replace(mcpu=chips[0])._asdict())  # refuses a bad option once
    except DagiselError as error:
        parser.error(error.message)
    failed = False
    for chip in chips:
        rows, failures = compare(folders, chip, options)
        report(chip, rows, args)
        print(f"- Results match, and check is clean: {len(rows)} of {len(rows) + len(failures)}")
        print("".join(f"- FAILED, and left out: {failure}\n" for failure in failures), flush=True)
        failed |= bool(failures)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
