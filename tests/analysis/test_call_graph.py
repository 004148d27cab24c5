"""The call graph's answers for all functions at once are those of a search from each."""

import random

import pytest

from dagisel.analysis.call_graph import CallGraph
from dagisel.ir.source import Source

COUNT = 12


def reached(edges, start):
    found = {start}
    while more := {callee for caller in found for callee in edges[caller]} - found:
        found |= more
    return found


@pytest.mark.parametrize("seed", range(30))
def test_against_a_search(seed):
    choose = random.Random(seed)
    direct = [choose.sample(range(COUNT), choose.randrange(3)) for _ in range(COUNT)]
    indirect, taken = choose.sample(range(COUNT), seed % 3), choose.sample(range(COUNT), 2)
    ir = "".join(f"@p{at} = addrspace(1) global ptr @f{at}\n" for at in taken)
    for at, callees in enumerate(direct):
        names = [f"@f{callee}" for callee in callees] + ["%p"] * (at in indirect)
        calls = "".join(f"call void {name}(ptr %p)\n" for name in names)
        ir += f"define void @f{at}(ptr %p) {{\n{calls}ret void\n}}\n"
    module = Source(ir, "graph").read()
    functions, graph = module.functions, CallGraph(module)
    possible = [callees + taken * (at in indirect) for at, callees in enumerate(direct)]
    bits = {function: 1 << at for at, function in enumerate(functions)}
    for edges, directly in ((direct, True), (possible, False)):
        expected = [sum(1 << callee for callee in reached(edges, at)) for at in range(COUNT)]
        assert list(graph.gather(bits, directly).values()) == expected
    order = [functions.index(function) for function in graph.callees_first]
    for at, function in enumerate(functions):
        assert (function in graph.recursive) == any(at in reached(direct, callee) for callee in direct[at])
        for callee in direct[at]:
            assert graph.may_recur(function, functions[callee].symbol) == (at in reached(possible, callee))
            assert order.index(callee) < order.index(at) or at in reached(direct, callee)
