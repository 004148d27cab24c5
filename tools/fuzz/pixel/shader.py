"""A random pixel shader, its launches, and the comparison of what code leaves with what the statements say.

Variables go by their first letter: `u` starts uniform, `q` the same within each quad, and `v` different in each lane.
A `t` takes the values that are likely to be unknown, and steers nothing.
"""

from copy import deepcopy
from random import Random

import numpy as np

from dagisel.loader.code_object import CodeObject
from dagisel.sim.lanes import WORD, lanes_of, whole_quads
from dagisel.sim.memory import Region
from dagisel.sim.shader import ShaderLaunch, run_shader
from dagisel.sim.textures import Lookup, channel_of
from fuzz.pixel import control, statements
from fuzz.pixel.state import BUFFER, DESCRIPTOR_WORDS, SLOTS, TOTAL, WRITTEN, Cells, Lanes, Text

_VARIABLES = {"u": ["u0", "u1"], "q": ["q0", "q1"], "v": [f"v{n}" for n in range(5)], "t": ["t0", "t1", "t2"]}
_RESULTS = _VARIABLES["v"] + _VARIABLES["t"]
_RESULT_TYPE = f"{{{', '.join(['float'] * len(_RESULTS))}}}"
_WEIGHTS = {
    statements.Arithmetic: 14, statements.Constant: 1, statements.Compare: 8, statements.Select: 4,
    statements.IsLive: 3, statements.Discard: 7, statements.Sample: 12, statements.Derivative: 7,
    statements.Interpolate: 5, statements.Reduce: 4, statements.Ballot: 2, statements.Access: 9,
    statements.AddToTotal: 1, statements.PrivateAccess: 3, control.If: 12, control.Loop: 6, control.Break: 8,
    control.Return: 2, statements.Copy: 2, statements.Load: 3, statements.Export: 4, control.Call: 4,
}  # fmt: skip
_ONLY_FOR_PIXELS = (statements.IsLive, statements.Discard, statements.Interpolate, statements.Export, statements.Copy,
                    statements.Derivative)  # fmt: skip
_NOT_IN_CALLEES = (statements.PrivateAccess, control.Return, control.Call)
# The pixel inputs: their VGPRs, and what they hold. No statement reads the first, so it is not loaded.
_INPUTS = (("unused",) * 2, ("i", "j"), ("q0", "q1"), ("lane", "v0", "v1"), ("v2", "v3"), ("v4", "t0"), ("t1", "t2"))
_COVERAGES = (0.7, 0.35, 0.06)  # the last leaves so few pixels that all may be killed
_RAW_BUFFER = 0x31016FAC


class Choices:
    def __init__(self, random, returns, is_pixel):
        self.random = random
        self.budget = random.randint(8, 40)
        self.depth = self.loops = 0
        self.splits_quads = False
        self.targets = [] if returns else list(range(2, 9))  # for exports before the end
        # Each shader does without some kinds of statement, since what a compiler does hangs on which are there.
        self.weights = {kind: weight for kind, weight in _WEIGHTS.items() if random.random() < 0.8}
        self.weights[statements.Arithmetic] = _WEIGHTS[statements.Arithmetic]
        if not returns:
            self.weights.pop(control.Return, None)
        for kind in [control.Call] if is_pixel else _ONLY_FOR_PIXELS:
            self.weights.pop(kind, None)

    def variable(self, kind):
        return self.random.choice(_VARIABLES[kind])

    def source(self, kind):
        """A variable that may go into one of this kind."""
        return self.variable(self.random.choice({"u": "u", "q": "qqqu", "v": "vvvvqu", "t": "tvv"}[kind]))

    def assignment(self, count):
        target = self.variable(self.random.choice("vvvvt" if self.splits_quads else "vvvvtqu"))
        return target, [target if self.random.random() < 0.5 else self.source(target[0])] + [
            self.source(target[0]) for _ in range(count - 1)
        ]

    def condition(self, kind="v"):
        return "c" + self.random.choice({"u": "u", "q": "qu"}.get(kind, "vvqqu"))

    def derived(self):
        return self.variable("t" if self.random.random() < (0.9 if self.splits_quads else 0.25) else "v")

    def body(self, kind, least, is_loop=False):
        outer = self.depth, self.loops, self.splits_quads
        self.depth, self.loops, self.splits_quads = outer[0] + 1, outer[1] + is_loop, outer[2] or kind == "v"
        body = [self.statement() for _ in range(least)]
        while self.budget > 0 and (self.depth == 1 or self.random.random() < 0.65):
            body.append(self.statement())
        self.depth, self.loops, self.splits_quads = outer
        return body

    def callee(self):
        outer = self.weights, self.loops
        self.weights, self.loops = {kind: n for kind, n in outer[0].items() if kind not in _NOT_IN_CALLEES}, 0
        body = self.body("u", 2)
        self.weights, self.loops = outer
        return body

    def statement(self):
        self.budget -= 1
        barred = [control.If, control.Loop] * (self.depth > 3 or self.budget < 0) + [control.Break] * (not self.loops)
        barred += [statements.Export] * (self.depth > 1 or not self.targets)
        kinds = [kind for kind in self.weights if kind not in barred]
        return self.random.choices(kinds, [self.weights[kind] for kind in kinds])[0](self)


