"""Branches: removes those that do nothing or save nothing, and lengthens those that cannot reach."""

from itertools import pairwise
from typing import Final

from dagisel.isa.inst import LITERAL, Address, Inst, Label, Operand, register
from dagisel.isa.table import (
    ATOMIC,
    BARRIER,
    BRANCH,
    CONDITIONAL,
    DOUBLE,
    LDS,
    LOAD,
    NEEDS_LANES,
    SALU,
    STORE,
    TRANSPOSES,
    VALU,
    VMEM,
    WAIT,
    WMMA,
)
from dagisel.mir.abi import SCRATCH_SGPRS, STACK_POINTER
from dagisel.mir.causes import Cause
from dagisel.mir.flow import falls_through
from dagisel.mir.model import IS_ASSEMBLY, IS_RELOAD, IS_SPILL, WAVE, MachineFunction, MachineInst
from dagisel.mir.registers import noted

_OPPOSITES: Final = {
    "scc0": "scc1",
    "scc1": "scc0",
    "execz": "execnz",
    "execnz": "execz",
    "vccz": "vccnz",
    "vccnz": "vccz",
}
_CHEAPEST_SKIP: Final = 9  # instructions: measured on gfx12, a branch over fewer gains nothing
_ACCESS: Final = 2  # what a load or a store counts for
_REACH: Final = 131000
_LONGEST_INSTRUCTION: Final = 12


def _invert(machine: MachineFunction, branch: Inst) -> None:
    branch.op = machine.subtarget.isa["s_cbranch_" + _OPPOSITES[branch.op.name[10:]]]


def simplify_branches(machine: MachineFunction) -> None:
    labels, names = machine.labels, machine.label_names
    for label, after in pairwise(labels):  # a block's name goes to where its code starts
        if not label.insts and label in names:
            names.setdefault(after, names.pop(label))
    final: dict[Label, Label] = {}  # where a jump to each label first finds work
    for at in range(len(labels) - 1, -1, -1):
        label = labels[at]
        if not label.insts and at + 1 < len(labels):
            final[label] = final[labels[at + 1]]
        elif len(label.insts) == 1 and label.insts[0].op.name == "s_branch" and label.insts[0].target is not None:
            final[label] = final.get(label.insts[0].target, label.insts[0].target)
        else:
            final[label] = label
    for _ in range(2):  # the second time for targets that lay behind
        for label in labels:
            if label.insts and label.insts[-1].target is not None:
                label.insts[-1].target = final[label.insts[-1].target]
    machine.labels = labels = _without_dead_labels(labels, names)
    targets = {label.insts[-1].target for label in labels if label.insts}
    places: dict[Label | None, int] = {label: at for at, label in enumerate(labels)}
    for at in range(len(labels) - 2, -1, -1):
        insts = labels[at].insts
        branch = insts[-1] if insts else None
        if branch is None or branch.target is None:
            continue
        following = _next_with_code(labels, at, branch.target)
        if labels[following] is branch.target:
            insts.pop()
        elif branch.op.effects & CONDITIONAL:
            jump = labels[following].insts
            is_alone = (
                len(jump) == 1 and jump[0].op.name == "s_branch" and targets.isdisjoint(labels[at + 1 : following + 1])
            )
            if is_alone and labels[_next_with_code(labels, following, branch.target)] is branch.target:
                _invert(machine, branch)
                branch.target = jump.pop().target
            elif is_alone and places.get(jump[0].target, at + 1) <= at < places[branch.target]:  # a loop mostly goes on
                _invert(machine, branch)
                branch.target, jump[0].target = jump[0].target, branch.target
        elif len(branch.target.insts) == 1 and branch.target.insts[0].op.name == "s_endpgm":
            end = branch.target.insts[0]
            assert isinstance(end, MachineInst)
            insts[-1] = MachineInst(end.op, [], []).stands_for(end)
    machine.labels = _without_dead_labels(labels, names)


def _next_with_code(labels: list[Label], at: int, stop: Label) -> int:
    at = min(at + 1, len(labels) - 1)
    while not labels[at].insts and labels[at] is not stop and at + 1 < len(labels):
        at += 1
    return at


def _without_dead_labels(labels: list[Label], names: dict[Label, str]) -> list[Label]:
    """Drops code that nothing reaches, and joins each label that no branch names to straight code before it."""
    targets = {label.insts[-1].target for label in labels if label.insts}
    kept = [labels[0]]
    for label in labels[1:]:
        before = kept[-1]
        if label in targets or before.insts and before.insts[-1].op.effects & CONDITIONAL:
            kept.append(label)
        elif falls_through(before):
            if not before.insts and label in names:
                names[before] = names[label]
            before.insts += label.insts
    return kept


