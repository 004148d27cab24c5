"""Where two compilations part: by the user's own instructions, and then in the final code."""

import re
from collections import Counter

from dagisel.emit.elf import write_object
from dagisel.isa.table import PSEUDO
from dagisel.loader.code_object import CodeObject
from dagisel.mir.forms import VIRTUAL
from dagisel.mir.model import ORDER, MachineInst
from dagisel.mir.printer import Printer
from dagisel.options import Options
from dagisel.pipeline import Job
from dagisel.views.measures import compare_code
from dagisel.views.names import NO_KEY, key_of, symbol_name
from dagisel.views.selection import Selection
from dagisel.views.subject import Subject

Choices = dict[int, list[tuple[str, str]]]  # for each IR value: the instructions that it became, each with its rule


def _shape(printer: Printer, inst: MachineInst) -> str:
    """An instruction with its operands, where a register is only a bank and a width."""
    text = re.sub(r"%([sv])\d+|(?<![\w@])([sv])\d+\b", r"\1\2", printer.instruction(inst))
    text = re.sub(r"\[([sv])((?: [sv])*)]", lambda group: f"{group[1]}[{len(group[2]) // 2 + 1}]", text)
    return re.sub(r" (?:bb|\.L|\.body|\.tail)\d+", "", text)


def _choices(subject: Subject, function: str) -> tuple[Choices, CodeObject]:
    """They are taken once accesses have their cache bits."""
    names = subject.names(function)
    choices: Choices = {}

    def observe(name: str, job: Job) -> None:
        if name != "memory-model":
            return
        printer = Printer(job.machine, VIRTUAL)
        for vertex, node, insts in Selection(job, names).runs:
            rule = f"{vertex.rule} ({vertex.rule_place})" if vertex.rule else ""
            for inst in insts:
                key = key_of(node.source) if node is not None else inst.location.ordinal if inst.location else NO_KEY
                if inst.op.unit != PSEUDO or inst.op is ORDER:
                    choices.setdefault(key, []).append((_shape(printer, inst), rule))

    program = subject.run(function, "", observe).program
    return choices, CodeObject(write_object(subject.program or program))


def _parting(sides: list[Choices], key: int, labels: tuple[str, str]) -> list[str]:
    counts = [Counter(text for text, _ in side.get(key, ())) for side in sides]
    lines = []
    for label, side, own, other in zip(labels, sides, counts, counts[::-1], strict=True):
        rules = dict(side.get(key, ()))
        texts = [
            text + (f"  ({count} times)" if count > 1 else "") + (f"  ; {rules[text]}" if rules[text] else "")
            for text, count in (own - other).items()
        ]
        for at, text in enumerate(texts or ["(nothing more)" if own else "(no instruction)"]):
            lines.append(f"  {'' if at else label:<{max(map(len, labels))}}  {text}")
    return lines if counts[0] != counts[1] else []


def differences(subjects: tuple[Subject, Subject], labels: tuple[str, str], function: str = "") -> str:
    first, second = subjects
    lines = []
    for name in (
        [first.choose(function)] if function else [each for each in first.functions if each in second.functions]
    ):
        names = first.names(name)
        (one, one_code), (other, other_code) = (_choices(subject, second.choose(name)) for subject in subjects)
        if first.source.text != second.source.text:
            lines.append(f"{symbol_name(name)}: the options change the IR itself, so only the code is compared")
            one = other = {}
        keys = sorted(one.keys() | other.keys(), key=lambda key: (key >= 0, abs(key)))
        parted = {key: told for key in keys if (told := _parting([one, other], key, labels))}
        verdict = f"differ on {len(parted)} of {len(keys)}" if parted else f"agree on all {len(keys)}"
        if keys:
            lines.append(
                f"{symbol_name(name)}: as selected, {labels[0]} and {labels[1]} {verdict} values that have code"
            )
        for key, told in parted.items():
            place = f"line {names.line(key)}: " if names.line(key) else ""
            lines += ["", place + (names.written(key) or "code that belongs to no one instruction"), *told]
        lines += ["", *compare_code((one_code, other_code), labels, name), ""]
    return "\n".join(lines)


def between_chips(subject: Subject, chips: tuple[str, str], function: str = "") -> str:
    first, second = (subject.with_options(on_chip(subject.options, chip)) for chip in chips)
    return differences((first, second), chips, function)


def on_chip(options: Options, chip: str) -> Options:
    return options._replace(mcpu=chip, retarget=True)


def against_code(subject: Subject, other: CodeObject, label: str, function: str = "") -> str:
    """With another compiler's object or code object."""
    own = CodeObject(write_object(subject.program or subject.run(None, "").program))
    theirs = {symbol.name for symbol in other.functions}
    names = [subject.choose(function)] if function else list(subject.functions)
    if theirs.isdisjoint(names):
        raise subject.error(f"{label} does not define {', '.join(map(symbol_name, names[:3])) or 'its functions'}")
    lines = []
    for name in names:
        found = compare_code((own, other), ("dagisel", label), name) if name in theirs else [f"{label} lacks it."]
        lines += [f"{symbol_name(name)}:", *found, ""]
    return "\n".join(lines)
