"""A program as a relocatable object, or as a code object that needs no linker."""

import struct
from typing import Final

from dagisel.emit import hsa
from dagisel.emit.code import ENTRY_ALIGN, Text
from dagisel.emit.program import Program, Symbol, Variable
from dagisel.emit.sections import Definition, Section, SymbolTable
from dagisel.errors import DagiselError
from dagisel.host import NO_FORK
from dagisel.target import descriptor, elf

_PAGE: Final = 4096
_READ: Final = elf.PF_R
_READ_EXECUTE: Final = elf.PF_R | elf.PF_X
_READ_WRITE: Final = elf.PF_R | elf.PF_W
_SEGMENT_COUNT: Final = 6


class _Contents:
    """What both kinds of file hold: code, data, symbols, and the places that wait for an address."""

    def __init__(self, program: Program, is_linked: bool) -> None:
        layout = Text(program)
        if is_linked or not program.is_for_mesa:
            layout.pad()
        self.references = layout.references
        self.text = Section(".text", elf.SHT_PROGBITS, elf.SHF_ALLOC | elf.SHF_EXECINSTR, ENTRY_ALIGN)
        self.text.data = layout.code
        self.rodata = Section(".rodata", elf.SHT_PROGBITS, elf.SHF_ALLOC, 1)
        self.data = Section(".data", elf.SHT_PROGBITS, elf.SHF_ALLOC | elf.SHF_WRITE, 1)
        self.bss = Section(".bss", elf.SHT_NOBITS, elf.SHF_ALLOC | elf.SHF_WRITE, 1)
        self.note = Section(".note", elf.SHT_NOTE, elf.SHF_ALLOC, 4)
        self.config = Section(".AMDGPU.config", elf.SHT_PROGBITS, 0, 1)
        self.symbols: dict[str, Definition] = {}
        self.entries: list[tuple[int, str]] = []  # each descriptor's offset in .rodata, and its kernel
        self.pointers: list[tuple[int, str, int]] = []  # in .data
        self._add_functions(program, layout)
        sections = {section.name: section for section in (self.rodata, self.data, self.bss)}
        for variable in program.variables:
            if variable.section in sections:
                self.pointers += self._add_variable(variable, sections[variable.section])
        self.arrays: list[tuple[Section, list[tuple[int, str, int]]]] = []  # of an object, with their pointers
        bounds = self._add_arrays(program, is_linked)
        for symbol in program.undefined:
            is_bound = symbol.name in bounds
            self._define(symbol, elf.STT_NOTYPE, self.data if is_bound else None, bounds.get(symbol.name, 0), 0)
        self._add_aliases(program)
        if hsa.is_hsa(program):
            self._add_metadata(hsa.metadata(program))
        else:
            self._describe_to_driver(program)
        self.debug: dict[Section, list[tuple[int, int, Section, int]]] = {}  # each with its links, as in dwarf.py
        if program.has_debug_info:
            self._add_debug_info(program, layout)

    def _add_debug_info(self, program: Program, layout: Text) -> None:
        with NO_FORK:
            from dagisel.emit.dwarf import Dwarf

        dwarf = Dwarf(program, layout)
        written = [*dwarf.sections(), dwarf.line_table()]
        named = {".text": self.text} | {each.name: Section(each.name, elf.SHT_PROGBITS, 0, 1) for each in written}
        for each in written:
            named[each.name].data = each.data
            self.debug[named[each.name]] = [(at, size, named[name], offset) for at, size, name, offset in each.links]

    def _define(self, symbol: Symbol, type: int, section: Section | None, offset: int, size: int) -> None:
        if symbol.name in self.symbols:
            raise DagiselError(f"symbol {symbol.name} is defined twice")
        self.symbols[symbol.name] = Definition(symbol, type, section, offset, size)

    def _add_variable(self, variable: Variable, section: Section) -> list[tuple[int, str, int]]:
        start = section.append(variable.data, variable.size, variable.align)
        self._define(variable.symbol, elf.STT_OBJECT, section, start, variable.size)
        return [(start + offset, name, addend) for offset, name, addend in variable.pointers]

    def _add_arrays(self, program: Program, is_linked: bool) -> dict[str, int]:
        """Constructors and destructors. In a code object they are in .data, at the offsets that this returns."""
        bounds = {}
        for name, type in (("init_array", elf.SHT_INIT_ARRAY), ("fini_array", elf.SHT_FINI_ARRAY)):
            arrays = [each for each in program.variables if each.named_section.startswith(name, 1)]
            arrays.sort(key=lambda each: int(each.section.partition("y.")[2] or 1 << 16))
            if is_linked:
                bounds[f"__{name}_start"] = self.data.append(b"", 0, 8 if arrays else 1)
                self.pointers += [pointer for each in arrays for pointer in self._add_variable(each, self.data)]
                bounds[f"__{name}_end"] = self.data.size
                continue
            for each in arrays:
                section = Section(each.section, type, elf.SHF_ALLOC | elf.SHF_WRITE, 1)
                self.arrays.append((section, self._add_variable(each, section)))
        return bounds

    def _add_functions(self, program: Program, layout: Text) -> None:
        for function, (start, size) in zip(program.functions, layout.extents, strict=True):
            symbol = function.symbol
            if function.kernel is not None and hsa.is_hsa(program):
                packed = descriptor.pack(hsa.stored_fields(function.kernel, program.chip, function.wave_size, size))
                at = self.rodata.append(packed, descriptor.BYTES, descriptor.BYTES)
                self.entries.append((at, symbol.name))
                name = Symbol(symbol.name + ".kd", symbol.binding, symbol.visibility)
                self._define(name, elf.STT_OBJECT, self.rodata, at, descriptor.BYTES)
                if symbol.visibility == "default":  # a linker must be able to fix the descriptor's distance to it
                    symbol = Symbol(symbol.name, symbol.binding, "protected")
            header = len(layout.headers.get(function, b""))
            self._define(symbol, elf.STT_KERNEL if header else elf.STT_FUNC, self.text, start - header, header + size)

    def _add_aliases(self, program: Program) -> None:
        aliased = {alias.symbol.name: alias for alias in program.aliases}
        for symbol, target, offset in hsa.all_aliases(program):
            while target not in self.symbols and target in aliased:
                target, offset = aliased[target].target, offset + aliased[target].offset
            same = self.find(target)
            self._define(symbol, same.type, same.section, same.offset + offset, same.size)

    def _add_metadata(self, metadata: dict[str, object]) -> None:
        with NO_FORK:
            import msgpack

        self._add_note(
            elf.NOTE_OWNER, elf.NT_AMDGPU_METADATA, msgpack.packb(metadata, unicode_errors="surrogateescape")
        )

    def _add_note(self, owner: bytes, type: int, contents: bytes) -> None:
        self.note.data += elf.NOTE.pack(len(owner) + 1, len(contents), type) + owner + bytes(4 - len(owner) % 4)
        self.note.data += contents + bytes(-len(contents) % 4)

    def _describe_to_driver(self, program: Program) -> None:
        with NO_FORK:
            from dagisel.emit import stages

        if program.is_for_mesa:
            self.config.data += stages.as_bytes(stages.mesa_config(program))
        elif program.pal_registers is not None:
            self._add_note(b"AMD", elf.NT_AMD_PAL_METADATA, stages.as_bytes(stages.legacy_metadata(program)))
        else:
            self._add_metadata(stages.pal_metadata(program))

    def find(self, name: str) -> Definition:
        if name not in self.symbols:
            self._define(Symbol(name), elf.STT_NOTYPE, None, 0, 0)
        return self.symbols[name]

    def referenced(self) -> list[Definition]:
        names = [str(reference.address.target) for reference in self.references]
        names += [name for _, pointers in self.arrays for _, name, _ in pointers]
        return [self.find(name) for name in dict.fromkeys(names + [name for _, name, _ in self.pointers])]

    def in_use(self, sections: list[Section]) -> list[Section]:
        named = {definition.section for definition in self.symbols.values()}
        return [section for section in sections if section.size or section in named]


