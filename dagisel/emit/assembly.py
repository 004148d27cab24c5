"""A program as assembly text, from which llvm-mc makes the code and descriptors that elf.py writes."""

import re
from functools import lru_cache
from typing import Any, Final

from dagisel.emit import hsa
from dagisel.emit.code import PREFETCHED_BYTES, S_CODE_END, Text
from dagisel.emit.comments import commented, label_comments, spill_comment
from dagisel.emit.program import FINISHED, Function, Kernel, Program, Symbol, Variable, run_of
from dagisel.host import NO_FORK
from dagisel.isa.inst import Address, Inst, Label
from dagisel.isa.printer import format_inst
from dagisel.isa.table import instruction_set

_PLAIN_NAME: Final = re.compile(r"\.?[A-Za-z_][\w.$]*", re.ASCII)
_PLAIN_YAML: Final = re.compile(r"\.?[A-Za-z_][\w.*-]*", re.ASCII)
_YAML_CONSTANTS: Final = re.compile(r"(?i)y|n|yes|no|true|false|on|off|null|\.?inf|infinity|\.?nan")
_SECTIONS: Final = {
    ".rodata": '\t.section .rodata,"a",@progbits',
    ".data": "\t.data",
    ".bss": '\t.section .bss,"aw",@nobits',
}


def print_assembly(program: Program) -> str:
    return _Printer(program).text()


