"""Which functions a call may run, in a form that answers for every function at once."""

from typing import Generic, TypeVar

from dagisel.ir.model import Function, Global, Module, Value

Caller = TypeVar("Caller")


def named_function(callee: Value) -> Function | None:
    """The function, defined or only declared, that a call names."""
    while isinstance(callee, Global) and callee.text == "alias" and callee.initializer is not None:
        callee = callee.initializer
    return callee.function if isinstance(callee, Global) else None


def defined_function(callee: Value) -> Function | None:
    """The function that a call is sure to reach, if its body is here."""
    function = named_function(callee)
    return function if function is not None and function.blocks else None


def calls_in(function: Function) -> list[Value]:
    blocks = function.blocks if "call" in function.ops else []
    return [inst for block in blocks for inst in block.insts if inst.op == "call"]


class Calls(Generic[Caller]):
    """A call that is indirect, or of a function defined elsewhere, may run any function whose address is taken."""

    def __init__(
        self, callees: dict[Caller, list[Caller]], with_unknown: set[Caller], address_taken: list[Caller]
    ) -> None:
        self.functions = functions = list(callees)
        self.callees = callees
        self.address_taken = address_taken
        self._numbers = numbers = {function: at for at, function in enumerate(functions)}
        edges = [[numbers[callee] for callee in self.callees[function]] for function in functions]
        self._direct = self._possible = _Components(edges)
        if self.address_taken:  # one more vertex stands for the unknown callee, which keeps the edges few
            edges = [own + [len(edges)] * (functions[at] in with_unknown) for at, own in enumerate(edges)]
            self._possible = _Components([*edges, [numbers[function] for function in self.address_taken]])
        self.callees_first = [functions[at] for at in self._direct.finished]  # but for calls that recur
        self.recursive = [function for function in functions if self._recurs_directly(function)]

    def _recurs_directly(self, function: Caller) -> bool:
        component, numbers = self._direct.component, self._numbers
        return any(component[numbers[callee]] == component[numbers[function]] for callee in self.callees[function])

    def gather(self, facts: dict[Caller, int], directly: bool = False) -> dict[Caller, int]:
        """For each function, the union of these bits over all that a call of it may run, itself too."""
        graph = self._direct if directly else self._possible
        bits = [0] * len(graph.members)
        for function, own in facts.items():
            bits[graph.component[self._numbers[function]]] |= own
        for at, members in enumerate(graph.members):
            for member in members:
                for callee in graph.edges[member]:
                    bits[at] |= bits[graph.component[callee]]
        return {function: bits[graph.component[at]] for at, function in enumerate(self.functions)}


class CallGraph(Calls[Function]):
    def __init__(self, module: Module) -> None:
        direct: dict[Function, list[Function]] = {}
        self.calls_unknown: dict[Function, list[Value]] = {}  # what such calls name
        for function in module.functions:
            callees: dict[Function, None] = {}
            for call in calls_in(function):
                if callee := defined_function(call.args[-1]):
                    callees[callee] = None
                else:
                    self.calls_unknown.setdefault(function, []).append(call.args[-1])
            direct[function] = list(callees)
        has_calls = bool(self.calls_unknown) or any(direct.values())
        self.escaping = dict.fromkeys(_address_taken(module) if has_calls else [])  # even if only another module calls
        super().__init__(direct, set(self.calls_unknown), list(self.escaping) if self.calls_unknown else [])

    def may_recur(self, caller: Function, callee: Value) -> bool:
        """Whether, as far as this module shows, a call may lead back to its caller."""
        function, component = defined_function(callee), self._possible.component
        if function is None and (callee.op == "global" or not self.address_taken):
            return False
        return component[self._numbers[function] if function else -1] == component[self._numbers[caller]]


class _Components:
    """The strongly connected components of a graph, each after those that it leads to (Gabow's path-based search)."""

    def __init__(self, edges: list[list[int]]) -> None:
        self.edges = edges
        self.component = [-1] * len(edges)
        self.members: list[list[int]] = []
        self.finished: list[int] = []  # the vertices in postorder
        position = [-1] * len(edges)  # among the open vertices
        opened: list[int] = []
        starts: list[int] = []
        pending = list(reversed(range(len(edges))))  # a vertex to enter, or the complement of one to leave
        while pending:
            vertex = pending.pop()
            if vertex < 0:
                self.finished.append(~vertex)
                if starts[-1] == position[~vertex]:
                    self.members.append(opened[starts[-1] :])
                    del opened[starts.pop() :]
                    for member in self.members[-1]:
                        self.component[member] = len(self.members) - 1
            elif position[vertex] < 0:
                position[vertex] = len(opened)
                starts.append(len(opened))
                opened.append(vertex)
                pending += [~vertex, *edges[vertex]]
            elif self.component[vertex] < 0:
                while starts[-1] > position[vertex]:
                    starts.pop()


def _address_taken(module: Module) -> list[Function]:
    pending = [symbol.initializer for symbol in module.globals.values() if symbol.initializer]
    pending += [each.symbol for each in module.functions if module.assembly and each.name in module.assembly]
    for function in module.functions:
        for block in function.blocks:
            for inst in block.phis + block.insts:
                pending += [arg for arg in (inst.args[:-1] if inst.op == "call" else inst.args) if arg.block is None]
    for value in pending:
        pending += value.args
    functions = dict.fromkeys(map(defined_function, pending))
    return [function for function in functions if function and not function.is_entry]
