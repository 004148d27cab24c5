"""A module under inspection. Each view compiles it afresh, so no view can disturb another, or the real code."""

from copy import copy

from dagisel.dag.text import printable
from dagisel.errors import DagiselError
from dagisel.ir.source import Source
from dagisel.mir.forms import DAG
from dagisel.options import Options
from dagisel.pipeline import AFTER, Compilation, Job, Observer, last_to_run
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
        self.source = source
        self.options = options
        source.prepare(options)
        self.functions = {function.name: function for function in source.read().functions}
        self._names: dict[str, Names] = {}

    def with_options(self, options: Options) -> "Subject":
        other = copy(self)
        other.options = options
        return other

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

    def run(self, function: str, stop_after: str, observe: Observer) -> None:
        compilation = Compilation("", self.source.name, self.options)
        compilation.source, compilation.only = self.source, function

        def record(name: str, job: Job) -> None:
            job.selection = job.selection or Record()
            observe(name, job)

        compilation.run(stop_after, record)

    def graph(self, function: str, stage: str) -> Graph:
        if stage not in STAGES:
            raise DagiselError(f"the stage {stage} is not one of {', '.join(STAGES)}")
        names = self.names(function)
        last = last_to_run(PASS_OF_STAGE[stage], self.options)
        graphs = []

        def observe(name: str, job: Job) -> None:
            if name == last:
                is_dag = AFTER[name].form == DAG
                vertices = (
                    dag_vertices(job.context.dag, names, stage == "built") if is_dag else Selection(job, names).vertices
                )
                graphs.append(Graph(stage, job.subtarget.chip.name, names, vertices, vertices))

        self.run(function, last, observe)
        return graphs[0]
