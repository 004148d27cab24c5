"""What the views keep of a DAG node, or of the instructions that one became."""

from dataclasses import dataclass, field


@dataclass
class Vertex:
    id: int
    block: str
    op: str  # after selection, the first instruction's name
    type: str = ""
    text: list[str] = field(default_factory=list)  # the node with its operands, or each instruction
    name: str = ""  # of the IR value that it came from, or that instruction's line
    line: int = 0
    level: str = ""  # "uniform", "uniform, in a VGPR" or "divergent"; empty if it has no value
    memory: str = ""  # the memory operand
    lanes: str = ""  # why it runs for other lanes than the live ones of its block
    rule: str = ""
    rule_place: str = ""  # file:line
    instructions: list[str] = field(default_factory=list)
    operands: list[int] = field(default_factory=list)
    chain: list[int] = field(default_factory=list)  # the accesses that must come first
    incoming: list[int] = field(default_factory=list)  # a phi's values
    keys: set[int] = field(default_factory=set)  # the IR values that it computes, wholly or in part
    is_free: bool = False  # it only names other nodes' registers
    result: str = ""  # how other vertices' text refers to it

    @property
    def mention(self) -> str:
        """Its result, or for machine code that has none, its first instruction and where that came from."""
        return self.result or (f"{self.op} ({self.name})" if self.name else self.op)

    def edges(self) -> list[tuple[int, str]]:
        kinds = (("data", self.operands), ("chain", self.chain), ("phi", self.incoming))
        return [(source, kind) for kind, sources in kinds for source in dict.fromkeys(sources)]
