"""`compile -j` for one large module: forks compile its functions, and hand the finished code back.

Whatever a fork fails on is left out, so the command compiles it again, and reports the fault as it would alone.
"""

import gc
import io
import multiprocessing
import pickle
from contextlib import suppress
from functools import partial
from typing import Any, Final

from dagisel.cli.workers import run_in_workers
from dagisel.compilation import Batch
from dagisel.emit.finished import finish
from dagisel.emit.program import FINISHED, Run
from dagisel.ir.debug import SourceFrame, SourcePoint
from dagisel.ir.model import Function
from dagisel.isa.inst import Address, Label, Operand
from dagisel.isa.table import Opcode, instruction_set
from dagisel.mir.location import Location
from dagisel.mir.model import Frame, MachineFunction, MachineInst

_SHARES_PER_JOB: Final = 16  # so that no fork is left alone for long at the end
_batch: Batch  # a fork has it without being sent it


def _given(point: SourcePoint | None, ordinal: int) -> SourcePoint | None:
    return point


class _Pickler(pickle.Pickler):
    """The classes that mypyc compiles can be made only by calling them."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, MachineInst):
            kept = {name: getattr(value, name) for name in ("target", "partner", "reads", "writes")}
            if value.location is not None and value.location.source_points is not None:
                kept["location"] = value.location
            return MachineInst, (value.op, value.defs, value.uses, value.fields, value.flags), kept, None, None, _set
        if isinstance(value, Run):
            return Run, (value.encoded, value.lines)
        if isinstance(value, Address):
            return Address, (value.target, value.high, value.got, value.value)
        if isinstance(value, Operand):
            return Operand, (value.bank, value.code, value.size, value.value)
        if isinstance(value, Label):
            return Label, (value.index,)
        if isinstance(value, Opcode):
            return _opcode, (value.name,)
        if isinstance(value, Location):
            return Location, (value.value, value.ordinal, partial(_given, value.source_point()))
        if isinstance(value, SourceFrame):
            return SourceFrame, (value.name, value.linkage_name, value.file, value.line, value.call)
        return NotImplemented


def _opcode(name: str) -> Opcode:
    return FINISHED if name == FINISHED.name else instruction_set(_batch.chip)[name]


def _set(target: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def _changes(final: Any, fresh: Any, *ignored: str) -> dict[str, object]:
    before = fresh.__getstate__()
    return {
        name: value for name, value in final.__getstate__().items() if name not in ignored and value != before[name]
    }


def _blank(function: Function, symbol: Any, convention: str) -> MachineFunction:
    return MachineFunction(symbol, convention, _batch.subtarget_of(function), Frame(False))


def _packed(function: Function, machine: MachineFunction) -> tuple[Any, ...]:
    blank = _blank(function, machine.symbol, machine.convention)
    changes = [
        _changes(machine, blank, "subtarget", "frame", "launch", "blocks"),
        _changes(machine.frame, blank.frame),
        _changes(machine.launch, blank.launch),
        {"cu_mode": machine.subtarget.cu_mode},
    ]
    return machine.symbol, machine.convention, changes, [label.insts for label in machine.labels]


def _unpacked(function: Function, symbol: Any, convention: str, changes: Any, code: Any) -> MachineFunction:
    machine = _blank(function, symbol, convention)
    for part, attributes in zip((machine, machine.frame, machine.launch, machine.subtarget), changes, strict=True):
        _set(part, attributes)
    for label, insts in zip(machine.labels, code, strict=True):
        label.insts = insts
    return machine


def _compile_share(with_text: bool, start: int, stop: int) -> bytes:
    gc.disable()
    packed = {}
    stream = io.BytesIO()
    with suppress(Exception):
        for index in range(start, stop):
            function = _batch.functions[index]
            machine = _batch.compile(function).machine
            finish(machine, with_text)
            packed[index] = _packed(function, machine)
        _Pickler(stream).dump(packed)
        return stream.getvalue()
    return pickle.dumps({})


def _starts(sizes: list[int], shares: int) -> list[int]:
    starts, size, most = [0], 0, sum(sizes) / shares
    for index, own in enumerate(sizes):
        if size and size + own > most:
            starts.append(index)
            size = 0
        size += own
    return starts


def compile_in_forks(jobs: int, with_text: bool, batch: Batch, sizes: list[int]) -> dict[Function, MachineFunction]:
    global _batch
    _batch = batch
    done: dict[Function, MachineFunction] = {}
    if "fork" not in multiprocessing.get_all_start_methods():
        return done
    starts = _starts(sizes, jobs * _SHARES_PER_JOB)
    task = partial(_compile_share, with_text)
    gc.freeze()  # a collection in a fork would copy every page
    try:
        with suppress(Exception):  # a fork was killed, or sent what cannot be made here
            for share in run_in_workers(task, starts, [*starts[1:], len(sizes)], jobs, "fork"):
                for index, packed in pickle.loads(share).items():
                    done[batch.functions[index]] = _unpacked(batch.functions[index], *packed)
    finally:
        gc.unfreeze()
    return done
