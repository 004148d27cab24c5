"""dagisel check: look for missing waits, hazards and register overruns in any compiler's code."""

import sys
from pathlib import Path

from dagisel.check.checker import check_code
from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.options import add_compile_options, compile_file
from dagisel.errors import DagiselError


def add_arguments(parser: Command) -> None:
    parser.add_argument("file", help="a code object, a relocatable object, or LLVM IR to compile first")
    parser.add_argument(
        "--wave-size",
        type=int,
        choices=(32, 64),
        default=0,
        help="of functions that no kernel calls, which the file does not record (default: judge by the code)",
    )
    add_compile_options(parser)


def read_code(args: Arguments) -> bytes:
    """The ELF file that the arguments name, or else the object that its IR compiles to."""
    path: str = args.file
    if path != "-" and not path.endswith((".ll", ".bc")):
        try:
            return Path(path).read_bytes()
        except OSError as error:
            raise DagiselError(error.strerror or "cannot be read", path) from None
    data: bytes = compile_file(path, args).object
    return data


def main(args: Arguments) -> int:
    findings = check_code(read_code(args), args.file, args.wave_size)
    errors = sum(finding.is_error for finding in findings)
    warnings = len(findings) - errors
    sys.stdout.writelines([f"{args.file}: {finding}\n" for finding in findings])
    print(f"{args.file}: {errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}")
    return 1 if errors else 0
