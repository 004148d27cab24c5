"""Compiles one program, checks and runs its code, and shrinks it if anything is wrong."""

import re
import traceback
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.fault import SimulationError

_CHIPS = ("gfx1100", "gfx1200", "gfx1151", "gfx1201")
_SPILLING = {"max_vgprs": 16, "max_sgprs": 24}
_PIXEL_VGPRS = 16  # a pixel shader starts with 13
_WAVE64 = {"mattr": "+wavefrontsize64"}
_VARIANTS = ({}, {"opt_level": 0}, {}, {}, _SPILLING, {}, _SPILLING)


class Failure(NamedTuple):
    kind: str  # stays the same while the program shrinks
    detail: str


def options_for(seed, kind=""):
    """Every third seed is in wave64. Any 84 in a row give each chip with each variant and each size of wave."""
    options = {"mcpu": _CHIPS[seed % len(_CHIPS)], **_VARIANTS[seed % len(_VARIANTS)]}
    options |= {} if seed % 3 else _WAVE64
    shift = (0, -7, 0, 5, -4)[seed % 5]  # the spiller's choices change with every register more or less
    options = {name: value + shift if name in _SPILLING else value for name, value in options.items()}
    if kind in ("pixel", "compute") and "max_vgprs" in options:
        options["max_vgprs"] = max(options["max_vgprs"], _PIXEL_VGPRS)
    return options


def count_instructions(ir):
    return len(re.findall(r"^  [%a-z]", ir, re.MULTILINE))


def compile_with_dagisel(ir, options):
    return dagisel.compile(ir, verify=True, **options).hsaco


def compile_with_llc(ir, options):
    from llc_code import TRIPLE, link, llc_object, triple_of

    level, triple = options.get("opt_level", 2), triple_of(ir)
    if triple == TRIPLE:
        ir = ir.replace("amdgpu_gfx", "ccc")
    else:  # At -O0 llc turns helper lanes back on where branches join. Outside HSA, lld cannot link its calls.
        level, ir = 2, ir.replace(" convergent {", " convergent alwaysinline {")
    flags = (f"-O{level}", f"-mattr={options.get('mattr', '')}")
    return link(llc_object(ir, options["mcpu"], *flags, triple=triple))


def attempt(program, options, compiler=compile_with_dagisel, ir=None):
    """The failure, or None if the code is clean and gives the expected results."""
    ir = ir or program.device_ir()
    try:
        code = compiler(ir, options)
    except Exception as error:
        if isinstance(error, dagisel.CompileError) and error.__cause__ is None:
            return Failure("refused: " + re.sub(r"in @\w+: |\d+", "", error.message)[:60], str(error))
        cause = error.__cause__ or error
        frame = traceback.extract_tb(cause.__traceback__)[-1]
        return Failure(
            f"crash in {Path(frame.filename).name}, {frame.name}", "".join(traceback.format_exception(cause))
        )
    for finding in check_code(code):
        # llc's code draws warnings, and breaks that one rule.
        if compiler is compile_with_dagisel or finding.is_error and finding.name != "wave64-overlap":
            return Failure(f"check: {finding.name}", str(finding))
    try:
        mismatches = program.mismatches(code)
    except SimulationError as error:
        return Failure("wrong code", str(error))
    return Failure("wrong code", "\n".join(mismatches)) if mismatches else None


def shrink(program, fails):
    """A smaller program for which `fails` still holds."""
    program = deepcopy(program)
    while _drop_parts(program, fails):
        pass
    for function in program.functions:
        for block in function.blocks[1:-1]:
            named = any(f"%{block.label}" in re.findall(r"%\w+", b.branch[-1]) for b in function.blocks if b.branch)
            if not (block.statements or block.branch or named):
                before, function.blocks = function.blocks, [b for b in function.blocks if b is not block]
                if not fails(program):
                    function.blocks = before
    return program


def _drop_parts(program, fails):
    """Empties runs of statements and branches, halving the runs' length. Says whether any stayed empty."""
    blocks = [block for function in reversed(program.functions) for block in reversed(function.blocks)]
    parts = [[None if block.ends_a_loop else block.branch, *reversed(block.statements)] for block in blocks]
    parts = [part for of_block in parts for part in of_block if part]
    total = length = len(parts)
    while length > 1:
        length = (length + 1) // 2
        for start in range(0, len(parts), length):
            run = parts[start : start + length]
            saved = [part.copy() for part in run]
            for part in run:
                part.clear()
            if not fails(program):
                for part, lines in zip(run, saved, strict=True):
                    part += lines
        parts = [part for part in parts if part]
    for block in blocks:
        block.statements = [statement for statement in block.statements if statement]
    return len(parts) < total
