"""A function's control-flow graph as the DAG is built on it: its loops, its divergent branches and where lanes wait."""

from dataclasses import dataclass

from dagisel.analysis.divergence import near_and_far
from dagisel.analysis.waiting import is_direct
from dagisel.errors import DagiselError
from dagisel.ir.model import Block
from dagisel.pipeline import Job
from dagisel.views import picture
from dagisel.views.names import Names, key_of, symbol_name
from dagisel.views.subject import Subject


@dataclass
class Box:
    name: str
    key: int  # of its last instruction
    depth: int  # of loops
    loop_last: int  # of a loop's header: the latch; otherwise -1
    diverges: bool
    notes: list[str]
    edges: list[tuple[int, bool]]  # each target, and whether the lanes for it are parked


class Cfg:
    def __init__(self, job: Job, names: Names) -> None:
        self.title = f"{symbol_name(job.name)}, control flow, {job.subtarget.chip.name}"
        self.boxes = [_box(block, job.function.blocks, names) for block in job.function.blocks]

    def to_text(self) -> str:
        lines = [f"; {self.title}"]
        for box in self.boxes:
            targets = [self.boxes[to].name + (" (parks lanes)" if parks else "") for to, parks in box.edges]
            lines.append("  " * box.depth + box.name + (f" -> {', '.join(targets)}" if targets else ""))
            lines += [f"{'  ' * box.depth}  ; {note}" for note in box.notes]
        return "".join(f"{line}\n" for line in lines)

    def to_dot(self) -> str:
        legend = "orange: a divergent branch; dashed: lanes are parked until the wave gets there; green: a back edge"
        heading = picture.table([picture.row(self.title, 14, bold=True), picture.row(legend, 9)])
        lines = ["digraph cfg {", f'graph [label={heading}, labelloc=t, fontname="Helvetica", ranksep=0.3];']
        lines.append('node [shape=box, style="rounded,filled", fontname="Helvetica", color="#666666"];')
        ends: list[int] = []
        for at, box in enumerate(self.boxes):
            if box.loop_last >= 0:
                ends.append(box.loop_last)
                label = picture.table([picture.row(f"loop {box.name}", 10, "#2e8540")])
                lines.append(f'subgraph cluster_{at} {{ label={label}; labeljust=l; color="#2e8540"; style=rounded;')
            rows = [picture.row(box.name, 12, bold=True), *(picture.row(note, 9, "#444444") for note in box.notes)]
            lines.append(
                f'b{at} [label={picture.table(rows)}, fillcolor="{picture.FILLS["divergent" * box.diverges]}"];'
            )
            while ends and ends[-1] == at:
                ends.pop()
                lines.append("}")
        for at, box in enumerate(self.boxes):
            for to, parks in box.edges:
                style = 'color="#2e8540", constraint=false' if to <= at else 'color="#c2570c", style=dashed' * parks
                lines.append(f"b{at} -> b{to} [{style}];")
        return "\n".join([*lines, "}", ""])

    def render(self, format: str) -> bytes:
        if format not in picture.PICTURE_FORMATS:
            return (self.to_dot() if format == "dot" else self.to_text()).encode()
        if len(self.boxes) > picture.MOST_IN_PICTURE:
            raise DagiselError(f"{len(self.boxes)} blocks are too many to draw: use --format text, or the page")
        return picture.render(self.to_dot(), format)

    def __str__(self) -> str:
        return self.to_text()


def _box(block: Block, blocks: list[Block], names: Names) -> Box:
    end, loop = block.insts[-1], block.loop
    is_header = loop is not None and loop.header is block
    notes = ["a loop's header"] * is_header + ["lanes that wait here are turned on"] * block.is_masked
    waiting = [names.block(blocks[index]) for index in block.still_waiting]
    notes += [f"other lanes wait at {', '.join(waiting)}"] if waiting else []
    if len(block.succs) > 1:
        condition = names.name(key_of(end.args[0]))
        notes.append(
            f"{'divergent' if block.diverges else 'uniform'} branch" + (f" on {condition}" if condition else "")
        )
    far = near_and_far(block)[1] if block.diverges else None
    edges = [(to.index, to is far or not is_direct(block.still_waiting, block.index, to.index)) for to in block.succs]
    last = loop.last if loop is not None and is_header else -1
    return Box(names.block(block), key_of(end), loop.depth if loop else 0, last, block.diverges, notes, edges)


def cfg_of(subject: Subject, function: str) -> Cfg:
    found = []

    def observe(name: str, job: Job) -> None:
        if name == "build":
            found.append(Cfg(job, subject.names(function)))

    subject.run(function, "build", observe)
    return found[0]
