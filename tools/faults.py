"""Plants one fault at a time in a copy of the project, and says whether the tests catch it.

python tools/faults.py [WORD ...]     only the faults whose names contain a word
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
TESTS = [
    *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/mir/*.mir")),
    "tests/isel/test_memory.py",
    "tests/isel/test_control.py",
    "tests/pipeline/test_corpus.py",
    "tests/tools/test_random_kernels.py",
]
# Name, file, the right text and the wrong one.
FAULTS = [
    (
        "divergence: a join's phis stay uniform",
        "dagisel/analysis/divergence.py",
        "self.varying if block.is_masked else UNIFORM",
        "UNIFORM",
    ),
    (
        "divergence: none from leaving a loop",
        "dagisel/analysis/divergence.py",
        "        if loop.waiting:\n",
        "        if False:\n",
    ),
    ("rule: shift and add swap operands", "targets/select.rules", "(v_lshl_add_u32 x n y)", "(v_lshl_add_u32 y n x)"),
    (
        "rule: a wide value takes the 24-bit multiply",
        "targets/select.rules",
        "(fits y 24) => (v_mul_u32_u24",
        "(fits y 32) => (v_mul_u32_u24",
    ),
    (
        "masks: a scalar jump passes waiting lanes",
        "dagisel/analysis/waiting.py",
        "target <= waiting[0]",
        "True",
    ),
    ("masks: one is not cleared", "dagisel/passes/exec.py", "self.masks and waiting != self.waiting[index]", "False"),
    ("allocator: an SGPR dies inside its loop", "dagisel/passes/allocate/liveness.py", "life.end = end\n", "pass\n"),
    ("allocator: calls clobber nothing", "dagisel/passes/allocate/colour.py", "= (allowed | self.vcc) & ~", "= 0 & ~"),
    ("waits: one load too few", "dagisel/passes/waits.py", "min(count, _NO_WAIT - 1)", "min(count + 1, _NO_WAIT - 1)"),
    ("waits: no TRANS hazard", "dagisel/passes/hazards.py", '"trans_use_hazard" in features', "False"),
    (
        "scalar loads: memory may have changed",
        "dagisel/analysis/memory.py",
        "uniform and unchanging and",
        "uniform and",
    ),
    ("buffers: bit 31 is ignored", "dagisel/lower/memory/buffers.py", "aux & VOLATILE_BIT != 0", "False"),
    (
        "memory model: no waits before a system store",
        "dagisel/passes/waits.py",
        '"system_store_hazard" in features',
        "False",
    ),
    ("barriers: SCC is not set before isfirst", "targets/select.rules", "(s_cmp_eq_u32 0 0); ", ""),
    ("barriers: isfirst does not read SCC", "targets/instructions.txt", "scc_in,scc_out,barrier", "scc_out,barrier"),
    ("barriers: isfirst does not write SCC", "targets/instructions.txt", "scc_in,scc_out,barrier", "scc_in,barrier"),
    ("barriers: no wait for isfirst", "targets/instructions.txt", "barrier,needs_lanes,message", "barrier,needs_lanes"),
    ("schedule: SCC may be clobbered", "dagisel/passes/schedule/units.py", "min(since, scc) if", "since if"),
    ("schedule: loads pass any store", "dagisel/passes/schedule/graph.py", "one >= other + written or", "True or"),
    (
        "skips: removed over needs_lanes",
        "dagisel/passes/branches.py",
        "NEEDS_LANES | WAIT | BARRIER | BRANCH",
        "BRANCH",
    ),
    (
        "skips: removed over anything short",
        "dagisel/passes/branches.py",
        "not (is_access or op.unit in (SALU, VALU))",
        "False",
    ),
]


def first_failure(path, right, wrong):
    """The test that fails with the fault in place, if any does."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("dagisel", "targets", "intrinsics", "tests", "tools"):
            shutil.copytree(ROOT / name, Path(folder, name))
        shutil.copy(ROOT / "pyproject.toml", folder)
        text = (ROOT / path).read_text()
        if right not in text:
            sys.exit(f"{path} no longer has {right!r}")
        Path(folder, path).write_text(text.replace(right, wrong))
        command = [sys.executable, "-m", "pytest", "-x", "-q", "--tb=no", *TESTS]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | {"PYTHONPATH": folder}, capture_output=True, text=True
        )
    return next((line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")), None)


def main(words):
    missed = 0
    for name, *fault in FAULTS:
        if not words or any(word in name for word in words):
            test = first_failure(*fault)
            missed += test is None
            print(f"{name}: {f'caught by {test}' if test else 'MISSED'}", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
