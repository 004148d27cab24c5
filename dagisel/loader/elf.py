"""The parts of a 64-bit little-endian ELF file: sections, segments, symbols, relocations and notes."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dagisel.errors import DagiselError
from dagisel.target import elf


class MalformedObject(DagiselError):
    """The file is not an AMDGPU ELF file, or is damaged."""


@dataclass(frozen=True, eq=False)
class Section:
    name: str
    type: int
    flags: int
    address: int  # zero throughout a relocatable object
    size: int
    data: bytes  # empty for .bss
    link: int
    info: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & elf.SHF_EXECINSTR)


@dataclass(frozen=True)
class Segment:
    address: int
    size: int  # in memory, where zeros follow the data
    data: bytes
    writable: bool


@dataclass(frozen=True)
class Symbol:
    name: str
    value: int  # an address; in a relocatable object, an offset into its section
    size: int
    type: int
    binding: int
    section: Section | None  # None if undefined or absolute
    defined: bool


@dataclass(frozen=True)
class Relocation:
    section: Section | None  # the one that it patches; None for a dynamic relocation
    offset: int  # counted as a symbol's value is
    type: int
    symbol: Symbol
    addend: int


class Elf:
    """A parsed file. Every offset and index in it has been checked."""

    def __init__(self, data: bytes, file: str = "") -> None:
        self.data = data
        self.file = file
        if data[:4] != elf.MAGIC:
            raise self.malformed("not an ELF file")
        header = elf.HEADER.unpack(self._slice(0, elf.HEADER.size, "the ELF header"))
        _, word_size, byte_order, _, os_abi, abi_version, type, machine = header[:8]
        segments_at, sections_at, flags, _, _, segment_count, _, section_count, names_index = header[10:]
        if (word_size, byte_order) != (elf.CLASS_64, elf.LITTLE_ENDIAN):
            raise self.malformed("not a 64-bit little-endian ELF file")
        self.os_abi: int = os_abi
        self.abi_version: int = abi_version
        self.type: int = type
        self.machine: int = machine
        self.flags: int = flags
        self.segments = self._read_segments(segments_at, segment_count)
        self.sections = self._read_sections(sections_at, section_count, names_index)
        tables = {s: self._read_symbols(s) for s in self.sections if s.type in (elf.SHT_SYMTAB, elf.SHT_DYNSYM)}
        # A linked file lists its exported symbols in both tables.
        self.symbols = list(dict.fromkeys(symbol for table in tables.values() for symbol in table[1:]))
        self.relocations = [
            r for s in self.sections if s.type == elf.SHT_RELA for r in self._read_relocations(s, tables)
        ]

    def malformed(self, message: str) -> MalformedObject:
        return MalformedObject(message, self.file)

    def contents(self, symbol: Symbol, size: int) -> bytes:
        """The first `size` bytes at a symbol."""
        section = symbol.section
        if section is None or not 0 <= symbol.value - section.address <= len(section.data) - size:
            raise self.malformed(f"symbol {symbol.name} lies outside its section")
        start = symbol.value - section.address
        return section.data[start : start + size]

    def notes(self) -> Iterator[tuple[bytes, int, bytes]]:
        """The owner, type and contents of each note."""
        for section in self.sections:
            at = 0
            while section.type == elf.SHT_NOTE and at + elf.NOTE.size <= len(section.data):
                owner_size, size, type = elf.NOTE.unpack_from(section.data, at)
                owner_at = at + elf.NOTE.size
                start = owner_at + (owner_size + 3 & ~3)
                if start + size > len(section.data):
                    raise self.malformed(f"a note runs past the end of section {section.name}")
                yield section.data[owner_at : owner_at + owner_size].rstrip(b"\0"), type, section.data[start:][:size]
                at = start + (size + 3 & ~3)

    def _slice(self, offset: int, size: int, what: str) -> bytes:
        if size and offset + size > len(self.data):
            raise self.malformed(f"the file is truncated: {what} runs past its end")
        return self.data[offset : offset + size]

    def _records(self, section: Section, layout: struct.Struct) -> Iterator[tuple[Any, ...]]:
        if len(section.data) % layout.size:
            raise self.malformed(f"section {section.name} ends in the middle of an entry")
        return layout.iter_unpack(section.data)

    def _section(self, index: int) -> Section:
        if index >= len(self.sections):
            raise self.malformed(f"there is no section {index}")
        return self.sections[index]

    def _string(self, table: bytes, offset: int) -> str:
        end = table.find(b"\0", min(offset, len(table)))
        if end < 0:
            raise self.malformed("a name lies outside its string table")
        return table[offset:end].decode(errors="replace")

    def _read_segments(self, offset: int, count: int) -> list[Segment]:
        segments = []
        for header in elf.SEGMENT.iter_unpack(self._slice(offset, count * elf.SEGMENT.size, "the segment table")):
            type, flags, start, address, _, file_size, size, _ = header
            if type == elf.PT_LOAD:
                if file_size > size:
                    raise self.malformed("a segment is larger in the file than in memory")
                segments.append(
                    Segment(address, size, self._slice(start, file_size, "a segment"), bool(flags & elf.PF_W))
                )
        return segments

    def _read_sections(self, offset: int, count: int, names_index: int) -> list[Section]:
        headers = list(elf.SECTION.iter_unpack(self._slice(offset, count * elf.SECTION.size, "the section table")))
        if names_index >= count:
            raise self.malformed("the file has no table of section names")
        names = self._slice(headers[names_index][4], headers[names_index][5], "the table of section names")
        sections = []
        for name_at, type, flags, address, start, size, link, info, _, _ in headers:
            name = self._string(names, name_at)
            data = b"" if type == elf.SHT_NOBITS else self._slice(start, size, f"section {name}")
            sections.append(Section(name, type, flags, address, size, data, link, info))
        return sections

    def _read_symbols(self, table: Section) -> list[Symbol]:
        names = self._section(table.link).data
        symbols = []
        for name_at, info, _, index, value, size in self._records(table, elf.SYMBOL):
            section = self._section(index) if elf.SHN_UNDEF < index < elf.SHN_LORESERVE else None
            name = self._string(names, name_at)
            symbols.append(Symbol(name, value, size, info & 15, info >> 4, section, index != elf.SHN_UNDEF))
        return symbols

    def _read_relocations(self, table: Section, symbol_tables: dict[Section, list[Symbol]]) -> Iterator[Relocation]:
        symbols = symbol_tables.get(self._section(table.link), [])
        patched = self._section(table.info) if table.info else None
        for offset, type, index, addend in self._records(table, elf.RELOCATION):
            if index >= len(symbols):
                raise self.malformed(f"a relocation in {table.name} names a symbol that does not exist")
            yield Relocation(patched, offset, type, symbols[index], addend)
