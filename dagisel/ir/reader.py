"""Reads the text that LLVM prints for a verified module.

Walking llvmlite's objects costs ten times as much and shows no predicates, flags or metadata. The text is canonical,
one instruction a line, so nothing here checks syntax. Other text may give nonsense or any exception, but it must end.
"""

import re
from collections.abc import Iterable
from sys import intern
from typing import Final

from dagisel.host import NO_FORK
from dagisel.ir import types
from dagisel.ir.floats import float_value, parse_float
from dagisel.ir.model import (
    FLAGS,
    MUSTTAIL,
    TAIL,
    ULP1,
    ULP2,
    VOLATILE,
    Attributes,
    Block,
    Function,
    Global,
    Module,
    Ordering,
    Unsupported,
    Value,
    convention_in,
)
from dagisel.ir.tokens import CASTS, Cursor, repeated, spaced, unquote
from dagisel.ir.types import F32, I1, METADATA, VOID

BINARY: Final = frozenset("add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem".split())
_LINKAGES: Final = frozenset(
    "private internal available_externally linkonce weak common appending extern_weak linkonce_odr weak_odr".split()
)
_TAIL_MARKS: Final = {"tail": TAIL, "musttail": MUSTTAIL}
_ORDERINGS: Final = ("unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst")
_UNREAD: Final = (";", "source_filename", "target datalayout", "attributes ")
_ATTRIBUTE: Final = re.compile(r'"([^"]*)"(?:="([^"]*)")?|(\w+)(?:\(([^)]*)\))?')


class UnreadableLine(Unsupported):
    """Something unsupported in the definition of `symbol`."""

    def __init__(self, message: str, symbol: str, where: Value | None) -> None:
        super().__init__(message, where)
        self.symbol = symbol


def lines_to_read(text: str) -> list[str]:
    """Metadata comes last, and is looked up only when it is wanted. So are groups of attributes."""
    lines = []
    for line in text.partition("\n!")[0].split("\n"):
        if line.startswith("  "):
            if not line.startswith("    #"):  # a debug record
                lines.append(line)
        elif line and not line.startswith(_UNREAD) and not (line.startswith("declare") and "@llvm." in line):
            lines.append(line if '"' in line else line.partition(" ;")[0])
    return lines


def check_strings(text: str) -> None:
    """LLVM prints a few kinds of string without escapes, and a NUL in one ends the text that it hands over."""
    pieces = text.split('"')
    if len(pieces) % 2 == 0 or "\n" in "".join(pieces[1::2]):
        kinds = "a triple, a scope, a gc name or an attribute's name"
        raise UnreadableLine(f"a quote, a newline or a NUL in {kinds} is not supported", "", None)


class Draft:
    """A module that depends on nothing but these lines, until it is finished."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self._reader = _Reader(Module(""))
        self._reader.read(lines)

    def finish(self, text: str) -> Module:
        """`text` is all that LLVM printed."""
        module = self._reader.module
        module.set_text(text)
        self._reader.look_up()
        if "llvm.global_ctors" in module.globals or "llvm.global_dtors" in module.globals:
            with NO_FORK:
                from dagisel.ir.constructors import add_constructors

            add_constructors(module)
        return module


def read_definitions(module: Module, text: str) -> None:
    """Adds functions and variables, written as LLVM prints them."""
    reader = _Reader(module)
    reader.read(lines_to_read(text))
    reader.look_up()


def read_fragment(
    module: Module, function: Function, text: str, names: dict[str, Value], before: Block, after: Block, model: Value
) -> list[Block]:
    """Appends an `edit.Expansion`'s text to `before`, and returns the blocks that it adds."""
    reader = _Reader(module)
    reader.locals = names
    reader.blocks = {"%before": before, "%after": after}
    added = []
    block = before
    for line, apart in _with_spaced(text.strip().replace("@self", "@llvm.self").split("\n")):
        if line[-1] == ":":
            block = reader.block("%" + line[:-1].strip())
            block.name = after.name + "." + block.name[1:]
            added.append(block)
            continue
        value = reader.instruction(line, apart, model.ordinal)
        if value.text == "self":
            value.op, value.text, value.flags, value.number = model.op, model.text, model.flags, model.number
            value.attributes, value.metadata, value.ordering = model.attributes, model.metadata, model.ordering
            value.numbers, value.constraints = model.numbers, model.constraints
        value.name = ""
        value.block = block
        (block.phis if value.op == "phi" else block.insts).append(value)
        function.ops.update((value.op, value.text))
    return added


def _with_spaced(lines: list[str]) -> Iterable[tuple[str, str]]:
    """Each line, and its `spaced` form, in which a tab starts the attachments."""
    text = "\n".join(lines)
    if '"' in text:  # such a line is read another way, and a bracket in its string must not reach into the next
        text = "\n".join(["" if '"' in line else line for line in lines])
    return zip(lines, spaced(text.replace(", !", "\t")).split("\n"), strict=True)


