"""Products and quotients so wide that straight code, which grows with the square of the width, will not do."""

from typing import Final

from dagisel.ir import types
from dagisel.ir.edit import Expansion, derived
from dagisel.ir.model import Function, Value
from dagisel.ir.types import PRIVATE

DIVISIONS: Final = ("udiv", "sdiv", "urem", "srem")
_CHECKED_PRODUCTS: Final = ("umul.with.overflow", "smul.with.overflow")
_WIDEST_STRAIGHT_PRODUCT: Final = 512
_WIDEST_SKIPPING: Final = 256  # a wider quotient takes every step, since its shifts would be long code


def has_long_arithmetic(function: Function) -> bool:
    return any(inst.type.bits > 64 and needs_loop(inst) for block in function.blocks for inst in block.insts)


def needs_loop(inst: Value) -> bool:
    op = inst.op
    if op != "mul" and op not in DIVISIONS and not (op == "intrinsic" and inst.text.startswith(_CHECKED_PRODUCTS)):
        return False
    width, second = inst.args[0].type.scalar.bits, inst.args[1]
    if second.op != "const":
        return width > (64 if op in DIVISIONS else _WIDEST_STRAIGHT_PRODUCT)
    is_shift = op != "intrinsic" and second.number.bit_count() <= 1
    return width > _WIDEST_STRAIGHT_PRODUCT and not is_shift


def as_loop(inst: Value, allocas: list[Value]) -> Expansion:
    """Adds to `allocas` those that the function must start with."""
    return _long_division(inst) if inst.op in DIVISIONS else _long_product(inst, allocas)


def _long_product(inst: Value, allocas: list[Value]) -> Expansion:
    """A dword of the product a step, as the sum of a column of partial products. The dwords are in private memory."""
    type = inst.args[0].type
    count = type.dwords
    is_checked, is_signed = inst.op != "mul", inst.text.startswith("smul")
    columns = 2 * count if is_checked else count
    memory = {}
    for name, dwords in (("%xs", count), ("%ys", count), ("%product", columns)):
        memory[name] = derived(inst, "alloca", types.pointer(PRIVATE), [], 16)
        memory[name].numbers = (4 * dwords,)
    allocas += memory.values()
    size = "call T @llvm.abs(T {}, i1 false)" if is_signed else "freeze T {}"
    widen, narrow = ("bitcast", "bitcast") if type.bits % 32 == 0 else ("zext", "trunc")
    text = f"""
%x = {size.format("%a")}
%y = {size.format("%b")}
%x.whole = {widen} T %x to W
%y.whole = {widen} T %y to W
store W %x.whole, P %xs, align 16
store W %y.whole, P %ys, align 16
br label %column
column:
%k = phi i32 [ 0, %before ], [ %k.next, %summed ]
%carried = phi i96 [ 0, %before ], [ %above, %summed ]
%first = call i32 @llvm.usub.sat(i32 %k, i32 {count - 1})
%last = call i32 @llvm.umin(i32 %k, i32 {count - 1})
br label %test
test:
%i = phi i32 [ %first, %column ], [ %i.next, %term ]
%sum = phi i96 [ %carried, %column ], [ %sum.next, %term ]
%more = icmp ule i32 %i, %last
br i1 %more, label %term, label %summed
term:
%j = sub i32 %k, %i
%x.at = getelementptr i32, P %xs, i32 %i
%y.at = getelementptr i32, P %ys, i32 %j
%x.dword = load i32, P %x.at, align 4
%y.dword = load i32, P %y.at, align 4
%x.wide = zext i32 %x.dword to i96
%y.wide = zext i32 %y.dword to i96
%partial = mul i96 %x.wide, %y.wide
%sum.next = add i96 %sum, %partial
%i.next = add i32 %i, 1
br label %test
summed:
%dword = trunc i96 %sum to i32
%product.at = getelementptr i32, P %product, i32 %k
store i32 %dword, P %product.at, align 4
%above = lshr i96 %sum, 32
%k.next = add i32 %k, 1
%done = icmp eq i32 %k.next, {columns}
br i1 %done, label %finish, label %column
finish:
%low = load W, P %product, align 16
%{"size" if is_checked else "result"} = {narrow} W %low to T"""
    if is_checked:
        text += f"""
%high.at = getelementptr i32, P %product, i32 {count}
%high = load W, P %high.at, align 4
%signs = xor T {"%a, %b" if is_signed else "0, 0"}
%negative = icmp slt T %signs, 0
%negated = sub T 0, %size
%value = select i1 %negative, T %negated, T %size
%largest = select i1 %negative, W {1 << type.bits - 1}, W {type.mask >> is_signed}
%beyond = icmp ugt W %low, %largest
%far = icmp ne W %high, 0
%overflows = or i1 %beyond, %far
%result = aggregate {{ T, i1 }} T %value, i1 %overflows"""
    text = text.replace("T", type.name).replace("W", f"i{32 * count}").replace("P", "ptr addrspace(5)")
    return Expansion(text + "\nbr label %after", memory)


def _long_division(inst: Value) -> Expansion:
    """A bit of the quotient a step, from the highest that the operands' sizes allow."""
    is_signed = inst.op[0] == "s"
    size = "call T @llvm.abs(T {}, i1 false)" if is_signed else "freeze T {}"
    signs = "0, 0" if not is_signed else "%a, %b" if inst.op == "sdiv" else "%a, 0"
    width = inst.type.bits
    start = f"""
%x.zeros = call T @llvm.ctlz(T %x, i1 false)
%y.zeros = call T @llvm.ctlz(T %y, i1 false)
%x.count = trunc T %x.zeros to i32
%y.count = trunc T %y.zeros to i32
%gap = call i32 @llvm.usub.sat(i32 %y.count, i32 %x.count)
%first = call i32 @llvm.umin(i32 %gap, i32 {width - 1})
%rise = sub i32 {width - 1}, %first
%up = zext i32 %rise to T
%down = zext i32 %first to T
%low = shl T %x, %up
%half = lshr T %x, 1
%high = lshr T %half, %down"""
    first, low, high = "%first", "%low", "%high"
    if width > _WIDEST_SKIPPING:
        start, first, low, high = "", str(width - 1), "%x", "0"
    text = f"""
%x = {size.format("%a")}
%y = {size.format("%b")}{start}
br label %step
step:
%left = phi i32 [ {first}, %before ], [ %fewer, %step ]
%bits = phi T [ {low}, %before ], [ %quotient, %step ]
%rest = phi T [ {high}, %before ], [ %remainder, %step ]
%carried = icmp slt T %rest, 0
%grown = call T @llvm.fshl(T %rest, T %bits, T 1)
%reaches = icmp uge T %grown, %y
%goes = or i1 %reaches, %carried
%taken = select i1 %goes, T %y, T 0
%remainder = sub T %grown, %taken
%bit = zext i1 %goes to T
%shifted = shl T %bits, 1
%quotient = or T %shifted, %bit
%fewer = add i32 %left, -1
%done = icmp eq i32 %left, 0
br i1 %done, label %finish, label %step
finish:
%signs = xor T {signs}
%sign = ashr T %signs, {width - 1}
%flipped = xor T %{"quotient" if inst.op.endswith("div") else "remainder"}, %sign
%result = sub T %flipped, %sign
br label %after"""
    return Expansion(text.replace("T", inst.type.name))
