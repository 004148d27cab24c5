"""Where an instruction stands in the source program, as the IR's debug information has it."""

from __future__ import annotations

import posixpath
import re

from dagisel.ir.model import Function, Module
from dagisel.ir.tokens import unquote


class SourceFrame:
    """A function of the source program: the one being compiled, or one copy of another that is inlined in it."""

    __slots__ = ("call", "file", "line", "linkage_name", "name")

    def __init__(self, name: str, linkage_name: str, file: str, line: int, call: SourcePoint | None = None) -> None:
        self.name = name
        self.linkage_name = linkage_name
        self.file = file
        self.line = line
        self.call = call


SourcePoint = tuple[str, int, int, SourceFrame]  # a file, a line and a column. Line 0 is code of no one line


def debug_info(module: Module, function: Function) -> DebugInfo | None:
    subprogram = _fields(module.attached(function.metadata, "dbg"))
    if not subprogram or "emissionKind: NoDebug" in module.metadata(subprogram.get("unit", "")):
        return None
    return DebugInfo(module, subprogram, function.attachments)


class DebugInfo:
    """Of one function. Each node is read once, when it is first wanted."""

    def __init__(self, module: Module, subprogram: dict[str, str], attachments: list[str]) -> None:
        self.module = module
        self.attachments = attachments
        self._points: dict[str, SourcePoint] = {}
        self._files: dict[str, str] = {}
        self._scopes: dict[str, tuple[str, str]] = {}  # the file and the subprogram of each
        self._frames: dict[tuple[str, str], SourceFrame] = {}  # by subprogram and place of the call
        self.frame = self._new_frame(subprogram, None)

    def point(self, ordinal: int) -> SourcePoint | None:
        """By its ordinal, which whatever a pass makes of an instruction keeps."""
        attachments = self.attachments[ordinal] if 0 <= ordinal < len(self.attachments) else ""
        first = attachments.partition("!dbg ")[2].partition(",")[0]
        unread = []
        reference = first
        while reference and reference not in self._points:  # a loop, as inlining may be thousands deep
            place = _fields(self.module.metadata(reference))
            unread.append((reference, place))
            reference = place.get("inlinedAt", "")
        for reference, place in reversed(unread):
            file, subprogram = self._scope(place.get("scope", ""))
            frame = self._inlined(subprogram, place["inlinedAt"]) if "inlinedAt" in place else self.frame
            self._points[reference] = (file, int(place.get("line", "0")), int(place.get("column", "0")), frame)
        return self._points.get(first)

    def _inlined(self, subprogram: str, call: str) -> SourceFrame:
        if (subprogram, call) not in self._frames:
            fields = _fields(self.module.metadata(subprogram))
            self._frames[subprogram, call] = self._new_frame(fields, self._points[call])
        return self._frames[subprogram, call]

    def _new_frame(self, subprogram: dict[str, str], call: SourcePoint | None) -> SourceFrame:
        name, linkage_name = unquote(subprogram.get("name", '""')), unquote(subprogram.get("linkageName", '""'))
        return SourceFrame(name, linkage_name, self._file(subprogram), int(subprogram.get("line", "0")), call)

    def _scope(self, reference: str) -> tuple[str, str]:
        if reference not in self._scopes:
            outer, node = reference, self.module.metadata(reference)
            file = self._file(_fields(node))
            while node.removeprefix("distinct ").startswith("!DILexicalBlock"):
                outer = _fields(node)["scope"]
                node = self.module.metadata(outer)
            self._scopes[reference] = (file, outer)
        return self._scopes[reference]

    def _file(self, scope: dict[str, str]) -> str:
        reference = scope.get("file", "")
        if reference not in self._files:
            file = _fields(self.module.metadata(reference))
            self._files[reference] = posixpath.join(
                *[unquote(file.get(key, '""')) for key in ("directory", "filename")]
            )
        return self._files[reference]


def _fields(node: str) -> dict[str, str]:
    return dict(re.findall(r'(\w+): ("[^"]*"|[^,)]+)', node))
