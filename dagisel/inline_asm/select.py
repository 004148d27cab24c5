"""Gives the operands of inline assembly their temps, and moves those in named registers there and back."""

from dagisel.dag.node import Node
from dagisel.dag.payloads import Constraint, InlineAssembly
from dagisel.isa.inst import CONSTANT, SCALAR, VECTOR, Operand, register
from dagisel.mir.model import INPUTS, OUTPUTS, Group, Temp
from dagisel.mir.statement import Statement
from dagisel.select.operands import Emitter, Parts


def select_assembly(emitter: Emitter, node: Node) -> None:
    assembly = node.detail
    assert isinstance(assembly, InlineAssembly)
    statement = Statement(node.source.text)
    statement.taken_before = statement.taken_after = assembly.clobbers
    statement.places = [~at for at in range(len(assembly.outputs))]
    _pass_inputs(emitter, statement, assembly.inputs, [emitter.part(arg, 0) for arg in node.args])
    statement.places += assembly.clobber_names
    emitter.unit.insts.append(statement)
    _receive_outputs(emitter, statement, assembly.outputs, list(emitter.results(node)) if assembly.outputs else [])
    statement.early = [
        at
        for at, place in enumerate(assembly.outputs)
        if place.early and place.code < 0 and at not in statement.ties.values()
    ]
    emitter.machine.has_assembly = True
    emitter.machine.named |= statement.taken_before | statement.taken_after


def _operand(temps: list[Temp]) -> Operand:
    return temps[0] if len(temps) == 1 else Group(temps)


def _pass_inputs(emitter: Emitter, statement: Statement, inputs: list[Constraint], dwords: Parts) -> None:
    """An input in SGPRs that differs between lanes is that of the first active lane."""
    sources: Parts = []
    targets: Parts = []
    for place in inputs:
        if place.text:
            statement.places.append(place.text)
            continue
        parts, dwords = dwords[: place.dwords], dwords[place.dwords :]
        position = len(statement.uses)
        statement.places.append(position)
        if place.code < 0:
            if place.tied < 0 and all(part.bank == CONSTANT for part in parts):
                statement.uses.append(emitter.shared_copy(parts, place.bank))
                continue
            temps = [
                part if isinstance(part, Temp) and part.bank == place.bank else emitter.fresh_copy(part, place.bank)
                for part in parts
            ]
            statement.uses.append(_operand(temps))
            if place.tied >= 0:
                statement.ties[position] = place.tied
            continue
        statement.uses.append(register(place.code, place.dwords))
        statement.taken_before |= place.registers
        for code, part in enumerate(parts, place.code):
            is_crossing = part.bank == VECTOR and place.bank == SCALAR
            sources.append(emitter.fresh_copy(part, SCALAR) if is_crossing else part)
            targets.append(register(code))
    if sources:
        emitter.add(OUTPUTS, [], sources).moves = targets


def _receive_outputs(
    emitter: Emitter, statement: Statement, outputs: list[Constraint], wanted: list[Operand | None]
) -> None:
    received: Parts = []
    sources: Parts = []
    misplaced: list[tuple[Operand, Temp]] = []
    for place in outputs:
        parts, wanted = wanted[: place.dwords], wanted[place.dwords :]
        temps = []
        for part in parts:
            temps.append(
                part if isinstance(part, Temp) and part.bank == place.bank else emitter.machine.temp(place.bank)
            )
            if part is not None and part is not temps[-1]:
                misplaced.append((part, temps[-1]))
        if place.code < 0:
            statement.defs.append(_operand(temps))
            continue
        statement.defs.append(register(place.code, place.dwords))
        statement.taken_after |= place.registers
        statement.taken_before |= place.registers if place.early else 0
        for at, temp in enumerate(temps):
            if parts[at] is not None:
                received.append(temp)
                sources.append(register(place.code + at))
    if received:
        emitter.add(INPUTS, received, []).moves = sources
    for target, temp in misplaced:
        emitter.move(target, temp)
