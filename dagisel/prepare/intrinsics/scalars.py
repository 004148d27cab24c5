"""Fixed-point arithmetic, functions with two results, annotations and fills."""

from dagisel.ir import types
from dagisel.ir.model import Unsupported
from dagisel.ir.types import I1, I32
from dagisel.prepare.intrinsics.text import Term, Writer, number


def fixed_point(w: Writer) -> Term:
    """Exact in twice the width, then rounded down, as llc does."""
    bits, scale, sign = w.type.scalar.bits, w.immediate(2), w.name[0]
    wide = types.shaped_like(w.type, types.integer(2 * bits))
    x, y = [w.resized(arg, wide, "sext" if sign == "s" else "zext") for arg in w.args[:2]]
    if "mul" in w.name:
        exact = w.binary("ashr" if sign == "s" else "lshr", w.binary("mul", x, y), scale)
    else:
        x = w.binary("shl", x, scale)
        exact = w.binary(f"{sign}div", x, y)
        if sign == "s":
            is_inexact = w.binary("icmp ne", w.binary("mul", exact, y), x)
            went_up = w.binary("and", is_inexact, w.binary("icmp slt", w.binary("xor", x, y), 0))
            exact = w.binary("sub", exact, w.resized(went_up, wide))
    if w.name.endswith("sat"):
        limits = {"smin": (1 << bits - 1) - 1, "smax": -1 << bits - 1} if sign == "s" else {"umin": (1 << bits) - 1}
        for op, limit in limits.items():
            exact = w.call(op, wide, [exact, number(wide, limit)])
    return w.resized(exact, w.type)


def carryless_product(w: Writer) -> Term:
    product = zero = number(w.type, 0)
    for at in range(w.type.scalar.bits):
        is_set = w.binary("icmp ne", w.binary("and", w.args[1], 1 << at), 0)
        product = w.binary("xor", product, w.select(is_set, w.binary("shl", w.args[0], at), zero))
    return product


def sine_and_cosine(w: Writer) -> Term:
    return w.composite(w.type, [w.call(name, w.args[0].type, w.args) for name in ("sin", "cos")])


def fraction_and_whole(w: Writer) -> Term:
    """An infinity has no fraction, though subtracting would give a NaN."""
    x = w.args[0]
    whole = w.call("trunc", x.type, [x])
    rest = w.select(w.binary("fcmp oeq", x, whole), Term(x.type, "zeroinitializer"), w.binary("fsub", x, whole))
    return w.composite(w.type, [w.call("copysign", x.type, [rest, x]), whole])


def annotated(w: Writer) -> Term | None:
    """It goes before allocas are promoted, so that it keeps none in memory."""
    return None if w.name == "var.annotation" else w.args[0]


def relative_pointer(w: Writer) -> Term:
    table, offset = w.args
    entry = w.emit(table.type, f"getelementptr i8, {table.typed}, {offset.typed}")
    distance = w.emit(I32, f"load i32, {entry.typed}, align 4")
    return w.emit(table.type, f"getelementptr i8, {table.typed}, {distance.typed}")


def vector_length(w: Writer) -> Term:
    if w.immediate(2):
        raise Unsupported("scalable vectors are not supported", w.original)
    count = w.resized(w.args[0], types.integer(max(32, w.args[0].type.bits)))
    return w.resized(w.call("umin", count.type, [count, number(count.type, w.immediate(1))]), I32)


def fill_with_pattern(w: Writer) -> None:
    target, pattern, count, _ = w.args
    size = pattern.type.size
    align = min(w.alignment(0), size & -size or 1)
    w.lines += [f"br {w.emit(I1, f'icmp ne {count.typed}, 0').typed}, label %fill, label %done"]
    w.lines += f"""fill:
%at = phi {target.type} [ {target.name}, %before ], [ %next, %fill ]
%left = phi {count.type} [ {count.name}, %before ], [ %fewer, %fill ]
store {"volatile " * w.immediate(3)}{pattern.typed}, {target.type} %at, align {align}
%next = getelementptr i8, {target.type} %at, i32 {size}
%fewer = add {count.type} %left, -1
%more = icmp ne {count.type} %fewer, 0
br i1 %more, label %fill, label %done
done:""".split("\n")
