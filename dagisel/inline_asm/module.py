"""Turns module-level assembly into functions, variables and aliases of the program.

A function starts at each label in `.text` that is global, is typed as one, or is named by the IR. It
is left exactly as written, with no waits or hazard fixes added. In a data section each label starts a variable.
"""

import re
from typing import Final

from dagisel.emit.program import Alias, Function, Program, Symbol, Variable
from dagisel.errors import AssemblyError
from dagisel.isa.assemble import assemble_lines
from dagisel.isa.directives import NAME, Expander, Line, read_data
from dagisel.isa.expressions import read_integer
from dagisel.isa.table import instruction_set

_SECTION: Final = r'(?:\.section\s+"?)?(\.text|\.rodata|\.data|\.bss)(?:\.[\w.]+)?"?\s*(?:,.*)?'
_ADDRESS: Final = rf"({NAME})\s*([-+].*)?"
_BINDINGS: Final = {".globl": "global", ".global": "global", ".weak": "weak", ".local": "local"}
_REMARKS: Final = (".size", ".ident", ".file")  # a symbol's size is that of what follows it
_MOST_BYTES: Final = 64 << 20


def add_module_assembly(program: Program, wave_size: int) -> None:
    """An error has the number of its line in that text."""
    expander = Expander()
    reader = _Reader(program, wave_size, expander)
    try:
        reader.read(expander.expand(program.assembly))
    except AssemblyError as error:
        raise AssemblyError(error.message, "", error.line or expander.number) from None


class _Reader:
    def __init__(self, program: Program, wave_size: int, expander: Expander) -> None:
        self.program = program
        self.wave_size = wave_size
        self.expander = expander
        self.declared = {symbol.name: symbol for symbol in program.undefined}
        symbols = [each.symbol for each in program.functions] + [each.symbol for each in program.variables]
        self.targets = {symbol.name for symbol in symbols + [alias.symbol for alias in program.aliases]}
        self.bindings: dict[str, str] = {}
        self.visibilities: dict[str, str] = {}
        self.functions = set(self.declared)
        self.pointed_at: list[str] = []
        self.contents: dict[Variable, list[bytes]] = {}
        self.stored = 0

    def read(self, lines: list[Line]) -> None:
        section = ".text"
        sections: dict[str, list[Line]] = {section: []}
        aliases = []
        for line in lines:
            self.expander.number = line.number
            if named := re.fullmatch(_SECTION, line.text):
                section = named[1]
            elif line.head == ".set":
                aliases.append(line)
            elif not self._note(line):
                sections.setdefault(section, []).append(line)
        self._add_code(sections.pop(".text"))
        for section, own in sections.items():
            self._add_data(section, own)
        for variable, pieces in self.contents.items():
            variable.data = b"".join(pieces)
        for line in aliases:
            self._add_alias(line)
        wanted = self.declared | {name: self._symbol(name, "global") for name in [*self.bindings, *self.pointed_at]}
        self.program.undefined = [symbol for name, symbol in wanted.items() if name not in self.targets]

    def _note(self, line: Line) -> bool:
        """Takes a directive that says something about symbols."""
        names = [word.strip() for word in line.rest.split(",")]
        if line.head == ".type":
            self.functions.update(names[:1] if "function" in names[-1] else [])
        elif line.head in _BINDINGS or line.head in (".hidden", ".protected"):
            for name in names:
                if name in self.targets or name in self.expander.symbols or not re.fullmatch(NAME, name):
                    raise AssemblyError(f"{line.head} is supported only for a label of this text, not for `{name}`")
                notes = self.bindings if line.head in _BINDINGS else self.visibilities
                notes[name] = _BINDINGS.get(line.head, line.head[1:])
        else:
            return line.head in _REMARKS
        return True

    def _symbol(self, name: str, binding: str) -> Symbol:
        declared = self.declared.get(name, Symbol(name))
        binding = "weak" if declared.binding == "weak" else self.bindings.get(name, binding)
        return Symbol(name, binding, self.visibilities.get(name, declared.visibility))

    def _define(self, name: str) -> Symbol:
        if name in self.targets:
            raise AssemblyError(f"{name} is defined twice")
        self.targets.add(name)
        return self._symbol(name, "local")

    def _add_code(self, lines: list[Line]) -> None:
        isa = instruction_set(self.program.chip)
        names = self.functions | set(self.bindings)
        starts = [at for at, line in enumerate(lines) if line.text[-1] == ":" and line.text[:-1] in names]
        for start, end in zip([-1, *starts], [*starts, len(lines)], strict=True):
            blocks = assemble_lines(isa, lines[start + 1 : end], self.wave_size)
            self.expander.number = lines[max(start, 0)].number if lines else 0
            if start >= 0:
                symbol = self._define(lines[start].text[:-1])
                self.program.functions.append(Function(symbol, blocks, self.wave_size, False))
            elif any(block.insts for block in blocks):
                raise AssemblyError("code must follow a label that is global, or has the type @function")

    def _add_data(self, section: str, lines: list[Line]) -> None:
        """The variables follow one another with no gap but for alignment, so that one label may end another's data."""
        variable: Variable | None = None
        align = 1
        for line in lines:
            self.expander.number = line.number
            if line.head in (".p2align", ".align", ".balign"):
                is_power = line.head == ".p2align"
                number = read_integer(line.rest.removesuffix(", 0x0"), 0, 24 if is_power else 1 << 24)
                align, variable = max(align, 1 << number if is_power else number), None
                if align & align - 1:
                    raise AssemblyError("an alignment is a power of two")
                continue
            is_label = line.text[-1] == ":"
            if is_label or variable is None:
                is_named = is_label and not line.text[0].isdigit()
                name = line.text[:-1] if is_named else f"__assembly.{len(self.program.variables)}"
                variable, align = Variable(self._define(name), 0, align, section == ".rodata", b"", [], section), 1
                self.program.variables.append(variable)
            if not is_label:
                self._extend(variable, line)

    def _extend(self, variable: Variable, line: Line) -> None:
        is_quad = line.head in (".quad", ".8byte")
        for part in [Line(line.number, f".quad {word}") for word in line.rest.split(",")] if is_quad else [line]:
            address = re.fullmatch(_ADDRESS, part.rest) if is_quad else None
            data = bytes(8) if address else read_data(part)
            if data is None:
                raise AssemblyError(f"{part.head} is not supported in {variable.section}")
            if address and variable.section != ".data" or any(data) and variable.section == ".bss":
                raise AssemblyError(f"`{line.text}` must be in .data")
            if address:
                variable.pointers.append((variable.size, address[1], read_integer(address[2] or "0")))
                self.pointed_at.append(address[1])
            variable.size += len(data)
            self.stored += len(data)
            if self.stored > _MOST_BYTES:
                raise AssemblyError(f"there is more data than the limit of {_MOST_BYTES >> 20} MiB")
            self.contents.setdefault(variable, []).append(b"" if variable.section == ".bss" else data)

    def _add_alias(self, line: Line) -> None:
        self.expander.number = line.number
        name, _, value = line.rest.partition(", ")
        address = re.fullmatch(_ADDRESS, value)
        if address is None or address[1] not in self.targets:
            raise AssemblyError(f"{name} must be set to a number, or to a place in this module's code or data")
        self.program.aliases.append(Alias(self._define(name), address[1], read_integer(address[2] or "0")))
