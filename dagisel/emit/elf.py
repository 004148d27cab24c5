"""A program as a relocatable object, or as a code object that needs no linker."""

import struct
from typing import Final

from dagisel.emit import hsa
from dagisel.emit.code import ENTRY_ALIGN, Text
from dagisel.emit.program import Program, Symbol
from dagisel.emit.sections import (
    DYNAMIC,
    EM_AMDGPU,
    HEADER,
    RELOCATION,
    SECTION,
    SEGMENT,
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHF_INFO_LINK,
    SHF_WRITE,
    SHT_DYNAMIC,
    SHT_NOBITS,
    SHT_NOTE,
    SHT_PROGBITS,
    SHT_RELA,
    SHT_STRTAB,
    STT_FUNC,
    STT_NOTYPE,
    STT_OBJECT,
    SYMBOL,
    Definition,
    Section,
    SymbolTable,
)
from dagisel.errors import DagiselError
from dagisel.host import NO_FORK

_ET_REL: Final = 1
_ET_DYN: Final = 3
_OS_ABIS: Final = {"amdhsa": 64, "amdpal": 65, "mesa3d": 66}
_GENERIC_VERSION_1: Final = 1 << 24
_NT_AMDGPU_METADATA: Final = 32
_PAGE: Final = 4096

_R_ABS64: Final = 3
_R_REL64: Final = 5
_R_GOTPCREL32_LO: Final = 8  # each high half has the next number
_R_REL32_LO: Final = 10
_R_RELATIVE64: Final = 13

_PT_LOAD: Final = 1
_PT_DYNAMIC: Final = 2
_PT_NOTE: Final = 4
_PT_PHDR: Final = 6
_READ: Final = 4
_READ_EXECUTE: Final = 5
_READ_WRITE: Final = 6
_SEGMENT_COUNT: Final = 6

_DT_HASH: Final = 4
_DT_STRTAB: Final = 5
_DT_SYMTAB: Final = 6
_DT_RELA: Final = 7
_DT_RELASZ: Final = 8
_DT_RELAENT: Final = 9
_DT_STRSZ: Final = 10
_DT_SYMENT: Final = 11


