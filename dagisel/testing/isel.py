"""A test in one call: a snippet of IR, the chips, and the instructions that must or must not appear."""

import re
from collections.abc import Sequence
from typing import Any, Final

from dagisel.api import compile
from dagisel.testing.patterns import check_operand_pattern, check_pattern, matches, matches_operand

GENERATIONS: Final = ("gfx1100", "gfx1200")
_ARGUMENTS: Final = (
    "ptr addrspace(1) %out, ptr addrspace(1) %in, ptr addrspace(4) %const, ptr addrspace(3) %lds, ptr %flat, "
    "ptr addrspace(8) %rsrc, i32 %n"
)


def wrap_kernel(body: str, attributes: str = "") -> str:
    """A kernel around some instructions, whose lines keep their numbers. Only %tid, the work-item's id, diverges."""
    header = f"define amdgpu_kernel void @test({_ARGUMENTS}) {attributes} {{"
    return f"{header} entry: %tid = call i32 @llvm.amdgcn.workitem.id.x() {body}\n  ret void\n}}\n"


def instructions(ir: str, chip: str, **options: Any) -> list[str]:
    """The instructions that a module or a kernel's body compiles to, with the verifiers on."""
    module = ir if re.search(r"^\s*define\b", ir, re.MULTILINE) else wrap_kernel(ir)
    assembly = compile(module, chip, **{"verify": True, **options}).asm
    code = assembly.partition(".amdgpu_metadata")[0]
    return re.findall(r"^\t([a-z].*?)\s*(?:;.*)?$", code, re.MULTILINE)


def check_isel(
    ir: str,
    chips: str | Sequence[str] = GENERATIONS,
    *,
    has: str | Sequence[str] = (),
    lacks: str | Sequence[str] = (),
    has_operand: str | Sequence[str] = (),
    lacks_operand: str | Sequence[str] = (),
    **options: Any,
) -> None:
    """Raises AssertionError unless, on each chip, the code has `has` in that order and none of `lacks`.

    Each is a regular expression that matches whole words from the start of an instruction, with or without its
    _e32 or _e64. `has_operand` and `lacks_operand` match whole words among any instruction's operands and modifiers.
    One that must be absent, but could match nothing, is a ValueError. Other keywords are those of `dagisel.compile`.
    """
    __tracebackhide__ = True
    if not chips or not (has or lacks or has_operand or lacks_operand):
        raise ValueError("name at least one chip, and at least one instruction or operand that the code has or lacks")
    for pattern in _listed(lacks):
        check_pattern(pattern, ir)
    for pattern in _listed(lacks_operand):
        check_operand_pattern(pattern, ir)
    for chip in _listed(chips):
        code = instructions(ir, chip, **options)
        problem = _find_problem(code, _listed(has), _listed(lacks))
        if problem := problem or _find_operand_problem(code, _listed(has_operand), _listed(lacks_operand)):
            raise AssertionError("\n    ".join([f"on {chip}, {problem}:", *code]))


def _listed(items: str | Sequence[str]) -> Sequence[str]:
    return [items] if isinstance(items, str) else items


def _find_problem(code: list[str], has: Sequence[str], lacks: Sequence[str]) -> str:
    rest = iter(code)
    for index, pattern in enumerate(has):
        if not any(matches(pattern, instruction) for instruction in rest):
            return f"no {pattern}" + (f" after {has[index - 1]}" if index else "")
    unwanted = [instruction for instruction in code for pattern in lacks if matches(pattern, instruction)]
    return f"unwanted {unwanted[0]}" if unwanted else ""


def _find_operand_problem(code: list[str], has: Sequence[str], lacks: Sequence[str]) -> str:
    for pattern in has:
        if not any(matches_operand(pattern, instruction) for instruction in code):
            return f"no operand {pattern}"
    unwanted = [instruction for instruction in code for pattern in lacks if matches_operand(pattern, instruction)]
    return f"unwanted {unwanted[0]}" if unwanted else ""
