"""Tests the checker: removes one wait or hazard fix at a time from working code, and sees whether it notices.

    python tools/mutate.py                       llc's code for the whole corpus, every removal
    python tools/mutate.py --compiler dagisel    dagisel's code
    python tools/mutate.py clang/ --limit 20     the cases whose name contains a word, at most 20 removals of each
    python tools/mutate.py --pixel 100           random pixel shaders in place of the corpus

A wait whose removal the checker accepts goes to the simulator, which withholds each load's result until its wait.
If the outputs are then wrong, the checker has missed it. The simulator has no hazards, so it cannot excuse a fix.
The exit status is 1 if anything was missed.
"""

import argparse
import json
import random
import struct
import sys
from collections import Counter
from functools import lru_cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

from fuzz.kinds import program_for  # noqa: E402
from fuzz.pixel.shader import RandomShader  # noqa: E402
from fuzz.trial import compile_with_dagisel, compile_with_llc, options_for  # noqa: E402
from llc_code import llc_hsaco  # noqa: E402
from oracles import CORPUS  # noqa: E402

import dagisel  # noqa: E402
from dagisel.check.checker import check_code, find_routines, reached_from  # noqa: E402
from dagisel.errors import DagiselError  # noqa: E402
from dagisel.isa.encode import encode  # noqa: E402
from dagisel.isa.inst import NULL, TTMP, Inst  # noqa: E402
from dagisel.isa.table import ATOMIC, BARRIER, INVALIDATE, PERMLANE, SALU, VALU, WAIT, WMMA, WRITEBACK  # noqa: E402
from dagisel.loader.code_object import CodeObject  # noqa: E402
from dagisel.sim.launch import load_case  # noqa: E402
from dagisel.sim.run import run_case  # noqa: E402

S_NOP = struct.pack("<I", 0xBF800000)
IDLE_FIELDS = {"wait_exp": 7, "wait_va_vdst": 15, "wait_vm_vsrc": 1}  # with these values they do not wait


def waiting_fields(step):
    names = {"VINTERP": ["wait_exp"], "LDSDIR": ["wait_va_vdst"] + ["wait_vm_vsrc"] * (step.isa.chip.generation > 11)}
    return [name for name in names.get(step.op.format, ()) if step.inst.fields.get(name, 0) < IDLE_FIELDS[name]]


def is_wait(step):
    return bool(step.op.effects & WAIT) or "wait_exp" in waiting_fields(step)


def is_hazard_fix(step):
    name, inst = step.op.name, step.inst
    before = {each.op.name for each in step.predecessors}
    effects_after = max((each.op.effects for each in step.successors), default=0)
    return bool(
        name == "s_waitcnt_depctr"
        or (step.op.format == "LDSDIR" and waiting_fields(step))
        or (name == "s_sext_i32_i16" and "s_getpc_b64" in before)
        or (name == "v_nop" and effects_after & WMMA)
        or (name == "v_mov_b32" and inst.defs[0].code == inst.uses[0].code and effects_after & PERMLANE)
    )


def orders_memory(step):
    """Whether a wait is for stores, or is next to a barrier, a cache operation, an atomic or a volatile access."""
    if "storecnt" in step.op.name or "vscnt" in step.op.name:
        return True
    for direction in ("predecessors", "successors"):
        other = step
        while other.op.effects & WAIT and getattr(other, direction):
            other = getattr(other, direction)[0]
        if other.op.effects & (BARRIER | INVALIDATE | WRITEBACK | ATOMIC) or {"scope", "glc"} & set(other.inst.fields):
            return True
    return False


def steps_in_file(hsaco, kernel):
    """Each instruction of the kernel and its callees, with its offset in the file."""
    routines = find_routines(CodeObject(hsaco))
    root = next(routine for routine in routines.values() if routine.name == kernel)
    for routine in reached_from(root, routines):
        start = hsaco.index(routine.section.data) - routine.section.address
        for step in routine.steps:
            yield step, start + step.address


