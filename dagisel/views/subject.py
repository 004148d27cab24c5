"""A module under inspection. Each view compiles it afresh, so no view can disturb another, or the real code."""

from functools import cached_property

from dagisel.compilation import Compilation
from dagisel.dag.text import printable
from dagisel.emit.assembly import print_assembly
from dagisel.emit.program import Program
from dagisel.errors import CompileError, DagiselError
from dagisel.ir.source import Source
from dagisel.mir.forms import DAG
from dagisel.options import Options
from dagisel.pipeline import AFTER, Job, Observer, last_to_run
from dagisel.select.selector import Record
from dagisel.views.graph import STAGES, Graph, some_of
from dagisel.views.names import NO_KEY, Names, bare, symbol_name
from dagisel.views.nodes import dag_vertices
from dagisel.views.selection import Selection

PASS_OF_STAGE = dict(
    zip(STAGES, ("build", "combine", "legalize", "select", "schedule"), strict=True)
)  # that it follows


class Subject:
    def __init__(self, source: Source, options: Options) -> None:
        self._written = source
        self.source = source = source.copy()  # since preparing it replaces its text
        self.options = options
        source.prepare(options)
        self.module = source.read()
        self.functions = {function.name: function for function in self.module.functions}
        self._names: dict[str, Names] = {}

    def with_options(self, options: Options) -> "Subject":
        return Subject(self._written, options)

    def names(self, function: str) -> Names:
        if function not in self._names:
            self._names[function] = Names(self.source, self.functions[function])
        return self._names[function]

    def error(self, message: str) -> DagiselError:
        return DagiselError(message, self.source.name)

    def choose(self, function: str = "", value: str = "", line: int = 0) -> str:
        """The function that is named; or else the only one, or the only kernel, that has this value or line."""
        listed = some_of([symbol_name(name) for name in self.functions])
        if not self.functions:
            raise self.error("the module defines no function")
        found = list(self.functions)
        if function:
            found = [name for name in found if name == function] or [name for name in found if name == bare(function)]
            if not found:
                raise self.error(f"there is no function {printable(function)}; the module defines {listed}")
        where = symbol_name(found[0]) if len(found) == 1 else "the module"
        if value and not (found := [name for name in found if self.names(name).find(value) != NO_KEY]):
            raise self.error(f"{where} has no value {printable(value)}")
        if line and not (found := [name for name in found if self.names(name).on_line(line)]):
            raise self.error(f"{where} has no instruction that starts on line {line}")
        kernels = [name for name in found if self.functions[name].is_entry]
        if len(found) > 1 and len(kernels) != 1:
            raise self.error(f"choose one with --function: {some_of([symbol_name(name) for name in found])}")
        return (kernels or found)[0]

    @cached_property
    def program(self) -> Program | None:
        """The whole module, if it compiles."""
        try:
            return self.run(None, "").program
        except CompileError:
            return None

    @cached_property
    def assembly(self) -> list[str]:
        """The lines that `dagisel compile` prints, or its error."""
        return print_assembly(self.program or self.run(None, "").program).split("\n")

    def run(self, function: str | None, stop_after: str, observe: Observer | None = None) -> Compilation:
        compilation = Compilation("", self.source.name, self.options)
        # The code of a local function depends on its callers'.
        needs_others = function and self.functions[function].symbol.is_local and not stop_after and self.program
        compilation.source, compilation.only = self.source, None if needs_others else function

        def record(name: str, job: Job) -> None:
            if observe is not None and function in (None, job.name):
                job.selection = job.selection or Record()
                if name == "select":
                    job.machine.causes = {}
                observe(name, job)

        compilation.run(stop_after, observe and record)
        return compilation

    def graph(self, function: str, stage: str) -> Graph:
        if stage not in STAGES:
            raise DagiselError(f"the stage {stage} is not one of {', '.join(STAGES)}")
        graphs: dict[str, Graph] = {}
        self.run(function, PASS_OF_STAGE[stage], self.grapher(graphs, (stage,)))
        return graphs[stage]

    def grapher(self, graphs: dict[str, Graph], stages: tuple[str, ...] = STAGES) -> Observer:
        """An observer that adds each stage's graph. A stage whose pass is off shows what the last one left."""

        def observe(name: str, job: Job) -> None:
            for stage in stages:
                if name == last_to_run(PASS_OF_STAGE[stage], job.subtarget.options):
                    names = self.names(job.name)
                    if AFTER[name].form == DAG:
                        vertices = dag_vertices(job.context.dag, names, stage == "built")
                    else:
                        vertices = Selection(job, names).vertices
                    graphs[stage] = Graph(stage, job.subtarget.chip.name, names, vertices, vertices)

        return observe
