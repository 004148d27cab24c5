"""Does once, as the package is built, what would otherwise be done at every start. setup.py runs this.

    python -m dagisel.start.ahead PACKAGE_FOLDER

It splits the tables, outlines the rules and compiles the regular expressions, with the code that a checkout runs each
time. What it misses, such as a pattern that is put together while compiling, is still done when it is needed.
"""

import ast
import marshal
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

from dagisel import tables
from dagisel.ir import intrinsics
from dagisel.rules.ruleset import STAGES, built_in_roots, outlined_rules
from dagisel.start.stand_ins import FLAGS, PATTERNS

_PACKAGE = Path(__file__).parents[1]
_NOT_COMPILING = {"check", "integrations", "loader", "prove", "sim", "start", "testing", "verify", "views"}


def _patterns_in(path: Path) -> Iterator[tuple[str | bytes, int]]:
    """With its flags, the first argument of each call of `re` that the module's globals are enough to work out."""
    for call in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and ast.unparse(call.func.value) == "re":
            flags = sum(bit for name, bit in FLAGS.items() if f"re.{name}" in ast.unparse(call))
            try:
                module = import_module(".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts))
                pattern = eval(ast.unparse(call.args[0]), vars(module))
            except (NameError, ImportError):
                continue
            if call.func.attr != "escape" and isinstance(pattern, str | bytes):
                yield pattern, flags


def program(pattern: str | bytes, flags: int) -> tuple[Any, ...]:
    """What `re.compile` gives to `_sre.compile`, after the pattern."""
    compiled = re.compile(pattern, flags)
    code = [int(word) for word in _compiler._code(_parser.parse(pattern, flags), flags)]
    names = {index: name for name, index in compiled.groupindex.items()}
    by_index = tuple(map(names.get, range(compiled.groups + 1)))
    return compiled.flags, code, compiled.groups, dict(compiled.groupindex), by_index


def _write(path: Path, results: dict[Any, Any]) -> None:
    """Each result is unpacked only when it is wanted."""
    path.write_bytes(marshal.dumps({key: marshal.dumps(result, 4) for key, result in results.items()}, 4))


def write(package: Path) -> None:
    paths = sorted(_PACKAGE.rglob("*.py"))
    paths = [path for path in paths if _NOT_COMPILING.isdisjoint(path.relative_to(_PACKAGE).parts)]
    keys = [("", 0), *[key for path in paths for key in _patterns_in(path)]]
    _write(package / "start" / Path(PATTERNS).name, {key: program(*key) for key in keys})
    intrinsics.rows()
    for stage in STAGES:
        for op in built_in_roots(stage):
            outlined_rules(stage, op)
    _write(package / Path(tables.AHEAD).name, {key: work() for key, work in [*tables.WORK.items()]})


if __name__ == "__main__":
    write(Path(sys.argv[1]))
