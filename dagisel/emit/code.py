"""Lays out a program's functions as the bytes of .text, leaving open only the addresses of symbols."""

from typing import Final

from dagisel.emit.program import FINISHED, Function, Program, run_of
from dagisel.errors import DagiselError
from dagisel.host import NO_FORK
from dagisel.isa.encode import encode
from dagisel.isa.inst import Address, Label
from dagisel.isa.table import InstructionSet, instruction_set

ENTRY_ALIGN: Final = 256
CACHE_LINE: Final = 128
PREFETCHED_BYTES: Final = 3 * CACHE_LINE  # past the last instruction
S_CODE_END: Final = 0xBF9F0000
_S_NOP: Final = (0xBF800000).to_bytes(4, "little")


class Reference:
    """A literal at `offset` that holds half of: the address of `address.target`, plus `addend`, minus its own."""

    __slots__ = ("addend", "address", "offset")

    def __init__(self, offset: int, address: Address, addend: int) -> None:
        self.offset = offset
        self.address = address
        self.addend = addend

    def fill(self, code: bytearray, target: int) -> None:
        """`target` is counted from the start of the code."""
        distance = target + self.addend - self.offset
        half = distance >> 32 if self.address.high else distance
        code[self.offset : self.offset + 4] = (half & 0xFFFFFFFF).to_bytes(4, "little")


class Text:
    def __init__(self, program: Program) -> None:
        self.code = bytearray()
        self.extents: list[tuple[int, int]] = []  # each function's offset and size
        self.references: list[Reference] = []  # to symbols
        self.offsets: list[list[int]] = []  # of each function's instructions
        self.headers: dict[Function, bytes] = {}  # each lies between its function's symbol and its code
        isa = instruction_set(program.chip)
        for function in program.functions:
            if function.is_entry:
                self.code += _S_NOP * (-len(self.code) % ENTRY_ALIGN // 4)
            if function.shader is not None and function.kernel is not None and program.system == "mesa3d":
                with NO_FORK:
                    from dagisel.emit.stages import kernel_header

                self.headers[function] = kernel_header(program, function)
                self.code += self.headers[function]
            start = len(self.code)
            self._add_function(function, isa)
            self.extents.append((start, len(self.code) - start))

    def pad(self) -> None:
        """Not for Mesa's linker, which puts the code that a shader runs on into right behind it."""
        padding = -len(self.code) % CACHE_LINE + PREFETCHED_BYTES
        self.code += S_CODE_END.to_bytes(4, "little") * (padding // 4)

    def _add_function(self, function: Function, isa: InstructionSet) -> None:
        code = self.code
        getpc = isa["s_getpc_b64"]
        after_getpc = -1
        offsets: dict[Label, int] = {}
        branches: list[tuple[int, Label]] = []
        long_branches: list[tuple[Reference, Label]] = []
        starts: list[int] = []
        self.offsets.append(starts)
        for block in function.blocks:
            offsets[block] = len(code)
            for inst in block.insts:
                starts.append(len(code))
                code += run_of(inst).encoded if inst.op is FINISHED else encode(inst, isa)
                if inst.target is not None:
                    branches.append((len(code), inst.target))
                elif inst.op is getpc:
                    after_getpc = len(code)
                elif after_getpc >= 0:
                    for operand in inst.uses:
                        if isinstance(operand, Address):
                            self._add_reference(operand, after_getpc, long_branches)
        for end, label in branches:
            distance = offsets[label] - end >> 2
            if not -0x8000 <= distance < 0x8000:
                raise DagiselError(f"a branch in {function.symbol.name} is out of range")
            code[end - 4 : end - 2] = (distance & 0xFFFF).to_bytes(2, "little")
        for reference, label in long_branches:
            reference.fill(code, offsets[label])

    def _add_reference(self, address: Address, after_getpc: int, long_branches: list[tuple[Reference, Label]]) -> None:
        """For the literal that ends the code so far."""
        offset = len(self.code) - 4
        self.code[offset:] = bytes(4)
        reference = Reference(offset, address, address.value + offset - after_getpc)
        if isinstance(address.target, Label):
            long_branches.append((reference, address.target))
        else:
            self.references.append(reference)
