"""Runs a .ll or .mir file's RUN lines, as LLVM's tests write them, in this process and with no shell.

    ; RUN: [not] llc OPTIONS [<] %s [2>&1] [| FileCheck OPTIONS %s]

`dagisel compile` may stand for `llc`, and so may the commands that show a compilation, such as `dagisel explain`.
"""

import contextlib
import io
import re
import shlex
import tempfile
from pathlib import Path
from typing import Final, NamedTuple

from dagisel.cli.main import main
from dagisel.target.chips import CHIPS

_FORM: Final = re.compile(
    r"(not\s+)?(?:--crash\s+)?(?:llc|dagisel\s+(compile|dag|explain|diff|pressure))\s([^|]*?)(2>&1)?\s*"
    r"(?:\|\s*[Ff]ile[Cc]heck\s([^|]*))?"
)
_EXPECTED: Final = "expected: [not] llc OPTIONS %s [2>&1] [| FileCheck OPTIONS %s], or a dagisel command for llc"
# The names that LLVM has for AMD's chips. Any other is a misspelling, and fails.
_LLVM_CHIP: Final = re.compile(
    r"gfx(?:[6-9]|1[0-3])(?:\d[\da-f]|(?:-\d)?-generic)|generic(?:-hsa)?|tahiti|pitcairn|verde|oland|hainan|kaveri|"
    r"hawaii|kabini|mullins|bonaire|carrizo|iceland|tonga|tongapro|fiji|polaris1[01]|stoney"
)


class RunLine(NamedTuple):
    line: int
    command: str


class Command(NamedTuple):
    must_fail: bool
    words: list[str]  # for dagisel
    with_errors: bool  # FileCheck reads standard error too
    checker: list[str]  # its arguments; empty if it is not run


def read_run_lines(path: Path) -> list[RunLine]:
    """With each line that ends in a backslash joined to the next."""
    runs: list[RunLine] = []
    for number, line in enumerate(path.read_text(encoding="utf-8", errors="replace").split("\n"), 1):
        if match := re.match(r"\s*;+\s*RUN:(.*)", line):
            if runs and runs[-1].command.endswith("\\"):
                runs[-1] = RunLine(runs[-1].line, runs[-1].command[:-1] + match[1].strip())
            else:
                runs.append(RunLine(number, match[1].strip()))
    return runs


def skip_reason(path: Path, run: RunLine) -> str:
    """Why a line of one of LLVM's tests is not for dagisel, if it is not."""
    command = run.command.partition("|")[0]
    chip = re.search(r"-mcpu[= ]([\w-]+)", command)
    if target := re.search(r"-m(?:triple|arch)[= ](r600)", command):
        return f"dagisel has no target {target[1]}"
    if chip and chip[1] not in CHIPS and _LLVM_CHIP.fullmatch(chip[1]):
        return f"dagisel has no chip {chip[1]}"
    if re.search(r"-global-isel(?:=1|=true)?(?!\S)", command):
        return "dagisel has no GlobalISel"
    if not chip and re.match(r"(?:not\s+)?llc\s.*-m(?:triple|arch)", command):
        if not re.search(rb'"target-cpu"|\ntarget gfx', path.read_bytes()):
            return "it names no chip, and dagisel lacks llc's default one"
    return ""


def check_file(path: str | Path) -> list[str]:
    """Raises AssertionError unless some RUN line runs and all that do pass. Returns why each other was skipped."""
    path = Path(path)
    reasons = {run: skip_reason(path, run) for run in read_run_lines(path)}
    skipped = [f"{path}:{run.line}: skipped: {reason}" for run, reason in reasons.items() if reason]
    if len(skipped) == len(reasons):
        raise AssertionError("\n".join([f"{path} has no RUN line" + (" for dagisel" if skipped else ""), *skipped]))
    for run, reason in reasons.items():
        if not reason:
            check_run_line(path, run)
    return skipped


def check_run_line(path: Path, run: RunLine) -> None:
    command = parse_command(path, run)
    text = output_of(path, run, command)
    if command.checker and (problem := _file_check(command.checker, text)):
        raise _failure(path, run, problem)


def _failure(path: Path, run: RunLine, problem: str) -> AssertionError:
    return AssertionError(f"{path}:{run.line}: RUN: {run.command}\n{problem}")


def parse_command(path: Path, run: RunLine) -> Command:
    form = _FORM.fullmatch(run.command)
    if form is None:
        raise _failure(path, run, _EXPECTED)
    must_fail, name, options, with_errors, checker = form.groups()

    def words(text: str) -> list[str]:
        kept = shlex.split(text.replace("<", " "))
        # As in lit, %% is a percent sign. A value such as %sum is left alone.
        places = {"%s": str(path), "%S": str(path.parent), "%%": "%"}
        return [re.sub(r"%%|%[sS](?!\w)", lambda match: places[match[0]], word) for word in kept]

    return Command(bool(must_fail), [name or "compile", *words(options)], bool(with_errors), words(checker or ""))


def output_of(path: Path, run: RunLine, command: Command) -> str:
    """What FileCheck would read. Raises AssertionError if the command does not end as the line says."""
    status, output, errors = _run(command.words)
    if status != (1 if command.must_fail else 0):
        raise _failure(path, run, errors or "the compiler succeeded, but should have failed")
    return errors + output if command.with_errors else output


def _run(arguments: list[str]) -> tuple[object, str, str]:
    """The exit status, standard output and standard error."""
    data, errors = io.BytesIO(), io.StringIO()
    with io.TextIOWrapper(data) as output, contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            status: object = main(arguments)
        except SystemExit as wrong_usage:
            status = wrong_usage.code
        return status, data.getvalue().decode("utf-8", "replace"), errors.getvalue()


def _file_check(arguments: list[str], text: str) -> str:
    from filecheck.matcher import Matcher
    from filecheck.options import parse_argv_options

    report = io.StringIO()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(report):
        output = Path(folder, "output")
        output.write_text(text, encoding="utf-8")
        try:
            failed = Matcher.from_opts(parse_argv_options(["filecheck", f"--input-file={output}", *arguments])).run()
        except RuntimeError as error:
            return f"FileCheck: {error}"
    return (report.getvalue() or "FileCheck failed") if failed else ""