class _Reader(Cursor):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.blocks: dict[str, Block] = {}
        self.headers: list[tuple[Function, list[str]]] = []  # each with the tokens that follow its arguments
        self.inexact: list[Value] = []  # those with !fpmath
        self.current: Value | None = None

    def look_up(self) -> None:
        """What the lines only refer to."""
        groups = dict(re.findall(r"\nattributes (#\d+) = (.*)", self.module.text))
        for function, tokens in self.headers:
            for token in tokens:
                for key, value, word, inside in _ATTRIBUTE.findall(groups[token]) if token in groups else ():
                    function.attributes[key or word] = value or inside
        for inst in self.inexact:
            ulps = float_value(parse_float(self.module.attached(inst.metadata, "fpmath")[8:-1], F32), F32)
            inst.flags |= (ULP1 if ulps >= 1 else 0) | (ULP2 if ulps >= 2.5 else 0)

    def read(self, lines: list[str]) -> None:
        at = 0
        while at < len(lines):
            line = lines[at]
            at += 1
            try:
                if line.startswith("define"):
                    end = lines.index("}", at)
                    self.body(self.header(line), lines[at:end])
                    at = end + 1
                elif line.startswith("declare"):
                    self.header(line)
                elif line.startswith("@"):
                    self.variable(line)
                elif line.startswith("%"):
                    name, _, body = line.rpartition(" = type ")
                    self.struct_bodies[name] = body
                elif line.startswith("target triple"):
                    self.module.triple = line.split('"')[1]
                elif line.startswith("module asm"):
                    self.module.assembly += unquote(line[line.index('"') :]) + "\n"
            except Unsupported as error:
                names = [self.symbol(token).name for token in self.start(line) if token.startswith("@")]
                raise UnreadableLine(str(error), names[0] if names else "", self.current) from None

    def linkage(self, symbol: Global, words: list[str]) -> None:
        for word in words:
            if word in _LINKAGES:
                symbol.linkage = word
            elif word in ("hidden", "protected"):
                symbol.visibility = word

    def variable(self, line: str) -> None:
        tokens = self.start(line.partition(", !")[0] if '"' not in line else line)
        symbol = self.symbol(tokens[0])
        symbol.is_absolute = ", !absolute_symbol !" in line.rpartition('"')[2]
        self.at = 2
        words = self.attributes_before_type().words
        self.linkage(symbol, words)
        if "ifunc" in words or "thread_local" in words:
            raise Unsupported("indirect functions and thread-local variables are not supported")
        space = int(tokens[tokens.index("addrspace") + 2]) if "addrspace" in words else 0
        symbol.content = self.type()
        if "alias" in words:
            symbol.text = "alias"
            self.skip_parentheses()
            symbol.initializer = self.typed_value() if self.at_type() else self.value(VOID)  # an expression has none
            symbol.type = symbol.initializer.type
            return
        symbol.type = types.pointer(space)
        symbol.constant = "constant" in words and "externally_initialized" not in words
        if "external" not in words and symbol.linkage != "extern_weak":
            symbol.initializer = self.value(symbol.content)
        rest = tokens[self.at :]
        symbol.align = int(rest[rest.index("align") + 1]) if "align" in rest else symbol.content.align
        symbol.section = unquote(rest[rest.index("section") + 1]) if "section" in rest else ""
        symbol.metadata = " ".join(rest)

    def header(self, line: str) -> Function:
        tokens = self.start(line)
        self.at = 1
        while tokens[self.at][0] == "!":
            self.at += 2
        attributes = self.attributes_before_type()
        result = self.type()
        symbol = self.symbol(self.next())
        symbol.type = types.pointer(0)
        symbol.function = function = Function(symbol)
        self.linkage(symbol, attributes.words)
        function.convention = convention_in(attributes.words)
        function.result = result
        function.result_attributes = attributes
        self.locals = {}
        self.at += 1
        while not self.accept(")"):
            if self.accept("..."):
                function.variadic = True
                continue
            argument = Value("argument", self.type(), number=len(function.args))
            function.args.append(argument)
            if tokens[0] == "declare":
                argument.attributes = (Attributes(),)
                while tokens[self.at] not in (")", "...") and not self.at_type():
                    self.attribute(argument.attributes[0])
            else:
                argument.attributes = (self.attributes_before_value(),)
                argument.name = self.next()
                self.locals[argument.name] = argument
        function.metadata = " ".join(tokens[self.at :])
        self.headers.append((function, tokens[self.at :]))
        return function

    def block(self, name: str) -> Block:
        block = self.blocks.get(name)
        if block is None:
            block = self.blocks[name] = Block(name)
        return block

    def label(self) -> Block:
        self.at += 2
        return self.block(self.tokens[self.at - 1])

    def body(self, function: Function, lines: list[str]) -> None:
        self.blocks = {}
        self.named = {}
        if lines[0][0] == " ":
            lines.insert(0, f"{sum(argument.name[1:].isdigit() for argument in function.args)}:")
        ordinal = 0
        block = Block("")
        pending = ""
        ops = function.ops
        for line, apart in _with_spaced(lines):
            if not line.startswith("  "):
                block = self.block("%" + line[: line.index('":', 1) + 1 if line[0] == '"' else line.index(":")])
                function.blocks.append(block)
            elif line[2] == " " or line[-1] == "[" and line.startswith("  switch"):
                if line.startswith("          to label"):
                    block.insts.append(self.after_invoke(line, block.insts[-1]))
                elif not line.startswith("          "):  # a landing pad's clause
                    pending += line
            else:
                if pending:
                    (line, apart), *_ = _with_spaced([pending + line])
                    pending = ""
                value = self.instruction(line, apart, ordinal)
                ordinal += 1
                value.block = block
                (block.phis if value.op == "phi" else block.insts).append(value)
                ops.add(value.op)
                if value.text:
                    ops.add(value.text)
        self.current = None
        function.globals = list(self.named)
        if "!dbg" in function.metadata:
            function.attachments = [inst.metadata for block in function.blocks for inst in block.phis + block.insts]
        if function.symbol.linkage != "available_externally":
            self.module.functions.append(function)
        else:
            function.blocks = []

    def after_invoke(self, line: str, call: Value) -> Value:
        """Nothing unwinds on a GPU, so the branch always takes its first way."""
        tokens = self.start(line)
        branch = Value("br", VOID, [Value("const", I1, number=1)])
        branch.block, branch.ordinal, branch.targets = (
            call.block,
            call.ordinal,
            [self.block(tokens[2]), self.block(tokens[5])],
        )
        return branch

    def instruction(self, line: str, apart: str, ordinal: int) -> Value:
        if '"' in line:
            cut = line.find(", !", line.rfind('"') + 1)
            tokens = self.start(line if cut < 0 else line[:cut])
        else:
            cut = line.find(", !")
            tokens = self.begin((apart if cut < 0 else apart[: apart.find("\t")]).split())
        op = tokens[0]
        if op[0] == "%":
            value = self.locals.get(op)
            if value is None:
                value = self.locals[op] = Value("", VOID)
            value.name = op
            op = tokens[2]
            self.at = 3
        else:
            value = Value("", VOID)
            self.at = 1
        self.current = value
        value.ordinal = ordinal
        value.op = op = intern(op)  # later passes compare it often
        if tokens[self.at] in FLAGS:
            value.flags = self.flags()
        if op in BINARY:
            value.type = type = self.type()
            value.args = [self.value(type), self.value(type)]
        elif op in ("call", "tail", "notail", "musttail"):
            self.call(value)
        elif op == "getelementptr":
            self.address(value)
        elif op in CASTS:
            value.args = [self.typed_value()]
            self.at += 1
            value.type = self.type()
        elif op == "icmp" or op == "fcmp":
            value.op = intern(self.next() if op == "icmp" else "f" + self.next())
            type = self.type()
            value.args = [self.value(type), self.value(type)]
            value.type = types.shaped_like(type, I1)
        elif op == "phi":
            self.phi(value)
        elif op in ("load", "store", "atomicrmw", "cmpxchg", "fence"):
            self.access(value)
        elif op in ("br", "switch", "ret", "unreachable"):
            self.terminator(value)
        else:
            self.other(value)
        if cut >= 0:
            value.metadata = line[cut:]
            if "!fpmath" in value.metadata:
                self.inexact.append(value)
        return value

    def phi(self, value: Value) -> None:
        value.type = self.type()
        value.args, value.targets = [], []
        while self.accept("["):
            value.args.append(self.value(value.type))
            value.targets.append(self.block(self.next()))
            self.at += 1

    def terminator(self, value: Value) -> None:
        if value.op == "unreachable" or self.accept("void"):
            return
        if self.tokens[self.at] != "label":
            value.args = [self.typed_value()]
        if value.op == "switch":
            value.targets = [self.label()]
            self.at += 1
            cases = []
            while not self.accept("]"):
                cases.append(self.typed_value().number)
                value.targets.append(self.label())
            value.numbers = tuple(cases)
        elif value.op == "br":
            value.targets = [self.label(), self.label()] if value.args else [self.label()]

    def access(self, value: Value) -> None:
        """The pointer becomes the first operand."""
        op = value.op
        if op == "load":
            value.type = self.type()
            value.args = [self.typed_value()]
        elif op == "store":
            stored = self.typed_value()
            value.args = [self.typed_value(), stored]
        elif op == "atomicrmw":
            value.text = self.next()
            value.args = [self.typed_value(), self.typed_value()]
            value.type = value.args[1].type
        elif op == "cmpxchg":
            value.args = [self.typed_value(), self.typed_value(), self.typed_value()]
            value.type = self.module.intern(types.struct([value.args[1].type, I1]))
        tokens = self.tokens
        if tokens[self.at] != "align":
            scope = unquote(tokens[self.at + 2]) if tokens[self.at] == "syncscope" else ""
            if scope and "\\" in tokens[self.at + 2]:
                raise Unsupported(f"the scope {tokens[self.at + 2]} is not supported")
            value.ordering = Ordering([token for token in tokens[self.at :] if token in _ORDERINGS], scope)
        if op != "fence":
            value.number = int(tokens[-2])

    def call(self, value: Value) -> None:
        if value.op != "call":
            self.at += 1
            value.flags = self.flags() | _TAIL_MARKS.get(value.op, 0)
        attributes = [self.attributes_before_type()]
        value.type = self.type()
        if self.accept("("):
            value.text = "variadic"
            while not self.accept("..."):
                self.type()
                value.number += 1
            self.at += 1
            if "..." in self.tokens[self.at :]:
                raise Unsupported("a musttail call that passes on variable arguments is not supported")
        token = self.tokens[self.at]
        callee = None
        if token.startswith("@llvm."):
            value.op, value.text = "intrinsic", token[6:]
            self.at += 1
        elif token == "asm":
            while self.tokens[self.at][0] != '"':
                value.flags |= VOLATILE if self.next() == "sideeffect" else 0
            template, constraints = unquote(self.next()), unquote(self.next())
            if "\0" in template or "\0" in constraints:
                raise Unsupported("a NUL in inline assembly is not supported")
            value.op, value.text = "asm", template
            value.constraints = tuple([word for word in constraints.split(",") if word])
        else:
            value.op = "call"
            callee = self.value(types.pointer(0))
        self.at += 1
        value.args = []
        while not self.accept(")"):
            type = self.type()
            if type is METADATA:
                argument = self.metadata_operand()
            else:
                attributes.append(self.attributes_before_value())
                argument = self.value(type)
            value.args.append(argument)
        if callee is not None:
            value.args.append(callee)
        value.attributes = tuple(attributes)

    def metadata_operand(self) -> Value:
        operand = Value("metadata", METADATA)
        if self.at_type():
            self.typed_value()
        else:
            operand.text = self.next()
            self.skip_parentheses()
        return operand

    def other(self, value: Value) -> None:
        op = value.op
        if op == "alloca":
            content = self.type()
            value.args = [self.typed_value()] if self.tokens[self.at] != "align" else []
            value.numbers = (content.size,)
            value.number = int(self.tokens[self.at + 1])
            value.type = types.pointer(int(self.tokens[-3]) if self.tokens[-2] == ")" else types.FLAT)
            if value.args and value.args[0].op == "const":
                value.numbers = (content.size * value.args.pop().number,)
        elif op == "aggregate":  # only an expansion writes this
            value.type = self.type()
            value.args = [self.typed_value() for _ in range(value.type.count)]
        elif op in ("extractvalue", "insertvalue"):
            value.args = [self.typed_value() for _ in range(1 + (op == "insertvalue"))]
            value.numbers = tuple(int(token) for token in self.tokens[self.at : -1])
            value.type = value.args[0].type
            for index in value.numbers if op == "extractvalue" else ():
                value.type = value.type.member(index)
        elif op in ("select", "fneg", "freeze", "extractelement", "insertelement", "shufflevector"):
            value.args = args = []
            while self.tokens[self.at]:
                args.append(self.typed_value())
            value.type = args[op == "select"].type
            if op == "extractelement":
                value.type = value.type.element
            elif op == "shufflevector":
                mask = args.pop()
                value.type = types.vector(mask.type.count, value.type.element)
                value.numbers = tuple(
                    -1 if entry.op == "undef" else entry.number for entry in mask.args or repeated(mask, mask.type)
                )
        elif op == "invoke":
            value.op = "call"
            self.call(value)
        elif op == "landingpad":  # never reached, nor is `resume`
            value.op, value.type = "freeze", self.type()
            value.args = [Value("undef", value.type)]
        elif op == "resume":
            value.op = "unreachable"
        elif op == "va_arg":
            value.args = [self.typed_value()]
            value.type = self.type()
        else:
            raise Unsupported(f"the instruction {op} is not supported")
