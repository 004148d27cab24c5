"""A file's code as text, with the address and the words of each instruction."""

from dagisel.check.checker import find_routines
from dagisel.check.routine import Routine
from dagisel.check.step import Step
from dagisel.emit.assembly import quote_name
from dagisel.errors import DecodeError
from dagisel.isa.syntax import immediate_kind
from dagisel.loader.code_object import CodeObject


def disassemble(data: bytes, file: str = "", wave_size: int = 0) -> str:
    code = CodeObject(data, file)
    routines = find_routines(code, wave_size).values()
    lines = [f"; {code.chip.name}"]
    for number, routine in enumerate(sorted(routines, key=lambda r: (code.sections.index(r.section), r.start))):
        lines += ["", f"{quote_name(routine.name)}: ; wave{routine.wave_size}", *_lines(routine, f".L{number}_")]
    return "\n".join(lines) + "\n"


def _sweep(routine: Routine) -> dict[int, Step | None]:
    """Everything in the function, reachable or not. None stands for a word that starts no known instruction."""
    section, known = routine.section, {step.address: step for step in routine.steps}
    end = min(routine.end, section.address + len(section.data))
    if routine.steps and not routine.is_sized and not routine.findings:
        end = routine.steps[-1].address + routine.steps[-1].size
    steps: dict[int, Step | None] = {}
    address = max(routine.start, section.address)
    while address < end:
        try:
            step = known.get(address) or Step(routine.image.isa, section, address, routine.wave_size)
        except DecodeError:
            step = None
        steps[address] = step
        address += step.size if step else 4
    return steps


def _lines(routine: Routine, prefix: str) -> list[str]:
    steps = _sweep(routine)
    branches = [step for step in steps.values() if step and immediate_kind(step.op) == "label"]
    targets = {step: step.branch_target for step in branches if step.branch_target in steps}
    labels = set(targets.values())
    lines = []
    for address, step in steps.items():
        if address in labels:
            lines.append(f"{prefix}{address:x}:")
        offset = address - routine.section.address
        code = routine.section.data[offset : offset + (step.size if step else 4)]
        words = [code[at : at + 4][::-1].hex() for at in range(0, len(code), 4)]
        if step is None:
            text = f".long 0x{words[0]}"
        else:
            text = step.text(f"{prefix}{targets[step]:x}" if step in targets else "")
        comment = f"{address:#x}: {' '.join(words)}"
        relocation = routine.image.relocations.get(routine.image.place(routine.section, address + len(code) - 4))
        if relocation is not None:
            symbol = relocation.symbol
            name = symbol.name or (symbol.section.name if symbol.section else "")
            comment += f" ({quote_name(name)}{relocation.addend:+})"
        lines.append(f"\t{text:<59} ; {comment}")
    return lines
