"""Finds the functions of a file, and runs every check on each."""

from dagisel.check.finding import Finding
from dagisel.check.manuals import check_manual_rules
from dagisel.check.resources import check_resources
from dagisel.check.routine import Image, Place, Routine
from dagisel.check.scalar_hazards import check_mask_writes, check_sgpr_reads
from dagisel.check.scratch import check_scratch_swizzle
from dagisel.check.sequences import check_sequences
from dagisel.check.vector_hazards import check_vector_hazards
from dagisel.check.waits import check_waits
from dagisel.loader.code_object import CodeObject
from dagisel.loader.elf import Section


def check_code(data: bytes, file: str = "", wave_size: int = 0) -> list[Finding]:
    """The findings on a code object or a relocatable object. `wave_size` is for functions that are not kernels."""
    routines = find_routines(CodeObject(data, file), wave_size)
    findings = []
    for routine in routines.values():
        found = check_routine(routine)
        if routine.kernel is not None:
            found += check_resources(routine, routine.kernel, reached_from(routine, routines))
        findings += sorted(dict.fromkeys(found), key=lambda finding: finding.address)
    return findings


def check_routine(routine: Routine) -> list[Finding]:
    found = routine.findings + check_waits(routine) + check_vector_hazards(routine) + check_sequences(routine)
    found += check_manual_rules(routine)
    if "sgpr_read_hazard" in routine.features:
        found += check_sgpr_reads(routine)
    if "mask_write_hazard" in routine.features and routine.wave_size == 64:
        found += check_mask_writes(routine)
    if "scratch_swizzle_hazard" in routine.features:
        found += check_scratch_swizzle(routine)
    return found


def find_routines(file: CodeObject, wave_size: int = 0) -> dict[Place, Routine]:
    """Kernels, what they call, and then the functions that only a symbol names."""
    image = Image(file)
    symbols = {image.place(symbol.section, symbol.value): symbol for symbol in reversed(file.functions)}
    routines: dict[Place, Routine] = {}

    def decode(place: Place, section: Section, lanes: int) -> Routine:
        symbol = symbols.get(place)
        name, size = (symbol.name, symbol.size) if symbol else (f"function_{place.address:#x}", 0)
        routines[place] = Routine(image, name, section, place.address, size, lanes)
        return routines[place]

    def add_callees(root: Routine) -> None:
        callers = [root]
        for caller in callers:
            for place in caller.callees:
                section = image.code_section(place)
                if section is not None and place not in routines:
                    callers.append(decode(place, section, caller.wave_size))
                if place in routines and routines[place].kernel is None:
                    routines[place].is_callable = True

    for kernel in file.kernels.values():
        routine = decode(image.place(kernel.section, kernel.entry), kernel.section, kernel.descriptor.wave_size)
        routine.name, routine.kernel, routine.is_callable = kernel.name, kernel, False
    usual = min((routine.wave_size for routine in routines.values()), default=32)
    for routine in list(routines.values()):
        add_callees(routine)
    for place, symbol in reversed(symbols.items()):
        if place not in routines and symbol.section is not None:
            routine = decode(place, symbol.section, wave_size or usual)
            shown = wave_size or routine.shows_wave_size() or usual
            add_callees(routine if shown == routine.wave_size else decode(place, symbol.section, shown))
    return routines


def reached_from(root: Routine, routines: dict[Place, Routine]) -> list[Routine]:
    reached = [root]
    for caller in reached:
        for place in caller.callees:
            if place in routines and routines[place] not in reached:
                reached.append(routines[place])
    return reached
