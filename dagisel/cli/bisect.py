"""dagisel bisect: the rule application or optional pass that makes a case fail."""

from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.options import add_compile_options, open_compilation, options_from, positive
from dagisel.views.bisection import Bisection
from dagisel.views.subject import Subject


def add_arguments(parser: Command) -> None:
    parser.epilog = "example:\n  dagisel bisect examples/vector_add -mcpu=gfx1100 --rules my.rules"
    parser.add_argument("case", metavar="CASE", help="a folder with case.json, data.npz and the kernel's IR")
    parser.add_argument("--withhold", action="store_true", help="withhold each load's result until its wait")
    parser.add_argument("--max-steps", type=positive, metavar="N", help="stop a trial after N instructions (5000000)")
    add_compile_options(parser)


def main(args: Arguments) -> int:
    # Imported here, so that the other commands start without NumPy.
    from dagisel.sim.launch import load_case
    from dagisel.sim.run import run_case
    from dagisel.sim.scheduler import MAX_STEPS

    case = load_case(args.case)
    args.mcpu = args.mcpu or (case.cpus[0] if case.cpus else "")
    options = options_from(args)
    subject = Subject(open_compilation(str(case.ir_path(args.mcpu.partition(":")[0])), options).source, options)

    def judge(hsaco: bytes) -> str:
        return "\n".join(run_case(case, hsaco, args.withhold, args.max_steps or MAX_STEPS).mismatches)

    is_found, report = Bisection(subject, judge).run()
    print(*report, sep="\n")
    return 0 if is_found else 1
