"""Picks the subcommand, runs it, and turns the way it ends into an exit status."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Final

from dagisel.cli.arguments import Arguments, Command
from dagisel.cli.streams import dependable_streams
from dagisel.errors import DagiselError

# Each is the module dagisel.cli.NAME, with add_arguments(parser) and main(args). Only the one in use is imported.
COMMANDS: Final = {
    "compile": "compile LLVM IR to assembly, an object or a code object",
    "run": "run a kernel in the simulator and compare its outputs",
    "dag": "draw the DAG at any stage or the control flow, or write a page of them all",
    "explain": "say what became of a value, or why a line of assembly is there",
    "diff": "compare the code of two chips, two sets of options or two compilers",
    "pressure": "show live registers along the code, what limits occupancy, and spills",
    "bisect": "find the rule application or optional pass that makes a case fail",
    "update-checks": "write the CHECK lines of .ll and .mir tests from their RUN lines",
    "passes": "list the passes, in the order that they run",
    "rules": "list rules, or prove them",
    "check": "look for missing waits and hazards in any compiler's code",
    "disassemble": "print the code in an object or a code object",
    "completion": "print a script for a shell's tab completion",
}
# What a shell reports for SIGINT and SIGPIPE.
_INTERRUPTED: Final = 130
_PIPE_CLOSED: Final = 141


def _module_of(name: str) -> Any:
    return __import__(f"dagisel.cli.{name.replace('-', '_')}", fromlist=["main"])


def declared(name: str) -> Command:
    command = Command(f"dagisel {name}", COMMANDS[name])
    _module_of(name).add_arguments(command)
    return command


def _run(words: Sequence[str], on_loaded: Callable[[], object] | None) -> int:
    try:
        if not words or words[0] not in COMMANDS:
            from dagisel.cli.overview import whole_parser

            whole_parser(with_options=False)[0].parse_args(words)  # prints the help, the version or the fault; exits
        command = declared(words[0])
        args = command.parse(words[1:], Arguments())
        args.usage_error = command.error
        if on_loaded is not None:
            on_loaded()
        status: int = _module_of(words[0]).main(args)
        return status
    finally:  # after --help too, which leaves by SystemExit
        sys.stdout.flush()


def main(argv: Sequence[str] | None = None, on_loaded: Callable[[], object] | None = None) -> int:
    with dependable_streams():
        try:
            return _run(sys.argv[1:] if argv is None else argv, on_loaded)
        except KeyboardInterrupt:
            return _INTERRUPTED
        except BrokenPipeError:
            return _PIPE_CLOSED
        except DagiselError as refusal:
            failure = refusal
        except OSError as error:
            failure = DagiselError(error.strerror or str(error), error.filename or "")
        with suppress(OSError):
            print(failure, file=sys.stderr)
        return 1
