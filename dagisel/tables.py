"""Finds and reads the plain-text tables in targets/ and intrinsics/."""

from pathlib import Path

import dagisel.version

_PACKAGE = Path(dagisel.version.__file__).parent
# An install holds the tables inside the package; a checkout holds them beside it.
ROOT = _PACKAGE if (_PACKAGE / "targets").is_dir() else _PACKAGE.parent


def read_rows(relative_path: str) -> list[str]:
    """The lines of a table, without blank lines and whole-line comments."""
    lines = (ROOT / relative_path).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and line[0] != "#"]
