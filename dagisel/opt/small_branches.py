"""The if-convert pass: a branch over a little arithmetic becomes selects.

A divergent branch writes EXEC two or three times, waits for the scalar unit, and ends the block that the scheduler can
overlap work in. A uniform one costs less, and surely skips an arm. Levels must be known, and are stale afterwards.

    br %c, %then, %join                          %y = fmul %x, %x
    then: %y = fmul %x, %x           becomes     %r = select %c, %y, %x
    join: %r = phi [%y], [%x]
"""

from typing import Final

from dagisel.ir.edit import append, constant, derived, jump
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import Block, Function, Value
from dagisel.ir.types import F64, GLOBAL, I1, VECTOR

_MOST_EDGES: Final = 64  # into a join: each conversion rewrites its phis whole
_MOST_IF_DIVERGENT: Final = 24  # instructions, with the selects
_MOST_IF_UNIFORM: Final = 6
_TOO_DEAR: Final = 1000
_KILLS: Final = ("amdgcn.kill", "amdgcn.wqm.demote")
_WEIGHTS: Final = {
    **dict.fromkeys("bitcast trunc zext fneg freeze ptrtoint inttoptr extractvalue fabs".split(), 0),
    **dict.fromkeys("add sub and or xor shl lshr ashr sext select fadd fsub fmul fpext fptrunc".split(), 1),
    **dict.fromkeys("eq ne ult ule ugt uge slt sle sgt sge smin smax umin umax abs".split(), 1),
    **dict.fromkeys("foeq fone folt fole fogt foge ford fueq fune fult fule fugt fuge funo".split(), 1),
    **dict.fromkeys("fma fmuladd minnum maxnum copysign floor ceil rint ldexp".split(), 1),
    **dict.fromkeys("sitofp uitofp fptosi fptoui getelementptr mul".split(), 2),
    **dict.fromkeys("amdgcn.rcp amdgcn.rsq amdgcn.exp2 amdgcn.log amdgcn.sqrt".split(), 2),
    **dict.fromkeys(_KILLS, 1),
    "exp2": 6,
}


def convert_branches(function: Function) -> bool:
    """Says whether it changed the graph."""
    changed = False
    for head in function.blocks:
        if len(head.succs) == 2:
            arms = [
                block for block in head.succs if len(block.preds) == len(block.succs) == 1 and block.loop is head.loop
            ]
            joins = {block.succs[0] if block in arms else block for block in head.succs}
            join = joins.pop()
            if not joins and len(join.preds) <= _MOST_EDGES:
                changed |= _convert(head, arms, join)
    return changed


def _weight(inst: Value) -> int:
    """Whatever has an effect other than a kill, or looks at other lanes, is too dear."""
    op, type = inst.op, inst.type
    if op in ("extractelement", "insertelement"):
        return 0 if inst.args[-1].op == "const" else _TOO_DEAR
    weight = _WEIGHTS.get(intrinsic_of(inst).name if op == "intrinsic" else op, _TOO_DEAR)
    if any(value.type.scalar is F64 for value in (inst, *inst.args)):
        weight *= 16
    return weight * max([1, type.dwords, type.count, *[arg.type.dwords for arg in inst.args]])


def _loads(block: Block) -> bool:
    """A branch between two such blocks keeps their trips to memory from overlapping."""
    return any(inst.op == "load" and inst.level and inst.args[0].type.space == GLOBAL for inst in block.insts)


def _convert(head: Block, arms: list[Block], join: Block) -> bool:
    branch = head.insts[-1]
    budget = _MOST_IF_DIVERGENT if head.diverges or _loads(head) and _loads(join) else _MOST_IF_UNIFORM
    if any(len(arm.insts) > 2 * budget for arm in arms) or len(join.phis) > budget:
        return False
    work = [inst for arm in arms for inst in arm.insts[:-1]]
    sources = [block if block in arms else head for block in head.succs]
    choices = [(phi, [phi.args[phi.targets.index(source)] for source in sources]) for phi in join.phis]
    selects = [phi.type.dwords if phi.type.kind <= VECTOR else _TOO_DEAR for phi, (a, b) in choices if a is not b]
    if sum([_weight(inst) for inst in work]) + sum(selects) > budget:
        return False
    head.insts.pop()
    for inst in work:
        if inst.text in _KILLS:  # the lanes that would have gone the other way stay
            stays = [inst.args[0] if target is inst.block else constant(I1, 1) for target in branch.targets]
            inst.args = [append(head, derived(inst, "select", I1, [branch.args[0], *stays]))]
        append(head, inst)
    for phi, values in choices:
        incoming = {pred: arg for pred, arg in zip(phi.targets, phi.args, strict=True) if pred not in sources}
        incoming[head] = values[0]
        if values[0] is not values[1]:
            incoming[head] = select = append(head, derived(phi, "select", phi.type, [branch.args[0], *values]))
            select.name, phi.name = (phi.name, "") if len(incoming) == 1 else ("", phi.name)
        phi.targets, phi.args = list(incoming), list(incoming.values())
    jump(head, [join]).ordinal = branch.ordinal
    return True
