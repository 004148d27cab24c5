"""dagisel pressure: live registers along the code, the peak, occupancy and spills."""

from pathlib import Path

from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.options import add_compile_options, open_compilation, options_from
from dagisel.cli.output import protect_inputs, write_output
from dagisel.views.live_registers import pressure_of
from dagisel.views.subject import Subject


def add_arguments(parser: Command) -> None:
    parser.epilog = "example:\n  dagisel pressure kernel.ll -mcpu=gfx1100 -o pressure.svg"
    add = parser.add_argument
    add("file", metavar="FILE", help="LLVM IR, as text or bitcode, or - for standard input")
    add("-o", dest="output", default="-", metavar="FILE", help="a plot, as .svg, or the text, as .txt")
    add("--function", default="", metavar="NAME", help="default: the only function, or the only kernel")
    add_compile_options(parser)


def main(args: Arguments) -> int:
    suffix = Path(args.output).suffix.lower()
    if suffix not in ("", ".svg", ".txt"):
        args.usage_error("-o takes a name that ends in .svg or .txt")
    protect_inputs([args.file, *args.rules], [args.output])
    options = options_from(args)
    subject = Subject(open_compilation(args.file, options).source, options)
    pressure = pressure_of(subject, subject.choose(args.function))
    write_output(args.output, pressure.to_svg() if suffix == ".svg" else pressure.to_text())
    return 0
