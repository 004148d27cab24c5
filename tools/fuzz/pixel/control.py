"""Branches, loops, and the ways out of them. Lanes meet again as soon as they can."""

import numpy as np

from fuzz.pixel.state import Text, type_of
from fuzz.pixel.statements import Compare, Statement


def emit_all(statements, text):
    for statement in statements:
        statement.emit(text)


def run_all(statements, lanes):
    for statement in statements:
        if lanes.active.any():
            statement.run(lanes)


def walk(statements):
    for statement in statements:
        yield statement
        for body in statement.bodies:
            yield from walk(body)


class If(Statement):
    def __init__(self, choose):
        self.condition = choose.condition()
        self.bodies = [choose.body(self.condition[1], 1), choose.body(self.condition[1], 0)]

    def emit(self, text):
        *arms, onward = (text.name() for _ in range(3))
        arms[1] = arms[1] if self.bodies[1] else onward
        text.do(f"br i1 {text.values[self.condition]}, label %{arms[0]}, label %{arms[1]}")
        before = text.here()
        arrivals = [] if self.bodies[1] else [before]
        for block, body in zip(arms, self.bodies, strict=True):
            if block != onward:
                text.values = dict(before[1])
                text.start(block)
                emit_all(body, text)
                text.do(f"br label %{onward}")
                arrivals.append(text.here())
        text.join(onward, arrivals)

    def run(self, lanes):
        taken, after = lanes.decide(self.condition), np.zeros(lanes.size, bool)
        for entering, body in zip((taken, lanes.active & ~taken), self.bodies, strict=True):
            lanes.active = entering
            run_all(body, lanes)
            after |= lanes.active
        lanes.active = after


class Loop(Statement):
    """One to four trips."""

    def __init__(self, choose):
        self.source = choose.variable(choose.random.choice("uuqqv"))
        self.bodies = [choose.body(self.source[0], 2, is_loop=True)]

    def emit(self, text):
        header, onward, counter, following = (text.name() for _ in range(4))
        last = text.let(f"and i32 {text.values[self.source]}, 3")
        text.do(f"br label %{header}")
        (origin, before), outer_breaks, text.breaks = text.here(), text.breaks, []
        text.start(header)
        phis = {statement.target: f"%{text.name()}" for statement in walk(self.bodies[0]) if statement.target}
        text.values |= phis
        place = len(text.lines)
        emit_all(self.bodies[0], text)
        text.do(f"%{following} = add i32 %{counter}, 1")
        text.do(f"br i1 {text.let(f'icmp ult i32 %{counter}, {last}')}, label %{header}, label %{onward}")
        text.lines[place:place] = [f"  %{counter} = phi i32 [0, %{origin}], [%{following}, %{text.block}]"] + [
            f"  {name} = phi {type_of(each)} [{before[each]}, %{origin}], [{text.values[each]}, %{text.block}]"
            for each, name in phis.items()
        ]
        text.join(onward, [*(leave(onward) for leave in text.breaks), text.here()])
        text.breaks = outer_breaks

    def run(self, lanes):
        lanes.decide(self.source)
        last, outer, lanes.broken = lanes.values[self.source] & 3, lanes.broken, np.zeros(lanes.size, bool)
        for trip in range(4):
            run_all(self.bodies[0], lanes)
            lanes.broken |= lanes.active & (last == trip)
            lanes.active = lanes.active & ~lanes.broken
        lanes.active, lanes.broken = lanes.broken, outer


class Break(Statement):
    def __init__(self, choose):
        self.test = Compare(choose, "c" + choose.random.choice("uqqv"), 4)
        self.target = self.test.target

    def emit(self, text):
        self.test.emit(text)
        onward, place, arrival = text.name(), len(text.lines), text.here()
        text.do(f"br i1 {text.values[self.target]}, label %EXIT, label %{onward}")
        text.start(onward)
        line = text.lines[place]

        def leave(exit):
            text.lines[text.lines.index(line)] = line.replace("EXIT", exit)
            return arrival

        text.breaks.append(leave)

    def run(self, lanes):
        self.test.run(lanes)
        leaving = lanes.decide(self.target)
        lanes.broken |= leaving
        lanes.active = lanes.active & ~leaving


class Return(Break):
    """Early, from a shader that returns its results. The variables of the lanes that leave stay as they are."""

    def emit(self, text):
        self.test.emit(text)
        exit, onward = text.name(), text.name()
        text.do(f"br i1 {text.values[self.target]}, label %{exit}, label %{onward}")
        text.start(exit)
        text.finish()
        text.start(onward)

    def run(self, lanes):
        self.test.run(lanes)
        leaving = lanes.decide(self.target)
        lanes.active = lanes.active & ~leaving


class Call(Statement):
    """Its body is a function, which takes every variable and gives them all back."""

    def __init__(self, choose):
        self.bodies = [choose.callee()]

    def emit(self, text):
        name, inner = f"@callee.{text.name()}", Text(text.wave_size, text.is_pixel)
        result = f"{{{', '.join(map(type_of, text.values))}}}"

        def arguments(values):
            given = [f"{type_of(variable)} {value}" for variable, value in values.items()]
            return ", ".join(["ptr addrspace(4) inreg %table, i32 %lane", *given])

        inner.values = {variable: f"%{variable}" for variable in text.values}
        head, whole = f"define internal amdgpu_gfx {result} {name}({arguments(inner.values)}) convergent {{", "poison"
        emit_all(self.bodies[0], inner)
        for index, (variable, value) in enumerate(inner.values.items()):
            whole = inner.let(f"insertvalue {result} {whole}, {type_of(variable)} {value}, {index}")
        text.callees += [head, "entry:", *inner.lines, f"  ret {result} {whole}", "}"]
        whole = text.let(f"call amdgpu_gfx {result} {name}({arguments(text.values)})")
        for index, variable in enumerate(text.values):
            text.values[variable] = text.let(f"extractvalue {result} {whole}, {index}")

    def run(self, lanes):
        run_all(self.bodies[0], lanes)
