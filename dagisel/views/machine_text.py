"""Machine code as text, before and after its registers are assigned."""

from collections.abc import Iterator

from dagisel.dag.text import printable
from dagisel.emit.assembly import quote_name
from dagisel.isa.constants import FIRST_FLOAT_CODE
from dagisel.isa.inst import CONSTANT, LITERAL, OFF, Address, Inst, Label, Operand
from dagisel.isa.printer import format_inst, register_name
from dagisel.isa.syntax import FLOATS
from dagisel.mir.model import Group, MachineFunction, MachineInst, Temp
from dagisel.views.names import Names


def _operand(operand: Operand) -> str:
    code = operand.code
    if isinstance(operand, Temp):
        return repr(operand) if code < 0 else f"{operand!r}({register_name(code)})"
    if isinstance(operand, Group):
        parts = [_operand(part) for part in operand.parts]
        return f"[{' '.join(parts)}]"
    if isinstance(operand, Address):
        target = operand.target
        name = quote_name(target) if isinstance(target, str) else f".L{target.index}"
        return f"{name}@{'hi' if operand.high else 'lo'}"
    if code == OFF:
        return "off"
    if operand.bank != CONSTANT:
        return register_name(code, operand.size)
    if code == LITERAL:
        return hex(operand.value & 0xFFFFFFFF)
    if code <= 208:
        return str(code - 128 if code <= 192 else 192 - code)
    return FLOATS[code - FIRST_FLOAT_CODE] if 0 <= code - FIRST_FLOAT_CODE < len(FLOATS) else register_name(code)


def virtual_text(inst: Inst, blocks: dict[Label, str] | None = None) -> str:
    """Results, then the instruction, its operands and its raw fields. A pseudo-instruction shows its moves."""
    results, sources = list(inst.defs), list(inst.uses)
    if isinstance(inst, MachineInst) and inst.moves:
        (sources if results else results).extend(inst.moves)
    words = [_operand(source) for source in sources]
    if inst.target is not None:
        words.append((blocks or {}).get(inst.target, f".L{inst.target.index}"))
    fields = [f"{name}:{value}" for name, value in inst.fields.items() if value]
    text = " ".join(filter(None, [inst.op.name, ", ".join(words), *fields]))
    return f"{', '.join(map(_operand, results))} = {text}" if results else text


def machine_lines(machine: MachineFunction, names: Names, assigned: bool) -> Iterator[tuple[str, Inst | None]]:
    """With `assigned`, real instructions are in assembler syntax."""
    labels = machine.labels or [label for block in machine.blocks for label in block.labels]
    named = {inst.target for label in labels for inst in label.insts}
    named.update(
        use.target
        for label in labels
        for inst in label.insts
        for use in inst.uses
        if isinstance(use, Address) and isinstance(use.target, Label)
    )
    starts = {code.labels[0]: code for code in machine.blocks}
    for label in labels:
        name = f".LBB_{label.index}" if assigned else f".L{label.index}"
        if code := starts.get(label):
            yield f"{name}:  ; {names.block(machine.function.blocks[code.index])}", None
            if code.phis and not assigned:
                yield f"  {', '.join(map(_operand, code.phis))} = phi", None
        elif label in named:
            yield f"{name}:", None
        for inst in label.insts:
            is_real = assigned and inst.op.format != "PSEUDO"
            yield "  " + printable(format_inst(inst, machine.subtarget.isa) if is_real else virtual_text(inst)), inst
