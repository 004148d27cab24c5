"""What every lowering function works with: the DAG, memory, the frame, and the nodes of IR values."""

from collections.abc import Callable

from dagisel.analysis.call_graph import calls_in
from dagisel.analysis.divergence import divergent_loop_left
from dagisel.analysis.memory import Pointers
from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.dag.payloads import MachineOp
from dagisel.ir.model import DIVERGENT, IN_VGPR, UNIFORM, Function, Global, Module, Unsupported, Value, convention_in
from dagisel.ir.types import I1, I32, VOID, Type
from dagisel.isa.inst import NO_FIELDS
from dagisel.lower.memory.accesses import Memory
from dagisel.mir.abi import STACK_ADDRESS_BITS, kept_by_call
from dagisel.mir.model import Frame, Launch
from dagisel.prepare.linkage import Linkage
from dagisel.target.subtarget import GRAPHICS_STAGES


def plan_frame(function: Function, tail_calls: tuple[Value, ...] = ()) -> Frame:
    frame = Frame(function.is_entry)
    frame.is_dynamic = function.grows_stack
    for call in calls_in(function):
        if call not in tail_calls:
            frame.has_calls = True
            frame.kept_sgprs &= kept_by_call(convention_in(call.attributes[0].words))
    return frame


class Context:
    def __init__(self, dag: Dag, module: Module, linkage: Linkage, pointers: Pointers) -> None:
        self.dag = dag
        self.function = dag.function
        self.subtarget = dag.subtarget
        self.module = module
        self.linkage = linkage
        self.pointers = pointers
        self.memory = Memory(dag)
        self.tail_calls: tuple[Value, ...] = ()  # these are jumps
        self.frame = plan_frame(dag.function)
        self.launch = Launch()
        self.inputs: dict[str, Node] = {}  # what the launch or the caller provides, by name
        self.symbols: dict[Global, int] = {}  # numbered, to tell their nodes apart
        self.argument_registers: dict[Value, int] = {}  # a shader's, each argument's first
        self.is_graphics = dag.function.convention in GRAPHICS_STAGES
        self._left: dict[Node, Node] = {}

    def unsupported(self, message: str) -> Unsupported:
        return Unsupported(message, self.dag.source)

    def lacks(self, what: str) -> Unsupported:
        return self.unsupported(f"{self.subtarget.chip.name} has no instruction for {what}")

    def machine(
        self, name: str, type: Type, args: tuple[Node, ...], level: int, fields: dict[str, int] = NO_FIELDS,
        ordered: bool = False,
    ) -> Node:  # fmt: skip
        name = name.replace("_bM", f"_b{self.subtarget.wave_size}")
        if self.subtarget.isa.get(name) is None:
            raise self.lacks(f"llvm.{self.dag.source.text}" if self.dag.source.op == "intrinsic" else name)
        make = self.memory.chains.write if ordered else self.dag.unique
        node = make("machine", type, args, level)
        node.detail = MachineOp(name, fields)
        return node

    def register(self, code: int, type: Type = I32) -> Node:
        """A register that is not allocated. If it changes, only a node that stays in place may read it."""
        return self.dag.plain("register", type, (self.dag.i32(code),))

    def frame_address(self, offset: int) -> Node:
        dag = self.dag
        if self.frame.base < 0:
            return dag.i32(offset)
        base = self.register(self.frame.base)
        base.maybe = STACK_ADDRESS_BITS
        return dag.binary("add", base, offset)

    def keep_order(self) -> Node:
        return self.memory.chains.write("fence", VOID, (), UNIFORM)

    def as_last_seen(self, node: Node) -> Node:
        """A value from inside a loop that lanes leave at different times: each keeps the one that it last saw."""
        dag = self.dag
        if node.op == "leave" or not divergent_loop_left(node.block, dag.block):
            return node
        if node.op in ("vector", "pair", "trunc", "view", "word"):
            return dag.plain(node.op, node.type, tuple([self.as_last_seen(arg) for arg in node.args]), node.maybe)
        if node not in self._left:
            left = self._left[node] = dag.unique(
                "leave", I32 if node.type is I1 else node.type, (node,), DIVERGENT, node.block
            )
            left.maybe, left.poison = node.maybe, node.poison
        return dag.binary("ne", self._left[node], 0) if node.type is I1 else self._left[node]


def vector_level(args: tuple[Node, ...]) -> int:
    level = IN_VGPR
    for arg in args:
        level |= arg.level
    return level


Lowering = Callable[[Context, Value, list[Node]], Node]  # of an intrinsic's call and its operands
