"""Ways to see inside a compilation. None of them changes the code.

Each function takes IR as `dagisel.compile` does, and its further keywords are the fields of `Options`.
"""

from typing import Any

from dagisel.errors import DagiselError
from dagisel.ir.source import Source
from dagisel.options import Options
from dagisel.pipeline import Compilation
from dagisel.views.account import explanation
from dagisel.views.compare import differences
from dagisel.views.dumps import STOPS, Dumps
from dagisel.views.graph import STAGES, Graph
from dagisel.views.html_page import page_of
from dagisel.views.subject import Subject
from dagisel.views.vertex import Vertex

__all__ = ["STAGES", "Graph", "Vertex", "dag", "diff", "dump", "explain", "page"]


def _options(mcpu: str, options: dict[str, Any]) -> Options:
    for key in ("disable", "rules", "link"):
        options[key] = tuple(map(str, options.get(key, ())))
    return Options(mcpu, **options)


def _subject(ir: str | bytes, mcpu: str, options: dict[str, Any]) -> Subject:
    return Subject(Source(ir, options.pop("name", "<input>")), _options(mcpu, options))


def dag(ir: str | bytes, mcpu: str = "", *, stage: str = "legalized", function: str = "", **options: Any) -> Graph:
    """A function's DAG at one of STAGES. Narrow it with `.block(name)` or `.around(value)`."""
    subject = _subject(ir, mcpu, options)
    return subject.graph(subject.choose(function), stage)


def dump(ir: str | bytes, mcpu: str = "", *, stop_after: str, **options: Any) -> str:
    """What -stop-after writes. From `select` on that is machine IR, which `dagisel.compile` takes too."""
    if stop_after not in STOPS:
        raise DagiselError(f"stop_after takes one of {', '.join(STOPS)}")
    return Dumps(Compilation(ir, options.pop("name", "<input>"), _options(mcpu, options))).stopped_after(stop_after)


def explain(
    ir: str | bytes, mcpu: str = "", value: str = "", *, line: int = 0, function: str = "", **options: Any
) -> str:
    """What became of a value, or of the instruction on a line. If the function fails to compile, that is told too."""
    text, failure = explanation(_subject(ir, mcpu, options), function, value, line)
    return f"{text}\n{failure}\n" if failure else text


def diff(ir: str | bytes, first: str, second: str, *, function: str = "", **options: Any) -> str:
    """Where two chips' selections part, whatever chip the IR names."""
    return differences(_subject(ir, first, options), (first, second), function)


def page(ir: str | bytes, mcpu: str = "", *, function: str = "", **options: Any) -> str:
    """A self-contained HTML page of a function's IR, stages and assembly."""
    subject = _subject(ir, mcpu, options)
    return page_of(subject, subject.choose(function))
