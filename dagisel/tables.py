"""Finds and reads the plain-text tables in targets/ and intrinsics/."""

from pathlib import Path

import dagisel.version
from dagisel.errors import DagiselError

_PACKAGE = Path(dagisel.version.__file__).parent
# An install holds the tables inside the package; a checkout holds them beside it.
ROOT = _PACKAGE if (_PACKAGE / "targets").is_dir() else _PACKAGE.parent


def read_rows(relative_path: str) -> list[str]:
    """The lines of a table, without blank lines and whole-line comments."""
    lines = (ROOT / relative_path).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and line[0] != "#"]


def read_table(relative_path: str, columns: int) -> dict[str, list[str]]:
    """The rows of a table by their first word. The last column may have spaces in it."""
    table: dict[str, list[str]] = {}
    for number, line in enumerate((ROOT / relative_path).read_text(encoding="utf-8").splitlines(), 1):
        if line and line[0] != "#":
            row = line.split(None, columns - 1)
            if len(row) < columns:
                raise DagiselError(f"the row {line.strip()} has fewer than {columns} columns", relative_path, number)
            if table.setdefault(row[0], row) is not row:
                raise DagiselError(f"there is already a row for {row[0]}", relative_path, number)
    return table
