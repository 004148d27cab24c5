"""dagisel explain: what became of a value, or why a line of assembly is there."""

from typing import Final

from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.options import add_compile_options, open_compilation, options_from, positive
from dagisel.cli.output import write_output
from dagisel.views.account import explanation
from dagisel.views.subject import Subject

_EXAMPLES: Final = """\
examples:
  dagisel explain kernel.ll -mcpu=gfx1100 %sum
  dagisel explain kernel.ll -mcpu=gfx1100 --line 42
  dagisel explain kernel.ll -mcpu=gfx1100 --asm-line 17"""


def add_arguments(parser: Command) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument
    add("file", metavar="FILE", help="LLVM IR, as text or bitcode, or - for standard input")
    add("value", nargs="?", default="", metavar="VALUE", help="an instruction or an argument, such as %%sum")
    add(
        "--line",
        type=positive,
        default=0,
        metavar="N",
        help="the instruction on this line, such as a store or a branch",
    )
    add("--asm-line", type=positive, default=0, metavar="N", help="this line of what `dagisel compile` prints")
    add("--function", default="", metavar="NAME", help="default: the only function, or kernel, that has the value")
    add_compile_options(parser)


def main(args: Arguments) -> int:
    if bool(args.value) + bool(args.line) + bool(args.asm_line) != 1:
        args.usage_error("name one of a value, a --line and an --asm-line")
    options = options_from(args)
    subject = Subject(open_compilation(args.file, options).source, options)
    text, failure = explanation(subject, args.function, args.value, args.line, args.asm_line)
    write_output("-", text)
    if failure is not None:
        raise failure
    return 0
