"""Finds and reads the plain-text tables in targets/ and intrinsics/."""

import marshal
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import dagisel.version
from dagisel.errors import DagiselError

_PACKAGE = os.path.dirname(dagisel.version.__file__)
# An install holds the tables inside the package; a checkout holds them beside it.
ROOT = _PACKAGE if os.path.isdir(os.path.join(_PACKAGE, "targets")) else os.path.dirname(_PACKAGE)
AHEAD = os.path.join(_PACKAGE, "tables.marshal")  # start/ahead.py writes it as the package is built
_INSTALLING = 3  # seconds between the first file and the last
WORK: dict[str, Callable[[], Any]] = {}  # what `worked_out` has had to do


@cache
def _ahead() -> dict[str, bytes]:
    """Empty in a checkout, and if a table was edited after it was installed."""
    if not os.path.exists(AHEAD):
        return {}
    tables = [entry for folder in ("targets", "intrinsics") for entry in os.scandir(os.path.join(ROOT, folder))]
    if max([entry.stat().st_mtime for entry in tables if entry.is_file()]) > os.path.getmtime(AHEAD) + _INSTALLING:
        return {}
    with open(AHEAD, "rb", buffering=0) as file:
        results: dict[str, bytes] = marshal.loads(file.read())
    return results


def worked_out(key: str, work: Callable[[], Any]) -> Any:
    """What `work` returns, which must be plain data that follows from the tables alone. An install has it ready."""
    ready = _ahead().get(key)
    return WORK.setdefault(key, work)() if ready is None else marshal.loads(ready)


def read_text(relative_path: str) -> str:
    with open(os.path.join(ROOT, relative_path), "rb", buffering=0) as file:
        return file.read().decode()


def read_header(relative_path: str) -> list[str]:
    """The names of the columns, for a table whose first row gives them."""
    names: list[str] = worked_out(f"{relative_path} header", lambda: _first_row(relative_path))
    return names


def _first_row(relative_path: str) -> list[str]:
    return next(line for line in read_text(relative_path).splitlines() if line.strip() and line[0] != "#").split()


def read_table(relative_path: str, columns: int) -> dict[str, list[str]]:
    """The rows of a table by their first word. The last column may have spaces in it."""
    table: dict[str, list[str]] = worked_out(f"{relative_path} {columns}", lambda: _split(relative_path, columns))
    return table


def _split(relative_path: str, columns: int) -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    for number, line in enumerate(read_text(relative_path).splitlines(), 1):
        if line and line[0] != "#" and not line.isspace():
            row = line.split(None, columns - 1)
            if len(row) < columns:
                raise DagiselError(f"the row {line.strip()} has fewer than {columns} columns", relative_path, number)
            if table.setdefault(row[0], row) is not row:
                raise DagiselError(f"there is already a row for {row[0]}", relative_path, number)
    return table


def line_of_row(relative_path: str, name: str) -> int:
    """Where the row whose first word is `name` stands; 0 if there is none."""
    text = "\n" + read_text(relative_path).replace("\t", " ")
    return text.count("\n", 0, text.find(f"\n{name} ") + 1)


def row_error(relative_path: str, name: str, message: str) -> DagiselError:
    return DagiselError(f"the row for {name} {message}", relative_path, line_of_row(relative_path, name))


def expand_groups(relative_path: str, table: dict[str, list[str]], name: str, text: str) -> list[str]:
    """The words of `text` in the row `name`, where @GROUP stands for the rest of the row @GROUP."""
    words: list[str] = []
    for word in text.split():
        if word[0] != "@":
            words.append(word)
        elif word in table and (name[0] != "@" or list(table).index(word) < list(table).index(name)):
            words += expand_groups(relative_path, table, word, table[word][1])
        else:
            raise row_error(relative_path, name, f"names {word}, which is not a group above it")
    return words
