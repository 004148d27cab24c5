"""The rules of a compilation, as they fire."""

from collections.abc import Callable
from typing import NamedTuple

from dagisel.dag.declined import cite
from dagisel.dag.text import printable
from dagisel.ir.model import Value
from dagisel.pipeline import Job
from dagisel.rules.parse import Rule
from dagisel.views.names import key_of, symbol_name
from dagisel.views.subject import Subject


class Firing(NamedTuple):
    function: str
    step: str  # the pass
    rule: Rule
    key: int  # of the IR value

    def describe(self, subject: Subject) -> str:
        value = subject.names(self.function).phrase(self.key)
        return printable(f"{symbol_name(self.function)}: {self.step}: {cite(self.rule)} on {value}")


class Tracer:
    """An observer, which reports each pass's rules when it ends. Selection goes from the last node to the first."""

    def __init__(self, report: Callable[[Firing], object]) -> None:
        self.report = report

    def __call__(self, name: str, job: Job) -> None:
        if name == "analyze":
            job.rewrites = []
        fired: list[tuple[Value, Rule]] = job.rewrites or []
        if name == "select":
            nodes = [node for nodes in job.context.dag.nodes for node in nodes]
            fired += [(node.source, node.rule) for node in reversed(nodes) if node.rule is not None]
        for value, rule in fired:
            self.report(Firing(job.name, name, rule, key_of(value)))
        fired.clear()
