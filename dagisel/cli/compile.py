"""dagisel compile: one file to one output, or many files into a folder."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from time import perf_counter
from typing import Final

from dagisel.api import Result
from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.options import add_compile_options, open_compilation, options_from, positive
from dagisel.cli.output import protect_inputs, write_output
from dagisel.compilation import Batch
from dagisel.errors import DagiselError
from dagisel.ir import llvm
from dagisel.ir.model import Function
from dagisel.isa.table import CONTROL, EXPORT, LDS, LDS_DIRECT, SALU, SMEM, VALU, VMEM
from dagisel.mir.model import MachineFunction
from dagisel.options import Options
from dagisel.rules.ruleset import read_rule_file

# For each -filetype: the attribute of Result that holds it, and its suffix under --output-dir.
_FILE_TYPES: Final = {"asm": ("asm", ".s"), "obj": ("object", ".o"), "hsaco": ("hsaco", ".hsaco"), "null": ("", "")}
_TYPE_OF_SUFFIX: Final = {".o": "obj", ".hsaco": "hsaco", ".co": "hsaco"}
_UNITS: Final = {SALU: "SALU", VALU: "VALU", SMEM: "SMEM", LDS: "LDS", VMEM: "VMEM", CONTROL: "control"}
_UNITS.update({EXPORT: "export", LDS_DIRECT: "LDS parameter"})
_WORTH_A_FORK = 4000  # instructions beside the largest function's; starting the workers takes as long as 2,000
_EXAMPLES: Final = """\
examples:
  dagisel compile kernel.ll -mcpu=gfx1100
  dagisel compile kernel.bc -mcpu=gfx1200 -o kernel.hsaco
  dagisel compile kernel.bc --link ocml.bc --link ockl.bc --optimize -o kernel.hsaco
  dagisel compile kernel.ll -mcpu=gfx1100 -filetype=null --stats -time-passes
  dagisel compile kernels/*.ll -mcpu=gfx1100 -filetype=obj --output-dir build -j 8"""


def add_arguments(parser: Command) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument
    add("files", nargs="*", default=["-"], metavar="FILE", help="LLVM IR or machine IR (default: standard input)")
    add("-o", dest="output", metavar="FILE", help="where to write (default: standard output)")
    add("-filetype", choices=_FILE_TYPES, help="assembly, an object, a code object or nothing (default: as -o ends)")
    add("--output-dir", metavar="DIR", help="write each file's output under DIR, keeping relative folders")
    add(
        "-j",
        dest="jobs",
        type=positive,
        default=1,
        metavar="N",
        help="compile N files, or N of one file's functions, at a time",
    )
    add("-time-passes", action="store_true", help="report the time of each pass on standard error")
    add("--stats", action="store_true", help="report instructions, registers and spills on standard error")
    add("-stop-after", default="", metavar="STAGE", help="write the functions as text after a pass or a DAG stage")
    add("-start-after", default="", metavar="PASS", help="take machine IR to stand after this pass, whatever it says")
    add("-run-pass", default="", metavar="PASS", help="run one pass on machine IR, and write the result")
    add("-print-after", action="append", default=[], metavar="PASS", help="print each function after this pass")
    add("-print-after-all", action="store_true", help="print each function after every pass on standard error")
    add("--trace-rules", action="store_true", help="list the rules as they fire, on standard error")
    add_compile_options(parser)


def main(args: Arguments) -> int:
    suffix = "" if args.stop_after or args.run_pass else os.path.splitext(args.output or "")[1]
    args.filetype = args.filetype or _TYPE_OF_SUFFIX.get(suffix, "asm")
    if args.rules:
        from dagisel.prove.dead import warnings_about

        added = tuple([rule for path in args.rules for rule in read_rule_file(path)])
        sys.stderr.writelines(f"{warning}\n" for warning in warnings_about(added))
    task = partial(
        _compile_one,
        options_from(args)._replace(start_after=args.start_after),
        args.filetype,
        args.time_passes,
        args.stats,
        args.jobs if len(args.files) == 1 else 0,
    )
    if args.stop_after or args.run_pass or args.print_after or args.print_after_all or args.trace_rules:
        from dagisel.cli.dumps import compile_with_dumps

        return compile_with_dumps(args, _FILE_TYPES[args.filetype][0], _report)
    if args.output_dir is None:
        output = args.output or "-"
        if len(args.files) > 1 and args.filetype != "null":
            args.usage_error("several files need --output-dir")
        if output == "-" and args.filetype in ("obj", "hsaco") and sys.stdout.isatty():
            args.usage_error(f"-filetype={args.filetype} is binary: name a file with -o")
        outputs = [output] * len(args.files)
    elif args.output or "-" in args.files:
        args.usage_error("--output-dir takes named files, and no -o")
    else:
        outputs = _mirror(args.files, args.output_dir, _FILE_TYPES[args.filetype][1])
    protect_inputs([*args.files, *args.rules, *args.link], outputs if args.filetype != "null" else [])
    if len(args.files) == 1:
        succeeded, report = task(args.files[0], outputs[0])
        sys.stderr.write(report)
        return 0 if succeeded else 1

    failures = 0
    outcomes: Iterator[tuple[bool, str]] = map(task, args.files, outputs)
    if args.jobs > 1:
        from dagisel.cli.workers import run_in_workers

        outcomes = run_in_workers(task, args.files, outputs, args.jobs)
    for succeeded, report in _with_progress(outcomes, len(outputs)) if sys.stderr.isatty() else outcomes:
        failures += not succeeded
        sys.stderr.write(report)
    if failures:
        print(f"{failures} of {len(outputs)} files failed", file=sys.stderr)
    return 1 if failures else 0


def _with_progress(outcomes: Iterator[tuple[bool, str]], count: int) -> Iterator[tuple[bool, str]]:
    from contextlib import nullcontext

    from tqdm import tqdm

    for outcome in tqdm(outcomes, total=count, unit="file", leave=False):
        with tqdm.external_write_mode(sys.stderr) if outcome[1] else nullcontext():
            yield outcome


def _mirror(files: list[str], folder: str, suffix: str) -> list[str]:
    """Each file's output: its path from the inputs' common folder, under `folder`. Makes the folders."""
    from pathlib import Path

    paths = [Path(os.path.abspath(file)) for file in files]
    root = os.path.commonpath([path.parent for path in paths])
    outputs = [Path(folder, path.parent.relative_to(root), path.stem + suffix) for path in paths]
    owners: dict[Path, int] = {}
    for index, output in enumerate(outputs if suffix else ()):
        first = owners.setdefault(output, index)
        if paths[first] != paths[index]:
            raise DagiselError(f"{files[first]} and {files[index]} would both be written here", str(output))
    for parent in {output.parent for output in owners}:
        parent.mkdir(parents=True, exist_ok=True)
    return [str(output) for output in outputs]


def _spread(jobs: int, filetype: str, batch: Batch) -> dict[Function, MachineFunction]:
    sizes = [sum([len(block.insts) for block in function.blocks]) for function in batch.functions]
    if sum(sizes) - max(sizes, default=0) < _WORTH_A_FORK:
        return {}
    from dagisel.cli.spread import compile_in_forks

    return compile_in_forks(jobs, filetype == "asm", batch, sizes)


def _compile_one(
    options: Options, filetype: str, timed: bool, stats: bool, jobs: int, path: str, output: str
) -> tuple[bool, str]:
    """Whether the file compiled, and what to tell the user about it. `jobs` is 0 if it is one of several."""
    try:
        compilation = open_compilation(path, options)
        if jobs:
            compilation.after_reading = llvm.dismiss_early_child
        if jobs > 1 and not timed and not stats:  # those need every pass and every instruction here
            compilation.spread = partial(_spread, jobs, filetype)
        compilation.run()
        result = Result(compilation)
        if attribute := _FILE_TYPES[filetype][0]:
            start = perf_counter()
            content = getattr(result, attribute)
            result.timings["emit"] = perf_counter() - start
            write_output(output, content)
    except DagiselError as error:
        error.file = error.file or path
        return False, f"{error}\n"
    return True, _report(compilation.source.name, result, timed, stats)


def _report(name: str, result: Result, timed: bool, stats: bool) -> str:
    lines = [*(_statistics(result) if stats else ()), *(_timings(result) if timed else ())]
    return "".join(f"{line}\n" for line in [f"{name}:", *lines]) if lines else ""


def _timings(result: Result) -> Iterator[str]:
    total = sum(result.timings.values())
    for name, seconds in [*result.timings.items(), ("total", total)]:
        yield f"  {name:<16}{seconds * 1000:9.2f} ms{seconds / total:7.1%}"


def _statistics(result: Result) -> Iterator[str]:
    from collections import Counter

    for function in result.program.functions:
        units = Counter(inst.op.unit for block in function.blocks for inst in block.insts)
        by_unit = ", ".join(f"{count} {_UNITS[unit]}" for unit, count in units.most_common())
        yield f"  @{function.symbol.name}: {units.total()} instructions ({by_unit})"
        if kernel := function.kernel:
            yield f"    {kernel.vgprs} VGPRs, {kernel.sgprs} SGPRs, occupancy {kernel.occupancy} waves per SIMD"
            yield f"    {kernel.lds_bytes} bytes of LDS, {kernel.scratch_bytes} bytes of scratch"
            yield f"    {kernel.vgpr_spills} VGPR spills, {kernel.sgpr_spills} SGPR spills"
