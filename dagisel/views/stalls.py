"""Names, in the user's terms, the instructions at which a profile found waves waiting."""

from dagisel.isa.encode import encode
from dagisel.mir.model import MachineInst
from dagisel.views.instructions import Instructions
from dagisel.views.subject import Subject
from dagisel.views.watch import Watch


class Stalls:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._code: dict[str, tuple[Instructions, dict[int, MachineInst]]] = {}

    def _function(self, name: str) -> tuple[Instructions, dict[int, MachineInst]]:
        if name not in self._code:
            watch = Watch(self.subject, name)
            assert watch.listing is not None
            offsets, offset = {}, 0
            for inst in watch.job.machine.instructions():
                offsets[offset] = inst
                offset += len(encode(inst, watch.job.subtarget.isa))
            self._code[name] = Instructions(watch, watch.listing), offsets
        return self._code[name]

    def describe(self, place: str) -> list[str]:
        """`place` is as the simulator writes it: the function, +, the offset, a colon and the instruction."""
        function, _, offset = place.rpartition("+0x")
        if function not in self.subject.functions:
            return []
        code, offsets = self._function(function)
        inst = offsets[int(offset.partition(":")[0], 16)]
        lines = [f"waits for {code.cite(load, code.awaited(inst))}" for load in code.loads(inst)]
        if len(lines) > 4:
            lines[3:] = [f"and for {len(lines) - 3} more loads"]
        served = [f", for {code.watch.phrase(key)}" for key in code.keys(inst)[:1]]
        return lines or [f"assembly line {code.listing.numbers[inst]}{''.join(served)}"]
