"""dagisel run: runs a case in the simulator and says whether its outputs match."""

from dataclasses import replace

from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.options import add_compile_options, compile_file, open_compilation, options_from, positive
from dagisel.errors import DagiselError
from dagisel.loader.code_object import CodeObject, read_code_object


def add_arguments(parser: Command) -> None:
    parser.add_argument("case", metavar="CASE", help="a folder with case.json, data.npz and the kernel's IR")
    parser.add_argument("--code", metavar="FILE.hsaco", help="run this code object in place of compiling the IR")
    parser.add_argument("--profile", action="store_true", help="estimate the cycles, and show where they go")
    parser.add_argument("--withhold", action="store_true", help="withhold each load's result until its wait")
    parser.add_argument("--max-steps", type=positive, metavar="N", help="stop after N instructions (5000000)")
    add_compile_options(parser)


def _named(spots: list[tuple[float, str]], path: str, args: Arguments) -> list[tuple[float, str]]:
    from dagisel.views.stalls import Stalls
    from dagisel.views.subject import Subject

    options = options_from(args)
    stalls = Stalls(Subject(open_compilation(path, options).source, options))
    return [(share, f"\n{'':11}".join([place, *stalls.describe(place)])) for share, place in spots]


def main(args: Arguments) -> int:
    # Imported here, so that the other commands start without NumPy.
    from dagisel.sim.launch import load_case
    from dagisel.sim.run import run_case
    from dagisel.sim.scheduler import MAX_STEPS

    case = load_case(args.case)
    chip = (args.mcpu or "").partition(":")[0]
    if args.code:
        code = read_code_object(args.code)
        if chip and chip != code.chip.name:
            raise DagiselError(f"the code is for {code.chip.name}, not {chip}", args.code)
    else:
        if not chip and case.cpus:
            chip = args.mcpu = case.cpus[0]
        code = CodeObject(compile_file(str(case.ir_path(chip)), args).hsaco)
    report = run_case(case, code, args.withhold, args.max_steps or MAX_STEPS, args.profile)
    verdict = "outputs match" if report.ok else "outputs do not match"
    print(f"{case.kernel} on {code.chip.name}: {verdict} ({report.instructions} instructions executed)")
    for mismatch in report.mismatches:
        print(mismatch)
    if report.profile:
        spots = report.profile.hot_spots
        print(replace(report.profile, hot_spots=spots if args.code else _named(spots, str(case.ir_path(chip)), args)))
    return 0 if report.ok else 1