class _Contents:
    """What both kinds of file hold: code, data, symbols, and the places that wait for an address."""

    def __init__(self, program: Program) -> None:
        layout = Text(program)
        self.references = layout.references
        self.text = Section(".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, ENTRY_ALIGN)
        self.text.data = layout.code
        self.rodata = Section(".rodata", SHT_PROGBITS, SHF_ALLOC, 1)
        self.data = Section(".data", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE, 1)
        self.bss = Section(".bss", SHT_NOBITS, SHF_ALLOC | SHF_WRITE, 1)
        self.note = Section(".note", SHT_NOTE, SHF_ALLOC, 4)
        self.symbols: dict[str, Definition] = {}
        self.entries: list[tuple[int, str]] = []  # each descriptor's offset in .rodata, and its kernel
        self.pointers: list[tuple[int, str, int]] = []  # in .data
        self._add_functions(program, layout)
        sections = {section.name: section for section in (self.rodata, self.data, self.bss)}
        for variable in program.variables:
            section = sections[variable.section]
            start = section.append(variable.data, variable.size, variable.align)
            self._define(variable.symbol, STT_OBJECT, section, start, variable.size)
            self.pointers += [(start + offset, name, addend) for offset, name, addend in variable.pointers]
        for symbol in program.undefined:
            self._define(symbol, STT_NOTYPE, None, 0, 0)
        self._add_aliases(program)
        if hsa.is_hsa(program):
            self._add_metadata(program)

    def _define(self, symbol: Symbol, type: int, section: Section | None, offset: int, size: int) -> None:
        if symbol.name in self.symbols:
            raise DagiselError(f"symbol {symbol.name} is defined twice")
        self.symbols[symbol.name] = Definition(symbol, type, section, offset, size)

    def _add_functions(self, program: Program, layout: Text) -> None:
        for function, (start, size) in zip(program.functions, layout.extents, strict=True):
            symbol = function.symbol
            if function.kernel is not None and hsa.is_hsa(program):
                descriptor = hsa.pack_descriptor(function.kernel, program.chip, function.wave_size, size)
                at = self.rodata.append(descriptor, hsa.DESCRIPTOR_BYTES, hsa.DESCRIPTOR_BYTES)
                self.entries.append((at, symbol.name))
                name = Symbol(symbol.name + ".kd", symbol.binding, symbol.visibility)
                self._define(name, STT_OBJECT, self.rodata, at, hsa.DESCRIPTOR_BYTES)
                if symbol.visibility == "default":  # a linker must be able to fix the descriptor's distance to it
                    symbol = Symbol(symbol.name, symbol.binding, "protected")
            self._define(symbol, STT_FUNC, self.text, start, size)

    def _add_aliases(self, program: Program) -> None:
        aliased = {symbol.name: target for symbol, target in program.aliases}
        for symbol, target in program.aliases:
            while target not in self.symbols and target in aliased:
                target = aliased[target]
            same = self.find(target)
            self._define(symbol, same.type, same.section, same.offset, same.size)

    def _add_metadata(self, program: Program) -> None:
        with NO_FORK:
            import msgpack

        packed: bytes = msgpack.packb(hsa.metadata(program), unicode_errors="surrogateescape")
        self.note.data += struct.pack("<III8s", 7, len(packed), _NT_AMDGPU_METADATA, b"AMDGPU")
        self.note.data += packed + bytes(-len(packed) % 4)

    def find(self, name: str) -> Definition:
        if name not in self.symbols:
            self._define(Symbol(name), STT_NOTYPE, None, 0, 0)
        return self.symbols[name]

    def referenced(self) -> list[Definition]:
        names = [str(reference.address.target) for reference in self.references]
        return [self.find(name) for name in dict.fromkeys(names + [name for _, name, _ in self.pointers])]

    def in_use(self, sections: list[Section]) -> list[Section]:
        named = {definition.section for definition in self.symbols.values()}
        return [section for section in sections if section.size or section in named]


def write_object(program: Program) -> bytes:
    contents = _Contents(program)
    contents.referenced()  # gives every undefined symbol its entry
    table = SymbolTable(list(contents.symbols.values()), dynamic=False)
    numbers = {definition.symbol.name: number for number, definition in enumerate(table.definitions, 1)}
    in_text = []
    for reference in contents.references:
        address = reference.address
        type = (_R_GOTPCREL32_LO if address.got else _R_REL32_LO) + int(address.high)
        in_text.append((reference.offset, type, str(address.target), reference.addend))
    in_rodata = [(at + hsa.ENTRY_FIELD, _R_REL64, name, hsa.ENTRY_FIELD) for at, name in contents.entries]
    in_data = [(at, _R_ABS64, name, addend) for at, name, addend in contents.pointers]
    sections = contents.in_use([contents.text, contents.rodata, contents.data, contents.bss, contents.note])
    for patched, entries in ((contents.text, in_text), (contents.rodata, in_rodata), (contents.data, in_data)):
        if entries:
            # LLVM leaves the addends in the code outside HSA, but ld.lld cannot link that.
            section = Section(".rela" + patched.name, SHT_RELA, SHF_INFO_LINK, 8)
            section.link, section.info = table.section, sections.index(patched) + 1
            for offset, type, name, addend in entries:
                section.data += RELOCATION.pack(offset, type, numbers[name], addend)
            sections.append(section)
    sections += [table.section, table.strings]
    _place(sections, HEADER.size, 0)
    table.fill()
    return _pack_file(program, _ET_REL, sections, b"")


def write_code_object(program: Program) -> bytes:
    """Three segments: read-only data with the descriptors, code, and writable data."""
    contents = _Contents(program)
    undefined = [each.symbol.name for each in contents.referenced() if each.section is None]
    if undefined:
        names = ", ".join(undefined)
        raise DagiselError(f"a code object cannot refer to undefined symbols: {names}; write an object and link it")
    defined = [each for each in contents.symbols.values() if each.section is not None]
    exported = [each for each in defined if each.symbol.binding != "local" and each.symbol.visibility != "hidden"]
    table, dynamic_table = SymbolTable(defined, dynamic=False), SymbolTable(exported, dynamic=True)
    hashes = dynamic_table.hash_table()
    # The global offset table is the end of .data: pointers like any others.
    slots: dict[str, int] = {}
    for reference in contents.references:
        name = str(reference.address.target)
        if reference.address.got and name not in slots:
            slots[name] = contents.data.append(b"", 8, 8)
            contents.pointers.append((slots[name], name, 0))
    relocations = Section(".rela.dyn", SHT_RELA, SHF_ALLOC, 8, RELOCATION.size * len(contents.pointers))
    dynamic = Section(".dynamic", SHT_DYNAMIC, SHF_ALLOC | SHF_WRITE, 8, DYNAMIC.size * 9)
    relocations.link, dynamic.link = dynamic_table.section, dynamic_table.strings
    read_only = contents.in_use(
        [contents.note, dynamic_table.section, hashes, dynamic_table.strings, relocations, contents.rodata]
    )
    writable = contents.in_use([dynamic, contents.data, contents.bss])
    sections = [*read_only, contents.text, *writable, table.section, table.strings]
    page = max(_PAGE, *[section.align for section in sections])
    _place(sections, HEADER.size + SEGMENT.size * _SEGMENT_COUNT, page)

    table.fill()
    dynamic_table.fill()
    _link(contents, slots, relocations)
    _fill_dynamic(dynamic, dynamic_table, hashes, relocations)
    table_size, end = SEGMENT.size * _SEGMENT_COUNT, read_only[-1].offset + read_only[-1].size
    segments = [
        SEGMENT.pack(_PT_PHDR, _READ, HEADER.size, HEADER.size, HEADER.size, table_size, table_size, 8),
        SEGMENT.pack(_PT_LOAD, _READ, 0, 0, 0, end, end, page),
        _segment(_PT_LOAD, _READ_EXECUTE, contents.text, contents.text, page),
        _segment(_PT_LOAD, _READ_WRITE, dynamic, writable[-1], page),
        _segment(_PT_DYNAMIC, _READ_WRITE, dynamic, dynamic, 8),
        _segment(_PT_NOTE, _READ, contents.note, contents.note, 4) if contents.note.size else bytes(SEGMENT.size),
    ]
    return _pack_file(program, _ET_DYN, sections, b"".join(segments))


def _link(contents: _Contents, slots: dict[str, int], relocations: Section) -> None:
    """Fills in every distance. Only pointers are left for the loader, which adds its base address to them."""
    for reference in contents.references:
        name = str(reference.address.target)
        target = contents.data.address + slots[name] if reference.address.got else contents.symbols[name].address
        reference.fill(contents.text.data, target - contents.text.address)
    for at, name in contents.entries:
        distance = contents.symbols[name].address - contents.rodata.address - at
        struct.pack_into("<q", contents.rodata.data, at + hsa.ENTRY_FIELD, distance)
    for index, (at, name, addend) in enumerate(contents.pointers):
        place, value = contents.data.address + at, contents.symbols[name].address + addend
        RELOCATION.pack_into(relocations.data, index * RELOCATION.size, place, _R_RELATIVE64, 0, value)


def _fill_dynamic(dynamic: Section, table: SymbolTable, hashes: Section, relocations: Section) -> None:
    tags = [
        (_DT_SYMTAB, table.section.address), (_DT_SYMENT, SYMBOL.size), (_DT_STRTAB, table.strings.address),
        (_DT_STRSZ, table.strings.size), (_DT_HASH, hashes.address),
    ]  # fmt: skip
    if relocations.size:
        tags += [(_DT_RELA, relocations.address), (_DT_RELASZ, relocations.size), (_DT_RELAENT, RELOCATION.size)]
    for index, (tag, value) in enumerate(tags):
        DYNAMIC.pack_into(dynamic.data, index * DYNAMIC.size, tag, value)


def _place(sections: list[Section], offset: int, page: int) -> None:
    """Gives sections their indices and offsets and, with a page size, addresses: a new page for new permissions."""
    gap, flags = 0, SHF_ALLOC
    for index, section in enumerate(sections, 1):
        section.index = index
        section.offset = offset + -offset % section.align
        offset = section.offset + len(section.data)
        if page and section.flags & SHF_ALLOC:
            if section.flags != flags:
                gap, flags = gap + page, section.flags
            section.address = section.offset + gap


def _segment(type: int, flags: int, first: Section, last: Section, align: int) -> bytes:
    span = last.offset - first.offset
    return SEGMENT.pack(
        type, flags, first.offset, first.address, first.address, span + len(last.data), span + last.size, align
    )


def _pack_file(program: Program, type: int, sections: list[Section], segments: bytes) -> bytes:
    names = Section(".shstrtab", SHT_STRTAB, 0, 1, 1)
    names.offset = sections[-1].offset + sections[-1].size
    sections = [*sections, names]
    name_offsets = [names.add_string(section.name) for section in sections]
    file = bytearray(HEADER.size) + segments
    for section in sections:
        file += bytes(section.offset - len(file))
        file += section.data
    file += bytes(-len(file) % 8)
    HEADER.pack_into(
        file, 0, b"\x7fELF", 2, 1, 1, _OS_ABIS.get(hsa.operating_system(program), 0),
        program.code_object_version - 2 if hsa.is_hsa(program) else 0, type, EM_AMDGPU, 1, 0,
        HEADER.size if segments else 0, len(file),
        program.chip.elf_flags | (_GENERIC_VERSION_1 if "generic" in program.chip.features else 0), HEADER.size,
        SEGMENT.size if segments else 0, len(segments) // SEGMENT.size, SECTION.size, len(sections) + 1, len(sections),
    )  # fmt: skip
    file += bytes(SECTION.size)
    for section, name_offset in zip(sections, name_offsets, strict=True):
        file += section.header(name_offset)
    return bytes(file)