def quote_name(name: str) -> str:
    """A symbol's name as one token. Assembly has no way to say a control character in one, so it gets an escape."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    return '"' + "".join([char if char.isprintable() and char not in '"\\' else _escape(char) for char in name]) + '"'


def _quote_string(text: str) -> str:
    return '"' + "".join([char if " " <= char <= "~" and char not in '"\\' else _escape(char) for char in text]) + '"'


def _escape(char: str) -> str:
    if char in '"\\':
        return "\\" + char
    return "".join([f"\\{byte:03o}" for byte in char.encode("utf-8", "surrogateescape")])


class _Printer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.isa = instruction_set(program.chip)
        self.lines: list[str] = []
        self.rows: dict[int, tuple[int, int, int]] = {}  # of the line table
        self.debug_lines: list[str] = []
        self.getpc_count = 0
        # Descriptors give the size of the code, and relocations the distance from s_getpc_b64.
        self.layout = Text(program)
        self.references = iter(self.layout.references)

    def text(self) -> str:
        program, lines = self.program, self.lines
        if hsa.is_hsa(program):
            lines.append(f'\t.amdgcn_target "{hsa.target_id(program)}"')
            lines.append(f"\t.amdhsa_code_object_version {program.code_object_version}")
        lines.append("\t.text")
        if program.has_debug_info:
            self._start_debug_info()
        for number, function in enumerate(program.functions):
            self._function(function, number)
        if not program.is_for_mesa:
            lines += ["", f"\t.p2alignl 7, {S_CODE_END:#x}", f"\t.fill {PREFETCHED_BYTES // 4}, 4, {S_CODE_END:#x}"]
        for function, (_, size) in zip(program.functions, self.layout.extents, strict=True):
            if function.kernel is not None and hsa.is_hsa(program):
                self._descriptor(function, function.kernel, size)
        for variable in program.variables:
            self._variable(variable)
        for symbol in program.undefined:
            self._attributes(symbol)
        for symbol, target, offset in hsa.all_aliases(program):
            self._attributes(symbol)
            lines.append(f"\t.set {quote_name(symbol.name)}, {quote_name(target)}{_addend(offset)}")
        lines += self.debug_lines
        if hsa.is_hsa(program):
            lines += ["", "\t.amdgpu_metadata", "---", *_yaml(hsa.metadata(program)), "...", "\t.end_amdgpu_metadata"]
        else:
            lines += ["", *_driver_lines(program)]
        return "\n".join(lines) + "\n"

    def _attributes(self, symbol: Symbol) -> None:
        if symbol.binding != "local":
            self.lines.append(f"\t{'.weak' if symbol.binding == 'weak' else '.globl'} {quote_name(symbol.name)}")
        if symbol.visibility != "default":
            self.lines.append(f"\t.{symbol.visibility} {quote_name(symbol.name)}")

    def _function(self, function: Function, number: int) -> None:
        lines, name = self.lines, quote_name(function.symbol.name)
        lines.append("")
        self._attributes(function.symbol)
        lines += [f"\t.p2align {8 if function.is_entry else 2}", f"\t.type {name},@function"]
        header = self.layout.headers.get(function, b"")
        lines += [f"\t.amdgpu_hsa_kernel {name}"] if header else []
        lines += [f"{name}:", *_data_lines(header, 0, len(header))]
        getpc = self.isa["s_getpc_b64"]
        has_getpc = False
        offsets = iter(self.layout.offsets[number])
        named = _named_labels(function)
        comments = label_comments(function)
        for block in function.blocks:
            comment = comments[block]
            if block in named:
                lines.append(commented(f".LBB{number}_{block.index}:", comment))
                comment = ""
            for inst in block.insts:
                if self.rows and (row := self.rows.get(next(offsets))):
                    lines.append(f"\t.loc {row[0]} {row[1]} {row[2]}")
                reference = ""
                if inst.target is not None:
                    reference = f".LBB{number}_{inst.target.index}"
                elif has_getpc:
                    reference = self._address(inst, number)
                if spill := spill_comment(inst.partner or inst) or spill_comment(inst):
                    comment = f"{comment}; {spill}" if comment else spill
                if inst.op is FINISHED:
                    run = run_of(inst).lines
                    lines += ["\t" + line for line in [commented(run[0], comment), *run[1:]]]
                else:
                    lines.append("\t" + commented(format_inst(inst, self.isa, reference), comment))
                comment = ""
                if inst.op is getpc:
                    has_getpc = True
                    self.getpc_count += 1
                    lines.append(f".Lpc{self.getpc_count}:")
        lines += [f".Lfunc_end{number}:", f"\t.size {name}, .Lfunc_end{number}-{name}"]
        kernel = function.kernel
        if kernel is not None:
            lines.append(
                f"; {kernel.vgprs} VGPRs, {kernel.sgprs} SGPRs, {kernel.lds_bytes} bytes of LDS, "
                f"{kernel.scratch_bytes} bytes of scratch, occupancy {kernel.occupancy}"
            )

    def _start_debug_info(self) -> None:
        with NO_FORK:
            from dagisel.emit.dwarf import Dwarf

        dwarf = Dwarf(self.program, self.layout)
        self.rows = dwarf.rows
        self.lines += [f"\t.file {number} {_quote_string(path)}" for path, number in dwarf.files.items()]
        for section in dwarf.sections():
            self.debug_lines += ["", f'\t.section {section.name},"",@progbits', f".L{section.name[1:]}:"]
            data, done = bytes(section.data), 0
            for at, size, target, offset in section.links:
                self.debug_lines += _data_lines(data, done, at)
                self.debug_lines.append(f"\t{'.quad' if size == 8 else '.long'} .L{target[1:]}{_addend(offset)}")
                done = at + size
            self.debug_lines += _data_lines(data, done, len(data))
        self.debug_lines += ["", '\t.section .debug_line,"",@progbits', ".Ldebug_line:"]
        self.lines.append(".Ltext:")

    def _address(self, inst: Inst, number: int) -> str:
        for operand in inst.uses:
            if isinstance(operand, Address):
                if isinstance(operand.target, Label):
                    distance = f"(.LBB{number}_{operand.target.index}-.Lpc{self.getpc_count}{_addend(operand.value)})"
                    return distance + (">>32" if operand.high else "&0xffffffff")
                reference = next(self.references)
                kind = f"@{'gotpcrel32' if operand.got else 'rel32'}@{'hi' if operand.high else 'lo'}"
                return quote_name(operand.target) + kind + _addend(reference.addend)
        return ""

    def _descriptor(self, function: Function, kernel: Kernel, code_bytes: int) -> None:
        self.lines += ["", _SECTIONS[".rodata"], "\t.p2align 6", f"\t.amdhsa_kernel {quote_name(function.symbol.name)}"]
        for name, value in hsa.descriptor_fields(kernel, self.program.chip, function.wave_size, code_bytes).items():
            self.lines.append(f"\t\t.amdhsa_{name} {value}")
        self.lines.append("\t.end_amdhsa_kernel")

    def _variable(self, variable: Variable) -> None:
        lines, name = self.lines, quote_name(variable.symbol.name)
        section = variable.section
        lines += ["", _SECTIONS.get(section) or f'\t.section {section},"aw",@{section.split(".")[1]}']
        self._attributes(variable.symbol)
        lines += [f"\t.p2align {variable.align.bit_length() - 1}", f"\t.type {name},@object", f"{name}:"]
        done = 0
        for offset, target, addend in sorted(variable.pointers):
            lines += _data_lines(variable.data, done, offset)
            lines.append(f"\t.quad {quote_name(target)}{_addend(addend)}")
            done = offset + 8
        lines += _data_lines(variable.data, done, variable.size)
        lines.append(f"\t.size {name}, {variable.size}")


def _driver_lines(program: Program) -> list[str]:
    with NO_FORK:
        from dagisel.emit import stages

    if program.is_for_mesa:
        words = stages.mesa_config(program)
        pairs = [f"\t.long {words[at]:#x}, {words[at + 1]:#x}" for at in range(0, len(words), 2)]
        return ['\t.section .AMDGPU.config,"",@progbits', *pairs] if pairs else []
    if program.pal_registers is not None:
        return ["\t.amd_amdgpu_pal_metadata " + ",".join(map(hex, stages.legacy_metadata(program)))]
    return ["\t.amdgpu_pal_metadata", "---", *_yaml(stages.pal_metadata(program)), "...", "\t.end_amdgpu_pal_metadata"]


def _data_lines(data: bytes, start: int, stop: int) -> list[str]:
    given = data[start:stop].rstrip(b"\0")
    lines = ["\t.byte " + ", ".join([str(byte) for byte in given[at : at + 16]]) for at in range(0, len(given), 16)]
    return lines + [f"\t.zero {stop - start - len(given)}"] * (stop - start > len(given))


def _addend(value: int) -> str:
    return f"{value:+}" if value else ""


def _named_labels(function: Function) -> set[Label]:
    named: set[Label] = set()
    for block in function.blocks:
        for inst in block.insts:
            if inst.target is not None:
                named.add(inst.target)
            for operand in inst.uses:
                if isinstance(operand, Address) and isinstance(operand.target, Label):
                    named.add(operand.target)
    return named


def _yaml(mapping: dict[Any, Any]) -> list[str]:
    lines = []
    for key, value in mapping.items():
        name = _yaml_key(key)
        if isinstance(value, list) and value and all(isinstance(item, dict) and item for item in value):
            lines.append(f"{name}:")
            for item in value:
                lines += [("    " if index else "  - ") + line for index, line in enumerate(_yaml(item))]
        elif isinstance(value, dict) and value:
            lines += [f"{name}:", *["  " + line for line in _yaml(value)]]
        else:
            lines.append(f"{name}: {_yaml_value(value)}")
    return lines


@lru_cache(maxsize=256, typed=True)
def _yaml_key(key: object) -> str:
    return _yaml_string(key, "") if isinstance(key, str) else hex(key) if isinstance(key, int) else str(key)


def _yaml_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join([_yaml_value(item) for item in value])}]"
    if isinstance(value, dict):
        return "{" + ", ".join([f"{_yaml_key(key)}: {_yaml_value(item)}" for key, item in value.items()]) + "}"
    return (
        _yaml_string(value, "!str ") if isinstance(value, str) else '!nil ""' if value is None else str(value).lower()
    )


def _yaml_string(text: str, tag: str) -> str:
    if _PLAIN_YAML.fullmatch(text) and not _YAML_CONSTANTS.fullmatch(text):
        return text
    text = text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
    escaped = [char if " " <= char <= "~" and char not in '"\\' else f"\\U{ord(char):08x}" for char in text]
    # LLVM takes even a quoted scalar for a number or a boolean, unless it has a tag.
    return tag + '"' + "".join(escaped) + '"'
