"""Vertices as graphviz's dot text, and that text as a picture."""

import html
import textwrap
from collections import Counter
from itertools import pairwise
from typing import Final

from dagisel.errors import DagiselError
from dagisel.views.vertex import Vertex

PICTURE_FORMATS: Final = ("svg", "png", "pdf")
MOST_IN_BLOCK: Final = 400  # past these dot takes long, and nobody can read what it draws
MOST_IN_PICTURE: Final = 1000
_WIDEST_LINE: Final = 44
_MOST_IN_ROW: Final = 4
_LONGEST_EDGE: Final = 10  # rows; an operand from further up is named instead, as one from another block is
_MOST_CHAINS: Final = 5  # into or out of one node; more are written in the nodes at their other ends
FILLS: Final = {"divergent": "#ffd9b3", "uniform": "#d3e8fb", "uniform, in a VGPR": "#e6dcf7", "": "#f0f0f0"}
_EDGES: Final = {
    "data": 'color="#444444"',
    "chain": 'color="#1a56db", style=dashed, penwidth=1.2',
    "phi": 'color="#2e8540", style=dotted, penwidth=1.6, constraint=false',
}


def _escaped(text: str) -> str:
    """Graphviz expands backslash sequences such as \\N after it has parsed the label's XML."""
    return html.escape(text.replace("\\", "\\\\"))


def row(text: str, size: int, colour: str = "black", bold: bool = False) -> str:
    lines = textwrap.wrap(text, _WIDEST_LINE, subsequent_indent="    ", max_lines=4, break_on_hyphens=False)
    cells = [f"<b>{_escaped(line)}</b>" if bold else _escaped(line) for line in lines]
    return "".join(
        f'<tr><td align="left"><font point-size="{size}" color="{colour}">{c}</font></td></tr>' for c in cells
    )


def table(rows: list[str]) -> str:
    return f'<<table border="0" cellspacing="0" cellpadding="1">{"".join(rows)}</table>>'


def _node(vertex: Vertex, position: int, marked: bool, order: list[str]) -> str:
    rows = [row(line, 11) for line in vertex.text]
    facts = [f"#{position}" if position else "", vertex.name, vertex.type if vertex.instructions else "", vertex.level]
    rows.append(row(" · ".join(filter(None, facts)), 9, "#444444"))
    rows.append(row(vertex.memory, 9, "#1a56db"))
    rows.append(row(vertex.lanes, 9, "#7e3af2"))
    rows.append(row(", ".join(order), 9, "#1a56db"))
    rows.append(row(vertex.rule and f"rule {vertex.rule}", 9, "#1d6b2f"))
    outline = ', penwidth=3, color="#c81e1e"' if marked else ', color="#bbbbbb"' if vertex.is_free else ""
    return f'n{vertex.id} [id="n{vertex.id}", label={table(rows)}, fillcolor="{FILLS[vertex.level]}"{outline}];'


def _legend() -> str:
    fills = "".join(f'<td bgcolor="{fill}">{level or "no value"}</td>' for level, fill in FILLS.items())
    edges = (
        '<td><font color="#444444">—— data</font></td><td><font color="#1a56db">- - - chain</font></td>'
        '<td><font color="#2e8540">····· to a phi</font></td><td>no box: made elsewhere</td>'
    )
    return f'<table border="0" cellspacing="3" cellpadding="3"><tr>{fills}</tr><tr>{edges}</tr></table>'


def dot_text(title: str, shown: list[Vertex], every: list[Vertex], ordered: bool, marked: set[int]) -> str:
    """Blocks stand one under another. An operand from outside a block is named in it, not joined to it by an edge."""
    heading = f'<table border="0">{row(title, 14, bold=True)}<tr><td>{_legend()}</td></tr></table>'
    lines = [
        "digraph dag {",
        f'  graph [label=<{heading}>, labelloc=t, fontname="Helvetica", fontsize=9, nodesep=0.14, ranksep=0.26];',
        '  node [shape=box, style="rounded,filled", fontname="Helvetica", color="#666666", margin="0.07,0.03", '
        "height=0.2, width=0.2];",
        "  edge [arrowsize=0.6];",
    ]
    blocks: dict[str, list[Vertex]] = {}
    for vertex in shown:
        blocks.setdefault(vertex.block, []).append(vertex)
    firsts = {vertex.block: vertex.id for vertex in reversed(every)}
    spine: list[str] = []  # an unseen node in each row, which keeps the rows, and so the blocks, one under another
    for number, (name, vertices) in enumerate(blocks.items()):
        label = table([row(f"block {name}", 12, bold=True)])
        body = [f'label={label}; labeljust=l; color="#999999"; style=rounded;']
        written, notes = _crowded_chains(vertices, every)
        for vertex in vertices:
            position = vertex.id - firsts[name] + 1 if ordered else 0
            body.append(_node(vertex, position, vertex.id in marked, notes.get(vertex.id, [])))
        for nodes in _rows(vertices, every, ordered, written, body):
            spine.append(f"row{len(spine)}")
            body.append(f"{{ rank=same; {spine[-1]} [shape=point, style=invis, width=0]; {'; '.join(nodes)}; }}")
        lines += [f"  subgraph cluster_{number} {{", *(f"    {line}" for line in body), "  }"]
    lines += [f"  {upper} -> {lower} [style=invis, weight=100];" for upper, lower in pairwise(spine)]
    return "\n".join([*lines, "}", ""])


