"""Where an instruction stands in the source program, as the IR's debug information has it."""

import posixpath
import re

from dagisel.ir.model import Module
from dagisel.ir.tokens import unquote


def source_point(module: Module, attachments: str) -> tuple[str, int, int] | None:
    """The file, line and column."""
    place = _fields(module.attached(attachments, "dbg"))
    scope = _fields(module.metadata(place.get("scope", "")))
    file = _fields(module.metadata(scope.get("file", "")))
    path = posixpath.join(*[unquote(file.get(key, '""')) for key in ("directory", "filename")])
    line = int(place.get("line", "0"))
    return (path, line, int(place.get("column", "0"))) if path and line else None


def _fields(node: str) -> dict[str, str]:
    return dict(re.findall(r'(\w+): ("[^"]*"|[^,)]+)', node))