def _relocation_table(patched: Section, entries: list[tuple[int, int, int, int]], is_for_mesa: bool) -> Section:
    """Mesa's linker takes addends only from the places themselves, ld.lld only from the table, and PAL from either."""
    name, type = (".rel", elf.SHT_REL) if is_for_mesa else (".rela", elf.SHT_RELA)
    table = Section(name + patched.name, type, elf.SHF_INFO_LINK, 8)
    for offset, kind, symbol, addend in entries:
        entry = elf.RELOCATION.pack(offset, kind, symbol, addend)
        if is_for_mesa:
            size = 8 if kind == elf.R_ABS64 else 4
            patched.data[offset : offset + size] = entry[elf.REL_BYTES :][:size]
        table.data += entry[: elf.REL_BYTES] if is_for_mesa else entry
    return table


def write_object(program: Program) -> bytes:
    contents = _Contents(program, is_linked=False)
    contents.referenced()  # gives every undefined symbol its entry
    starts = [contents.text, *contents.debug] if contents.debug else []  # they come first, and have no names
    unnamed = [Definition(Symbol("", "local"), elf.STT_SECTION, section, 0, 0) for section in starts]
    table = SymbolTable([*unnamed, *contents.symbols.values()], dynamic=False)
    numbers = {definition.symbol.name: number for number, definition in enumerate(table.definitions, 1)}
    in_text = []
    for reference in contents.references:
        address = reference.address
        type = ((elf.R_GOTPCREL32_LO, elf.R_GOTPCREL32_HI) if address.got else (elf.R_REL32_LO, elf.R_REL32_HI))[
            address.high
        ]
        in_text.append((reference.offset, type, str(address.target), reference.addend))
    in_rodata = [
        (at + descriptor.ENTRY_FIELD, elf.R_REL64, name, descriptor.ENTRY_FIELD) for at, name in contents.entries
    ]
    in_data = [
        (section, [(at, elf.R_ABS64, name, addend) for at, name, addend in pointers])
        for section, pointers in [(contents.data, contents.pointers), *contents.arrays]
    ]
    sections = contents.in_use([contents.text, contents.rodata, contents.data, contents.bss, contents.note])
    sections += [section for section, _ in contents.arrays]
    sections += [*contents.in_use([contents.config]), *contents.debug]
    relocations = {
        patched: [(offset, type, numbers[name], addend) for offset, type, name, addend in named]
        for patched, named in [(contents.text, in_text), (contents.rodata, in_rodata), *in_data]
    }
    for patched, links in contents.debug.items():
        relocations[patched] = [
            (at, elf.R_ABS64 if size == 8 else elf.R_ABS32, starts.index(target) + 1, offset)
            for at, size, target, offset in links
        ]
    for patched, entries in relocations.items():
        if entries:
            section = _relocation_table(patched, entries, program.is_for_mesa)
            section.link, section.info = table.section, sections.index(patched) + 1
            sections.append(section)
    sections += [table.section, table.strings]
    _place(sections, elf.HEADER.size, 0)
    table.fill()
    return _pack_file(program, elf.ET_REL, sections, b"")


