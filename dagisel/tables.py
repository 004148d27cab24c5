"""Finds and reads the plain-text tables in targets/ and intrinsics/."""

from pathlib import Path

import dagisel.version
from dagisel.errors import DagiselError

_PACKAGE = Path(dagisel.version.__file__).parent
# An install holds the tables inside the package; a checkout holds them beside it.
ROOT = _PACKAGE if (_PACKAGE / "targets").is_dir() else _PACKAGE.parent


def read_header(relative_path: str) -> list[str]:
    """The names of the columns, for a table whose first row gives them."""
    with open(ROOT / relative_path, encoding="utf-8") as lines:
        return next(line for line in lines if line[0] != "#" and line.strip()).split()


def read_table(relative_path: str, columns: int) -> dict[str, list[str]]:
    """The rows of a table by their first word. The last column may have spaces in it."""
    table: dict[str, list[str]] = {}
    for number, line in enumerate((ROOT / relative_path).read_text(encoding="utf-8").splitlines(), 1):
        if line and line[0] != "#" and not line.isspace():
            row = line.split(None, columns - 1)
            if len(row) < columns:
                raise DagiselError(f"the row {line.strip()} has fewer than {columns} columns", relative_path, number)
            if table.setdefault(row[0], row) is not row:
                raise DagiselError(f"there is already a row for {row[0]}", relative_path, number)
    return table


def line_of_row(relative_path: str, name: str) -> int:
    """Where the row whose first word is `name` stands; 0 if there is none."""
    text = "\n" + (ROOT / relative_path).read_text(encoding="utf-8").replace("\t", " ")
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
