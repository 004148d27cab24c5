"""Loads a linked code object into memory, as the runtime does."""

from typing import Final

from dagisel.errors import DagiselError
from dagisel.loader.code_object import CodeObject
from dagisel.sim.memory import GlobalMemory, Region
from dagisel.target import elf

MAX_IMAGE_BYTES: Final = 1 << 28

# Dynamic relocations: the bytes that each patches, and the shift that gives them.
_ABSOLUTE: Final = {elf.R_ABS32_LO: (4, 0), elf.R_ABS32_HI: (4, 32), elf.R_ABS64: (8, 0), elf.R_ABS32: (4, 0)}


def load_image(code: CodeObject, memory: GlobalMemory) -> int:
    """Place the segments, apply the dynamic relocations, and return the address of the start."""
    size = max((segment.address + segment.size for segment in code.segments), default=0)
    if size > MAX_IMAGE_BYTES:
        raise DagiselError(f"the code object needs {size} bytes of memory; the limit is {MAX_IMAGE_BYTES}", code.file)
    image = Region("the code object", size)
    base = memory.add(image)
    image.fill(0, bytes(size))
    for segment in code.segments:
        image.fill(segment.address, segment.data)
    for relocation in code.relocations:
        symbol = relocation.symbol
        if relocation.section is not None or relocation.type == elf.R_NONE:
            continue
        if relocation.type == elf.R_RELATIVE64:
            value, (length, shift) = base, (8, 0)
        elif relocation.type not in _ABSOLUTE:
            raise code.malformed(f"dynamic relocation type {relocation.type} is not supported")
        elif symbol.defined or symbol.binding == elf.STB_WEAK:
            value, (length, shift) = symbol.value + (base if symbol.section else 0), _ABSOLUTE[relocation.type]
        else:
            raise DagiselError(f"the code object needs {symbol.name}, which it does not define", code.file)
        if relocation.offset + length > size:
            raise code.malformed("a relocation lies outside the segments")
        patch = (value + relocation.addend >> shift) % (1 << 8 * length)
        image.fill(relocation.offset, patch.to_bytes(length, "little"))
    return base
