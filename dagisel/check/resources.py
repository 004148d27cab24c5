"""Holds a kernel, and the functions that it calls, against what its descriptor and metadata reserve."""

from dagisel.check.finding import Finding
from dagisel.check.routine import Routine
from dagisel.check.step import SGPRS, VGPRS, first_register
from dagisel.isa.inst import VGPR
from dagisel.loader.code_object import Kernel


def check_resources(routine: Routine, kernel: Kernel, reached: list[Routine]) -> list[Finding]:
    descriptor = kernel.descriptor
    limits: list[tuple[str, str, object, int, int]] = [
        ("descriptor", "VGPRs", descriptor.vgprs, VGPRS, VGPR),
        ("metadata", "VGPRs", kernel.metadata.get(".vgpr_count"), VGPRS, VGPR),
        ("metadata", "SGPRs", kernel.metadata.get(".sgpr_count"), SGPRS, 0),
    ]
    found: dict[str, Finding] = {}
    for source, kind, count, bank, first in limits:
        if not isinstance(count, int) or not 0 <= count <= 256:
            continue
        beyond = bank >> first + count << first + count
        for each in reached:
            for step in each.steps:
                used = (step.reads | step.writes) & beyond
                if used and kind not in found:
                    message = f"uses {first_register(used)}, but the {source} of {kernel.name} gives {count} {kind}"
                    found[kind] = each.finding("register-count", step, f"{message}; raise the count")
    initial_sgprs = descriptor.user_sgpr_count + len(descriptor.system_sgprs)
    if "user_sgpr_init_bug" in routine.features and descriptor.wave_size == 32 and initial_sgprs < 16:
        message = f"the descriptor asks for {initial_sgprs} user and system SGPRs; pad the user SGPRs to make it 16"
        found["initial"] = Finding("user-sgprs", routine.name, routine.start, message)
    return list(found.values())
