"""Gives LDS variables their addresses, so that each kernel reserves only those that it can reach.

Every kernel packs its variables in one order, those that most kernels' callees name first, so a variable mostly has
the same address in all. Where it cannot, as when three kernels reach two each of three variables, a callee reads the
address from a table, at the number that its kernel hands down:

    @a: 0, 0, -    @b: 64, -, 0    @c: -, 64, 64        only @b has a table, [64, 0, 0]
"""

from dagisel.analysis.call_graph import CallGraph
from dagisel.ir import types
from dagisel.ir.edit import append, constant, derived
from dagisel.ir.model import Block, Function, Global, Module, Unsupported, Value
from dagisel.ir.types import CONSTANT, I32, LOCAL, VOID, align_up
from dagisel.target.chips import MAX_LDS_BYTES


class LdsLayout:
    def __init__(self, module: Module, calls: CallGraph) -> None:
        self.bytes: dict[Function, int] = {}  # by entry function, as are the next three
        self.has_dynamic: set[Function] = set()
        self.kernel_ids: dict[Function, int] = {}
        self._offsets: dict[Function, dict[Global, int]] = {}
        self._in_callees: dict[Global, int | Global] = {}  # the one address, or the table
        self.table_readers: list[Function] = []
        named = {
            function: [symbol for symbol in function.globals if symbol.type.space == LOCAL]
            for function in module.functions
        }
        if any(named.values()):
            self._lay_out(module, calls, named)

    def _lay_out(self, module: Module, calls: CallGraph, named: dict[Function, list[Global]]) -> None:
        entries = [function for function in named if function.is_entry]
        self.kernel_ids = {entry: at for at, entry in enumerate(entries)}
        # A driver may call these from a shader that it was given apart.
        entries += [each for each in named if each.convention == "amdgpu_gfx" and not each.symbol.is_local]
        users = [function for function in named if named[function] and not function.is_entry]
        reached_users = calls.gather({function: 1 << at for at, function in enumerate(users)})
        kernels_of: dict[Global, dict[Function, None]] = {}  # whose callees name it
        called = pinned_users = 0
        for entry in entries:
            called |= reached_users[entry]
            for user in _chosen(users, reached_users[entry]):
                for variable in named[user]:
                    kernels_of.setdefault(variable, {})[entry] = None
        for function in _chosen(users, ~called):
            _replace_body_with_trap(function)
        for function in named:  # that convention has no register for the kernel's number
            pinned_users |= reached_users[function] if function.convention == "amdgpu_gfx" else 0
        pinned = {variable for user in _chosen(users, pinned_users & called) for variable in named[user]}
        self._pack(entries, named, kernels_of, pinned)
        for variable, kernels in kernels_of.items():
            addresses = {self._offsets[entry][variable] for entry in kernels}
            self._in_callees[variable] = addresses.pop() if len(addresses) == 1 else self._table(module, variable)
        for user in _chosen(users, called):
            if any(isinstance(self._in_callees[variable], Global) for variable in named[user]):
                self.table_readers.append(user)

    def _pack(
        self, entries: list[Function], named: dict[Function, list[Global]],
        kernels_of: dict[Global, dict[Function, None]], pinned: set[Global],
    ) -> None:  # fmt: skip
        """A pinned variable gets one address, even if that leaves a gap."""
        ends = self.bytes = dict.fromkeys(entries, 0)
        offsets = self._offsets = {entry: {} for entry in entries}
        dynamic: dict[Function, list[Global]] = {entry: [] for entry in entries}
        for variable in sorted(kernels_of, key=lambda shared: (-len(kernels_of[shared]), -_alignment(shared))):
            kernels = list(kernels_of[variable])
            for together in [kernels] if variable in pinned else [[entry] for entry in kernels]:
                self._place(variable, together, dynamic)
        for entry in entries:
            for variable in _by_alignment([own for own in named[entry] if own not in offsets[entry]]):
                self._place(variable, [entry], dynamic)
            if ends[entry] > MAX_LDS_BYTES and pinned.isdisjoint(offsets[entry]):  # perhaps only by padding
                ends[entry] = 0
                for variable in _by_alignment(list(offsets[entry])):
                    self._place(variable, [entry], dynamic)
        # Dynamic LDS follows the rest, and all its variables are at its start.
        agreeing = [entry for entry in entries if not pinned.isdisjoint(dynamic[entry])]
        for together in [agreeing, *[[entry] for entry in entries if dynamic[entry]]]:
            align = max([variable.align for entry in together for variable in dynamic[entry]], default=1)
            start = align_up(max([ends[entry] for entry in together], default=0), align)
            for entry in together:
                ends[entry] = start
                offsets[entry].update(dict.fromkeys(dynamic[entry], start))
                self.has_dynamic.add(entry)

    def _place(self, variable: Global, kernels: list[Function], dynamic: dict[Function, list[Global]]) -> None:
        start = align_up(max([self.bytes[entry] for entry in kernels]), _alignment(variable))
        for entry in kernels:
            if variable.content.size:
                self._offsets[entry][variable], self.bytes[entry] = start, start + variable.content.size
            else:
                dynamic[entry].append(variable)

    def _table(self, module: Module, variable: Global) -> Global:
        name = f"{variable.name}.addresses"
        while name in module.globals:
            name += "_"
        table = module.globals[name] = Global(name)
        table.type, table.linkage, table.constant, table.align = types.pointer(CONSTANT), "internal", True, 4
        table.content = types.array(len(self._offsets), I32)
        rows = [constant(I32, offsets.get(variable, 0)) for offsets in self._offsets.values()]
        table.initializer = Value("aggregate", table.content, rows)
        return table

    def check_size(self, function: Function) -> None:
        if self.bytes.get(function, 0) > MAX_LDS_BYTES:
            raise Unsupported(f"{self.bytes[function]} bytes of LDS are more than the chip's {MAX_LDS_BYTES}")

    def address(self, function: Function, variable: Global) -> int | Global:
        """Where a function finds a variable, or the table that says so for each kernel."""
        if variable.text == "alias" or variable.is_absolute:
            kind = "an alias" if variable.text else "at an address fixed by !absolute_symbol"
            raise Unsupported(f"the LDS variable @{variable.name} is {kind}, which is not supported")
        if variable.initializer is not None and variable.initializer.op != "undef":
            raise Unsupported(f"the LDS variable @{variable.name} has an initializer, which nothing could store")
        return self._offsets[function][variable] if function.is_entry else self._in_callees[variable]


def _chosen(functions: list[Function], bits: int) -> list[Function]:
    bits &= (1 << len(functions)) - 1
    chosen = []
    while bits:
        chosen.append(functions[(bits & -bits).bit_length() - 1])
        bits &= bits - 1
    return chosen


def _alignment(variable: Global) -> int:
    """Large variables are aligned for wide accesses."""
    size = variable.content.size
    return max(variable.align, min(16, size & -size), 1)


def _by_alignment(variables: list[Global]) -> list[Global]:
    return sorted(variables, key=lambda variable: -_alignment(variable))


def _replace_body_with_trap(function: Function) -> None:
    """No kernel here calls it, so none reserves its LDS. Running it from elsewhere would overwrite another's."""
    first = function.blocks[0].insts[0]
    block = Block(function.blocks[0].name)
    append(block, derived(first, "intrinsic", VOID, [])).text = "trap"
    append(block, derived(first, "ret", VOID, [] if function.result is VOID else [Value("undef", function.result)]))
    function.blocks = [block]
    function.ops = {"intrinsic", "trap", "ret"}
    function.globals = []
