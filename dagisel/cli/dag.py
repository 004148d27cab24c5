"""dagisel dag: draw or list a function's DAG at any stage."""

import sys
from pathlib import Path
from typing import Final

from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.options import add_compile_options, open_compilation, options_from, positive
from dagisel.cli.output import protect_inputs, write_output
from dagisel.views.control_flow import cfg_of
from dagisel.views.graph import FORMATS, STAGES
from dagisel.views.html_page import page_of
from dagisel.views.subject import Subject

_SUFFIXES: Final = {f".{format}": format for format in ("dot", "svg", "png", "pdf", "html")} | {
    ".gv": "dot",
    ".txt": "text",
}
_EXAMPLES: Final = """\
examples:
  dagisel dag kernel.ll -mcpu=gfx1100 -o kernel.svg
  dagisel dag kernel.ll -mcpu=gfx1100 --stage selected --around %sum -o sum.png
  dagisel dag kernel.ll -mcpu=gfx1100 --stage built --block loop --format text
  dagisel dag kernel.ll -mcpu=gfx1100 --cfg -o flow.svg
  dagisel dag kernel.ll -mcpu=gfx1100 -o kernel.html     (every stage, side by side)"""


def add_arguments(parser: Command) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument
    add("file", metavar="FILE", help="LLVM IR, as text or bitcode, or - for standard input")
    add("-o", dest="output", default="-", metavar="FILE", help=f"where to write: {', '.join(_SUFFIXES)}")
    add("--format", choices=(*FORMATS, "html"), help="default: by the extension, or dot on standard output")
    add("--stage", choices=STAGES, help="default: legalized")
    add("--cfg", action="store_true", help="the control-flow graph, with divergent branches, loops and parked lanes")
    add(
        "--function", default="", metavar="NAME", help="default: the only function, or the only kernel; for a page, all"
    )
    add("--block", default="", metavar="LABEL", help="only this block")
    add("--around", default="", metavar="VALUE", help="only this value's nodes and their neighbours")
    add("--depth", type=positive, default=2, metavar="N", help="how many edges --around follows (default: 2)")
    add_compile_options(parser)


def main(args: Arguments) -> int:
    format = args.format or ("dot" if args.output == "-" else _SUFFIXES.get(Path(args.output).suffix.lower(), ""))
    if not format:
        args.usage_error(f"-o takes a name that ends in {', '.join(_SUFFIXES)}; for another, give --format")
    if format in ("png", "pdf") and args.output == "-" and sys.stdout.isatty():
        args.usage_error(f"{format} is binary: name a file with -o")
    if format == "html" and (args.stage or args.block or args.around):
        args.usage_error("the page shows every stage of a whole function, so it takes no --stage, --block or --around")
    if args.cfg and (args.stage or args.block or args.around or format == "html"):
        args.usage_error("--cfg takes no --stage, --block or --around, and the page always has the control flow")
    protect_inputs([args.file, *args.rules, *args.link], [args.output])
    options = options_from(args)
    subject = Subject(open_compilation(args.file, options).source, options)
    if format == "html":
        page, failure = page_of(subject, args.function)
        write_output(args.output, page)
        if failure is not None:
            raise failure
        return 0
    function = subject.choose(args.function, args.around)
    if args.cfg:
        write_output(args.output, cfg_of(subject, function).render(format))
        return 0
    graph = subject.graph(function, args.stage or "legalized")
    if args.block:
        graph = graph.block(args.block)
    if args.around:
        graph = graph.around(args.around, args.depth)
    write_output(args.output, graph.render(format))
    return 0
