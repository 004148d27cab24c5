"""The nodes of the DAG."""

from __future__ import annotations

from typing import Final

from dagisel.dag.payloads import FixedRegister, Payload
from dagisel.ir.model import Block, Value
from dagisel.ir.types import Type
from dagisel.isa.inst import Operand
from dagisel.mir.access import Access
from dagisel.rules.parse import Rule
from dagisel.rules.ruleset import Shape

NO_PARTS: Final[list[Operand | None]] = []


class Node:
    """An operation on earlier nodes. A pass may change it only in ways that keep its value."""

    __slots__ = (
        "args", "became", "bits", "block", "chain", "detail", "epoch", "flags", "is_pure", "level", "maybe", "op",
        "parts", "poison", "rule", "shape", "source", "type", "uses",
    )  # fmt: skip

    def __init__(self, op: str, type: Type, args: tuple[Node, ...], level: int, block: Block, source: Value) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.level = level  # UNIFORM, IN_VGPR or DIVERGENT
        self.block = block
        self.source = source  # the IR instruction that it came from
        self.flags = 0
        self.epoch = 0  # the state of MODE that it must run under, or 0 for any
        self.bits = 0  # of a constant, and 0 in any other node
        self.maybe = type.mask  # the bits that may be set, unless it is poison
        self.poison = False  # whether it may be; dag/bits.py says what that means
        self.chain: tuple[Node, ...] = ()  # the accesses that must come first
        self.detail: Payload = None
        self.shape: Shape | None = None  # what the selection rules are looked up by, if one will select it
        self.is_pure = False  # each lane's result depends on nothing but that lane's operands
        self.became: Node | None = None  # what a later pass put in its place
        self.uses = 0  # counted after legalization
        # Filled in by selection.
        self.parts = NO_PARTS  # its registers, a dword each
        self.rule: Rule | None = None

    def stand_for(self, other: Node, word: Node | None = None) -> None:
        """Becomes a name for the registers of another node, from a word of it on. Its users need no change."""
        for arg in self.args:
            arg.uses -= 1
        other.uses += 1
        self.op, self.args = ("view", (other,)) if word is None else ("word", (other, word))
        self.shape, self.detail, self.became = None, None, other if word is None else None

    def __repr__(self) -> str:
        return f"{self.bits:#x}" if self.op == "const" else f"{self.op}:{self.type}"


def access_of(node: Node) -> Access:
    assert isinstance(node.detail, Access)
    return node.detail


def register_of(node: Node) -> int:
    assert isinstance(node.detail, FixedRegister)
    return node.detail.code
