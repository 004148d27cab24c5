"""dagisel update-checks: write the CHECK lines of tests."""

import sys
from pathlib import Path

from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.output import write_output
from dagisel.errors import DagiselError
from dagisel.testing.update import updated_text


def add_arguments(parser: Command) -> None:
    parser.epilog = "example:\n  dagisel update-checks tests/isel/barrier.ll"
    parser.add_argument("files", nargs="+", metavar="FILE", help="a .ll or .mir file with RUN lines; it is rewritten")


def main(args: Arguments) -> int:
    status = 0
    for file in args.files:
        try:
            text, skipped = updated_text(Path(file))
            sys.stderr.writelines(f"{message}\n" for message in skipped)
            if text.encode("utf-8", "surrogateescape") != Path(file).read_bytes():
                write_output(file, text)
                print(f"updated {file}")
        except (DagiselError, OSError) as error:
            print(DagiselError(error.strerror or "", file) if isinstance(error, OSError) else error, file=sys.stderr)
            status = 1
    return status