class RandomShader:
    kernel = "main"

    def __init__(self, seed, options, is_pixel=True):
        """A compute shader has no helper lanes, and makes calls."""
        self.seed, self.is_pixel = seed, is_pixel
        self.wave_size = 64 if "wavefrontsize64" in options.get("mattr", "") else 32
        random = Random(seed)
        self.returns = random.random() < 0.3 or not is_pixel  # and otherwise it exports
        self.row_words = random.choice((1, 16))  # a private array with wide rows is too large for registers
        self.triple = random.choice(("amdgcn-amd-amdpal", "amdgcn--"))
        choose = Choices(random, self.returns, is_pixel)
        self.conditions = [statements.Compare(choose, f"c{kind}") for kind in "uqv"]
        self.body = choose.body("u", 1)

    def device_ir(self):
        text = Text(self.wave_size, self.is_pixel)
        text.finish = lambda: self._finish(text)
        parameters = ["ptr addrspace(4) inreg %table, i32 inreg %primitives, i32 inreg %u0, i32 inreg %u1"]
        for number, names in enumerate(_INPUTS):
            parameters.append(f"<{len(names)} x {'float' if 'i' in names else 'i32'}> %input{number}")
            for index, name in enumerate(names if number else ()):
                text.do(f"%{name} = extractelement {parameters[-1]}, i32 {index}")
        text.values = {name: f"%{name}" for names in _VARIABLES.values() for name in names}
        if any(isinstance(each, statements.PrivateAccess) for each in control.walk(self.body)):
            text.do(f"%array = alloca [{SLOTS} x %Row], addrspace(5)")
            for slot in range(SLOTS):
                row = text.let(f"getelementptr %Row, ptr addrspace(5) %array, i32 {slot}")
                text.do(f"store i32 %v{slot}, ptr addrspace(5) {row}")
        control.emit_all(self.conditions + self.body, text)
        self._finish(text)
        convention = "amdgpu_ps" if self.is_pixel else "amdgpu_cs"
        head = f"define {convention} {_RESULT_TYPE if self.returns else 'void'} @main({', '.join(parameters)}) {{"
        lines = [
            f'target triple = "{self.triple}"',
            f"%Row = type [{self.row_words} x i32]",
            *text.callees,
            head,
            "entry:",
        ]
        return "\n".join([*lines, *text.first_lines, *text.lines, "}", ""])

    def _finish(self, text):
        results = [f"float {text.as_float(variable)}" for variable in _RESULTS]
        if self.returns:
            whole = "poison"
            for index, result in enumerate(results):
                whole = text.let(f"insertvalue {_RESULT_TYPE} {whole}, {result}, {index}")
            return text.do(f"ret {_RESULT_TYPE} {whole}")
        for target in range(2):
            text.call("void", "exp", f"i32 {target}, i32 15", *results[4 * target :][:4], f"i1 {target}, i1 {target}")
        text.do("ret void")

    def launches(self):
        """Each with its buffer, and the lanes as the statements leave them."""
        random, size = np.random.default_rng(self.seed), self.wave_size
        for coverage in _COVERAGES if self.is_pixel else (1, 0.85, 0.3):
            covered = sum(1 << lane for lane in range(size) if random.random() < coverage) or 2
            table = random.integers(0, 1 << 32, (BUFFER + 1, DESCRIPTOR_WORDS), np.uint32)
            words = random.integers(0, 1 << 32, TOTAL + 1, np.uint32)
            lanes = Lanes(
                covered,
                whole_quads(covered) if self.is_pixel else covered,
                size,
                table,
                int(random.integers(0, 1 << 24)) << 7,
            )
            for kind, names in _VARIABLES.items():
                repeats = {"u": size, "q": 4}.get(kind, 1)
                for name in names:
                    lanes.values[name] = random.integers(0, 1 << 32, size // repeats, np.uint32).repeat(repeats)
            lanes.values |= {name: random.random(size, np.float32).view(np.uint32) for name in ("i", "j", "unused")}
            lanes.values |= {"lane": lanes.number} | {test.target: np.zeros(size, bool) for test in self.conditions}
            lanes.known = dict.fromkeys(lanes.values, np.ones(size, bool))
            inputs = [np.stack([lanes.values[name] for name in names]) for names in _INPUTS]
            launch = ShaderLaunch("main", size, covered, {}, inputs, self.is_pixel)
            buffer = _add(launch, "the buffer", words)
            table[BUFFER, :4] = buffer.base & WORD, buffer.base >> 32, buffer.size, _RAW_BUFFER
            address = _add(launch, "the descriptors", table).base
            scalars = address & WORD, address >> 32, lanes.primitives, lanes.values["u0"][0], lanes.values["u1"][0]
            launch.sgprs = dict(enumerate(map(int, scalars)))
            lanes.total = int(words[TOTAL])
            lanes.memory = {
                "buffer": Cells(words[:TOTAL].reshape(-1, SLOTS)[:size].T),
                "image": Cells(np.stack([channel_of(keys, 0) for keys in _written_keys(lanes)])),
                "private": Cells(np.stack([lanes.values[f"v{slot}"] for slot in range(SLOTS)])),
            }
            with np.errstate(all="ignore"):
                control.run_all(self.conditions + self.body, lanes)
            yield launch, buffer, lanes

    def mismatches(self, code):
        code, found = CodeObject(code), []
        for launch, buffer, lanes in self.launches():
            wave, returned = run_shader(launch, code, 200_000)
            problems = [*_wrong_memory(launch.memory, buffer, lanes), *self._wrong_results(wave, returned, lanes)]
            found += [f"with pixels {launch.lanes:#x}: {problem}" for problem in problems[:3]]
        return found

    def _wrong_results(self, wave, returned, lanes):
        exports = wave.group.memory.exports
        if self.returns and returned:
            outputs = [(wave.exec, wave.v[index], wave.marks_of(index)) for index in range(len(_RESULTS))]
        else:
            if [export.done for export in exports] != [False] * (len(exports) - 1) + [True]:
                yield "the last export, and no other, must say that it is done"
            last = [export for export in exports if export.lanes and export.target < 2]
            outputs = [(each.lanes, *row) for each in last for row in zip(each.values, each.marks, strict=True)]
            yield from _wrong_early_exports(exports, lanes) if last else ()  # with all killed, none counts
        if not outputs and not (lanes.live & ~lanes.lost).any():
            return
        if len(outputs) != len(_RESULTS):
            yield f"{len(outputs)} results, not {len(_RESULTS)}"
        for name, (mask, values, marks) in zip(_RESULTS, outputs, strict=False):
            yield from _wrong(f"whether {name} is given", lanes_of(mask, lanes.size), 0, lanes.live, ~lanes.lost)
            yield from _wrong(name, values, marks, lanes.values[name], lanes.known[name] & lanes.live & ~lanes.lost)

    def shrunk(self, fails):
        """A smaller shader for which `fails` still holds."""
        shader = deepcopy(self)
        while _shrink(shader.body, lambda: fails(shader)):
            pass
        return shader


def _shrink(body, fails):
    """Drops each statement, or puts one of its bodies in its place. Says whether any change stayed."""
    changed = False
    for index in reversed(range(len(body))):
        before, statement = body[:], body[index]
        inner = [each for each in statement.bodies if control.Break not in map(type, control.walk(each))]
        for body[index : index + 1] in [[], *filter(None, inner)]:
            if fails():
                changed = True
                break
            body[:] = before
        else:
            changed |= any(_shrink(each, fails) for each in statement.bodies)
    return changed


def _add(launch, name, words):
    region = Region(name, words.nbytes)
    region.fill(0, words.tobytes())
    launch.memory.add(region)
    return region


def _written_keys(lanes):
    places = ([lanes.number, np.full(lanes.size, slot, np.uint32)] for slot in range(SLOTS))
    return [Lookup("load", 1, lanes.table[WRITTEN].tolist(), place).keys(lanes.size) for place in places]


def _wrong(what, values, marks, expected, judged):
    for lane in np.flatnonzero(judged & ((values != expected) | (marks != 0)))[:1]:
        unset = " and never set" if np.broadcast_to(marks, values.shape)[lane] else ""
        yield f"in lane {lane}, {what} is {int(values[lane]):#x}{unset}, not {int(expected[lane]):#x}"


def _wrong_early_exports(exports, lanes):
    found = {export.target: export for export in exports if export.lanes and export.target >= 2}
    for target in found.keys() | lanes.exports.keys():
        given, values, known = lanes.exports.get(target, (np.zeros(lanes.size, bool), None, None))
        mask = lanes_of(found[target].lanes if target in found else 0, lanes.size)
        yield from _wrong(f"whether target {target} gets a value", mask, 0, given, ~lanes.lost)
        if target in found and given.any():
            export = found[target]
            yield from _wrong(f"target {target}", export.values[0], export.marks[0], values, given & known & mask)


def _wrong_memory(memory, buffer, lanes):
    words, marks = (array[: buffer.size].view(np.uint32) for array in (buffer.data, buffer.marks))
    unsure = lanes.lost & lanes.live
    for slot, keys in enumerate(_written_keys(lanes)):
        first = channel_of(keys, 0).tolist()
        texels = np.array(
            [memory.texels.get((key, 0), (old, 0)) for key, old in zip(keys.tolist(), first, strict=True)]
        )
        own = slice(slot, SLOTS * lanes.size, SLOTS)
        for space, found in (("buffer", (words[own], marks[own])), ("image", texels.T)):
            cells = lanes.memory[space]
            yield from _wrong(f"word {slot} of the {space}", *found, cells.values[slot], cells.known[slot] & ~unsure)
    if lanes.total_is_known and not unsure.any() and (words[TOTAL] != lanes.total & WORD or marks[TOTAL]):
        yield f"the total is {words[TOTAL]:#x}, not {lanes.total & WORD:#x}"
