"""dagisel disassemble: print the code in any compiler's code object or relocatable object."""

import argparse
import sys

from dagisel.check.listing import disassemble
from dagisel.cli import check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    check.add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    sys.stdout.write(disassemble(check.read_code(args), args.file, args.wave_size))
    return 0
