"""DWARF 4 for a program: a line table, and its functions with the frames that are inlined in them.

One unit covers all the code. Every address is an offset from the start of .text, so few need a relocation.
"""

import struct
from typing import Final

from dagisel.emit.code import Text
from dagisel.emit.program import Function, Program
from dagisel.ir.debug import SourceFrame, SourcePoint
from dagisel.mir.model import MachineInst
from dagisel.version import VERSION

_UNIT: Final = 1
_FUNCTION: Final = 2
_ABSTRACT: Final = 3
_INLINED: Final = 4
_CHILDLESS: Final = 4  # added to the code of a function or an inlined frame
_NAMES: Final = "0308 6e08 3a0f 3b0f"  # name and linkage_name: string; decl_file and decl_line: udata
_EXTENT: Final = "1101 1206"  # low_pc: addr; high_pc: data4
_CALL: Final = "3113 5517 580f 590f 570f"  # abstract_origin: ref4; ranges: sec_offset; call_file, _line, _column: udata
# The code, the tag, whether it has children, and each attribute with its form.
_ABBREVIATIONS: Final = bytes.fromhex(
    f"01 11 01 2508 0308 1017 {_EXTENT} 0000"  # compile_unit: producer, name, stmt_list
    f"02 2e 01 {_NAMES} {_EXTENT} 0000"  # subprogram
    f"03 2e 00 {_NAMES} 200b 0000"  # subprogram, with inline: data1
    f"04 1d 01 {_CALL} 0000"  # inlined_subroutine
    f"06 2e 00 {_NAMES} {_EXTENT} 0000"
    f"08 1d 00 {_CALL} 0000 00"
)
_LINE_BASE: Final = -8
_LINE_RANGE: Final = 20
_OPCODE_BASE: Final = 13
_ADVANCE_PC: Final = 2
_ADVANCE_LINE: Final = 3
_SET_FILE: Final = 4
_SET_COLUMN: Final = 5
_OPERAND_COUNTS: Final = bytes([0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])  # of the standard opcodes
_WORD: Final = 4  # the unit in which addresses advance


class DebugSection:
    def __init__(self, name: str, data: bytes = b"") -> None:
        self.name = name
        self.data = bytearray(data)
        self.links: list[tuple[int, int, str, int]] = []  # a field's offset and size; a section and an offset

    def refer(self, size: int, section: str, offset: int) -> None:
        self.links.append((len(self.data), size, section, offset))
        self.data += bytes(size)

    def close_unit(self) -> None:
        struct.pack_into("<I", self.data, 0, len(self.data) - 4)


def _unsigned(value: int) -> bytes:
    digits = bytearray()
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    digits.append(value)
    return bytes(digits)


def _signed(value: int) -> bytes:
    digits = bytearray()
    while not -0x40 <= value < 0x40:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    digits.append(value & 0x7F)
    return bytes(digits)


