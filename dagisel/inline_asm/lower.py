"""Inline assembly: reads a statement's constraints, and makes one node of it that stays in order with memory."""

import re
from typing import Final

from dagisel.analysis.divergence import asm_writes_vgprs
from dagisel.dag.node import Node
from dagisel.dag.payloads import Constraint, InlineAssembly
from dagisel.errors import AssemblyError
from dagisel.ir import types
from dagisel.ir.model import UNIFORM, Value
from dagisel.ir.types import I1, I32, VOID, Type, signed
from dagisel.isa.constants import constant
from dagisel.isa.inst import EXEC, LITERAL, M0, SCALAR, VCC, VECTOR, VGPR, Operand, register
from dagisel.isa.words import read_register
from dagisel.legalize import parts
from dagisel.lower.context import Context
from dagisel.mir.abi import SCRATCH_SGPRS, STACK_POINTER
from dagisel.mir.statement import stand_ins

_LETTER: Final = re.compile(r"\{[^}]*\}|\^..|[0-9]+|[^|%]")
_BANKS: Final = {"v": VECTOR, "^VA": VECTOR, "s": SCALAR, "r": SCALAR}
_CONSTANT_LETTERS: Final = ("i", "n", "I", "J", "A", "B", "C", "^DA", "^DB")
_SCC: Final = "{scc}"
_WIDEST_OPERAND: Final = 32  # registers


def lower_assembly(context: Context, inst: Value, args: list[Node]) -> Node:
    dag = context.dag
    words = inst.constraints
    if any(word.lstrip("=&").startswith(("*", "!")) for word in words):
        raise context.unsupported("inline assembly with a memory or label operand is not supported")
    written = [word[1:] for word in words if word[0] == "="]
    read = [word for word in words if word[0] not in "=~"]
    type = inst.type.plain
    results = [type.member(at).plain for at in range(type.count)] if len(written) > 1 else [type] * len(written)
    outputs = [_in_registers(context, word, result) for word, result in zip(written, results, strict=True)]
    inputs = [_input(context, word, arg, outputs) for word, arg in zip(read, args, strict=True)]
    inst.text = _around_scc(inst.text, written, read)
    names = [word[2:-1] for word in words if word[0] == "~"]
    clobbers = 0
    for name in names:
        # A register that the chip lacks holds nothing to lose, and memory is always taken to change.
        if (named := _register(name)) is not None:
            clobbers |= (1 << named.size) - 1 << named.code
    assembly = InlineAssembly(outputs, inputs, clobbers, names)
    _check_named_registers(context, assembly)

    operands = [
        dag.binary("shl", dword, 16) if place.high else dword
        for arg, place in zip(args, inputs, strict=True)
        if not place.text
        for dword in parts.to_dwords(dag, arg)
    ]
    count = sum(output.dwords for output in outputs)
    level = dag.varying if asm_writes_vgprs(inst) else UNIFORM
    node = context.memory.chains.write("asm", types.words(count) if count else VOID, tuple(operands), level)
    node.detail = assembly
    dwords = [dag.word(node, at) for at in range(count)]
    values = []
    for result, place in zip(results, outputs, strict=True):
        values.append(parts.from_bits(dag, result, dwords, 16 * place.high))
        del dwords[: result.dwords]
    return parts.composite(dag, type, values) if len(values) > 1 else values[0] if values else node


def _around_scc(text: str, written: list[str], read: list[str]) -> str:
    """An operand in SCC is in an SGPR outside the text, and an instruction on that side moves it."""
    tied = [written[int(word)] if word.isdigit() else word for word in read]
    numbers = [at for at, word in enumerate(written + tied) if word.lstrip("&") == _SCC]
    for at in numbers:
        text = re.sub(rf"\$\$|(\${at}(?![0-9])|\$\{{{at}\}})", lambda use: "src_scc" if use[1] else use[0], text)
    for at in numbers:
        is_output = at < len(written)
        text = f"{text}\ns_cselect_b32 ${at}, 1, 0" if is_output else f"s_cmp_lg_u32 ${at}, 0\n.line 1\n{text}"
    return text


def _register(name: str) -> Operand | None:
    try:
        return read_register(name.lower().removesuffix(".l").removesuffix(".h").replace("gpr", ""))
    except AssemblyError:
        return None


def _in_registers(context: Context, word: str, type: Type) -> Constraint:
    letters = _LETTER.findall(word.lstrip("&"))
    if type.dwords > _WIDEST_OPERAND or type.kind > types.VECTOR or not type.dwords:
        raise context.unsupported(f"an operand of inline assembly cannot have the type {type}")
    place = Constraint(dwords=type.dwords, early=word.startswith("&"))
    if letters == [_SCC] and type in (I1, I32):
        return place._replace(bank=SCALAR)
    for letter in letters:
        if letter in _BANKS:
            place = place._replace(bank=_BANKS[letter])
            break
        named = _register(letter[1:-1]) if letter[0] == "{" else None
        if named is not None:
            place = _named(context, letter, named, place)._replace(high=letter.lower().endswith(".h}"))
            if place.high and (type.bits != 16 or place.bank != VECTOR):
                raise context.unsupported(f"{letter} does not fit a value of type {type}")
            break
    else:
        if any(letter == "a" or letter.startswith("{a") for letter in letters):
            raise context.unsupported(f'the constraint "{word}" needs AGPRs, which {context.subtarget.chip.name} lacks')
        raise context.unsupported(f'the inline assembly constraint "{word}" is not supported')
    if type is I1 and place.bank == SCALAR:
        raise context.unsupported(f'the constraint "{word}" cannot take an i1: pass a ballot, or extend it')
    return place


