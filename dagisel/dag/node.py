"""The nodes of the DAG, and the memory operand that an access carries."""

from __future__ import annotations

from typing import Final

from dagisel.ir.model import Block, Ordering, Value
from dagisel.ir.types import Type
from dagisel.isa.inst import Operand
from dagisel.rules.parse import Rule
from dagisel.rules.ruleset import Shape

NO_PARTS: Final[list[Operand | None]] = []


class Node:
    """An operation on earlier nodes. Its operation, type and operands never change, and equal nodes are one node."""

    __slots__ = (
        "args", "bits", "block", "chain", "detail", "flags", "level", "maybe", "op", "parts", "rule", "shape", "source",
        "type", "uses",
    )  # fmt: skip

    def __init__(self, op: str, type: Type, args: tuple[Node, ...], level: int, block: Block, source: Value) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.level = level  # UNIFORM, IN_VGPR or DIVERGENT
        self.block = block
        self.source = source  # the IR instruction that it came from
        self.flags = 0
        self.bits = 0  # of a constant, and 0 in any other node
        self.maybe = type.mask  # the bits that may be set
        self.chain: tuple[Node, ...] = ()  # the accesses that must come first
        self.detail: object = None  # an Access, a Global, a phi's sources, and so on
        self.shape: Shape | None = None
        # Filled in by selection.
        self.uses = 0
        self.parts = NO_PARTS  # its registers, a dword each
        self.rule: Rule | None = None

    def __repr__(self) -> str:
        return f"{self.bits:#x}" if self.op == "const" else f"{self.op}:{self.type}"


class Access:
    """A memory operand. `family` is the prefix of the instructions that can make the access."""

    __slots__ = (
        "align", "cache_bits", "family", "fields", "last_use", "nontemporal", "offset", "operation", "ordering",
        "signed", "size", "space", "target", "unchanging", "uniform", "volatile",
    )  # fmt: skip

    def __init__(self, space: int, target: object, size: int, align: int) -> None:
        self.space = space
        self.target = target  # the object that it touches, if known
        self.size = size
        self.align = align
        self.family = ""
        self.operation = ""  # the rest of the instruction's name, if the size does not decide it
        self.offset = 0
        self.signed = False
        self.uniform = False
        self.unchanging = False
        self.volatile = False
        self.nontemporal = False
        self.last_use = False
        self.ordering: Ordering | None = None
        self.cache_bits = 0  # a buffer intrinsic's aux operand, without the volatile bit
        self.fields: dict[str, int] = {}

    def piece(self, offset: int, size: int) -> Access:
        """Part of this access."""
        part = Access(self.space, self.target, size, min(self.align, offset & -offset) if offset else self.align)
        part.family, part.operation, part.fields = self.family, self.operation, self.fields
        part.uniform, part.unchanging, part.volatile = self.uniform, self.unchanging, self.volatile
        part.nontemporal, part.last_use = self.nontemporal, self.last_use
        part.ordering, part.cache_bits = self.ordering, self.cache_bits
        return part

    def is_apart_from(self, other: Access) -> bool:
        """Whether they share no byte, given the same address registers."""
        return self.offset >= other.offset + other.size or other.offset >= self.offset + self.size

    @property
    def is_simple(self) -> bool:
        return not self.volatile and self.ordering is None


def access_of(node: Node) -> Access:
    assert isinstance(node.detail, Access)
    return node.detail


def register_of(node: Node) -> int:
    """The register that an `input` arrives in, or that a `set_register` writes."""
    assert isinstance(node.detail, int)
    return node.detail