def _string(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape").replace(b"\0", b"?") + b"\0"


def _changes(function: Function, frame: SourceFrame, offsets: list[int]) -> list[tuple[int, SourcePoint]]:
    """Where the source point changes. Code that has none goes with what precedes it, or at a label, what follows."""
    changes = [(offsets[0], (frame.file, frame.line, 0, frame))] if offsets else []
    index = 0
    last = None
    for block in function.blocks:
        start = index  # zero once something in the block has a point
        for inst in block.insts:
            location = inst.location if isinstance(inst, MachineInst) else None
            if location is not None and (location is not last or start) and location.source_points is not None:
                last = location
                if (point := location.source_point()) is not None:
                    if point != changes[-1][1]:
                        changes[len(changes) if index else 0 :] = [(offsets[start or index], point)]
                    start = 0
            index += 1
    return changes


class Dwarf:
    def __init__(self, program: Program, layout: Text) -> None:
        self.files: dict[str, int] = {}
        self.rows: dict[int, tuple[int, int, int]] = {}  # by offset in .text: a file's number, a line and a column
        self.info = DebugSection(".debug_info", struct.pack("<IH", 0, 4))
        self.ranges = DebugSection(".debug_ranges")
        self._abstract: dict[tuple[str, str, str, int], int] = {}  # where each inlined function is described
        self._end = sum(layout.extents[-1])
        info = self.info
        first_file = next(function.source.file for function in program.functions if function.source is not None)
        self._file(first_file)
        info.refer(4, ".debug_abbrev", 0)
        info.data += bytes([8, _UNIT]) + _string(f"dagisel {VERSION}") + _string(first_file or "<unknown>")
        info.refer(4, ".debug_line", 0)
        self._extent(0, self._end)
        for function, (start, size), offsets in zip(program.functions, layout.extents, layout.offsets, strict=True):
            if function.source is not None and size:
                self._function(function.source, _changes(function, function.source, offsets), start + size)
            elif size:
                self.rows[start] = (1, 0, 0)
        info.data.append(0)
        info.close_unit()

    def sections(self) -> list[DebugSection]:
        """All but the line table, which an assembler makes from `files` and `rows`."""
        return [each for each in (DebugSection(".debug_abbrev", _ABBREVIATIONS), self.info, self.ranges) if each.data]

    def _file(self, path: str) -> int:
        return self.files.setdefault(path.replace("\0", "?") or "<unknown>", len(self.files) + 1)

    def _extent(self, start: int, end: int) -> None:
        self.info.refer(8, ".text", start)
        self.info.data += struct.pack("<I", end - start)

    def _names(self, code: int, frame: SourceFrame) -> None:
        names = _string(frame.name or frame.linkage_name) + _string(frame.linkage_name or frame.name)
        self.info.data += bytes([code]) + names + _unsigned(self._file(frame.file)) + _unsigned(frame.line)

    def _function(self, own: SourceFrame, changes: list[tuple[int, SourcePoint]], end: int) -> None:
        spans: dict[SourceFrame, list[int]] = {}  # the start and the end of each stretch of an inlined frame
        children: dict[SourceFrame, list[SourceFrame]] = {}
        stops = [offset for offset, _ in changes[1:]] + [end]
        for (start, (file, line, column, frame)), stop in zip(changes, stops, strict=True):
            self.rows[start] = (self._file(file), line, min(column, 0xFFFF))
            while frame.call is not None:
                if frame not in spans:
                    spans[frame] = [start, stop]
                    children.setdefault(frame.call[3], []).append(frame)
                    self._describe(frame)
                elif spans[frame][-1] == start:
                    spans[frame][-1] = stop
                else:
                    spans[frame] += [start, stop]
                frame = frame.call[3]

        info = self.info
        self._names(_FUNCTION + _CHILDLESS * (own not in children), own)
        self._extent(changes[0][0], end)
        open_lists = [children[own][::-1]] if own in children else []
        while open_lists:
            if not open_lists[-1]:
                open_lists.pop()
                info.data.append(0)
                continue
            frame = open_lists[-1].pop()
            assert frame.call is not None
            info.data += struct.pack("<BI", _INLINED + _CHILDLESS * (frame not in children), self._describe(frame))
            info.refer(4, ".debug_ranges", len(self.ranges.data))
            self.ranges.data += struct.pack(f"<{len(spans[frame]) + 2}Q", *spans[frame], 0, 0)
            info.data += _unsigned(self._file(frame.call[0])) + _unsigned(frame.call[1]) + _unsigned(frame.call[2])
            open_lists += [children[frame][::-1]] if frame in children else []

    def _describe(self, frame: SourceFrame) -> int:
        """Where the entry is that all copies of an inlined function share."""
        key = (frame.name, frame.linkage_name, frame.file, frame.line)
        if key not in self._abstract:
            self._abstract[key] = len(self.info.data)
            self._names(_ABSTRACT, frame)
            self.info.data.append(1)  # DW_INL_inlined
        return self._abstract[key]

    def line_table(self) -> DebugSection:
        header = struct.pack("<BBBbBB", _WORD, 1, 1, _LINE_BASE, _LINE_RANGE, _OPCODE_BASE) + _OPERAND_COUNTS
        header += b"\0" + b"".join([_string(path) + bytes(3) for path in self.files]) + b"\0"
        table = DebugSection(".debug_line", struct.pack("<IHI", 0, 4, len(header)) + header)
        data = table.data
        data += b"\0\x09\x02"  # DW_LNE_set_address
        table.refer(8, ".text", 0)
        last_offset, last_file, last_line, last_column = 0, 1, 1, 0
        for offset, (file, line, column) in self.rows.items():
            if file != last_file:
                data.append(_SET_FILE)
                data += _unsigned(file)
            if column != last_column:
                data.append(_SET_COLUMN)
                data += _unsigned(column)
            lines, words = line - last_line, (offset - last_offset) // _WORD
            if not _LINE_BASE <= lines < _LINE_BASE + _LINE_RANGE:
                data.append(_ADVANCE_LINE)
                data += _signed(lines)
                lines = 0
            special = _OPCODE_BASE + lines - _LINE_BASE
            if special + _LINE_RANGE * words > 0xFF:
                data.append(_ADVANCE_PC)
                data += _unsigned(words)
                words = 0
            data.append(special + _LINE_RANGE * words)
            last_offset, last_file, last_line, last_column = offset, file, line, column
        data.append(_ADVANCE_PC)
        data += _unsigned((self._end - last_offset) // _WORD) + b"\0\x01\x01"  # DW_LNE_end_sequence
        table.close_unit()
        return table
