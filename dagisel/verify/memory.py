"""Runs a rule for a load or a store in the simulator, on a small memory, and compares it with what the root means."""

from functools import partial
from random import Random
from typing import Final

import numpy as np

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.model import UNIFORM
from dagisel.ir.types import I64
from dagisel.prove.accesses import ADDRESSES, Memory, Root, Touch
from dagisel.rules.parse import Rule
from dagisel.sim.fault import Fault
from dagisel.sim.memory import GlobalMemory, Region
from dagisel.sim.wave import Wave, Workgroup
from dagisel.verify.execute import Selected
from dagisel.verify.instances import Instance, draw
from dagisel.verify.meaning import Arithmetic, Evaluator, Value, whole_value

_SIZE: Final = 8192
_LANE_STEP: Final = 4096  # between the addresses of odd and even lanes
_RAW_BUFFER: Final = _SIZE << 64 | 3 << 124  # the rest of a descriptor
_ADDRESS: Final = (1 << 48) - 1


class _Storage:
    """Every kind of memory, full of random bytes, and a copy that the root's meaning works on."""

    def __init__(self, random: Random, wave_size: int) -> None:
        buffer, lds, scratch = Region("the buffer", _SIZE), Region("LDS", _SIZE), Region("scratch", _SIZE, wave_size)
        self.regions = {"": buffer, "lds": lds, "scratch": scratch}
        generator = np.random.default_rng(random.getrandbits(32))
        for region in self.regions.values():
            region.data[:] = np.frombuffer(generator.bytes(len(region.data)), np.uint8)
            region.size = 0
        self.wanted = {region.name: region.data.copy() for region in self.regions.values()}
        memory = GlobalMemory()
        self.base = memory.add(buffer)
        self.wave = Wave(Workgroup((0, 0, 0), 1, memory, lds), 0, wave_size, scratch, False)

    def _place(self, touch: Touch) -> tuple[Region, int]:
        region = self.regions.get(touch.family, self.regions[""])
        return region, sum(
            [bits & _ADDRESS for bits in touch.numbers[: len(ADDRESSES[touch.family]) + 1]]
        ) - region.base

    def bytes_of(self, lane: int, touch: Touch) -> np.ndarray:
        region, start = self._place(touch)
        return self.wanted[region.name][start + lane * region.stride :][: touch.width // 8]

    def end_after(self, touch: Touch) -> None:
        """A region ends with the last byte that the root touches, so that a wider access faults."""
        region, start = self._place(touch)
        region.size = max(region.size, start + touch.width // 8)

    def contents(self, lane: int, touches: list[Touch]) -> int:
        return int.from_bytes(self.bytes_of(lane, touches[-1]).tobytes(), "little")

    def difference(self) -> str:
        for region in self.regions.values():
            for at in np.flatnonzero(region.data != self.wanted[region.name])[:1]:
                wanted, got = self.wanted[region.name][at], region.data[at]
                return f"the pattern leaves {wanted:#x} in byte {at} of {region.name}\nthe result leaves {got:#x}"
        return ""


def _addresses(random: Random, root: Root, instance: Instance, base: int) -> list[dict[Node, Value]]:
    """Values for the address operands, in even and in odd lanes."""
    lanes: list[dict[Node, Value]] = [{}, {}]
    for node, (type, is_uniform) in zip(instance.root.args, ADDRESSES[root.family]):
        bits = 64 * random.randrange(1, 8) + (base if type is I64 else base | _RAW_BUFFER if type.bits > 64 else 0)
        for at, values in enumerate(lanes):
            values[node] = whole_value(bits + at * _LANE_STEP * (not is_uniform), type)
    return lanes


def compare_access(random: Random, dag: Dag, rule: Rule, root: Root, instance: Instance) -> tuple[int, str]:
    """How many lanes were compared, and an account of any failure."""
    if any(node.op != "unknown" for node in instance.root.args[: len(ADDRESSES[root.family])]):
        return 0, ""  # no address is sure to lie in the memory
    storage = _Storage(random, dag.subtarget.wave_size)
    picked = random.sample(range(5), 2)
    offsets = {"offset": 64 * picked[0] + -root.width // 8 % 64}
    if root.is_pair:
        offsets = {"offset0": picked[0], "offset1": picked[1]}
    lanes = [draw(random, instance) | each for each in _addresses(random, root, instance, storage.base)]
    lanes[1] |= {node: value for node, value in lanes[0].items() if node.level == UNIFORM}
    samples = [Evaluator(values, Arithmetic()) for values in lanes]
    wanted = []
    for lane in range(storage.wave.size):
        memory = Memory(offsets, partial(storage.contents, lane))
        wanted.append(root.perform(memory, [samples[lane % 2].value(arg).bits for arg in instance.root.args]))
        for touch in memory.touches:
            storage.end_after(touch)
            if touch.is_store:
                storage.bytes_of(lane, touch)[:] = list(touch.numbers[-1].to_bytes(touch.width // 8, "little"))
    operands = [node for node in instance.named.values() if node.op != "const"]
    code = Selected(dag, rule, instance.root, operands, offsets | {"offen": 1} if root.family == "buffer" else offsets)
    failure = ""
    try:
        made = code.run_wave([{node: each.value(node).bits for node in operands} for each in samples], storage.wave)
        for lane, ((bits, mask), got) in enumerate(zip(wanted, made)):
            if (bits ^ got) & mask:
                failure = f"in lane {lane} the pattern gives {bits & mask:#x}\nthe result gives {got & mask:#x}"
    except Fault as fault:
        failure = f"the result faults: {fault.message}"
    failure, lines = failure or storage.difference(), []
    for name, node in instance.named.items():
        even, odd = (each.value(node).bits for each in samples)
        lines.append(f"{name} = {node.type} {even:#x}" + f", and in odd lanes {odd:#x}" * (odd != even))
    lines.append("with " + ", ".join(f"{name}={value}" for name, value in offsets.items()))
    return len(samples), failure and "\n".join([*lines, failure, f"on {dag.subtarget.chip.name}"])
