"""What functions need from each other: the call graph, the launch inputs that they use, and LDS addresses."""

import re
from functools import cache
from typing import Final

from dagisel.ir.edit import append, derived
from dagisel.ir.model import Block, Function, Global, Module, Unsupported, Value
from dagisel.ir.types import LOCAL, VOID, align_up
from dagisel.target.chips import MAX_LDS_BYTES

# Named as in the "amdgpu-no-..." attributes.
INPUTS: Final = (
    "dispatch-ptr", "queue-ptr", "implicitarg-ptr", "dispatch-id", "workgroup-id-x", "workgroup-id-y",
    "workgroup-id-z", "workitem-id-x", "workitem-id-y", "workitem-id-z",
)  # fmt: skip


@cache
def input_of(intrinsic: str) -> str:
    return "-".join(word for word in intrinsic.split(".")[1:] if not re.fullmatch(r"[pi]\d+", word))


def defined_function(callee: Value) -> Function | None:
    """The function that a call is sure to reach, if its body is here."""
    while isinstance(callee, Global) and callee.text == "alias" and callee.initializer is not None:
        callee = callee.initializer
    return callee.function if isinstance(callee, Global) and callee.function and callee.function.blocks else None


class Linkage:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.callees: dict[Function, list[Function]] = {}
        self.calls_unknown: set[Function] = set()  # indirectly, or a function defined elsewhere
        self.inputs: dict[Function, set[str]] = {}  # those that it or its callees use
        self.lds_bytes: dict[Function, int] = {}
        self.has_dynamic_lds: set[Function] = set()
        self._shared_offsets: dict[Global, int] = {}
        self._own_offsets: dict[Function, dict[Global, int]] = {}
        self._address_taken: list[Function] | None = None
        for function in module.functions:
            self._scan(function)
        if self.calls_unknown:
            self.address_taken()  # while every function still has its body
        changed = any(self.callees.values())
        while changed:
            changed = False
            for function, callees in self.callees.items():
                for callee in callees:
                    changed |= not self.inputs[function] >= self.inputs[callee]
                    self.inputs[function] |= self.inputs[callee]

    def _scan(self, function: Function) -> None:
        inputs = {input_of(op) for op in function.ops if op.startswith("amdgcn.") and ("id" in op or "ptr" in op)}
        callees: dict[Function, None] = {}
        for block in function.blocks if "call" in function.ops else ():
            for inst in block.insts:
                if inst.op == "call":
                    if callee := defined_function(inst.args[-1]):
                        callees[callee] = None
                    else:
                        self.calls_unknown.add(function)
                        inputs.update(self.inputs_of_callee(function, inst.args[-1]))
        self.inputs[function] = inputs.intersection(INPUTS)
        self.callees[function] = list(callees)

    def inputs_of_callee(self, caller: Function, callee: Value) -> list[str]:
        if (function := defined_function(callee)) is not None:
            return [name for name in INPUTS if name in self.inputs[function]]
        promises = caller.attributes | (
            callee.function.attributes if isinstance(callee, Global) and callee.function else {}
        )
        return [name for name in INPUTS if f"amdgpu-no-{name}" not in promises]

    def reachable(self, root: Function) -> list[Function]:
        """The functions here that a call of `root` may run, itself first."""
        found = {root: None}
        pending = [root]
        while pending:
            function = pending.pop()
            for callee in self.callees[function] + (self.address_taken() if function in self.calls_unknown else []):
                if callee not in found:
                    found[callee] = None
                    pending.append(callee)
        return list(found)

    def address_taken(self) -> list[Function]:
        if self._address_taken is None:
            pending = [symbol.initializer for symbol in self.module.globals.values() if symbol.initializer]
            for function in self.module.functions:
                for block in function.blocks:
                    for inst in block.phis + block.insts:
                        pending += [
                            arg for arg in (inst.args[:-1] if inst.op == "call" else inst.args) if arg.block is None
                        ]
            for value in pending:
                pending += value.args
            functions = dict.fromkeys(map(defined_function, pending))
            self._address_taken = [function for function in functions if function and not function.is_entry]
        return self._address_taken

    def lay_out_lds(self) -> None:
        """A variable that a called function names has one address in every kernel. The rest follow, by kernel."""
        functions = self.module.functions
        used = {
            function: [symbol for symbol in function.globals if symbol.type.space == LOCAL] for function in functions
        }
        if not any(used.values()):
            return
        entries = {function: self.reachable(function)[1:] for function in functions if function.is_entry}
        called = dict.fromkeys(callee for callees in entries.values() for callee in callees)
        shared = list(dict.fromkeys(symbol for callee in called for symbol in used[callee]))
        _place(shared, 0, self._shared_offsets)
        for entry, callees in entries.items():
            reached = [symbol for function in (entry, *callees) for symbol in used[function]]
            ends = [self._shared_offsets.get(symbol, 0) + symbol.content.size for symbol in reached if symbol in shared]
            own = self._own_offsets[entry] = {}
            self.lds_bytes[entry] = _place(
                [symbol for symbol in used[entry] if symbol not in shared], max(ends, default=0), own
            )
        largest = max(self.lds_bytes.values(), default=0)
        for entry, callees in entries.items():
            dynamic = [symbol for function in (entry, *callees) for symbol in used[function] if not symbol.content.size]
            if dynamic:
                is_shared = any(symbol in shared for symbol in dynamic)
                align = max(
                    symbol.align
                    for symbol in (self.module.globals.values() if is_shared else dynamic)
                    if not symbol.content.size
                )
                self.lds_bytes[entry] = align_up(largest if is_shared else self.lds_bytes[entry], align)
                self.has_dynamic_lds.add(entry)
                (self._shared_offsets if is_shared else self._own_offsets[entry]).update(
                    dict.fromkeys(dynamic, self.lds_bytes[entry])
                )
        for function in functions:
            if used[function] and not function.is_entry and function not in called:
                _replace_body_with_trap(function)
                self.callees[function] = []

    def lds_offset(self, function: Function, variable: Global) -> int:
        if variable.text == "alias" or variable.is_absolute:
            kind = "an alias" if variable.text else "at an address fixed by !absolute_symbol"
            raise Unsupported(f"the LDS variable @{variable.name} is {kind}, which is not supported")
        if variable.initializer is not None and variable.initializer.op != "undef":
            raise Unsupported(f"the LDS variable @{variable.name} has an initializer, which nothing could store")
        if self.lds_bytes.get(function, 0) > MAX_LDS_BYTES:
            raise Unsupported(f"{self.lds_bytes[function]} bytes of LDS are more than the chip's {MAX_LDS_BYTES}")
        own = self._own_offsets.get(function, {})
        return own[variable] if variable in own else self._shared_offsets[variable]


def _place(variables: list[Global], start: int, offsets: dict[Global, int]) -> int:
    """Gives each variable of fixed size an offset, and returns the end. Large ones are aligned for wide accesses."""
    sized = [(max(symbol.align, min(16, symbol.content.size & -symbol.content.size)), symbol) for symbol in variables]
    for align, symbol in sorted(sized, key=lambda entry: -entry[0]):
        if symbol.content.size:
            offsets[symbol] = align_up(start, align)
            start = offsets[symbol] + symbol.content.size
    return start


def _replace_body_with_trap(function: Function) -> None:
    """No kernel here calls it, so none reserves its LDS. Running it from elsewhere would overwrite another's."""
    first = function.blocks[0].insts[0]
    block = Block(function.blocks[0].name)
    append(block, derived(first, "intrinsic", VOID, [])).text = "trap"
    append(block, derived(first, "ret", VOID, [] if function.result is VOID else [Value("undef", function.result)]))
    function.blocks = [block]
    function.ops = {"intrinsic", "trap", "ret"}
    function.globals = []