def _crowded_chains(block: list[Vertex], every: list[Vertex]) -> tuple[set[tuple[int, int]], dict[int, list[str]]]:
    """The chain edges that would hide the data flow, as many loads between two barriers do, and words for them."""
    edges = [(source, vertex.id) for vertex in block for source, kind in vertex.edges() if kind == "chain"]
    leaving, entering = Counter(source for source, _ in edges), Counter(user for _, user in edges)
    crowded = [(source, user) for source, user in edges if max(leaving[source], entering[user]) > _MOST_CHAINS]
    notes: dict[int, list[str]] = {}
    for source, user in crowded:
        if leaving[source] > _MOST_CHAINS:
            notes.setdefault(user, []).append(f"after {every[source].mention}")
        else:
            notes.setdefault(source, []).append(f"before {every[user].mention}")
    return set(crowded), notes


def _heights(block: list[Vertex], ordered: bool) -> dict[int, int]:
    """Each vertex's row, counted from the bottom: just above its users, or higher if that row is full."""
    heights: dict[int, int] = {}
    lowest: dict[int, int] = {}
    filled: Counter[int] = Counter()
    for vertex in reversed(block):
        # Only the block's last vertex, usually its branch, has the bottom row.
        height = len(heights) if ordered else lowest.get(vertex.id, int(bool(heights)))
        while filled[height] >= _MOST_IN_ROW:
            height += 1
        heights[vertex.id] = height
        filled[height] += 1
        for source in vertex.operands + vertex.chain:
            lowest[source] = max(lowest.get(source, 0), height + 1)
    return heights


def _rows(
    block: list[Vertex], every: list[Vertex], ordered: bool, written: set[tuple[int, int]], statements: list[str]
) -> list[list[str]]:
    """A block's nodes, a row at a time from the top. Adds its edges and its outside operands to `statements`."""
    heights = _heights(block, ordered)
    rows: dict[int, list[str]] = {}
    for vertex in block:
        rows.setdefault(heights[vertex.id], []).append(f"n{vertex.id}")
        for source, kind in vertex.edges():
            tail = f"n{source}"
            if kind == "chain" and (source, vertex.id) in written:
                continue
            if source not in heights or abs(heights[source] - heights[vertex.id]) > _LONGEST_EDGE:
                if kind == "phi":
                    continue
                # One for each user, which keeps a much-used value from tying the picture in knots.
                tail, origin = f"x{source}_{vertex.id}_{kind}", every[source]
                is_merged = "merged" in origin.memory  # its name is that of only one of its results
                words = (
                    [origin.op, "" if is_merged else origin.name]
                    if origin.instructions
                    else [origin.result, origin.name]
                )
                label = table([row(word, 9, "#555555") for word in words])
                statements.append(f'{tail} [shape=plain, style="", label={label}];')
                rows.setdefault(heights[vertex.id] + 1, []).append(tail)
            statements.append(f"{tail} -> n{vertex.id} [{_EDGES[kind]}];")
    if ordered:
        statements += [f"n{first.id} -> n{second.id} [style=invis, weight=20];" for first, second in pairwise(block)]
    return [rows[height] for height in sorted(rows, reverse=True)]


def too_large(vertices: list[Vertex]) -> str:
    """Why these cannot be drawn, if they cannot."""
    block, count = max(Counter(vertex.block for vertex in vertices).items(), key=lambda item: item[1], default=("", 0))
    advice = "draw a part with --around %value, or list it with --format text"
    if count > MOST_IN_BLOCK:
        return f"block {block} has {count} nodes, too many to draw (the most is {MOST_IN_BLOCK}): {advice}"
    if len(vertices) > MOST_IN_PICTURE:
        return f"{len(vertices)} nodes are too many to draw (the most is {MOST_IN_PICTURE}): choose a --block, {advice}"
    return ""


def render(dot: str, format: str) -> bytes:
    import graphviz  # slow to import, and dot text needs none of it

    try:
        return bytes(graphviz.pipe("dot", format, dot.encode(), quiet=True))
    except graphviz.ExecutableNotFound:
        raise DagiselError(
            f"writing {format} needs graphviz's dot program: install it with `apt install graphviz`, "
            "`brew install graphviz` or `conda install graphviz`, or write a .dot file, which needs nothing"
        ) from None
    except graphviz.CalledProcessError as error:
        raise DagiselError(f"dot failed: {error.stderr.decode(errors='replace').strip()[:300]}") from None