def _named(context: Context, letter: str, named: Operand, place: Constraint) -> Constraint:
    """One register names the first of as many as the value needs, and in wave32 a mask's pair its low half."""
    code, size = named.code, place.dwords
    is_mask = code in (VCC, EXEC) and size <= 2
    end = 2 * VGPR if code >= VGPR else VCC if code < VCC else code + 1
    if VCC <= code < VGPR and code not in (VCC, VCC + 1, M0, EXEC, EXEC + 1):
        raise context.unsupported(f"{letter} cannot be an operand of inline assembly")
    if not is_mask and (named.size not in (1, size) or code + size > end):
        raise context.unsupported(f"{letter} does not fit a value of {size} register{'s' * (size > 1)}")
    if code < VCC and size > 1 and code % (2 if size == 2 else 4):
        raise context.unsupported(f"{letter} is not aligned for a value of {size} registers")
    return place._replace(bank=register(code).bank, code=code)


def _input(context: Context, word: str, arg: Node, outputs: list[Constraint]) -> Constraint:
    letters = _LETTER.findall(word)
    if letters and letters[0].isdigit():
        tied = int(letters[0])
        if tied >= len(outputs) or outputs[tied].dwords != arg.type.dwords:
            raise context.unsupported(f"an input of inline assembly is tied to ${tied}, which is no output of its size")
        return outputs[tied]._replace(tied=tied, early=False)
    wanted = [letter for letter in letters if letter in _CONSTANT_LETTERS]
    bits = _constant_bits(context, arg) if wanted else None
    if bits is not None and any(_allows(letter, bits, arg.type) for letter in wanted):
        number = bits if arg.type is I1 else signed(bits, arg.type.bits)
        is_decimal = -16 <= number <= 64 or arg.type.kind == types.INTEGER and number >= -(1 << 31) and number < 0
        return Constraint(text=str(number) if is_decimal else hex(bits))
    if wanted and len(wanted) == len(letters):
        given = "a value that is no constant number" if bits is None else hex(bits)
        raise context.unsupported(f'the inline assembly constraint "{word}" does not allow {given}')
    return _in_registers(context, word, arg.type)


def _constant_bits(context: Context, node: Node) -> int | None:
    if node.op == "const":
        return node.bits if node.type.bits <= 64 else None
    if node.type.kind != types.VECTOR or node.type.bits > 64:
        return None
    members = parts.members(context.dag, node)
    if any(member.op != "const" for member in members):
        return None
    return sum(member.bits << at * member.type.bits for at, member in enumerate(members))


def _is_inline(bits: int, type: str) -> bool:
    operand = constant(bits, type)
    return operand is not None and operand.code != LITERAL


def _allows(letter: str, bits: int, type: Type) -> bool:
    number = signed(bits, type.bits)
    if letter == "A":
        kind = "bf" if type.scalar is types.BF16 else "f" if type.scalar.kind == types.FLOAT else "b"
        is_packed = type.bits == 32 and type.scalar.bits == 16
        return _is_inline(bits, f"p{kind}16" if is_packed else f"{kind}{max(type.bits, 16)}")
    if letter == "^DA":
        return _is_inline(bits & 0xFFFFFFFF, "b32") and _is_inline(bits >> 32, "b32")
    if letter == "C":
        return bits < 1 << 32 or -16 <= number < 0
    low, high = {"I": (-16, 65), "J": (-(1 << 15), 1 << 15), "B": (-(1 << 31), 1 << 31)}.get(letter, (number, 1 << 64))
    return low <= number < high


def _check_named_registers(context: Context, assembly: InlineAssembly) -> None:
    sets = []
    for places, side in ((assembly.inputs, "inputs"), (assembly.outputs, "outputs")):
        sets.append(sum(place.registers for place in places))
        if sets[-1].bit_count() != sum(place.registers.bit_count() for place in places):
            raise context.unsupported(f"two {side} of inline assembly name the same register")
    inputs, outputs = sets
    ties = [place.tied for place in assembly.inputs if place.tied >= 0]
    if len(set(ties)) < len(ties):
        raise context.unsupported("two inputs of inline assembly are tied to the same output")
    if inputs >> EXEC & 3:
        raise context.unsupported("an input of inline assembly cannot be in EXEC: set it and restore it in the text")
    taken = inputs | outputs | assembly.clobbers
    for code, spare in stand_ins(context.frame, taken).items():
        if taken >> spare & 1:
            name = f"s{code}, which is the {'stack' if code == STACK_POINTER else 'frame'} pointer"
            raise context.unsupported(f"inline assembly cannot take or clobber both s{spare} and {name}")
        inputs |= ((inputs | outputs) >> code & 1) << spare
    # Spilling a VGPR operand may need this pair while the named operands are in place.
    has_vgprs = any(place.bank == VECTOR and place.code < 0 for place in assembly.inputs + assembly.outputs)
    if (inputs | outputs) >> SCRATCH_SGPRS & 3 and has_vgprs:
        raise context.unsupported('inline assembly with a "v" operand cannot also have one in s[62:63] or s[32:33]')
