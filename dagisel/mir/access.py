"""The memory operand that an access carries, in the DAG and in machine IR."""

from __future__ import annotations

from dagisel.ir.model import Ordering


class Access:
    """A memory operand. `family` is the prefix of the instructions that can make the access."""

    __slots__ = (
        "align", "cache_bits", "family", "fields", "last_use", "nontemporal", "offset", "operation", "ordering",
        "readable", "size", "space", "target", "unchanging", "uniform", "volatile",
    )  # fmt: skip

    def __init__(self, space: int, target: str | None, size: int, align: int) -> None:
        self.space = space
        self.target = target  # the name of the object that it touches, if known
        self.size = size
        self.align = align
        self.family = ""
        self.operation = ""  # the rest of the instruction's name, if the size does not decide it
        self.offset = 0
        self.readable = 0  # if not 0, offsets below this may be read, whether or not the program reads them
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
        part.ordering, part.cache_bits, part.readable = self.ordering, self.cache_bits, self.readable
        return part

    def is_apart_from(self, other: Access) -> bool:
        """Whether they share no byte, given the same address registers."""
        return self.offset >= other.offset + other.size or other.offset >= self.offset + self.size

    @property
    def is_simple(self) -> bool:
        return not self.volatile and self.ordering is None
