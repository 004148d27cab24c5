"""Writes a test's CHECK lines from what its RUN lines print now.

Assembly and machine IR are checked a function at a time, inside that function. Any other output is checked whole, at
the end of the file. RUN lines that agree share the prefix that the most of them have. The checks of a line that is
skipped, or that must fail, are left alone unless a line that is updated has the same prefix.
"""

import re
from pathlib import Path
from typing import Final, NamedTuple

from dagisel.errors import DagiselError
from dagisel.ir.tokens import unquote
from dagisel.testing.run_lines import RunLine, output_of, parse_command, read_run_lines, skip_reason

_NAME: Final = r'"(?:[^"\\]|\\.)*"|[-\w.$]+'
_ASSEMBLY: Final = re.compile(rf"^\t\.type ({_NAME}),@function\n(?s:(.*?))^\.Lfunc_end", re.MULTILINE)
_MACHINE_IR: Final = re.compile(rf"^(?:kernel|function) @({_NAME}).*\n(?:.+\n)*", re.MULTILINE)
_DEFINITION: Final = re.compile(rf"\s*(?:define\b[^@]*|kernel\s+|function\s+)@({_NAME})")
_SUFFIX: Final = r"(?:-(?:LABEL|NEXT|SAME|NOT|DAG|EMPTY|COUNT-\d+))?(?:\{LITERAL})?:"
_WHOLE: Final = ""  # in place of a function's name

Checks = tuple[tuple[str, str], ...]  # each with the suffix of its directive


class Output(NamedTuple):
    run: RunLine
    prefixes: list[str]
    checks: dict[str, Checks]  # by function


def _plain(name: str) -> str:
    return unquote(name) if name.startswith('"') else name


def _pattern(line: str, path: Path) -> str:
    """Matches the line, wherever the test is and wherever the rules stand in their files."""
    text = re.sub(r"\{\{|\[\[", lambda match: "{{" + re.escape(match[0]) + "}}", " ".join(line.split()))
    text = re.sub(re.escape(str(path)) + r"(?::\d+)?", "{{.*}}", text)
    return re.sub(r"(?<=\.rules:)\d+|(?<=\.txt:)\d+|(?<=\bline )\d+", "{{[0-9]+}}", text)


def _checks(lines: list[str], path: Path, label: str = "") -> Checks:
    """An empty line stands for one that is not checked."""
    checks = [("-LABEL", label)] if label else []
    for before, line in zip([label, *lines], lines):
        if line.strip():
            checks.append(("-NEXT" if before.strip() else "", _pattern(line, path)))
    return tuple(checks)


def _label(line: str, text: str, path: Path) -> str:
    """A label must match in only one place."""
    return _pattern(line, path) if text.count(line) == 1 else "{{^}}" + _pattern(line, path) + "{{$}}"


def _split(text: str, path: Path) -> dict[str, Checks]:
    found = {}
    if text.startswith("dagisel-mir"):
        for match in _MACHINE_IR.finditer(text):
            first, *rest = match[0].splitlines()
            code = [re.sub(r" (?:by|from|line)=\S+| source=\[.*?]", "", line) for line in rest]
            code = ["" if line.startswith("  .") else re.sub(r"\s+!(?= ::|$)", "", line) for line in code]
            found[_plain(match[1])] = _checks(code, path, _label(first, text, path))
    for match in _ASSEMBLY.finditer(text):
        first, *rest = match[2].splitlines()
        code = ["" if line.startswith("\t.") else line.partition(";")[0] for line in rest]
        found[_plain(match[1])] = _checks(code, path, _label(first, text, path))
    return found or {_WHOLE: _checks(text.splitlines(), path)}


def _prefixes(run: RunLine) -> list[str]:
    named = re.findall(r"-check-prefix(?:es)?[= ]+(\S+)", run.command)
    return [prefix for names in named for prefix in names.strip("'\"").split(",")] or ["CHECK"]


def _shared(function: str, outputs: list[Output], prefixes: list[str], path: Path) -> list[str]:
    """A function's check lines, which give each RUN line that prints it exactly one set."""
    users = {prefix: [output for output in outputs if prefix in output.prefixes] for prefix in prefixes}
    left = [output for output in outputs if function in output.checks]
    groups = []
    for prefix in sorted(prefixes, key=lambda prefix: -len(users[prefix])):
        if all(user in left for user in users[prefix]) and len({user.checks[function] for user in users[prefix]}) == 1:
            groups.append([f"; {prefix}{suffix}: {text}" for suffix, text in users[prefix][0].checks[function]])
            left = [output for output in left if output not in users[prefix]]
    if left:
        what = f"code for @{function}" if function else "output"
        message = f"this RUN line's {what} differs from that of others with the same prefixes: give it one of its own"
        raise DagiselError(message, str(path), left[0].run.line)
    return [line for group in groups for line in (";", *group)][1:]


def _outputs(path: Path) -> tuple[list[Output], set[str], list[str]]:
    """Also the prefixes of the errors that are expected, and a message for each line that is skipped."""
    outputs, skipped = [], []
    reserved: set[str] = set()
    for run in read_run_lines(path):
        if reason := skip_reason(path, run):
            skipped.append(f"{path}:{run.line}: skipped: {reason}")
            continue
        try:
            command = parse_command(path, run)
            if command.must_fail:
                reserved.update(_prefixes(run) if command.checker else ())
            elif command.checker:
                outputs.append(Output(run, _prefixes(run), _split(output_of(path, run, command), path)))
        except AssertionError as failure:
            raise DagiselError(str(failure).partition("\n")[2].strip(), str(path), run.line) from None
    if not outputs:
        raise DagiselError("\n".join(["no RUN line gives FileCheck any output of dagisel's", *skipped]), str(path))
    return outputs, reserved, skipped


def updated_text(path: Path) -> tuple[str, list[str]]:
    """The file with its new checks, and a message for each RUN line that was skipped."""
    outputs, reserved, skipped = _outputs(path)
    prefixes = list(dict.fromkeys(prefix for each in outputs for prefix in each.prefixes if prefix not in reserved))
    functions = dict.fromkeys(function for output in outputs for function in output.checks)
    checks = {function: _shared(function, outputs, prefixes, path) for function in functions}
    text = path.read_bytes().decode("utf-8", "surrogateescape")
    check = rf"[ \t]*;+[ \t]*(?:{'|'.join(map(re.escape, prefixes))}){_SUFFIX}.*\n"
    kept = re.sub(rf"^{check}(?:;\n(?={check}))?", "", text.replace("\r\n", "\n").rstrip() + "\n", flags=re.MULTILINE)
    lines = []
    pending: list[str] = []
    for line in kept.rstrip().split("\n"):
        lines.append(line)
        if match := _DEFINITION.match(line):
            pending = checks.pop(_plain(match[1]), [])
        if line.partition(";")[0].rstrip().endswith("{") or match and "define" not in match[0].partition("@")[0]:
            lines += pending
            pending = []
    for rest in [pending, *checks.values()]:
        lines += ["", *rest] if rest else []
    return ("\r\n" if "\r\n" in text else "\n").join([*lines, ""]), skipped
