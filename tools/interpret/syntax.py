"""Reads the text that LLVM prints. A function's body is read when it is first called."""

import math
import re
import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import llvmlite.binding as llvm

from dagisel.ir import types
from interpret.values import POISON, UNDEF, UNKNOWN, Stuck, filled, to_bits

_NAME = r'(?:"[^"]*"|[-+\w.$]+)'
_TOKEN = re.compile(rf'c"[^"]*"|[%@!#]?{_NAME}|[^\s,]')
_TYPE_START = re.compile(r"(i\d+|half|bfloat|float|double|fp128|ptr|void|metadata|token|label|[<\[{]|%.*)$")
_VALUE_START = re.compile(r'[-\d%@<\[{!]|c"|(true|false|null|undef|poison|zeroinitializer|splat|none)$')
_CASTS = "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint inttoptr bitcast addrspacecast".split()
_EXPRESSIONS = {"getelementptr", "add", "sub", "xor", *_CASTS}


class Operand(NamedTuple):
    type: types.Type
    value: object  # a name, a constant, or the Instruction of a constant expression; in an aggregate, any of them
    attributes: dict


@dataclass
class Instruction:
    op: str
    name: str = ""
    type: types.Type = types.VOID  # of the result; of an alloca or a getelementptr, what it counts in
    operands: list = field(default_factory=list)
    words: dict = field(default_factory=dict)  # flags, predicates, attributes and metadata, with their arguments
    labels: list = field(default_factory=list)
    indices: list = field(default_factory=list)
    callee: object = None
    number: int = 0


class _Line:
    def __init__(self, module, text):
        self.module, self.tokens, self.at = module, [*_TOKEN.findall(text), ""], 0

    def peek(self):
        return self.tokens[self.at]

    def next(self):
        self.at += 1
        return self.tokens[self.at - 1]

    def accept(self, token):
        return self.peek() == token and bool(self.next())

    def until(self, closer, read):
        items = []
        while not self.accept(closer):
            items.append(read())
        return items

    def words(self, ends=_TYPE_START.match):
        found = {}
        while self.peek() not in ("", ")") and not ends(self.peek()):
            word = self.next()
            if word in ("byval", "byref", "sret", "elementtype"):
                _, found[word], _ = self.next(), self.type(), self.next()
            elif word[0] == "!":
                found[word] = _TOKEN.findall(self.module.metadata.get(self.next(), ""))
            elif word == "align":
                found[word] = int(self.next())
            else:
                is_flag = word in ("inbounds", "nuw", "nusw", "nsw")  # which a constant's operands follow
                found[word] = self.until(")", self.next) if not is_flag and self.accept("(") else []
        return found

    def type(self):
        token = self.next()
        if token == "{" or token == "<" and self.accept("{"):
            members = self.until("}", self.type)
            return types.struct(members, token == "<" and self.accept(">"))
        if token in ("<", "["):
            count, _, element, _ = int(self.next()), self.next(), self.type(), self.next()
            return (types.vector if token == "<" else types.array)(count, element)
        if token == "ptr":
            return types.pointer(int(self.until(")", self.next)[1]) if self.accept("addrspace") else 0)
        if token[0] == "%":
            return _Line(self.module, self.module.structs[token]).type()
        return types.integer(int(token[1:])) if token[0] == "i" else types.BY_NAME[token]

    def operand(self, type=None):
        type = type or self.type()
        if type is types.METADATA:
            raise Stuck("a metadata operand")
        attributes = self.words(lambda token: _VALUE_START.match(token) or token in _EXPRESSIONS)
        return Operand(type, self.value(type), attributes)

    def value(self, type):
        token = self.next()
        if token[0] in "%@":
            return token
        if token in _EXPRESSIONS:
            words = self.words(lambda token: token == "(")
            self.next()
            expression = self.operation(Instruction(token, words=words))
            self.next()
            return expression
        if token in ("poison", "undef", "zeroinitializer", "null", "false", "true"):
            return filled(type, {"poison": POISON, "undef": UNDEF, "true": 1}.get(token, 0))
        if token == "splat":
            _, element, _ = self.next(), self.operand(), self.next()
            return [element.value] * type.count
        if token in "<[{":
            packed = token == "<" and self.accept("{")
            members = self.until("}" if packed else {"<": ">", "[": "]", "{": "}"}[token], self.operand)
            self.at += packed
            return [member.value for member in members]
        if token[0] == "c":
            return [int(text[1:], 16) if text[1:] else ord(text) for text in re.findall(r"\\\w\w|\\?.", token[2:-1])]
        return parse_float(token, type) if type.kind == types.FLOAT else int(token) & type.mask

    def instruction(self):
        name = self.next() if self.peek()[0] == "%" else ""
        self.at += bool(name)
        self.at += self.peek() in ("tail", "musttail", "notail")
        instruction = self.operation(Instruction(self.next(), name))
        instruction.words |= self.words(lambda _: False)
        return instruction

    def operation(self, inst):
        op = inst.op
        inst.words |= self.words()
        if op in ("load", "alloca", "getelementptr", "phi", "call") or op == "ret" and self.peek() == "void":
            inst.type = self.type()
        if op == "call":
            if self.peek() in ("asm", "("):
                raise Stuck("inline assembly or a variadic call")
            inst.callee, _ = self.value(types.pointer(0)), self.next()
            inst.operands = self.until(")", self.operand)
        while op == "phi" and self.accept("["):
            inst.operands.append(self.operand(inst.type))
            inst.labels.append(self.next())
            self.next()
        while op not in ("call", "phi") and _TYPE_START.match(self.peek()):
            if self.accept("label"):
                inst.labels.append(self.next())
                self.at += op == "switch" and self.peek() == "["
            else:
                inst.operands.append(self.operand())
            if op in _ONE_TYPE:
                inst.operands.append(self.operand(inst.operands[0].type))
                break
        while op in ("extractvalue", "insertvalue") and self.peek().isdigit():
            inst.indices.append(int(self.next()))
        if op in _CASTS:
            _, inst.type = self.next(), self.type()
        elif op in ("icmp", "fcmp"):
            inst.type = types.shaped_like(inst.operands[0].type, types.I1)
        elif op in _ONE_TYPE or op in ("fneg", "freeze", "select"):
            inst.type = inst.operands[-1].type
        return inst


