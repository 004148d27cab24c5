"""dagisel passes: the rows of the pass table."""

from dagisel.cli.arguments import Arguments, Command
from dagisel.pipeline import PASSES


def add_arguments(parser: Command) -> None:
    parser.epilog = "--disable takes the optional ones. -stop-after, -print-after and -time-passes use the same names."


def main(args: Arguments) -> int:
    for step in PASSES:
        print(f"{step.name:<17}{'optional' if step.optional else 'required':<10}{step.summary}")
    return 0
