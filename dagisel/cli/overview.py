"""The program's own help and version, for when no command is named."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from typing import Final

from dagisel.cli.main import COMMANDS, declared
from dagisel.ir import llvm
from dagisel.version import VERSION

_EXAMPLES: Final = """\
examples:
  dagisel compile kernel.ll -mcpu=gfx1100
  dagisel compile kernel.ll -mcpu=gfx1200 -o kernel.hsaco
  dagisel run examples/vector_add -mcpu=gfx1100
  dagisel check kernel.hsaco

"dagisel COMMAND --help" lists a command's options. Each takes one dash or two.
The exit status is 0 for success, 1 for bad input or a failed check, and 2 for wrong usage."""


def whole_parser(with_options: bool) -> tuple[ArgumentParser, list[ArgumentParser]]:
    """The parser, and those of the commands. Giving them their options imports every one."""
    parser = ArgumentParser(
        prog="dagisel",
        description="A miniature SelectionDAG back end: LLVM IR in, code for AMD's gfx11 and gfx12 chips out.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    build = "plain Python" if llvm.__file__.endswith(".py") else "compiled with mypyc"
    parser.add_argument("--version", "-version", action="version", version=f"dagisel {VERSION} ({build})")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsers = {name: commands.add_parser(name, help=summary) for name, summary in COMMANDS.items()}
    return parser, [declared(name).add_to(each) if with_options else each for name, each in parsers.items()]
