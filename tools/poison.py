"""Rewrites canonical IR so that it traps where an operand is out of range, which makes poison or is undefined."""

import re
from itertools import count

_TYPE = r"(?P<type>(?:<(?P<count>\d+) x )?(?P<element>\w+)>?)"
_FLAGS = r"(?: nuw| nsw| exact)*"
_SHIFT = re.compile(rf"(?:= (?:shl|lshr|ashr){_FLAGS} |shl\.sat\.\w+\(){_TYPE} .* (?P<value>%[\w.]+)\)?$")
_DIVISION = re.compile(rf"= [su](?:div|rem){_FLAGS} {_TYPE} .*, (?P<value>%[\w.]+)$")
_COUNT_ZEROS = re.compile(rf"@llvm\.ct[lt]z\.\w+\({_TYPE} (?P<value>%[\w.]+), i1 true")
_TO_INTEGER = re.compile(rf"= fpto(?P<sign>[su])i {_TYPE} (?P<value>%[\w.]+) to (?:<\d+ x )?i(?P<bits>\d+)")
_INDEX = re.compile(r"= (?:extract|insert)element <(\d+) x .*, (i\d+ %[\w.]+)$")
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


def _requirement(line, name):
    """Lines that set `name` to whether the instruction's operands are in range, and the count of its elements."""
    if match := _INDEX.search(line):
        return [f"{name} = icmp ult {match[2]}, {match[1]}"], None
    match = _SHIFT.search(line) or _DIVISION.search(line) or _COUNT_ZEROS.search(line) or _TO_INTEGER.search(line)
    if not match:
        return [], None
    elements, value = match["count"], f"{match['type']} {match['value']}"
    if match.re is _TO_INTEGER:
        wide = f"<{elements} x double>" if elements else "double"
        limit = 2.0 ** (int(match["bits"]) - (match["sign"] == "s"))
        low, high = (
            f"splat (double {x:.1f})" if elements else f"{x:.1f}" for x in (-limit * (match["sign"] == "s"), limit)
        )
        return [
            f"{name}.wide = {'bitcast' if match['element'] == 'double' else 'fpext'} {value} to {wide}",
            f"{name}.low = fcmp oge {wide} {name}.wide, {low}",
            f"{name}.high = fcmp olt {wide} {name}.wide, {high}",
            f"{name} = and {f'<{elements} x i1>' if elements else 'i1'} {name}.low, {name}.high",
        ], elements
    if match.re is _SHIFT:
        width = match["element"][1:]
        return [f"{name} = icmp ult {value}, {f'splat (i{width} {width})' if elements else width}"], elements
    return [f"{name} = icmp ne {value}, zeroinitializer"], elements


def trap_on_poison(ir):
    lines, numbers = [], count()
    for line in ir.splitlines():
        name = f"%in.range.{next(numbers)}"
        added, elements = _requirement(line, name)
        if elements:
            added.append(f"{name}.all = call i1 @llvm.vector.reduce.and(<{elements} x i1> {name})")
        if added:
            lines += [*added, f"call void @poison.require(i1 {name}{'.all' if elements else ''})"]
        lines.append(line)
    return "\n".join(lines) + _REQUIRE