_ONE_TYPE = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem icmp fcmp".split()


def parse_float(token, type):
    if type.bits > 64:
        return UNKNOWN
    if token[2:3] in ("H", "R"):
        return int(token[3:], 16)
    if not token.startswith("0x"):
        return to_bits(float(token), type)
    bits = int(token, 16)
    number = struct.unpack("<d", bits.to_bytes(8, "little"))[0]
    if type.bits == 64:
        return bits
    return bits >> 63 << 31 | bits >> 29 & 0x7FFFFFFF if math.isnan(number) else to_bits(number, type)


class Function:
    def __init__(self, module, header, body):
        self.module, self.body = module, body
        line = _Line(module, header)
        self.result_attributes, self.type, self.name, _ = line.words(), line.type(), line.next(), line.next()
        self.parameters = line.until(")", line.operand)
        group = "".join(module.groups.get(token, "") for token in line.tokens[line.at :])
        self.attributes = dict(re.findall(r'"([^"]*)"="([^"]*)"', group))

    @cached_property
    def blocks(self):
        """Lists of instructions by label, the entry first."""
        blocks, entry = {}, f"%{sum(parameter.value[1:].isdigit() for parameter in self.parameters)}"
        for number, text in enumerate(re.sub(r"\n    #.*|\n(    |  \])", " ", self.body).strip("\n").split("\n")):
            if text.startswith(" "):
                try:
                    instruction = _Line(self.module, text).instruction()
                except Stuck as error:  # only if it is reached
                    instruction = Instruction(str(error))
                instruction.number = number
                blocks.setdefault(entry, []).append(instruction)
            elif text:
                entry = "%" + re.match(_NAME, text)[0]
        return blocks


class Module:
    def __init__(self, ir):
        with llvm.create_context() as context, llvm.parse_assembly(ir, context) as parsed:
            text = str(parsed)
        self.metadata = dict(re.findall(r"(?m)^(!\d+) = (?:distinct )?!\{(.*)\}", text))
        self.groups = dict(re.findall(r"(?m)^attributes (#\d+) = (.*)", text))
        self.structs = dict(re.findall(rf"(?m)^(%{_NAME}) = type (.*)", text))
        self._variables = dict(re.findall(rf"(?m)^(@{_NAME}) = (.*)", text))
        found = re.findall(rf"(?ms)^define ([^\n@]*(@{_NAME})[^\n]*)\{{\n(.*?)^\}}", text)
        self._definitions = {name.replace('"', ""): (header, body) for header, name, body in found}
        self._functions = {}

    def function(self, name):
        """None if the module does not define it."""
        name = name.replace('"', "")
        if name in self._definitions and name not in self._functions:
            self._functions[name] = Function(self, *self._definitions[name])
        return self._functions.get(name)

    def variable(self, name):
        """Its type and its first value, or None if the name is no variable's."""
        if name not in self._variables:
            return None
        line = _Line(self, self._variables[name])
        if (words := line.words()).keys() & {"alias", "external", "extern_weak"}:
            raise Stuck(f"{name}, which is {' '.join(words)}")
        return line.operand()
