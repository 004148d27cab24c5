"""Finds the calls that a function can leave by, with a jump, so that the callee returns to its caller.

The whole wave jumps, so no lane may be waiting elsewhere in the function: nothing would turn it on again.
"""

from dagisel.ir.model import MUSTTAIL, TAIL, Block, Function, Value

_EXTENSIONS = ("signext", "zeroext")


def calls_in_tail_position(function: Function, optimize: bool) -> list[Value]:
    """Those that are marked as tail calls, that every lane makes, and after which the function only returns."""
    wanted = optimize and function.attributes.get("disable-tail-calls") != "true"
    marks = TAIL | MUSTTAIL if wanted else MUSTTAIL
    calls = []
    for block in function.blocks:
        work = _work(block)
        if work and work[-1].op == "call" and work[-1].flags & marks and not block.still_waiting:
            if _only_returns(function, block, work[-1]):
                calls.append(work[-1])
    return calls


def _work(block: Block) -> list[Value]:
    return [inst for inst in block.insts[:-1] if inst.op != "intrinsic" or not inst.text.startswith("lifetime.")]


def _only_returns(function: Function, block: Block, call: Value) -> bool:
    results = {call}
    while len(block.succs) == 1 and block.loop is None:
        before, block = block, block.succs[0]
        if _work(block):
            return False
        results.update([phi for phi in block.phis if phi.args[phi.targets.index(before)] in results])
    end = block.insts[-1]
    promised = [word for word in _EXTENSIONS if word in function.result_attributes.words]
    is_extended = all(word in call.attributes[0].words for word in promised)
    return end.op == "ret" and results.issuperset(end.args) and is_extended
