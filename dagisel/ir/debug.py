"""Where instructions stand in the source program, as the IR's debug information has it."""

import posixpath
import re
from typing import Final, NamedTuple

from dagisel.ir.model import Function, Module
from dagisel.ir.tokens import unquote

_FIELD: Final = re.compile(r'(\w+): ("[^"]*"|[^,)]+)')


class Located(NamedTuple):
    location: tuple[str, int, int]  # file, line, column


def source_locations(module: Module, function: Function) -> dict[int, Located]:
    """By the ordinal of each instruction that has a line."""
    paths: dict[str, str] = {}
    found = {}
    for block in function.blocks:
        for inst in block.insts:
            fields = dict(_FIELD.findall(module.attached(inst.metadata, "dbg")))
            scope = fields.get("scope", "")
            if scope not in paths:
                file = dict(
                    _FIELD.findall(module.metadata(dict(_FIELD.findall(module.metadata(scope))).get("file", "")))
                )
                paths[scope] = posixpath.join(*[unquote(file.get(key, '""')) for key in ("directory", "filename")])
            if paths[scope] and fields.get("line", "0") != "0":
                found[inst.ordinal] = Located((paths[scope], int(fields["line"]), int(fields.get("column", "0"))))
    return found
