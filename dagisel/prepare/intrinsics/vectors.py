"""Intrinsics that move a vector's elements, make masks, or access the elements that a mask picks."""

from dagisel.ir import types
from dagisel.ir.types import I1, I8, I32, I64
from dagisel.prepare.intrinsics.text import Term, Writer, number


def interleave(w: Writer) -> Term:
    columns = [w.elements(arg) for arg in w.args]
    return w.vector([column[at] for at in range(len(columns[0])) for column in columns])


def deinterleave(w: Writer) -> Term:
    elements, ways = w.elements(w.args[0]), w.type.count
    return w.composite(w.type, [w.vector(elements[at::ways]) for at in range(ways)])


def splice(w: Writer) -> Term:
    count = w.type.count
    start = w.immediate(2) if w.name.endswith("left") else count - w.immediate(2)
    return w.vector((w.elements(w.args[0]) + w.elements(w.args[1]))[start : start + count])


def steps(w: Writer) -> Term:
    return w.steps(w.type.count, w.type.element)


def partial_sum(w: Writer) -> Term:
    total, elements, count = w.args[0], w.elements(w.args[1]), w.type.count
    for start in range(0, len(elements), count):
        total = w.binary(w.name.rpartition(".")[2] + w.flags, total, w.vector(elements[start : start + count]))
    return total


def _places(w: Writer, mask: Term) -> list[Term]:
    """For each element, how many before it are on."""
    places = [number(I32, 0)]
    for is_on in w.elements(mask)[:-1]:
        places.append(w.binary("add", places[-1], w.resized(is_on, I32)))
    return places


def compress(w: Writer) -> Term:
    vector, mask, result = w.args
    for element, is_on, place in zip(w.elements(vector), w.elements(mask), _places(w, mask), strict=True):
        result = w.select(
            is_on, w.emit(w.type, f"insertelement {result.typed}, {element.typed}, {place.typed}"), result
        )
    return result


def first_set(w: Writer, vector: Term, otherwise: Term) -> Term:
    for at, element in reversed(list(enumerate(w.elements(vector)))):
        otherwise = w.select(w.binary("icmp ne", element, 0), number(otherwise.type, at), otherwise)
    return otherwise


def trailing_zeros(w: Writer) -> Term:
    return first_set(w, w.args[0], number(w.type, w.args[0].type.count))


def last_active(w: Writer) -> Term:
    vector, mask, result = w.args
    for element, is_on in zip(w.elements(vector), w.elements(mask), strict=True):
        result = w.select(is_on, element, result)
    return result


def match(w: Writer) -> Term:
    found = number(w.type, 0)
    for needle in w.elements(w.args[1]):
        found = w.binary("or", found, w.binary("icmp eq", w.args[0], w.vector([needle] * w.type.count)))
    return w.select(w.args[2], found, number(w.type, 0))


def active_mask(w: Writer) -> Term:
    base, end = w.args
    left = w.call("usub.sat", base.type, [end, base])
    return w.below(w.resized(left, types.integer(max(32, left.type.bits))), w.type.count)


def dependence_mask(w: Writer) -> Term:
    """The elements that a loop may take at once, given how far apart its two pointers are."""
    first, second = [w.cast("ptrtoint", arg, I64) for arg in w.args[:2]]
    gap = w.binary("sub", second, first)
    gap = w.call("abs", I64, [gap, number(I1, 0)]) if ".raw." in w.name else gap
    apart = w.binary("sdiv", gap, w.immediate(2))
    return w.select(w.binary("icmp sle", apart, 0), number(w.type, 1), w.below(apart, w.type.count))


def packed_access(w: Writer) -> Term | None:
    """masked.expandload and masked.compressstore: the elements that are on lie in a row."""
    is_load = w.name.endswith("load")
    start, mask, data = w.args if is_load else (w.args[1], w.args[2], w.args[0])
    size = data.type.element.size
    align = min(w.alignment(0 if is_load else 1), size & -size)
    places = w.vector(_places(w, mask))
    where = w.emit(
        types.shaped_like(mask.type, start.type), f"getelementptr [{size} x i8], {start.typed}, {places.typed}"
    )
    if is_load:
        return w.masked_load(where, align, mask, data)
    w.masked_store(where, align, mask, data)
    return None


def histogram(w: Writer) -> None:
    """An element at a time, since two may name one bucket."""
    buckets, amount, mask = w.args
    op, operand = w.name.partition("histogram.")[2], w.vector([amount])
    for bucket, is_on in zip(w.elements(buckets), w.elements(mask), strict=True):
        where, on = w.vector([bucket]), w.vector([is_on])
        old = w.masked_load(where, amount.type.align, on, number(operand.type, 0))
        new = w.binary(op, old, operand) if op == "add" else w.call(op, old.type, [old, operand])
        w.masked_store(where, amount.type.align, on, new)


def access_by_bytes(w: Writer) -> Term | None:
    """A masked access to elements that are not whole bytes touches just the bytes that hold part of one that is on."""
    is_load = w.name.endswith("load")
    where, mask, data = w.args if is_load else (w.args[1], w.args[2], w.args[0])
    align, count = w.alignment(0 if is_load else 1), data.type.count
    padded = types.vector(types.align_up(count, 8), data.type.element)
    in_bytes = types.vector(padded.bits // 8, I8)

    def to_bytes(vector: Term) -> Term:
        padding = [number(padded.element, 0)] * (padded.count - count)
        return w.cast("bitcast", w.vector(w.elements(vector) + padding), in_bytes)

    bits = to_bytes(w.resized(mask, data.type, "sext"))
    touched = w.binary("icmp ne", bits, 0)
    if is_load:
        loaded = w.cast("bitcast", w.masked_load(where, align, touched, number(in_bytes, 0)), padded)
        return w.select(mask, w.vector(w.elements(loaded)[:count]), data)
    kept = w.binary("xor", bits, -1)
    old = w.masked_load(where, align, w.binary("and", touched, w.binary("icmp ne", kept, 0)), number(in_bytes, 0))
    new = to_bytes(w.select(mask, data, number(data.type, 0)))
    w.masked_store(where, align, touched, w.binary("or", w.binary("and", old, kept), new))
    return None