def write_code_object(program: Program) -> bytes:
    """Three segments: read-only data with the descriptors, code, and writable data."""
    contents = _Contents(program, is_linked=True)
    undefined = [each.symbol.name for each in contents.referenced() if each.section is None]
    if undefined:
        with NO_FORK:
            from dagisel.emit.undefined import undefined_message

        raise DagiselError(undefined_message(undefined))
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
    relocations = Section(".rela.dyn", elf.SHT_RELA, elf.SHF_ALLOC, 8, elf.RELOCATION.size * len(contents.pointers))
    dynamic = Section(".dynamic", elf.SHT_DYNAMIC, elf.SHF_ALLOC | elf.SHF_WRITE, 8, elf.DYNAMIC.size * 9)
    relocations.link, dynamic.link = dynamic_table.section, dynamic_table.strings
    read_only = contents.in_use(
        [contents.note, dynamic_table.section, hashes, dynamic_table.strings, relocations, contents.rodata]
    )
    writable = contents.in_use([dynamic, contents.data, contents.bss])
    sections = [*read_only, contents.text, *writable, *contents.in_use([contents.config]), *contents.debug]
    sections += [table.section, table.strings]
    page = max(_PAGE, *[section.align for section in sections])
    _place(sections, elf.HEADER.size + elf.SEGMENT.size * _SEGMENT_COUNT, page)

    table.fill()
    dynamic_table.fill()
    _link(contents, slots, relocations)
    _fill_dynamic(dynamic, dynamic_table, hashes, relocations)
    table_size, end = elf.SEGMENT.size * _SEGMENT_COUNT, read_only[-1].offset + read_only[-1].size
    segments = [
        elf.SEGMENT.pack(
            elf.PT_PHDR, _READ, elf.HEADER.size, elf.HEADER.size, elf.HEADER.size, table_size, table_size, 8
        ),
        elf.SEGMENT.pack(elf.PT_LOAD, _READ, 0, 0, 0, end, end, page),
        _segment(elf.PT_LOAD, _READ_EXECUTE, contents.text, contents.text, page),
        _segment(elf.PT_LOAD, _READ_WRITE, dynamic, writable[-1], page),
        _segment(elf.PT_DYNAMIC, _READ_WRITE, dynamic, dynamic, 8),
        _segment(elf.PT_NOTE, _READ, contents.note, contents.note, 4)
        if contents.note.size
        else bytes(elf.SEGMENT.size),
    ]
    return _pack_file(program, elf.ET_DYN, sections, b"".join(segments))


