"""The text for -stop-after and -print-after-all: a function in whichever form it has after a pass."""

from collections.abc import Callable
from typing import Final

from dagisel.pipeline import PASSES, Compilation, Job, Observer
from dagisel.views.graph import STAGES, Graph
from dagisel.views.ir_text import ir_lines
from dagisel.views.machine_text import machine_lines
from dagisel.views.names import Names, symbol_name
from dagisel.views.nodes import dag_vertices
from dagisel.views.subject import Subject

_ORDER: Final = [step.name for step in PASSES]
STOPS: Final = (*_ORDER, *STAGES)


def dump(name: str, job: Job, names: Names) -> str:
    position = _ORDER.index(name)
    if position < _ORDER.index("build"):
        lines = list(ir_lines(job.function, names, with_levels=position >= _ORDER.index("analyze")))
    elif position < _ORDER.index("select"):
        vertices = dag_vertices(job.context.dag, names)
        lines = [line for line, _ in Graph("legalized", job.subtarget.chip.name, names, vertices, vertices).lines()]
    else:
        lines = [line for line, _ in machine_lines(job.machine, names, position >= _ORDER.index("moves"))]
    return "".join(f"{line}\n" for line in [f"; *** {symbol_name(job.function.name)} after {name} ***", *lines])


def printer(compilation: Compilation, write: Callable[[str], object]) -> Observer:
    """An observer that writes the function's text after every pass."""
    subject = Subject(compilation.source, compilation.options)

    def observe(name: str, job: Job) -> None:
        write(dump(name, job, subject.names(job.function.name)))

    return observe


def stopped_after(compilation: Compilation, stop: str, observe: Observer | None = None) -> str:
    """Every function after a pass or at a stage of the DAG. A pass that is turned off leaves it as the last did."""
    subject = Subject(compilation.source, compilation.options)
    if stop in STAGES:
        if observe is not None:
            compilation.run(("build", "combine", "legalize", "select", "select")[STAGES.index(stop)], observe)
        return "\n".join(subject.graph(function, stop).to_text() for function in subject.functions)
    jobs: dict[str, Job] = {}

    def keep(name: str, job: Job) -> None:
        jobs[job.function.name] = job
        if observe is not None:
            observe(name, job)

    compilation.run(stop, keep)
    return "\n".join(dump(stop, job, subject.names(function)) for function, job in jobs.items())
