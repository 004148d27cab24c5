"""A function's DAG at one stage, or a part of it, in every form that it can take."""

from __future__ import annotations

import html
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Final

from dagisel.dag.text import printable
from dagisel.errors import DagiselError
from dagisel.views import picture
from dagisel.views.names import NO_KEY, Names, bare, symbol_name
from dagisel.views.vertex import Vertex

if TYPE_CHECKING:
    import networkx

STAGES: Final = ("built", "combined", "legalized", "selected", "scheduled")
FORMATS: Final = ("dot", "text", *picture.PICTURE_FORMATS)
_MOST_AROUND: Final = 60


def some_of(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


@dataclass(repr=False)
class Graph:
    stage: str
    chip: str
    names: Names
    every: list[Vertex]  # the whole function's, by id
    vertices: list[Vertex]  # those in view
    marked: set[int] = field(default_factory=set)

    @property
    def title(self) -> str:
        return f"{symbol_name(self.names.function.name)}, {self.stage}, {self.chip}"

    def block(self, name: str) -> Graph:
        blocks = list(dict.fromkeys(vertex.block for vertex in self.every))
        found = [block for block in blocks if printable(bare(block)) == printable(bare(name))]
        if not found:
            raise DagiselError(f"no block {printable(name)} has nodes in {self.title}; these do: {some_of(blocks)}")
        return replace(self, vertices=[vertex for vertex in self.vertices if vertex.block == found[0]])

    def around(self, value: str, depth: int = 2) -> Graph:
        """A value's nodes, what they use and what uses them, `depth` edges each way. Of many, the nearest are kept."""
        key = self.names.find(value)
        if key == NO_KEY:
            raise DagiselError(f"{symbol_name(self.names.function.name)} has no value {printable(value)}")
        marked = [vertex.id for vertex in self.vertices if key in vertex.keys]
        if not marked:
            raise DagiselError(
                f"{self.names.name(key)} has no node in this view of {self.title}; `dagisel explain` says why"
            )
        sources = {vertex.id: [source for source, _ in vertex.edges()] for vertex in self.every}
        users: dict[int, list[int]] = {vertex.id: [] for vertex in self.every}
        for user, used in sources.items():
            for source in used:
                users[source].append(user)
        kept = dict.fromkeys(marked)
        up = down = marked
        for _ in range(min(depth, len(self.every))):
            up = list(dict.fromkeys(near for at in up for near in sources[at] if near not in kept))
            down = list(dict.fromkeys(near for at in down for near in users[at] if near not in kept))
            kept.update(dict.fromkeys(up + down))
        nearest = set(list(kept)[: min(max(len(marked), _MOST_AROUND // 2 * max(depth, 2)), picture.MOST_IN_BLOCK)])
        return replace(self, vertices=[vertex for vertex in self.vertices if vertex.id in nearest], marked=set(marked))

    def lines(self) -> Iterator[tuple[str, Vertex | None]]:
        """The listing: blocks in layout order, and in each the operands before their users."""
        block = None
        for vertex in self.vertices:
            if vertex.block != block:
                block = vertex.block
                yield f"{block}:", None
            earlier = [self.every[at].mention for at in dict.fromkeys(vertex.chain)]
            notes = [
                vertex.name,
                vertex.level,
                vertex.memory,
                vertex.lanes,
                f"after {', '.join(earlier)}" if earlier else "",
            ]
            note = " | ".join(filter(None, [*notes, vertex.rule and f"rule {vertex.rule}"]))
            for text in vertex.text:
                yield (f"  {text:<44}  ; {note}" if note else f"  {text}"), vertex
                note = ""

    def to_text(self) -> str:
        return "".join(f"{line}\n" for line in [f"; {self.title}", *(line for line, _ in self.lines())])

    def to_dot(self) -> str:
        return picture.dot_text(self.title, self.vertices, self.every, self.stage == "scheduled", self.marked)

    def render(self, format: str) -> bytes:
        """In one of FORMATS. Pictures need graphviz's dot program."""
        if format not in FORMATS:
            raise DagiselError(f"the format {format} is not one of {', '.join(FORMATS)}")
        if format in picture.PICTURE_FORMATS:
            if reason := picture.too_large(self.vertices):
                raise DagiselError(reason)
            return picture.render(self.to_dot(), format)
        return (self.to_dot() if format == "dot" else self.to_text()).encode()

    def to_networkx(self) -> networkx.MultiDiGraph[int]:
        """Edges run from operand to user, with the `kind` "data", "chain" or "phi". Only "phi" edges close cycles."""
        import networkx

        graph: networkx.MultiDiGraph[int] = networkx.MultiDiGraph(name=self.title, stage=self.stage, chip=self.chip)
        plain = ("op", "type", "name", "line", "block", "level", "memory", "lanes", "rule", "rule_place")
        for vertex in self.vertices:
            attributes = {name: getattr(vertex, name) for name in plain}
            graph.add_node(vertex.id, text="\n".join(vertex.text), divergent=vertex.level == "divergent", **attributes)
        for vertex in self.vertices:
            for source, kind in vertex.edges():
                if source in graph:
                    graph.add_edge(source, vertex.id, kind=kind)
        return graph

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<DAG of {self.title}: {len(self.vertices)} nodes>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """A notebook gets the picture, or the listing and the reason that there is no picture."""
        try:
            return {"image/svg+xml": self.render("svg").decode(), "text/plain": repr(self)}
        except DagiselError as error:
            text = f"; {error.message}\n{self.to_text()}"
            return {"text/html": f"<pre>{html.escape(text)}</pre>", "text/plain": text}