def remove_skips(machine: MachineFunction) -> None:
    """Running a few instructions with no lane on is cheaper than branching over them.

    A vector access then does nothing. The waits after it were counted for both ways, so they hold if it is not issued.
    """
    pinned = 1 << STACK_POINTER if machine.frame.moves_stack else 0  # it must not move unless a lane asks for that
    labels = machine.labels
    for at in range(len(labels) - 2, -1, -1):
        insts = labels[at].insts
        if insts and insts[-1].op.name == "s_cbranch_execz":
            verdict = _judge_skip(labels[at + 1 : at + 8], insts[-1].target, pinned)
            if machine.causes is not None:
                machine.causes[insts[-1]] = [verdict]
            if verdict.kind == "cheap":
                insts.pop()


def _judge_skip(region: list[Label], end: Label | None, pinned: int) -> Cause:
    size = 0
    is_last = end is not None and bool(end.insts) and end.insts[0].op.name == "s_endpgm"
    for label in region:
        if label is end:
            return Cause("cheap", size=size)
        for inst in label.insts:
            assert isinstance(inst, MachineInst)
            op = inst.op
            is_access = op.unit in (LDS, VMEM) and op.effects & (LOAD | STORE) != 0
            size += _ACCESS if is_access else 1
            if is_last and op.unit == VMEM and op.effects & STORE:  # a wave lasts until its stores have landed
                size += _CHEAPEST_SKIP
            if (
                not (is_access or op.unit in (SALU, VALU))
                or op.effects & (NEEDS_LANES | WAIT | BARRIER | BRANCH | DOUBLE | ATOMIC | TRANSPOSES | WMMA)
                or inst.flags & (IS_ASSEMBLY | IS_SPILL | IS_RELOAD | WAVE)
                or inst.writes & pinned
            ):
                return Cause("needed", inst)
            if size > _CHEAPEST_SKIP:
                return Cause("long", inst, size=size)
    return Cause("far")


def relax_branches(machine: MachineFunction) -> None:
    """A long jump overwrites SCC, which is dead at every branch's target."""
    if sum(len(label.insts) for label in machine.labels) * _LONGEST_INSTRUCTION < _REACH:
        return
    sizes = [sum([_most_bytes(inst) for inst in label.insts]) for label in machine.labels]
    if sum(sizes) < _REACH:
        return
    starts = {}
    size = 0
    for label, own in zip(machine.labels, sizes, strict=True):
        starts[label] = size
        # Each branch is counted at its longest, so that one pass is enough.
        size += own + 64 * (bool(label.insts) and label.insts[-1].target is not None)
    labels = []
    for at, label in enumerate(machine.labels):
        labels.append(label)
        branch = label.insts[-1] if label.insts else None
        if (
            branch is None
            or branch.target is None
            or abs(starts[branch.target] - starts[machine.labels[min(at + 1, len(starts) - 1)]]) < _REACH - 64
            and at + 1 < len(starts)
        ):
            continue
        jump = _long_jump(machine, branch.target)
        if branch.op.effects & CONDITIONAL:
            _invert(machine, branch)
            branch.target = machine.labels[at + 1]
            labels.append(machine.label())
        else:
            label.insts.pop()
        labels[-1].insts += jump
    machine.labels = labels


def _most_bytes(inst: Inst) -> int:
    """A bound that needs no encoding."""
    op = inst.op
    if op.format == "SOPP":
        return 4
    if op.unit > VALU or inst.fields or inst.partner is not None:
        return _LONGEST_INSTRUCTION
    has_literal = any(use.code == LITERAL or isinstance(use, Address) for use in inst.uses)
    return (8 if op.unit == VALU else 4) + 4 * (has_literal or any(slot.kind == "l" for slot in op.sources))


def _long_jump(machine: MachineFunction, target: Label) -> list[Inst]:
    """With every wait that the hazards on SGPRs could ask for, since it comes after the pass that finds them."""
    isa = machine.subtarget.isa
    pair, low, high = register(SCRATCH_SGPRS, 2), register(SCRATCH_SGPRS), register(SCRATCH_SGPRS + 1)
    steps: list[tuple[str, list[Operand], list[Operand]]] = [("s_getpc_b64", [pair], [])]
    if "pc_extension_hazard" in machine.subtarget.features:
        steps.append(("s_sext_i32_i16", [high], [high]))
    steps += [
        ("s_add_u32", [low], [low, Address(target, False)]),
        ("s_addc_u32", [high], [high, Address(target, True)]),
    ]
    code: list[Inst] = []
    for name, defs, uses in steps:
        code += [noted(MachineInst(isa[name], defs, uses)), MachineInst(isa["s_waitcnt_depctr"], [], [], {"simm16": 0})]
    return [*code, noted(MachineInst(isa["s_setpc_b64"], [], [pair]))]
