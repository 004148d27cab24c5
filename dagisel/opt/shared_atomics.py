"""The share-atomics pass: when the lanes of a wave update one address, the first of them does it for all.

Memory, and each lane's result, are what they would be had the lanes gone in order. Integers are combined before the
update. Floats are never reassociated: where a compare-and-swap loop is needed anyway, every lane's operand is applied
in turn to the value that was read, and one swap stores the outcome.
"""

import re
from typing import Final

from dagisel.analysis.divergence import level_in
from dagisel.ir.edit import Expansion
from dagisel.ir.model import DIVERGENT, VOLATILE, Block, Value
from dagisel.ir.types import GLOBAL, I32, I64, LOCAL
from dagisel.prepare.atomics import UPDATES, needs_retries, ordering_words
from dagisel.prepare.reductions import REDUCIBLE, Reduction, active_lanes
from dagisel.target.subtarget import Subtarget

_DEEPEST_SEARCH: Final = 4


def share_atomic(atomic: Value, subtarget: Subtarget) -> Expansion | None:
    if atomic.op != "atomicrmw" or atomic.flags & VOLATILE or atomic.args[0].type.space not in (GLOBAL, LOCAL):
        return None
    assert atomic.block is not None
    address, operand = [level_in(arg, atomic.block) for arg in atomic.args]
    if address == DIVERGENT or _is_for_one_lane(atomic.block):
        return None
    if atomic.text in REDUCIBLE and atomic.type in (I32, I64):
        text = _combined(atomic, operand == DIVERGENT, subtarget.wave_size)
    elif atomic.text in UPDATES and needs_retries(atomic, subtarget):
        text = _in_turn(atomic, subtarget.wave_size)
    else:
        return None
    return Expansion(text)


def _is_for_one_lane(block: Block) -> bool:
    """A guess: whether it lies under a test such as `id == 0`, which leaves nothing to share."""
    for _ in range(_DEEPEST_SEARCH):
        if block.idom is None:
            break
        branch = block.idom.insts[-1]
        if len(block.preds) == 1 and branch.args and _picks_a_lane(branch.args[0], branch.targets[0] is block, 0):
            return True
        block = block.idom
    return False


def _picks_a_lane(test: Value, holds: bool, depth: int) -> bool:
    if test.op == "and" and holds and depth < _DEEPEST_SEARCH:
        return any(_picks_a_lane(term, holds, depth + 1) for term in test.args)
    if test.op != ("eq" if holds else "ne") or test.args[1].op != "const":
        return False
    tested = test.args[0]
    while tested.op in ("zext", "trunc") or tested.op == "and" and tested.args[1].number & 31 == 31:
        tested = tested.args[0]
    return tested.text.startswith(("amdgcn.workitem.id.x", "amdgcn.mbcnt"))


def _update(atomic: Value, operand: str) -> str:
    """Defines %new from %old."""
    return re.sub(r"%b\b", operand, UPDATES[atomic.text].replace("T", atomic.type.name))


def _combined(atomic: Value, is_divergent: bool, wave_size: int) -> str:
    type = atomic.type
    reduction = Reduction(atomic.text, type, "%b", wave_size)
    return f"""{reduction.text(is_divergent)}
br i1 %first, label %once, label %next
once:
%seen = call {type} @self({atomic.args[0].type} %a, {type} %total)
br label %next
next:
%in_first = phi {type} [ poison, {reduction.last_block} ], [ %seen, %once ]
%old = call {type} @llvm.amdgcn.readfirstlane({type} %in_first)
{_update(atomic, "%earlier")}
%result = bitcast {type} %new to {type}
br label %after"""


def _in_turn(atomic: Value, wave_size: int) -> str:
    type, pointer, bits, mask = atomic.type, atomic.args[0].type, f"i{atomic.type.bits}", f"i{wave_size}"
    return f"""{active_lanes(wave_size)}
%start = load atomic {bits}, {pointer} %a syncscope("singlethread") monotonic, align {atomic.number}
br label %retry
retry:
%expected = phi {bits} [ %start, %before ], [ %seen, %next ]
%found = bitcast {bits} %expected to {type}
br label %step
step:
%lanes = phi {mask} [ %active, %retry ], [ %others, %step ]
%turn = phi i32 [ 0, %retry ], [ %next_turn, %step ]
%old = phi {type} [ %found, %retry ], [ %new, %step ]
%kept = phi {type} [ poison, %retry ], [ %result, %step ]
%position = call {mask} @llvm.cttz({mask} %lanes, i1 true)
%lane = {"trunc" if wave_size == 64 else "bitcast"} {mask} %position to i32
%operand = call {type} @llvm.amdgcn.readlane({type} %b, i32 %lane)
{_update(atomic, "%operand")}
%is_own = icmp eq i32 %place, %turn
%result = select i1 %is_own, {type} %old, {type} %kept
%next_turn = add i32 %turn, 1
%below = add {mask} %lanes, -1
%others = and {mask} %lanes, %below
%remain = icmp ne {mask} %others, 0
br i1 %remain, label %step, label %swap
swap:
br i1 %first, label %once, label %next
once:
%wanted = bitcast {type} %new to {bits}
%outcome = cmpxchg {pointer} %a, {bits} %expected, {bits} %wanted {ordering_words(atomic)}, align {atomic.number}
%was = extractvalue {{ {bits}, i1 }} %outcome, 0
br label %next
next:
%in_first = phi {bits} [ poison, %swap ], [ %was, %once ]
%seen = call {bits} @llvm.amdgcn.readfirstlane({bits} %in_first)
%swapped = icmp eq {bits} %seen, %expected
br i1 %swapped, label %after, label %retry"""
