"""Gives the operands of inline assembly their temps, and moves those in named registers there and back."""

from dagisel.dag.node import Node
from dagisel.dag.payloads import Constraint, InlineAssembly
from dagisel.isa.inst import CONSTANT, SCALAR, VECTOR, Operand, register
from dagisel.isa.printer import register_name
from dagisel.mir.model import INPUTS, OUTPUTS, Group, Temp
from dagisel.mir.statement import Statement, stand_ins
from dagisel.select.operands import Emitter, Parts


def select_assembly(emitter: Emitter, node: Node) -> None:
    assembly = node.detail
    assert isinstance(assembly, InlineAssembly)
    statement = Statement(node.source.text)
    statement.taken_before = statement.taken_after = assembly.clobbers
    statement.places = [~at for at in range(len(assembly.outputs))]
    taken = assembly.clobbers
    for place in assembly.inputs + assembly.outputs:
        taken |= place.registers
    spares = stand_ins(emitter.machine.frame, taken)
    for code, spare in spares.items():
        statement.taken_before = statement.taken_after = statement.taken_before | 1 << code | 1 << spare
    _pass_inputs(emitter, statement, assembly.inputs, [emitter.part(arg, 0) for arg in node.args], spares)
    statement.places += assembly.clobber_names
    emitter.unit.insts.append(statement)
    wanted = list(emitter.results(node)) if assembly.outputs else []
    _receive_outputs(emitter, statement, assembly.outputs, wanted, spares)
    statement.early = [
        at
        for at, place in enumerate(assembly.outputs)
        if place.early and place.code < 0 and at not in statement.ties.values()
    ]
    emitter.machine.has_assembly = True
    emitter.machine.named |= statement.taken_before | statement.taken_after


def _operand(temps: list[Temp]) -> Operand:
    return temps[0] if len(temps) == 1 else Group(temps)


def _named(statement: Statement, number: int, place: Constraint, spares: dict[int, int]) -> Parts:
    """Where an operand in named registers is, outside the text. If that is elsewhere, the text gets their names."""
    codes = range(place.code, place.code + place.dwords)
    if place.high:
        statement.places[number] = f"{register_name(place.code)}.h"
    if not any(code in spares for code in codes):
        return [register(place.code, place.dwords)]
    statement.places[number] = register_name(place.code, place.dwords)
    return [register(spares.get(code, code)) for code in codes]


def _pass_inputs(
    emitter: Emitter, statement: Statement, inputs: list[Constraint], dwords: Parts, spares: dict[int, int]
) -> None:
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
        statement.uses += _named(statement, len(statement.places) - 1, place, spares)
        statement.taken_before |= place.registers
        for code, part in enumerate(parts, place.code):
            is_crossing = part.bank == VECTOR and place.bank == SCALAR
            sources.append(emitter.fresh_copy(part, SCALAR) if is_crossing else part)
            targets.append(register(spares.get(code, code)))
    if sources:
        emitter.add(OUTPUTS, [], sources).moves = targets


def _receive_outputs(
    emitter: Emitter,
    statement: Statement,
    outputs: list[Constraint],
    wanted: list[Operand | None],
    spares: dict[int, int],
) -> None:
    received: Parts = []
    further: Parts = []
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
        first, *others = _named(statement, len(statement.defs), place, spares)
        statement.defs.append(first)
        further += others
        statement.taken_after |= place.registers
        statement.taken_before |= place.registers if place.early else 0
        for at, temp in enumerate(temps):
            if parts[at] is not None:
                received.append(temp)
                sources.append(register(spares.get(place.code + at, place.code + at)))
    statement.defs += further
    if received:
        emitter.add(INPUTS, received, []).moves = sources
    for target, temp in misplaced:
        emitter.move(target, temp)
