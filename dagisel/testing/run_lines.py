"""Runs a .ll or .mir file's RUN lines, as LLVM's tests write them, in this process and with no shell.

    ; RUN: [not] llc OPTIONS [<] %s [2>&1] [| FileCheck OPTIONS %s]

`dagisel compile` may stand for `llc`.
"""

import contextlib
import io
import re
import shlex
import tempfile
from pathlib import Path
from typing import NamedTuple

from dagisel.cli.main import main


class RunLine(NamedTuple):
    line: int
    command: str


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


def check_file(path: str | Path) -> None:
    """Raises AssertionError unless the file has RUN lines and all of them pass."""
    runs = read_run_lines(Path(path))
    if not runs:
        raise AssertionError(f"{path} has no RUN line")
    for run in runs:
        check_run_line(Path(path), run)


def check_run_line(path: Path, run: RunLine) -> None:
    if problem := _find_problem(path, run.command):
        raise AssertionError(f"{path}:{run.line}: RUN: {run.command}\n{problem}")


def _find_problem(path: Path, command: str) -> str:
    form = re.fullmatch(
        r"(not\s+)?(?:llc|dagisel\s+compile)\s([^|]*?)(2>&1)?\s*(?:\|\s*[Ff]ile[Cc]heck\s([^|]*))?", command
    )
    if form is None:
        return "expected: [not] llc OPTIONS %s [2>&1] [| FileCheck OPTIONS %s]"
    must_fail, compiler, with_errors, checker = form.groups()

    def words(text: str) -> list[str]:
        kept = [word for word in shlex.split(text.replace("<", " ")) if word != "-global-isel=0"]
        return [word.replace("%s", str(path)).replace("%S", str(path.parent)) for word in kept]

    status, output, errors = _compile(words(compiler))
    if status != (1 if must_fail else 0):
        return errors or "the compiler succeeded, but should have failed"
    return _file_check(words(checker), errors + output if with_errors else output) if checker else ""


def _compile(arguments: list[str]) -> tuple[object, str, str]:
    """The exit status, standard output and standard error."""
    data, errors = io.BytesIO(), io.StringIO()
    with io.TextIOWrapper(data) as output, contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            status: object = main(["compile", *arguments])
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
