"""dagisel diff: where two chips' selections part."""

import argparse

from dagisel.cli.options import add_compile_options, open_compilation, options_from
from dagisel.cli.output import write_output
from dagisel.views.compare import differences
from dagisel.views.subject import Subject


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example:\n  dagisel diff kernel.ll -mcpu=gfx1100,gfx1200"
    parser.add_argument("file", metavar="FILE", help="LLVM IR, as text or bitcode, or - for standard input")
    parser.add_argument("--function", default="", metavar="NAME", help="default: every function")
    add_compile_options(parser)


def main(args: argparse.Namespace) -> int:
    chips = args.mcpu.split(",")
    if len(chips) != 2 or not all(chips):
        args.usage_error("name two chips, as in -mcpu=gfx1100,gfx1200")
    options = options_from(args)
    subject = Subject(open_compilation(args.file, options).source, options)
    write_output("-", differences(subject, (chips[0], chips[1]), args.function))
    return 0
