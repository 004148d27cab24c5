"""Operations that need a loop or a branch, which a block's DAG cannot add."""

from functools import cache
from typing import Final

from dagisel.analysis.memory import Pointers
from dagisel.host import NO_FORK
from dagisel.ir.edit import Expansion, expand
from dagisel.ir.intrinsics import intrinsic_of, rows
from dagisel.ir.model import AFN, Function, Module, Unsupported, Value
from dagisel.ir.types import BF16, F16, FAT_BUFFER, FLAT, LOCAL, PRIVATE, VECTOR, Type
from dagisel.prepare.allocas import move_allocas_to_private
from dagisel.prepare.atomics import expand_atomic, expand_retries
from dagisel.prepare.control import canonicalize
from dagisel.prepare.masked import MaskedAccess, splits_bytes
from dagisel.prepare.reductions import expand_wave_reduction
from dagisel.prepare.wide_integers import as_loop, has_long_arithmetic, needs_loop
from dagisel.target.subtarget import Subtarget

_CHUNK: Final = 16  # bytes: the widest vector load or store
_LONGEST_UNROLLED_COPY: Final = 256  # bytes: its loads all come before its stores, which takes 64 VGPRs


@cache
def _may_expand() -> tuple[str, ...]:
    """How the names of the instructions and intrinsics that are expanded here begin."""
    named = [name.rstrip("*") for name, row in rows().items() if " expanded" in row and "amdgcn" not in name]
    return ("atomicrmw", "cmpxchg", "frem", *named)


def expand_all(module: Module, function: Function, subtarget: Subtarget) -> None:
    if "alloca" in function.ops:
        move_allocas_to_private(function)
    starts = _may_expand()
    if not any(op.startswith(starts) for op in function.ops) and not has_long_arithmetic(function):
        return
    pointers = Pointers(function)
    allocas: list[Value] = []
    written = {inst for block in function.blocks for inst in block.insts}

    def expansion_of(inst: Value) -> Expansion | None:
        if inst.op == "atomicrmw" or inst.op == "cmpxchg":
            return expand_atomic(inst, pointers, subtarget, inst in written)
        return _expand_operation(inst, allocas)

    changed = False
    while expand(module, function, expansion_of):
        changed = True
    for alloca in allocas:
        alloca.block = function.blocks[0]
        function.ops.add("alloca")
    function.blocks[0].insts[:0] = allocas
    if changed:
        canonicalize(function)


def late_expansion(inst: Value, subtarget: Subtarget) -> Expansion | None:
    """Those that wait until it is known what is divergent."""
    if inst.op == "atomicrmw":
        return expand_retries(inst, subtarget)
    is_reduction = inst.op == "intrinsic" and inst.text.startswith("amdgcn.wave.reduce")
    return expand_wave_reduction(inst, subtarget.wave_size) if is_reduction else None


def _expand_operation(inst: Value, allocas: list[Value]) -> Expansion | None:
    op = inst.op
    if needs_loop(inst):
        if inst.args[0].type.kind != VECTOR:
            return as_loop(inst, allocas)
        return _by_element(inst) if inst.type.kind == VECTOR else None
    if op == "intrinsic":
        how, _, recipe = intrinsic_of(inst).becomes.partition(" ")
        if how != "expanded":
            return None
        recipe = "access_by_bytes" if splits_bytes(inst) else recipe
        if recipe:
            with NO_FORK:
                from dagisel.prepare.intrinsics.recipes import write_out

            return write_out(inst, recipe)
        if inst.text.startswith("mem"):
            return _Transfer(inst).expansion()
        return MaskedAccess(inst).expansion(allocas) if inst.text.startswith("masked") else None
    if op != "frem":
        return None
    return _by_element(inst) if inst.type.kind == VECTOR else _float_remainder(inst)


def _by_element(inst: Value) -> Expansion:
    type = inst.type
    lines = [f"%v0 = freeze {type} poison"]
    for at in range(type.count):
        lines += [f"%{name}{at} = extractelement {type} %{name}, i32 {at}" for name in "ab"]
        lines.append(f"%r{at} = call {type.element} @self({type.element} %a{at}, {type.element} %b{at})")
        name = "%result" if at == type.count - 1 else f"%v{at + 1}"
        lines.append(f"{name} = insertelement {type} %v{at}, {type.element} %r{at}, i32 {at}")
    return Expansion("\n".join([*lines, "br label %after"]))


def _float_remainder(inst: Value) -> Expansion:
    """Subtracts the largest power-of-two multiple of the divisor that fits, which is exact, until none does."""
    if inst.type.bits > 64:
        raise Unsupported(f"frem on {inst.type} is not supported", inst)
    if inst.type in (F16, BF16):
        text = "%x = fpext T %a to float\n%y = fpext T %b to float\n%r = call float @self(float %x, float %y)\n"
        text += "%result = fptrunc float %r to T\nbr label %after"
    elif inst.flags & AFN:
        text = "%q = fdiv afn T %a, %b\n%whole = call T @llvm.trunc(T %q)\n%less = fneg T %whole\n"
        text += "%result = call T @llvm.fma(T %less, T %b, T %a)\nbr label %after"
    else:
        # Mantissa and exponent are kept apart, so that no step is denormal.
        text = """
%x = call T @llvm.fabs(T %a)
%y = call T @llvm.fabs(T %b)
%finite = fcmp olt T %x, 0x7FF0000000000000
%nonzero = fcmp ogt T %y, 0.0
%valid = and i1 %finite, %nonzero
%large = fcmp oge T %x, %y
%enter = and i1 %valid, %large
%x_mantissa = call T @llvm.amdgcn.frexp.mant(T %x)
%y_mantissa = call T @llvm.amdgcn.frexp.mant(T %y)
%x_exponent = call i32 @llvm.amdgcn.frexp.exp(T %x)
%y_exponent = call i32 @llvm.amdgcn.frexp.exp(T %y)
br i1 %enter, label %step, label %finish
step:
%rest = phi T [ %x_mantissa, %before ], [ %doubled, %step ]
%exponent = phi i32 [ %x_exponent, %before ], [ %lower, %step ]
%fits = fcmp oge T %rest, %y_mantissa
%less = fsub T %rest, %y_mantissa
%left = select i1 %fits, T %less, T %rest
%doubled = fadd T %left, %left
%lower = add i32 %exponent, -1
%again = icmp sgt i32 %exponent, %y_exponent
br i1 %again, label %step, label %scale
scale:
%scaled = call T @llvm.ldexp(T %left, i32 %y_exponent)
br label %finish
finish:
%size = phi T [ %x, %before ], [ %scaled, %scale ]
%signed = call T @llvm.copysign(T %size, T %a)
%result = select i1 %valid, T %signed, T 0x7FF8000000000000
br label %after"""
    return Expansion(text.replace("T", inst.type.name))


