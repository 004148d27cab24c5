"""Rewrites canonical IR to show where it leaves a result open.

`trap_on_poison` traps where a run makes poison or is undefined. `zero_poison_elements` gives a shuffle's poison
elements a value.
"""

import re
from itertools import count

_TYPE = r"(?P<type>(?:<(?P<count>\d+) x )?(?P<element>\w+)>?)"
_VALUE = r'[%@](?:[-\w.$]+|"[^"]*")'
_FLAGS = r"(?: nuw| nsw| exact)*"
_POINTER = rf"(?P<pointer>ptr(?: addrspace\([1345]\))? {_VALUE})"
_REQUIRE = """
define internal void @poison.require(i1 %holds) {
  br i1 %holds, label %fine, label %stop
stop:
  call void @llvm.trap()
  ret void
fine:
  ret void
}
"""
_SHUFFLE = re.compile(rf"^ *({_VALUE}) = (shufflevector <\d+ x (.+?)> .*, <(\d+) x i32> <([^<>]*poison[^<>]*)>)$", re.M)


def _like(match, element):
    """The type with as many of these elements as the matched one has."""
    return f"<{match['count']} x {element}>" if match["count"] else element


def _constant(match, element, number):
    return f"splat ({element} {number})" if match["count"] else number


def _shift_is_in_range(match, name, _):
    limit = _constant(match, match["element"], match["element"][1:])
    return [f"{name} = icmp ult {match['type']} {match['value']}, {limit}"]


def _is_not_zero(match, name, _):
    return [f"{name} = icmp ne {match['type']} {match['value']}, zeroinitializer"]


def _index_is_in_range(match, name, _):
    return [f"{name} = icmp ult {match['index']}, {match['length']}"]


def _fits_the_integer(match, name, _):
    wide, is_signed = _like(match, "double"), match["sign"] == "s"
    limit = 2.0 ** (int(match["bits"]) - is_signed)
    low, high = (_constant(match, "double", f"{x:.1f}") for x in (-limit * is_signed, limit))
    cast = "bitcast" if match["element"] == "double" else "fpext"
    return [
        f"{name}.wide = {cast} {match['type']} {match['value']} to {wide}",
        f"{name}.low = fcmp oge {wide} {name}.wide, {low}",
        f"{name}.high = fcmp olt {wide} {name}.wide, {high}",
        f"{name} = and {_like(match, 'i1')} {name}.low, {name}.high",
    ]


def _divides_exactly(match, name, _):
    return [
        f"{name}.rest = {match['sign']}rem {match['type']} {match['operands']}",
        f"{name} = icmp eq {match['type']} {name}.rest, zeroinitializer",
    ]


def _is_aligned(match, name, _):
    return [
        f"{name}.address = ptrtoint {match['pointer']} to i32",
        f"{name}.rest = urem i32 {name}.address, {match['align']}",
        f"{name} = icmp eq i32 {name}.rest, 0",
    ]


def _has_clear_padding(match, name, _):
    """A value that fills no whole bytes may be loaded only from a store of its own type, and llc's clear the rest."""
    bits = int(match["length"] or 1) * int(match["bits"])
    whole = f"i{bits + 7 & -8}"
    if not bits % 8:
        return []
    return [
        f"{name}.whole = load {whole}, {match['pointer']}, align 1",
        f"{name} = icmp ult {whole} {name}.whole, {1 << bits}",
    ]


def _loads_within_its_range(match, name, ir):
    bounds = re.search(rf"^{match['range']} = !{{\w+ (-?\d+), \w+ (-?\d+)}}", ir, re.M)
    if not bounds:
        return []
    type, low, high = match["type"], int(bounds[1]), int(bounds[2])
    return [
        f"{name}.value = load {type}, {match['pointer']}, align 1",
        f"{name}.above = sub {type} {name}.value, {low}",
        f"{name} = icmp ult {type} {name}.above, {(high - low) % (1 << int(type[1:]))}",
    ]


# A kind of instruction, and what writes the lines that set `name` to whether it is defined in each of `count` elements.
_REQUIREMENTS = [
    (re.compile(pattern), requirement)
    for pattern, requirement in (
        (rf"(?:= (?:shl|lshr|ashr){_FLAGS} |shl\.sat\.\w+\(){_TYPE} .* (?P<value>{_VALUE})\)?$", _shift_is_in_range),
        (rf"= [su](?:div|rem){_FLAGS} {_TYPE} .*, (?P<value>{_VALUE})$", _is_not_zero),
        (rf"= (?P<sign>[su])div exact {_TYPE} (?P<operands>.*)$", _divides_exactly),
        (rf"@llvm\.ct[lt]z\.\w+\({_TYPE} (?P<value>{_VALUE}), i1 true", _is_not_zero),
        (rf"= fpto(?P<sign>[su])i {_TYPE} (?P<value>{_VALUE}) to (?:<\d+ x )?i(?P<bits>\d+)", _fits_the_integer),
        (rf"= (?:extract|insert)element <(?P<length>\d+) x .*, (?P<index>i\d+ {_VALUE})$", _index_is_in_range),
        (rf"(?:= load|^ *store) .*, {_POINTER}, align (?P<align>\d+)", _is_aligned),
        (rf"= load (?:volatile )?(?:<(?P<length>\d+) x )?i(?P<bits>\d+)>?, {_POINTER},", _has_clear_padding),
        (rf"= load (?P<type>i\d+), {_POINTER}, .*!range (?P<range>!\d+)", _loads_within_its_range),
    )
]


def trap_on_poison(ir):
    lines, numbers = [], count()
    for line in ir.splitlines():
        for pattern, requirement in _REQUIREMENTS:
            match, name = pattern.search(line), f"%is.defined.{next(numbers)}"
            if match and (added := requirement(match, name, ir)):
                if match.groupdict().get("count"):
                    added.append(f"{name}.all = call i1 @llvm.vector.reduce.and({_like(match, 'i1')} {name})")
                    name += ".all"
                lines += [*added, f"call void @poison.require(i1 {name})"]
        lines.append(line)
    return "\n".join(lines) + _REQUIRE


def zero_poison_elements(ir):
    """Each shuffle stays as it is, so that its other elements are still put to the test."""
    numbers = count()

    def rewrite(match):
        result, shuffle, element, length, mask = match.groups()
        name, type = f"%with.poison.{next(numbers)}", f"<{length} x {element}>"
        kept = ", ".join("i1 false" if "poison" in index else "i1 true" for index in mask.split(","))
        return f"{name} = {shuffle}\n{result} = select <{length} x i1> <{kept}>, {type} {name}, {type} zeroinitializer"

    return _SHUFFLE.sub(rewrite, ir)
