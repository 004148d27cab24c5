"""dagisel diff: where two chips, two sets of options, or dagisel and another compiler part."""

import shlex
from copy import copy
from typing import Final

from dagisel.cli.arguments import HIDDEN, Arguments, Command
from dagisel.cli.options import add_compile_options, open_compilation, options_from
from dagisel.cli.output import write_output
from dagisel.loader.code_object import read_code_object
from dagisel.views.compare import against_code, between_chips, differences
from dagisel.views.subject import Subject

_EXAMPLES: Final = """\
examples:
  dagisel diff kernel.ll -mcpu=gfx1100,gfx1200
  dagisel diff kernel.ll -mcpu=gfx1100 --vs="--disable contract_add -mattr=+wavefrontsize64"
  dagisel diff kernel.ll --code llc.hsaco"""


def add_arguments(parser: Command) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument
    add("file", metavar="FILE", help="LLVM IR, as text or bitcode, or - for standard input")
    add("--vs", metavar='"OPTIONS"', help='compare with a compilation that also has these; write --vs="..."')
    add("--code", metavar="OTHER.hsaco", help="compare with another compiler's object or code object")
    add("--function", default="", metavar="NAME", help="default: every function")
    add_compile_options(parser)


def _with_more(args: Arguments) -> Arguments:
    parser = Command("dagisel diff --vs", usage=HIDDEN)
    add_compile_options(parser)
    try:
        words = shlex.split(args.vs)
    except ValueError as error:
        parser.error(str(error))
    more = parser.parse(words, copy(args))
    more.retarget |= more.mcpu != args.mcpu
    return more


def main(args: Arguments) -> int:
    chips = args.mcpu.split(",")
    if (len(chips) > 1) + (args.vs is not None) + bool(args.code) != 1 or len(chips) > 2 or "" in chips[1:]:
        args.usage_error('give one of: two chips, as in -mcpu=gfx1100,gfx1200; --vs="OPTIONS"; --code OTHER.hsaco')
    other = read_code_object(args.code) if args.code else None
    args.mcpu = chips[0] or (other.chip.name if other else "")
    options = options_from(args)
    subject = Subject(open_compilation(args.file, options).source, options)
    if other is not None:
        text = against_code(subject, other, args.code, args.function)
    elif args.vs is not None:
        sides = subject, subject.with_options(options_from(_with_more(args)))
        text = differences(sides, ("base", "vs"), args.function)
    else:
        text = between_chips(subject, (chips[0], chips[1]), args.function)
    write_output("-", text)
    return 0