def with_s0_for_ttmp(hsaco, kernel):
    """The code as llc's SGPR hazard pass sees it: that numbers every ttmp 0, and so guards s0 and s1 needlessly."""
    code = bytearray(hsaco)
    for step, offset in steps_in_file(hsaco, kernel):
        ttmps = [use for half in step.halves for use in half.uses if TTMP <= use.code < NULL]
        if ttmps and step.op.unit in (SALU, VALU):
            for use in ttmps:
                use.code = 0
            code[offset : offset + step.size] = encode(step.inst, step.isa)
    return bytes(code)


def remove(code, step, offset):
    patch = S_NOP * (step.size // 4)
    if names := waiting_fields(step):
        fields = step.inst.fields | {name: IDLE_FIELDS[name] for name in names}
        patch = encode(Inst(step.op, step.inst.defs, step.inst.uses, fields), step.isa)
    return code[:offset] + patch + code[offset + step.size :]


def is_caught(code, step, offset):
    return bool(set(check_code(remove(code, step, offset))) - findings_before(code))


@lru_cache(maxsize=2)
def findings_before(code):
    return set(check_code(code))


def runs_right(case, hsaco):
    try:
        return not case.mismatches(hsaco) if isinstance(case, RandomShader) else run_case(case, hsaco, withhold=True).ok
    except DagiselError:
        return False


def judge(case, hsaco, limit=None):
    """Each removal is caught or missed; for a wait also ordering or redundant; for a fix also needless."""
    steps = steps_in_file(hsaco, case.kernel)
    chosen = [(step, offset) for step, offset in steps if is_wait(step) or is_hazard_fix(step)]
    if limit and len(chosen) > limit:
        chosen = random.Random(0).sample(chosen, limit)
    for step, offset in chosen:
        if is_caught(hsaco, step, offset):
            yield step, "caught"
        elif not is_wait(step):
            is_for_ttmp = is_caught(with_s0_for_ttmp(hsaco, case.kernel), step, offset)
            yield step, "needless" if is_for_ttmp else "missed"
        elif not runs_right(case, remove(hsaco, step, offset)):
            yield step, "missed"
        else:
            yield step, "ordering" if orders_memory(step) else "redundant"


def compile_case(compiler, folder, chip):
    if compiler == "llc":
        return llc_hsaco(folder, chip)
    return dagisel.compile(load_case(folder).ir_path(chip).read_bytes(), mcpu=chip).hsaco


def corpus(args):
    for folder in sorted(path.parent for path in CORPUS.glob("*/*/case.json")):
        name = f"{folder.parent.name}/{folder.name}"
        if args.words and not any(word in name for word in args.words):
            continue
        for chip in json.loads((folder / "case.json").read_text())["cpus"]:
            try:
                yield f"{name} {chip}", load_case(folder), compile_case(args.compiler, folder, chip)
            except DagiselError as error:
                print(f"{name} {chip}: skipped: {error}")


def pixel_shaders(args):
    compiler = compile_with_llc if args.compiler == "llc" else compile_with_dagisel
    for seed in range(args.pixel):
        shader = program_for("pixel", seed)
        yield f"seed {seed}", shader, compiler(shader.device_ir(), options_for(seed, "pixel"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="only the cases whose name contains one of these")
    parser.add_argument("--compiler", choices=("llc", "dagisel"), default="llc")
    parser.add_argument("--pixel", type=int, metavar="SEEDS")
    parser.add_argument("--limit", type=int, help="removals for each case and chip")
    parser.add_argument("--verbose", action="store_true", help="list every removal that was not caught")
    args = parser.parse_args()
    totals = Counter()
    for name, case, hsaco in pixel_shaders(args) if args.pixel else corpus(args):
        if not runs_right(case, hsaco):
            print(f"{name}: skipped: the code is wrong before any removal")
            continue
        for step, verdict in judge(case, hsaco, args.limit):
            totals["waits" if is_wait(step) else "hazard fixes", verdict] += 1
            if verdict == "missed" or (args.verbose and verdict != "caught"):
                print(f"{name}: {verdict}: {step}", flush=True)
    for (kind, verdict), count in sorted(totals.items()):
        print(f"{kind}: {count} {verdict}")
    return int(any(verdict == "missed" for _, verdict in totals))


if __name__ == "__main__":
    sys.exit(main())
