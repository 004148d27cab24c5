"""One page that needs nothing else. This gathers what it shows as JSON; web/script.js does the showing."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, Final

from dagisel.dag.text import printable
from dagisel.errors import CompileError
from dagisel.pipeline import Job
from dagisel.views.account import Account
from dagisel.views.control_flow import Cfg
from dagisel.views.graph import Graph
from dagisel.views.instructions import Instructions
from dagisel.views.lineage import halves
from dagisel.views.listing import Line
from dagisel.views.live_registers import Meter, Pressure
from dagisel.views.names import Names, symbol_name
from dagisel.views.subject import Subject
from dagisel.views.watch import Watch

_CONTEXT: Final = 2  # lines of source that are shown on each side of one that has code
_LARGEST_SOURCE: Final = 8 << 20

Row = dict[str, Any]  # text; and if it has them: number, keys, level, node, and about, its own account


def _row(text: str, **rest: object) -> Row:
    return {"text": text, **{name: value for name, value in rest.items() if value or value == 0}}


def _ir_rows(names: Names) -> list[Row]:
    by_line: dict[int, list[int]] = {}
    for key in names.values:
        by_line.setdefault(names.line(key), []).append(key)
    rows = []
    for line in range(max(names.first_line, 1), names.last_line + 1):
        keys = by_line.get(line, [])
        text = re.sub(r"(, ![\w.]+ !\d+)+$", "", names.text[line - 1].rstrip())
        if not text.lstrip().startswith("#dbg_"):
            rows.append(_row(printable(text.expandtabs(4)), number=line, keys=[key for key in keys if key >= 0]))
        rows += [_row(f"  ; argument {names.name(key)}", keys=[key]) for key in keys if key < 0]
    return rows


def _source_text(path: str, ir: str) -> list[str]:
    """The file where the debug information says, or else beside the IR."""
    for place in (Path(path), Path(ir).parent / Path(path).name):
        try:
            if place.is_file() and place.stat().st_size <= _LARGEST_SOURCE:
                return place.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        except (OSError, ValueError):
            continue
    return []


def _source_rows(watch: Watch) -> tuple[list[Row], bool]:
    """And whether any of the files was found."""
    keys: dict[str, dict[int, list[int]]] = {}
    for key in watch.names.values:
        if point := watch.source_point(key):
            keys.setdefault(point[0], {}).setdefault(point[1], []).append(key)
    rows, is_found = [], False
    for path, by_line in keys.items():
        text = _source_text(path, watch.subject.source.name)
        is_found |= bool(text)
        rows.append(_row(printable(path) + (":" if text else ": not found, so only its line numbers are shown")))
        near = {line + step for line in by_line for step in range(-_CONTEXT, _CONTEXT + 1)}
        for line in sorted({line for line in near if 0 < line <= len(text)} | by_line.keys()):
            shown = text[line - 1].rstrip().expandtabs(4) if line <= len(text) else f"line {line}"
            rows.append(_row(printable(shown), number=line, keys=by_line.get(line)))
    return rows, is_found


class _Function:
    def __init__(self, subject: Subject, function: str) -> None:
        self.names = subject.names(function)
        self.strings: dict[str, int] = {}  # accounts repeat each other's sentences
        self.failure: CompileError | None = None
        self.data: dict[str, Any] = {"panes": {"IR": _ir_rows(self.names)}, "graphs": {}, "accounts": {}, "cfg": []}
        self.data["names"] = {self.names.name(key): key for key in self.names.values if self.names.name(key)}
        graphs: dict[str, Graph] = {}
        meter = Meter()
        try:
            watch = Watch(subject, function, subject.grapher(graphs), meter, self._observe)
        except CompileError as error:
            self.failure = error
        else:
            self.failure = watch.failure
            self._add(Account(watch), graphs, meter)
        self.data["failure"] = "\n".join(map(printable, str(self.failure or "").split("\n")))
        self.data["strings"] = list(self.strings)

    def _observe(self, name: str, job: Job) -> None:
        if name == "build":
            self.data["cfg"] = [asdict(box) for box in Cfg(job, self.names).boxes]

    def _told(self, paragraphs: Iterable[list[str]]) -> list[list[int]]:
        return [[self.strings.setdefault(line, len(self.strings)) for line in lines] for lines in paragraphs]

    def _add(self, account: Account, graphs: dict[str, Graph], meter: Meter) -> None:
        data, watch = self.data, account.watch
        data["chip"] = watch.job.subtarget.chip.name
        data["accounts"] = {
            key: self._told([[account.heading(key)], *account.paragraphs(key)]) for key in self.names.values
        }
        source, data["hasSource"] = _source_rows(watch)
        if source:
            data["panes"]["source"] = source
        for stage, graph in graphs.items():
            self._add_stage(stage, graph)
        if account.code is None:
            return
        data["panes"]["assembly"] = [
            row for line in account.code.listing.lines for row in self._rows(account.code, line)
        ]
        pressure = Pressure(watch, meter)
        data["pressure"] = {"svg": pressure.to_svg(), "lines": pressure.lines, "text": self._told(pressure.summary())}

    def _rows(self, code: Instructions, line: Line) -> Iterator[Row]:
        """Each half of a dual instruction has a row of its own. A directive has none."""
        if line.inst is None and not line.text.startswith("\t"):
            yield _row(
                printable(" ".join(line.text.split())), number=line.number, about=self._told([[code.label(line)]])
            )
        comment = printable("".join(line.text.partition(" ; ")[1:]))
        for half in halves(line.inst) if line.inst else ():
            text = code.listing.texts[half]
            text = f"  {text}{comment}" if half is line.inst else f"  :: {text}"
            yield _row(text, number=line.number, keys=code.keys(half), about=self._told([code.sentences(half)]))

    def _add_stage(self, stage: str, graph: Graph) -> None:
        names = self.names
        nodes = []
        for vertex in graph.every:
            keys = sorted(vertex.keys & names.values.keys(), key=lambda key: (names.short(key) != vertex.name, key))
            edges = {
                kind: [source for source, own in vertex.edges() if own == kind] for kind in ("data", "chain", "phi")
            }
            nodes.append(_row("", keys=keys, level=vertex.level, name=vertex.name, lines=vertex.text, **edges))
        self.data["graphs"][stage] = nodes
        self.data["panes"][stage] = [
            _row(re.sub(r"  +; ", "  ; ", text), node=vertex and vertex.id) for text, vertex in graph.lines()
        ]


def _script_text(data: object) -> str:
    """With no < in it, nothing can end the element early."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def page_of(subject: Subject, function: str = "") -> tuple[str, CompileError | None]:
    """The page, of one function or else of all, and the first error among them."""
    if function or not subject.functions:
        shown = [subject.choose(function)]
    else:
        shown = sorted(subject.functions, key=lambda name: not subject.functions[name].is_entry)
    made = [_Function(subject, name) for name in shown]
    options = [f"<option>{escape(symbol_name(name))}</option>" for name in shown]
    options += [
        f"<option disabled>{escape(symbol_name(name))} (not in this page)</option>"
        for name in subject.functions
        if name not in shown
    ]
    parts = {
        path.name: path.read_text(encoding="utf-8") for path in files("dagisel.views.web").iterdir() if path.is_file()
    }
    page = Template(parts["frame.html"]).substitute(
        title=escape(printable(subject.source.name)),
        functions="".join(options),
        data="\n".join(f'<script type="application/json">{_script_text(each.data)}</script>' for each in made),
        style=parts["style.css"],
        script=parts["drawings.js"] + parts["script.js"],
    )
    return page, next((each.failure for each in made if each.failure), None)