def _link(contents: _Contents, slots: dict[str, int], relocations: Section) -> None:
    """Fills in every distance. Only pointers are left for the loader, which adds its base address to them."""
    for reference in contents.references:
        name = str(reference.address.target)
        target = contents.data.address + slots[name] if reference.address.got else contents.symbols[name].address
        reference.fill(contents.text.data, target - contents.text.address)
    for at, name in contents.entries:
        distance = contents.symbols[name].address - contents.rodata.address - at
        struct.pack_into("<q", contents.rodata.data, at + descriptor.ENTRY_FIELD, distance)
    for section, links in contents.debug.items():
        for at, size, start, offset in links:
            section.data[at : at + size] = (start.address + offset).to_bytes(size, "little")
    for index, (at, name, addend) in enumerate(contents.pointers):
        place, value = contents.data.address + at, contents.symbols[name].address + addend
        elf.RELOCATION.pack_into(relocations.data, index * elf.RELOCATION.size, place, elf.R_RELATIVE64, 0, value)


def _fill_dynamic(dynamic: Section, table: SymbolTable, hashes: Section, relocations: Section) -> None:
    tags = [
        (elf.DT_SYMTAB, table.section.address), (elf.DT_SYMENT, elf.SYMBOL.size),
        (elf.DT_STRTAB, table.strings.address), (elf.DT_STRSZ, table.strings.size), (elf.DT_HASH, hashes.address),
    ]  # fmt: skip
    if relocations.size:
        tags += [
            (elf.DT_RELA, relocations.address),
            (elf.DT_RELASZ, relocations.size),
            (elf.DT_RELAENT, elf.RELOCATION.size),
        ]
    for index, (tag, value) in enumerate(tags):
        elf.DYNAMIC.pack_into(dynamic.data, index * elf.DYNAMIC.size, tag, value)


def _place(sections: list[Section], offset: int, page: int) -> None:
    """Gives sections their indices and offsets and, with a page size, addresses: a new page for new permissions."""
    gap, flags = 0, elf.SHF_ALLOC
    for index, section in enumerate(sections, 1):
        section.index = index
        section.offset = offset + -offset % section.align
        offset = section.offset + len(section.data)
        if page and section.flags & elf.SHF_ALLOC:
            if section.flags != flags:
                gap, flags = gap + page, section.flags
            section.address = section.offset + gap


def _segment(type: int, flags: int, first: Section, last: Section, align: int) -> bytes:
    span = last.offset - first.offset
    return elf.SEGMENT.pack(
        type, flags, first.offset, first.address, first.address, span + len(last.data), span + last.size, align
    )


def _pack_file(program: Program, type: int, sections: list[Section], segments: bytes) -> bytes:
    names = Section(".shstrtab", elf.SHT_STRTAB, 0, 1, 1)
    names.offset = sections[-1].offset + sections[-1].size
    sections = [*sections, names]
    name_offsets = [names.add_string(section.name) for section in sections]
    file = bytearray(elf.HEADER.size) + segments
    for section in sections:
        file += bytes(section.offset - len(file))
        file += section.data
    file += bytes(-len(file) % 8)
    elf.HEADER.pack_into(
        file, 0, elf.MAGIC, elf.CLASS_64, elf.LITTLE_ENDIAN, 1, elf.OS_ABIS.get(program.system, 0),
        program.code_object_version - 2 if hsa.is_hsa(program) else 0, type, elf.EM_AMDGPU, 1, 0,
        elf.HEADER.size if segments else 0, len(file),
        program.chip.elf_flags | (elf.EF_GENERIC_VERSION_1 if "generic" in program.chip.features else 0),
        elf.HEADER.size, elf.SEGMENT.size if segments else 0, len(segments) // elf.SEGMENT.size,
        elf.SECTION.size, len(sections) + 1, len(sections),
    )  # fmt: skip
    file += bytes(elf.SECTION.size)
    for section, name_offset in zip(sections, name_offsets, strict=True):
        file += section.header(name_offset)
    return bytes(file)
