"""Ways to see inside a compilation. None of them changes the code.

Each function takes IR as `dagisel.compile` does, and its further keywords are the fields of `Options`.
"""

from typing import Any

from dagisel.compilation import Compilation
from dagisel.errors import DagiselError
from dagisel.ir.source import Source
from dagisel.options import Options
from dagisel.views.account import explanation
from dagisel.views.compare import between_chips
from dagisel.views.control_flow import Cfg, cfg_of
from dagisel.views.dumps import STOPS, Dumps
from dagisel.views.graph import STAGES, Graph
from dagisel.views.html_page import page_of
from dagisel.views.live_registers import Pressure, pressure_of
from dagisel.views.subject import Subject
from dagisel.views.vertex import Vertex

__all__ = ["STAGES", "Graph", "Vertex", "cfg", "dag", "diff", "dump", "explain", "page", "pressure"]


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
    ir: str | bytes,
    mcpu: str = "",
    value: str = "",
    *,
    line: int = 0,
    asm_line: int = 0,
    function: str = "",
    **options: Any,
) -> str:
    """The account of a value, a line of the IR or a line of the assembly. A failure to compile is told too."""
    text, failure = explanation(_subject(ir, mcpu, options), function, value, line, asm_line)
    return f"{text}\n{failure}\n" if failure else text


def diff(ir: str | bytes, first: str, second: str, *, function: str = "", **options: Any) -> str:
    """Where two chips' code parts, whatever chip the IR names."""
    return between_chips(_subject(ir, first, options), (first, second), function)


def page(ir: str | bytes, mcpu: str = "", *, function: str = "", **options: Any) -> str:
    """A self-contained HTML page of a function's IR, stages and assembly; by default, of every function's."""
    return page_of(_subject(ir, mcpu, options), function)[0]


def cfg(ir: str | bytes, mcpu: str = "", *, function: str = "", **options: Any) -> Cfg:
    """A function's control-flow graph, with `.to_text()`, `.to_dot()` and `.render(format)`."""
    subject = _subject(ir, mcpu, options)
    return cfg_of(subject, subject.choose(function))


def pressure(ir: str | bytes, mcpu: str = "", *, function: str = "", **options: Any) -> Pressure:
    """A function's register pressure, with `.to_text()` and `.to_svg()`."""
    subject = _subject(ir, mcpu, options)
    return pressure_of(subject, subject.choose(function))
