"""The pieces of a 64-bit little-endian ELF file, and how they are packed."""

import struct
from typing import Final

from dagisel.emit.program import Symbol
from dagisel.target import elf

_ENTRY_SIZES: Final = {
    elf.SHT_SYMTAB: elf.SYMBOL.size, elf.SHT_DYNSYM: elf.SYMBOL.size, elf.SHT_RELA: elf.RELOCATION.size,
    elf.SHT_DYNAMIC: elf.DYNAMIC.size, elf.SHT_HASH: 4, elf.SHT_REL: elf.REL_BYTES,
}  # fmt: skip
_BINDINGS: Final = {"local": elf.STB_LOCAL, "global": elf.STB_GLOBAL, "weak": elf.STB_WEAK}
_VISIBILITIES: Final = {"default": 0, "hidden": 2, "protected": 3}


class Section:
    __slots__ = ("address", "align", "data", "flags", "index", "info", "link", "name", "offset", "type", "zeros")

    def __init__(self, name: str, type: int, flags: int, align: int, size: int = 0) -> None:
        self.name = name
        self.type = type
        self.flags = flags
        self.align = align
        self.data = bytearray(size)
        self.zeros = 0  # the size of a section that takes no room in the file
        self.link: Section | None = None
        self.info = 0
        self.index = 0
        self.offset = 0
        self.address = 0

    @property
    def size(self) -> int:
        return len(self.data) + self.zeros

    def append(self, data: bytes, size: int, align: int) -> int:
        """Adds the data, padded with zeros to `size`, and returns its offset."""
        self.align = max(self.align, align)
        start = self.size + -self.size % align
        if self.type == elf.SHT_NOBITS:
            self.zeros = start + size
        else:
            self.data += bytes(start - len(self.data)) + data.ljust(size, b"\0")
        return start

    def add_string(self, text: str) -> int:
        start = len(self.data)
        self.data += text.encode("utf-8", "surrogateescape") + b"\0"
        return start

    def header(self, name_offset: int) -> bytes:
        link = 0 if self.link is None else self.link.index
        return elf.SECTION.pack(
            name_offset, self.type, self.flags, self.address, self.offset, self.size, link, self.info, self.align,
            _ENTRY_SIZES.get(self.type, 0),
        )  # fmt: skip


class Definition:
    """An entry of a symbol table. `section` is None for an undefined symbol."""

    __slots__ = ("offset", "section", "size", "symbol", "type")

    def __init__(self, symbol: Symbol, type: int, section: Section | None, offset: int, size: int) -> None:
        self.symbol = symbol
        self.type = type
        self.section = section
        self.offset = offset
        self.size = size

    @property
    def address(self) -> int:
        return self.offset if self.section is None else self.section.address + self.offset


class SymbolTable:
    """A table and its strings. Their sizes are known at once; `fill` waits until sections have their places."""

    def __init__(self, definitions: list[Definition], dynamic: bool) -> None:
        local = [each for each in definitions if each.symbol.binding == "local"]
        self.definitions = local + [each for each in definitions if each.symbol.binding != "local"]
        flags = elf.SHF_ALLOC if dynamic else 0
        self.strings = Section(".dynstr" if dynamic else ".strtab", elf.SHT_STRTAB, flags, 1, 1)
        name, type = (".dynsym", elf.SHT_DYNSYM) if dynamic else (".symtab", elf.SHT_SYMTAB)
        self.section = Section(name, type, flags, 8, elf.SYMBOL.size * (len(definitions) + 1))
        self.section.link = self.strings
        self.section.info = len(local) + 1
        self._names = [self.strings.add_string(each.symbol.name) for each in self.definitions]

    def fill(self) -> None:
        for index, each in enumerate(self.definitions):
            elf.SYMBOL.pack_into(
                self.section.data, elf.SYMBOL.size * (index + 1), self._names[index],
                _BINDINGS[each.symbol.binding] << 4 | each.type, _VISIBILITIES[each.symbol.visibility],
                0 if each.section is None else each.section.index, each.address % (1 << 64), each.size,
            )  # fmt: skip

    def hash_table(self) -> Section:
        """The System V hash table, by which a loader finds a symbol and counts them all."""
        count = len(self.definitions) + 1
        buckets, chains = [0] * count, [0] * count
        for index, each in enumerate(self.definitions, 1):
            bucket = _elf_hash(each.symbol.name) % count
            chains[index], buckets[bucket] = buckets[bucket], index
        section = Section(".hash", elf.SHT_HASH, elf.SHF_ALLOC, 4)
        section.data += struct.pack(f"<{2 + 2 * count}I", count, count, *buckets, *chains)
        section.link = self.section
        return section


def _elf_hash(name: str) -> int:
    value = 0
    for byte in name.encode("utf-8", "surrogateescape"):
        value = (value << 4) + byte
        value = (value ^ value >> 24 & 0xF0) & 0x0FFFFFFF
    return value
