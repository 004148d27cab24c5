"""Where two chips' selections part, by the user's own instructions. What both select is left out."""

from collections import Counter

from dagisel.pipeline import Job
from dagisel.views.names import NO_KEY, key_of, symbol_name
from dagisel.views.selection import Selection
from dagisel.views.subject import Subject


def _choices(subject: Subject, function: str, chip: str) -> dict[int, list[tuple[str, str]]]:
    """For each IR value, the instructions that it became, each run with its rule."""
    names = subject.names(function)
    choices: dict[int, list[tuple[str, str]]] = {}

    def observe(name: str, job: Job) -> None:
        for vertex, node, insts in Selection(job, names).runs if name == "select" else ():
            key = key_of(node.source) if node is not None else min(vertex.keys, default=NO_KEY)
            if real := [inst.op.name for inst in insts if inst.op.format != "PSEUDO"]:
                rule = f"{vertex.rule} ({vertex.rule_place})" if vertex.rule else ""
                choices.setdefault(key, []).append((", ".join(real), rule))

    options = subject.options._replace(mcpu=chip, retarget=True)
    subject.with_options(options).run(function, "select", observe)
    return choices


def _instructions(runs: list[tuple[str, str]]) -> list[str]:
    return sorted(name for names, _ in runs for name in names.split(", "))


def differences(subject: Subject, chips: tuple[str, str], function: str = "") -> str:
    lines = []
    width = max(map(len, chips))
    for name in [subject.choose(function)] if function else subject.functions:
        names = subject.names(name)
        sides = [_choices(subject, name, chip) for chip in chips]
        keys = sorted(sides[0].keys() | sides[1].keys(), key=lambda key: (key >= 0, abs(key)))
        parted = [key for key in keys if _instructions(sides[0].get(key, [])) != _instructions(sides[1].get(key, []))]
        verdict = f"differ on {len(parted)} of {len(keys)}" if parted else f"agree on all {len(keys)}"
        lines.append(f"{symbol_name(name)}: {chips[0]} and {chips[1]} {verdict} values that have code")
        for key in parted:
            place = f"line {names.line(key)}: " if names.line(key) else ""
            lines += ["", place + (names.written(key) or "code that belongs to no one instruction")]
            counts = [Counter(side.get(key, ())) for side in sides]
            for chip, own, other in zip(chips, counts, counts[::-1], strict=True):
                runs = list((own - other).elements()) or [("(nothing more)" if own else "(no instruction)", "")]
                for at, (insts, rule) in enumerate(runs):
                    lines.append(f"  {'' if at else chip:<{width}}  {insts}" + (f"  ; {rule}" if rule else ""))
        lines.append("")
    return "\n".join(lines)
