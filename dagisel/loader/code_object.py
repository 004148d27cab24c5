"""An AMDGPU ELF file, linked (.hsaco) or not (.o): its chip, functions, kernels and metadata."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final

import msgpack

from dagisel.errors import DagiselError
from dagisel.loader.descriptor import Descriptor
from dagisel.loader.elf import Elf, Section, Symbol
from dagisel.target import elf
from dagisel.target.chips import CHIPS, Chip
from dagisel.target.descriptor import BYTES, ENTRY_FIELD

_JOINED_LISTS: Final = ("amdhsa.kernels", "amdhsa.printf", "amdpal.pipelines")


@dataclass(frozen=True)
class Argument:
    offset: int
    size: int
    kind: str  # the metadata's .value_kind

    @property
    def is_hidden(self) -> bool:
        return self.kind.startswith("hidden_")


@dataclass(frozen=True)
class Kernel:
    name: str
    descriptor: Descriptor
    descriptor_symbol: Symbol
    section: Section  # holds its code
    entry: int  # counted as a symbol's value is
    metadata: dict[str, Any]  # its entry in amdhsa.kernels; empty if it has none
    arguments: list[Argument]


class CodeObject(Elf):
    """`functions` are in address order, kernels among them; the code of one is `contents(symbol, symbol.size)`."""

    def __init__(self, data: bytes, file: str = "") -> None:
        super().__init__(data, file)
        if self.machine != elf.EM_AMDGPU or self.type not in (elf.ET_REL, elf.ET_DYN):
            raise self.malformed("not an AMDGPU object or code object")
        self.is_linked = self.type == elf.ET_DYN
        self.chip = self._find_chip()
        self.metadata = self._read_metadata()
        in_code = [s for s in self.symbols if s.section is not None and s.section.is_code]
        header = elf.KERNEL_HEADER_BYTES
        functions = [s for s in in_code if s.type == elf.STT_FUNC] + [
            replace(s, value=s.value + header, size=max(s.size - header, 0))
            for s in in_code
            if s.type == elf.STT_KERNEL
        ]
        self.functions = sorted(functions, key=lambda symbol: symbol.value)
        descriptors = (s for s in self.symbols if s.type == elf.STT_OBJECT and s.defined and s.name.endswith(".kd"))
        entries = self._kernel_metadata()
        kernels = (self._read_kernel(symbol, entries.get(symbol.name, {})) for symbol in descriptors)
        self.kernels = {kernel.name: kernel for kernel in kernels}

    def kernel(self, name: str) -> Kernel:
        if name not in self.kernels:
            raise DagiselError(f"no kernel named {name}; there is {', '.join(self.kernels) or 'none'}", self.file)
        return self.kernels[name]

    def _find_chip(self) -> Chip:
        for chip in CHIPS.values():
            if chip.elf_flags == self.flags & 0xFF:
                return chip
        raise DagiselError(f"the code is for an unsupported chip (e_flags {self.flags:#x})", self.file)

    def _read_metadata(self) -> dict[str, Any]:
        """A linker keeps the note of each object that it joins, so their lists are joined here."""
        joined: dict[str, Any] = {}
        for owner, type, contents in self.notes():
            if owner == elf.NOTE_OWNER and type == elf.NT_AMDGPU_METADATA:
                try:
                    metadata = msgpack.unpackb(contents, strict_map_key=False)  # PAL's registers have integer keys
                except (TypeError, ValueError, msgpack.UnpackException):
                    metadata = None
                if not isinstance(metadata, dict):
                    raise self.malformed("the metadata note is not a MessagePack map")
                for key, value in metadata.items():
                    if key not in joined:
                        joined[key] = value
                    elif key in _JOINED_LISTS:
                        if not (isinstance(value, list) and isinstance(joined[key], list)):
                            raise self.malformed(f"the metadata's {key} is not a list")
                        joined[key] += value
        return joined

    def _kernel_metadata(self) -> dict[str, dict[str, Any]]:
        entries = self._maps(self.metadata, "amdhsa.kernels", {".symbol": str, ".name": str})
        return {entry[".symbol"]: entry for entry in reversed(entries)}  # of weak twins, a linker keeps the first

    def _maps(self, parent: dict[str, Any], key: str, required: dict[str, type]) -> list[dict[str, Any]]:
        """The list of maps under a metadata key, each known to have the required keys with their types."""
        maps = parent.get(key, [])
        if not isinstance(maps, list) or not all(
            isinstance(entry, dict) and isinstance(entry.get(name), type)
            for entry in maps
            for name, type in required.items()
        ):
            raise self.malformed(f"each entry of the metadata's {key} needs {', '.join(required)}")
        return maps

    def _read_kernel(self, symbol: Symbol, metadata: dict[str, Any]) -> Kernel:
        descriptor = Descriptor(self.contents(symbol, BYTES))
        name = metadata.get(".name", symbol.name.removesuffix(".kd"))
        entry, sections = symbol.value + descriptor.entry_offset, self.sections
        for relocation in () if self.is_linked else self.relocations:
            if relocation.section is symbol.section and relocation.offset == symbol.value + ENTRY_FIELD:
                entry = relocation.symbol.value + relocation.addend - ENTRY_FIELD
                sections = [section for section in self.sections if section is relocation.symbol.section]
        section = next((s for s in sections if s.is_code and 0 <= entry - s.address < len(s.data)), None)
        if section is None:
            raise self.malformed(f"the descriptor of {name} does not point at code")
        entries = self._maps(metadata, ".args", {".offset": int, ".size": int, ".value_kind": str})
        arguments = [Argument(entry[".offset"], entry[".size"], entry[".value_kind"]) for entry in entries]
        return Kernel(name, descriptor, symbol, section, entry, metadata, arguments)


def read_code_object(path: str | Path) -> CodeObject:
    try:
        return CodeObject(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise DagiselError(error.strerror or "cannot be read", str(path)) from None
