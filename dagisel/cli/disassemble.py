"""dagisel disassemble: print the code in any compiler's code object or relocatable object."""

import argparse

from dagisel.check.listing import disassemble
from dagisel.cli import check
from dagisel.cli.output import write_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    check.add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    write_output("-", disassemble(check.read_code(args), args.file, args.wave_size))
    return 0
