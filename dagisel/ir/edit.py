"""Changes to the IR that several passes make."""

from collections.abc import Callable

from dagisel.ir.model import Block, Function, Module, Value
from dagisel.ir.reader import read_fragment
from dagisel.ir.types import VOID, Type


def constant(type: Type, number: int) -> Value:
    return Value("const", type, number=number & type.mask)


def derived(model: Value, op: str, type: Type, args: list[Value], number: int = 0) -> Value:
    """A new instruction that reports `model`'s place as its own."""
    value = Value(op, type, args, number)
    value.block = model.block
    value.ordinal = model.ordinal
    return value


def copy_of(inst: Value, args: list[Value]) -> Value:
    copy = derived(inst, inst.op, inst.type, args, inst.number)
    copy.name, copy.text, copy.flags, copy.numbers = inst.name, inst.text, inst.flags, inst.numbers
    copy.attributes, copy.metadata, copy.ordering = inst.attributes, inst.metadata, inst.ordering
    copy.constraints = inst.constraints
    return copy


def append(block: Block, value: Value) -> Value:
    value.block = block
    (block.phis if value.op == "phi" else block.insts).append(value)
    return value


def jump(block: Block, targets: list[Block], condition: Value | None = None) -> Value:
    branch = append(block, Value("br", VOID, [condition] if condition else []))
    branch.targets = targets
    return branch


def new_block(function: Function, name: str) -> Block:
    function.blocks.append(Block(name))
    return function.blocks[-1]


def new_phi(block: Block, type: Type, args: list[Value], preds: list[Block]) -> Value:
    phi = append(block, Value("phi", type, args))
    phi.targets = list(preds)
    return phi


def retarget(block: Block, old: Block, new: Block) -> None:
    block.insts[-1].targets = [new if target is old else target for target in block.succs]


def rename_pred(block: Block, old: Block, new: Block) -> None:
    for phi in block.phis:
        phi.targets = [new if pred is old else pred for pred in phi.targets]


def funnel(function: Function, block: Block, preds: list[Block], suffix: str) -> Block:
    """Leads the edges from `preds` to `block` through one new block."""
    middle = new_block(function, block.name + suffix)
    jump(middle, [block])
    for pred in preds:
        retarget(pred, block, middle)
    for phi in block.phis:
        incoming = dict(zip(phi.targets, phi.args, strict=True))
        args = [incoming.pop(pred) for pred in preds]
        incoming[middle] = args[0] if len(set(args)) == 1 else new_phi(middle, phi.type, args, preds)
        phi.targets, phi.args = list(incoming), list(incoming.values())
    return middle


def replace_uses(function: Function, replacements: dict[Value, Value]) -> None:
    if not replacements:
        return
    for old in replacements:
        chain = [old]
        while (following := replacements[chain[-1]]) in replacements:
            chain.append(following)
        for link in chain:
            replacements[link] = following
    for block in function.blocks:
        for value in block.phis + block.insts:
            for arg in value.args:
                if arg in replacements:
                    value.args = [replacements.get(arg, arg) for arg in value.args]
                    break


class Expansion:
    """IR text that takes an instruction's place.

    It is written as LLVM prints it. It starts in the block %before, ends by branching to %after, and defines
    %result if the instruction has one. `%a`, `%b` and so on are the instruction's operands. `@self` as a callee
    stands for a copy of the instruction with other operands.
    """

    def __init__(self, text: str, extra: dict[str, Value] | None = None) -> None:
        self.text = text
        self.extra = extra or {}


def expand(module: Module, function: Function, expansion_of: Callable[[Value], Expansion | None]) -> bool:
    """Replaces every instruction that has an expansion, and says whether there was one."""
    replacements: dict[Value, Value] = {}
    blocks = []
    for block in function.blocks:
        first, insts, successors = block, block.insts, block.succs
        block.insts = []
        blocks.append(block)
        for inst in insts:
            expansion = expansion_of(inst)
            if expansion is None:
                append(block, inst)
                continue
            names = {f"%{name}": arg for name, arg in zip("abcdefghij", inst.args)} | expansion.extra
            after = Block(f"{first.name}.{len(blocks)}")
            blocks += read_fragment(module, function, expansion.text, names, block, after, inst)
            blocks.append(after)
            block = after
            if "%result" in names:
                names["%result"].name = names["%result"].name or inst.name
                replacements[inst] = names["%result"]
        if block is not first:
            for successor in successors:
                rename_pred(successor, first, block)
    grew = len(blocks) > len(function.blocks)
    function.blocks = blocks
    replace_uses(function, replacements)
    return grew
