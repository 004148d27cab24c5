"""The if-convert pass: a branch over a little arithmetic becomes selects.

A divergent branch writes EXEC two or three times, waits for the scalar unit, and ends the block that the scheduler can
overlap work in. A uniform one costs less, and surely skips an arm. Levels must be known, and are stale afterwards.

    br %c, %then, %join                          %y = fmul %x, %x
    then: %y = fmul %x, %x           becomes     %r = select %c, %y, %x
    join: %r = phi [%y], [%x]

Likewise the two divergent branches of `a && b` or `a || b` become one, if `b` is cheap.
"""

from typing import Final

from dagisel.ir.edit import append, constant, derived, jump, rename_pred
from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import Block, Function, Value
from dagisel.ir.types import F64, GLOBAL, I1, VECTOR

_MOST_EDGES: Final = 64  # into a join: each conversion rewrites its phis whole
_MOST_IF_DIVERGENT: Final = 24  # instructions, with the selects
_MOST_IF_UNIFORM: Final = 6
_MOST_IN_TEST: Final = 8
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

_Choices = list[tuple[Value, list[Value]]]  # phis, with their values if a test holds and if not


def convert_branches(function: Function) -> bool:
    """Says whether it changed the graph."""
    changed = False
    for head in function.blocks:
        if len(head.succs) == 2:
            while head.diverges and (_join_tests(head, 0) or _join_tests(head, 1)):
                changed = True
            arms = [block for block in head.succs if len(block.preds) == len(block.succs) == 1]
            arms = [block for block in arms if block.loop is head.loop and not block.phis]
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


def _choices(join: Block, sources: list[Block]) -> _Choices:
    return [(phi, [phi.args[phi.targets.index(source)] for source in sources]) for phi in join.phis]


def _cost(work: list[Value], choices: _Choices) -> int:
    selects = [phi.type.dwords if phi.type.kind <= VECTOR else _TOO_DEAR for phi, (a, b) in choices if a is not b]
    return sum([_weight(inst) for inst in work]) + sum(selects)


def _select(head: Block, test: Value, sources: list[Block], choices: _Choices) -> None:
    """Each phi gets one value from `head`, in place of those from the two sources."""
    for phi, values in choices:
        incoming = {pred: arg for pred, arg in zip(phi.targets, phi.args, strict=True) if pred not in sources}
        incoming[head] = values[0]
        if values[0] is not values[1]:
            incoming[head] = select = append(head, derived(phi, "select", phi.type, [test, *values]))
            select.name, phi.name = (phi.name, "") if len(incoming) == 1 else ("", phi.name)
        phi.targets, phi.args = list(incoming), list(incoming.values())


def _convert(head: Block, arms: list[Block], join: Block) -> bool:
    branch = head.insts[-1]
    budget = _MOST_IF_DIVERGENT if head.diverges or _loads(head) and _loads(join) else _MOST_IF_UNIFORM
    if any(len(arm.insts) > 2 * budget for arm in arms) or len(join.phis) > budget:
        return False
    work = [inst for arm in arms for inst in arm.insts[:-1]]
    sources = [block if block in arms else head for block in head.succs]
    choices = _choices(join, sources)
    if _cost(work, choices) > budget:
        return False
    head.insts.pop()
    for inst in work:
        if inst.text in _KILLS:  # the lanes that would have gone the other way stay
            stays = [inst.args[0] if target is inst.block else constant(I1, 1) for target in branch.targets]
            inst.args = [append(head, derived(inst, "select", I1, [branch.args[0], *stays]))]
        append(head, inst)
    _select(head, branch.args[0], sources, choices)
    jump(head, [join]).ordinal = branch.ordinal
    return True


def _join_tests(head: Block, side: int) -> bool:
    """Takes in the successor on this side, if it is a cheap second test that may also go to the other successor."""
    second, shared = head.succs[side], head.succs[1 - side]
    if len(second.succs) != 2 or shared not in second.succs or second.preds != [head] or second.phis:
        return False
    other = second.succs[1 if second.succs[0] is shared else 0]
    if any(block.loop is not head.loop for block in (second, shared, other)) or len(shared.preds) > _MOST_EDGES:
        return False
    branch, last, work = head.insts[-1], second.insts[-1], second.insts[:-1]
    sources = [second, head][:: -1 if side else 1]
    choices = _choices(shared, sources)
    if len(second.insts) > _MOST_IN_TEST or _cost(work, choices) > _MOST_IN_TEST or any(i.text in _KILLS for i in work):
        return False
    head.insts.pop()
    for inst in work:
        append(head, inst)
    _select(head, branch.args[0], sources, choices)
    tests = [last.args[0], constant(I1, int(last.targets[0] is shared))][:: -1 if side else 1]
    test = append(head, derived(last, "select", I1, [branch.args[0], *tests]))
    jump(head, list(last.targets), test).ordinal = last.ordinal
    rename_pred(other, second, head)
    other.preds = [head if pred is second else pred for pred in other.preds]
    shared.preds = [pred for pred in shared.preds if pred is not second]
    second.insts = []
    jump(second, [shared])  # nothing reaches it now
    return True
