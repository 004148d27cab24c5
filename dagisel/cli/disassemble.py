"""dagisel disassemble: print the code in any compiler's code object or relocatable object."""

from dagisel.check.listing import disassemble
from dagisel.cli import check
from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.output import write_output


def add_arguments(parser: Command) -> None:
    check.add_arguments(parser)


def main(args: Arguments) -> int:
    write_output("-", disassemble(check.read_code(args), args.file, args.wave_size))
    return 0