class _Transfer:
    """memcpy, memmove and memset: whole chunks in a loop, then what is left."""

    def __init__(self, call: Value) -> None:
        self.call = call
        self.is_fill = call.text.startswith("memset")
        self.volatile = "volatile " if call.args[3].number else ""
        self.length = call.args[2].type
        self.lines: list[str] = []

    def expansion(self) -> Expansion:
        length = self.call.args[2]
        target, source = self.call.args[0].type, self.call.args[1].type
        spaces = {target.space, source.space}
        apart = len(spaces) == 2 and FLAT not in spaces and bool(spaces & {LOCAL, PRIVATE})
        if length.op == "const" and length.number <= _LONGEST_UNROLLED_COPY:
            self._straight(0, length.number)
        elif self.call.text.startswith("memmove") and not apart:
            self._either_way(target, source)
        else:
            self.lines.append(f"%whole = and {self.length} %c, {-_CHUNK}")
            self._loop("chunks", "%before", "0", "%whole", _CHUNK)
            if length.op == "const":
                self._straight(length.number & -_CHUNK, length.number)
            else:
                self._loop("bytes", "%chunks.end", "%whole", "%c", 1)
        return Expansion("\n".join([*self.lines, "br label %after"]))

    def _move(self, name: str, offset: str, size: int, step: int) -> list[str]:
        """Emits the load, and returns the store. `step` divides the offset."""
        target, source = self.call.args[0].type, self.call.args[1].type
        aligns = [min(attributes.align or 1, step) for attributes in self.call.attributes[1:3]]
        type = f"<{size} x i8>"
        index = f"i64 {offset}" if offset.isdigit() else f"{self.length} {offset}"
        if self.length.bits < 64 and not offset.isdigit():  # a length is unsigned, and an index signed
            self.lines.append(f"%{name}.offset = zext {index} to i64")
            index = f"i64 %{name}.offset"
        if self.is_fill:
            self.lines.append(f"%{name}.byte = insertelement <1 x i8> poison, i8 %b, i32 0")
            self.lines.append(
                f"%{name} = shufflevector <1 x i8> %{name}.byte, <1 x i8> poison, <{size} x i32> zeroinitializer"
            )
        else:
            self.lines.append(f"%{name}.from = getelementptr i8, {source} %b, {index}")
            self.lines.append(f"%{name} = load {self.volatile}{type}, {source} %{name}.from, align {aligns[1]}")
        return [
            f"%{name}.to = getelementptr i8, {target} %a, {index}",
            f"store {self.volatile}{type} %{name}, {target} %{name}.to, align {aligns[0]}",
        ]

    def _straight(self, start: int, end: int) -> None:
        """Every load comes before every store, so the two ranges may overlap."""
        stores = [self._move(f"at{at}", str(at), min(_CHUNK, end - at), _CHUNK) for at in range(start, end, _CHUNK)]
        self.lines += [line for store in stores for line in store]

    def _loop(self, name: str, pred: str, start: str, end: str, size: int, step: str = "") -> None:
        index = self.length
        self.lines += [
            f"%{name}.any = icmp ne {index} {start}, {end}",
            f"br i1 %{name}.any, label %{name}, label %{name}.end",
            f"{name}:",
            f"%{name}.at = phi {index} [ {start}, {pred} ], [ %{name}.next, %{name} ]",
        ]
        store = self._move(f"{name}.data", f"%{name}.at", size, size)
        self.lines += [
            *store,
            f"%{name}.next = add {index} %{name}.at, {step or size}",
            f"%{name}.more = icmp ne {index} %{name}.next, {end}",
            f"br i1 %{name}.more, label %{name}, label %{name}.end",
            f"{name}.end:",
        ]

    def _either_way(self, target: Type, source: Type) -> None:
        index = self.length
        common = target if target is source else "ptr"
        if target is not source and FAT_BUFFER in (target.space, source.space):
            raise Unsupported("memmove between a buffer and other memory is not supported", self.call)
        self.lines += [
            f"%target = addrspacecast {target} %a to {common}",
            f"%source = addrspacecast {source} %b to {common}",
            f"%upward = icmp ult {common} %target, %source",
            f"%last = add {index} %c, -1",
            f"%start = select i1 %upward, {index} 0, {index} %last",
            f"%end = select i1 %upward, {index} %c, {index} -1",
            f"%stride = select i1 %upward, {index} 1, {index} -1",
        ]
        self._loop("bytes", "%before", "%start", "%end", 1, "%stride")
