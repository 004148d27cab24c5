"""dagisel compile with -stop-after, -run-pass, -print-after or --trace-rules. A plain compile never loads this."""

import sys
from collections.abc import Callable

from dagisel.api import Result
from dagisel.cli.arguments import Arguments
from dagisel.cli.options import open_compilation, options_from
from dagisel.cli.output import protect_inputs, write_output
from dagisel.pipeline import AFTER, MACHINE_PASSES, Job
from dagisel.views.dumps import STOPS, Dumps


def compile_with_dumps(args: Arguments, attribute: str, report: Callable[[str, Result, bool, bool], str]) -> int:
    """`attribute` is that of Result which holds the output, if one is wanted."""
    output = args.output or "-"
    if len(args.files) > 1 or args.output_dir is not None:
        args.usage_error("-stop-after, -run-pass, -print-after and --trace-rules take one file, and no --output-dir")
    if args.run_pass:
        if args.stop_after or args.start_after:
            args.usage_error("-run-pass takes no -start-after or -stop-after")
        if args.run_pass not in MACHINE_PASSES[1:]:
            args.usage_error(f"-run-pass takes one of {', '.join(MACHINE_PASSES[1:])}")
        args.start_after, args.stop_after = MACHINE_PASSES[MACHINE_PASSES.index(args.run_pass) - 1], args.run_pass
    printed = list(AFTER) if args.print_after_all else [name for names in args.print_after for name in names.split(",")]
    if not AFTER.keys() >= set(printed):
        args.usage_error(f"-print-after takes one of {', '.join(AFTER)}")
    if args.stop_after and args.stop_after not in STOPS:
        args.usage_error(f"-stop-after takes one of {', '.join(STOPS)}")
    if args.stop_after and (args.filetype not in ("asm", "null") or args.stats or args.time_passes):
        args.usage_error("-stop-after writes text and makes no code, so it takes no -filetype, --stats or -time-passes")
    if output == "-" and args.filetype in ("obj", "hsaco") and sys.stdout.isatty():
        args.usage_error(f"-filetype={args.filetype} is binary: name a file with -o")
    protect_inputs([*args.files, *args.rules, *args.link], [output] if attribute else [])
    compilation = open_compilation(args.files[0], options_from(args)._replace(start_after=args.start_after))
    dumps = Dumps(compilation)
    observers = [dumps.tracer(sys.stderr.write)] * args.trace_rules + [dumps.printer(printed, sys.stderr.write)]

    def observe(name: str, job: Job) -> None:
        for each in observers:
            each(name, job)

    if args.stop_after:
        text = dumps.stopped_after(args.stop_after, observe if printed or args.trace_rules else None)
        if attribute:
            write_output(output, text)
        return 0
    compilation.run(observe=observe)
    result = Result(compilation)
    if attribute:
        write_output(output, getattr(result, attribute))
    sys.stderr.write(report(compilation.source.name, result, args.time_passes, args.stats))
    return 0
