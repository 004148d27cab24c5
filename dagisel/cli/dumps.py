"""dagisel compile with -stop-after or -print-after-all. A plain compile never loads this."""

import argparse
import sys
from collections.abc import Callable

from dagisel.api import Result
from dagisel.cli.options import open_compilation, options_from
from dagisel.cli.output import protect_inputs, write_output
from dagisel.views.dumps import STOPS, printer, stopped_after


def compile_with_dumps(
    args: argparse.Namespace, attribute: str, report: Callable[[str, Result, bool, bool], str]
) -> int:
    """`attribute` is that of Result which holds the output, if one is wanted."""
    output = args.output or "-"
    if len(args.files) > 1 or args.output_dir is not None:
        args.usage_error("-stop-after and -print-after-all take one file, and no --output-dir")
    if args.stop_after and args.stop_after not in STOPS:
        args.usage_error(f"-stop-after takes one of {', '.join(STOPS)}")
    if args.stop_after and (args.filetype not in ("asm", "null") or args.stats or args.time_passes):
        args.usage_error("-stop-after writes text and makes no code, so it takes no -filetype, --stats or -time-passes")
    if output == "-" and args.filetype in ("obj", "hsaco") and sys.stdout.isatty():
        args.usage_error(f"-filetype={args.filetype} is binary: name a file with -o")
    protect_inputs([*args.files, *args.rules], [output] if attribute else [])
    compilation = open_compilation(args.files[0], options_from(args))
    observe = printer(compilation, sys.stderr.write) if args.print_after_all else None
    if args.stop_after:
        text = stopped_after(compilation, args.stop_after, observe)
        if attribute:
            write_output(output, text)
        return 0
    compilation.run(observe=observe)
    result = Result(compilation)
    if attribute:
        write_output(output, getattr(result, attribute))
    sys.stderr.write(report(compilation.source.name, result, args.time_passes, args.stats))
    return 0
