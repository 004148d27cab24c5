"""Picks the subcommand, runs it, and turns the way it ends into an exit status."""

import argparse
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Final

from dagisel.cli.streams import dependable_streams
from dagisel.errors import DagiselError
from dagisel.ir import llvm
from dagisel.version import VERSION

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
_EXAMPLES: Final = """\
examples:
  dagisel compile kernel.ll -mcpu=gfx1100
  dagisel compile kernel.ll -mcpu=gfx1200 -o kernel.hsaco
  dagisel run examples/vector_add -mcpu=gfx1100
  dagisel check kernel.hsaco

"dagisel COMMAND --help" lists a command's options. Each takes one dash or two.
The exit status is 0 for success, 1 for bad input or a failed check, and 2 for wrong usage."""
_READ_IR: Final = ("compile", "dag", "explain", "diff", "pressure")
_INTERRUPTED: Final = 128 + signal.SIGINT
_PIPE_CLOSED: Final = 141  # what a shell reports for SIGPIPE


def whole_parser(
    only: Sequence[str] = tuple(COMMANDS),
) -> tuple[argparse.ArgumentParser, list[argparse.ArgumentParser]]:
    """The parser, and those of the commands in `only`. No other command gets its options."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="dagisel",
        description="A miniature SelectionDAG back end: LLVM IR in, code for AMD's gfx11 and gfx12 chips out.",
        epilog=_EXAMPLES,
        formatter_class=layout,
    )
    build = "plain Python" if llvm.__file__.endswith(".py") else "compiled with mypyc"
    parser.add_argument("--version", "-version", action="version", version=f"dagisel {VERSION} ({build})")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    filled = []
    for name in only or COMMANDS:
        summary = COMMANDS[name]
        command = commands.add_parser(
            name, help=summary, description=summary, formatter_class=layout, allow_abbrev=False
        )
        if only:
            module = import_module(f"dagisel.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(command_main=module.main, usage_error=command.error)
            filled.append(command)
    return parser, filled


def _parse(words: Sequence[str]) -> argparse.Namespace:
    if not words or words[0] not in COMMANDS:
        return whole_parser(())[0].parse_args(words)  # prints the help, the version or what is wrong, and exits
    if words[0] in _READ_IR:
        llvm.start_child()
    (command,) = whole_parser(words[:1])[1]
    return parse_options(command, words[1:], argparse.Namespace())


def parse_options(
    parser: argparse.ArgumentParser, words: Sequence[str], given: argparse.Namespace
) -> argparse.Namespace:
    """Adds to the options that are given already."""
    return parser.parse_intermixed_args(_with_known_dashes(words, parser), given)


def _is_option(word: str) -> bool:
    """Neither standard input nor a negative number is one."""
    return word.startswith("-") and word != "-" and not word[1].isdigit()


def _with_known_dashes(words: Sequence[str], parser: argparse.ArgumentParser) -> list[str]:
    """Respells each option as the parser knows it, since llc takes one dash or two for all of them.

    Others are refused here, as argparse would read -opt-bisect-limit=3 as -o with a file's name attached.
    """
    known = {spelling.lstrip("-"): spelling for spelling in parser._option_string_actions}
    end = words.index("--") if "--" in words else len(words)
    respelled = []
    for word in words[:end]:
        name, equals, value = word.lstrip("-").partition("=")
        if word.startswith("-") and name in known:
            action = parser._option_string_actions[known[name]]
            if action.nargs == "?" and not equals:  # llc's flags take a value only after "="
                equals, value = "=", action.const
            word = known[name] + equals + value
        elif word.startswith("-") and name[:1] in ("O", "j") and name[1:].isdigit() and not equals:
            word = f"-{name}"
        elif _is_option(word):
            parser.error(f"unrecognized arguments: {word}")
        respelled.append(word)
    # argparse's intermixed parsing forgets the "--", so the files after it must not look like options.
    return [*respelled, *[f"./{word}" if _is_option(word) else word for word in words[end + 1 :]]]


def _run(words: Sequence[str]) -> int:
    try:
        args = _parse(words)
        status: int = args.command_main(args)
        return status
    finally:  # after --help too, which leaves by SystemExit
        sys.stdout.flush()


def main(argv: Sequence[str] | None = None) -> int:
    with dependable_streams():
        try:
            return _run(sys.argv[1:] if argv is None else argv)
        except KeyboardInterrupt:
            return _INTERRUPTED
        except BrokenPipeError:
            return _PIPE_CLOSED
        except DagiselError as error:
            failure = error
        except OSError as error:
            failure = DagiselError(error.strerror or str(error), error.filename or "")
        with suppress(OSError):
            print(failure, file=sys.stderr)
        return 1
