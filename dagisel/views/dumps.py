"""The text for -stop-after and -print-after: a function in whichever form it has after a pass."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Final

from dagisel.compilation import Compilation
from dagisel.errors import DagiselError
from dagisel.mir import forms
from dagisel.mir.model import MachineFunction
from dagisel.mir.printer import Printer, module_text
from dagisel.pipeline import AFTER, MACHINE_PASSES, Job, Observer
from dagisel.views.firings import Tracer
from dagisel.views.graph import STAGES, Graph
from dagisel.views.ir_text import ir_lines
from dagisel.views.names import symbol_name
from dagisel.views.nodes import dag_vertices
from dagisel.views.subject import PASS_OF_STAGE, Subject

STOPS: Final = (*AFTER, *STAGES)


class Dumps:
    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation

    @cached_property
    def _subject(self) -> Subject:
        return Subject(self.compilation.source, self.compilation.options)

    def _machine(self, name: str, machine: MachineFunction) -> str:
        line_of = None if self.compilation.is_machine_ir else self._subject.names(machine.symbol.name).line
        return Printer(machine, AFTER[name].form, line_of).text()

    def _function(self, name: str, job: Job) -> str:
        form = AFTER[name].form
        heading = f"; *** {symbol_name(job.name)} after {name} ***\n"
        if form >= forms.SELECTED:
            return heading + self._machine(name, job.machine)
        names = self._subject.names(job.name)
        if form < forms.DAG:
            lines = list(ir_lines(job.function, names, with_levels=form == forms.ANALYZED))
        else:
            vertices = dag_vertices(job.context.dag, names)
            lines = [line for line, _ in Graph("legalized", job.subtarget.chip.name, names, vertices, vertices).lines()]
        return heading + "".join(f"{line}\n" for line in lines)

    def printer(self, passes: Collection[str], write: Callable[[str], object]) -> Observer:
        """An observer that writes the function's text after each of these passes."""

        def observe(name: str, job: Job) -> None:
            if name in passes:
                write(self._function(name, job))

        return observe

    def tracer(self, write: Callable[[str], object]) -> Observer:
        """An observer that writes a line for each rule that fires."""
        return Tracer(lambda firing: write(firing.describe(self._subject) + "\n"))

    def stopped_after(self, stop: str, observe: Observer | None = None) -> str:
        """Every function after a pass or at a stage of the DAG. A pass that is turned off leaves it as the last did."""
        compilation = self.compilation
        if stop in MACHINE_PASSES:
            compilation.run(stop, observe)
            return module_text(compilation.program, stop, [self._machine(stop, each) for each in compilation.machines])
        if compilation.is_machine_ir:
            raise DagiselError(f"machine IR can stop after one of {', '.join(MACHINE_PASSES)}", compilation.source.name)
        if stop in STAGES:
            if observe is not None:
                compilation.run(PASS_OF_STAGE[stop], observe)
            return "\n".join(self._subject.graph(function, stop).to_text() for function in self._subject.functions)
        jobs: dict[str, Job] = {}

        def keep(name: str, job: Job) -> None:
            jobs[job.name] = job
            if observe is not None:
                observe(name, job)

        compilation.run(stop, keep)
        return "\n".join(self._function(stop, job) for job in jobs.values())
