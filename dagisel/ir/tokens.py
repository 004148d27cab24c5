"""Reads types, attributes and constants from one line of LLVM's canonical text."""

import re
from typing import Final

from dagisel.ir import types
from dagisel.ir.floats import parse_float
from dagisel.ir.model import FLAGS, Attributes, Global, Module, Unsupported, Value
from dagisel.ir.types import BY_NAME, FLOAT, STRUCT, VECTOR, VOID, Type, signed

# Commas carry no meaning in canonical text. The commonest compound types are one token.
_TOKEN: Final = r'[ ,]*+(ptr addrspace\(\d+\)|[-+A-Za-z0-9_.$%@#!]++(?!")|<\d+ x \w+>|[%@!c]?"[^"]*"|[^ ,])'
_BRACKETS: Final = (("(", " ( "), (")", " ) "), ("[", "[ "), ("]", " ]"), ("{", " { "), ("}", " }"))
_VECTOR_TYPE: Final = re.compile(r"< (\d+) x (\w+) >")
_MOST_JOINED: Final = 8  # vector types; each costs a pass over the text
_ESCAPE: Final = rb"\\(\\|[0-9A-F]{2})"
_INTEGER_TYPE: Final = re.compile(r"i\d{1,7}")
_UNSUPPORTED_TYPES: Final = ("x86_fp80", "ppc_fp128", "x86_amx", "target", "label")
_MAX_TYPE_CHARACTERS: Final = 1 << 20  # each named type in a chain can double it
_MAX_ELEMENTS: Final = 100_000
_MAX_OPEN_BRACKETS: Final = 4096  # built by mypyc, this recursion has no limit but the stack
_CLOSERS: Final = {"<": ">", "[": "]", "{": "}"}
CASTS: Final = frozenset(
    "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr bitcast "
    "addrspacecast".split()
)


def unescape(quoted: str) -> bytes:
    return re.sub(_ESCAPE, lambda m: m[1] if len(m[1]) == 1 else bytes.fromhex(m[1].decode()), quoted[1:-1].encode())


def unquote(quoted: str) -> str:
    return unescape(quoted).decode("utf-8", "surrogateescape") if "\\" in quoted else quoted[1:-1]


def spaced(text: str) -> str:
    """Lines with no quote can then be split at their spaces, which is several times as fast as matching `_TOKEN`."""
    first, *others = text.replace(",", " ").split("ptr addrspace(")
    text = "ptr_addrspace_".join([first, *[piece.replace(")", "_", 1) for piece in others]])
    for bracket, apart in _BRACKETS:
        text = text.replace(bracket, apart)
    if "<" in text:
        text = text.replace("<", "< ").replace(">", " >")
        for _ in range(_MOST_JOINED):
            if (vector := _VECTOR_TYPE.search(text)) is None:
                break
            text = text.replace(vector[0], f"<{vector[1]}_x_{vector[2]}>")
    return text


def _string_constant(token: str) -> str:
    """A character for each byte. It may be megabytes long, so its escapes are respelled for Python's own decoder."""
    return token[2:-1].replace("\\\\", "\\5C").replace("\\", "\\x").encode().decode("unicode_escape")


def repeated(element: Value, vector: Type) -> list[Value]:
    if vector.count > _MAX_ELEMENTS:
        raise Unsupported(f"a vector of {vector.count} elements is too large")
    return [element] * vector.count


class Cursor:
    """A place in a line's tokens."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.tokens: list[str] = []
        self.at = 0
        self.struct_bodies: dict[str, str] = {}
        self.locals: dict[str, Value] = {}
        self.named: dict[Global, None] = {}  # the globals met since it was last emptied
        self._structs: dict[str, Type] = {}
        self._open_brackets = 0  # in the named types that are being read, one inside another
        self._constants: dict[tuple[Type, str], Value] = {}

    def start(self, line: str) -> list[str]:
        return self.begin(re.findall(_TOKEN, line) if '"' in line else spaced(line).split())

    def begin(self, tokens: list[str]) -> list[str]:
        tokens.append("")
        self.tokens = tokens
        self.at = 0
        return tokens

    def next(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1]

    def accept(self, token: str) -> bool:
        if self.tokens[self.at] != token:
            return False
        self.at += 1
        return True

    def flags(self) -> int:
        flags = 0
        while (flag := FLAGS.get(self.tokens[self.at])) is not None:
            flags |= flag
            self.at += 1
        return flags

    def skip_parentheses(self) -> None:
        depth = 0
        while depth or self.tokens[self.at] == "(":
            token = self.next()
            depth += (token == "(") - (token == ")")
            if not depth:
                return

    def at_type(self) -> bool:
        token = self.tokens[self.at]
        if token in BY_NAME or token[0] in "<[{%" or token.startswith("ptr") or token in _UNSUPPORTED_TYPES:
            return True
        return token[0] == "i" and _INTEGER_TYPE.fullmatch(token) is not None

    def type(self) -> Type:
        token = self.tokens[self.at]
        self.at += 1
        return BY_NAME.get(token) or self._new_type(token)

    def _new_type(self, token: str) -> Type:
        if token == "{":
            return self.module.intern(types.struct(self._members()))
        if token == "<" and self.accept("{"):
            type = types.struct(self._members(), packed=True)
        elif token in ("<", "["):
            count = self.next()
            if count == "vscale":
                raise Unsupported("scalable vectors are not supported")
            self.at += 1
            type = (types.vector if token == "<" else types.array)(int(count), self.type())
        elif token[0] == "<":
            count, _, element = token[1:-1].replace("_x_", " x ").partition(" x ")
            type = types.vector(int(count), BY_NAME.get(element) or self._new_type(element))
            return BY_NAME.setdefault(token, type)
        elif token[0] == "%":
            return self._structs.get(token) or self._named_struct(token)
        elif token.startswith("ptr"):
            return BY_NAME.setdefault(token, types.pointer(int(token[14:-1] or 0)))
        elif _INTEGER_TYPE.fullmatch(token):
            return types.integer(int(token[1:]))
        else:
            raise Unsupported(f"the type {token} is not supported")
        self.at += 1
        return self.module.intern(type)

    def _members(self) -> list[Type]:
        members = []
        while not self.accept("}"):
            members.append(self.type())
        return members

    def _named_struct(self, name: str) -> Type:
        tokens, at = self.tokens, self.at
        body = self.struct_bodies[name]
        brackets = 1 + body.count("{") + body.count("[")
        self._open_brackets += brackets
        if self._open_brackets > _MAX_OPEN_BRACKETS:
            raise Unsupported(f"named types are nested too deeply, at {name}")
        self.start(body)
        self._structs[name] = type = types.struct([]) if self.accept("opaque") else self.type()
        self.tokens, self.at = tokens, at
        self._open_brackets -= brackets
        if len(type.name) > _MAX_TYPE_CHARACTERS:
            raise Unsupported(f"the type {name} is too large when written out in full")
        return type

    def attribute(self, into: Attributes) -> None:
        word = self.next()
        into.words.append(word)
        if word == "align":
            into.align = int(self.next())
        elif word == "cc":
            into.words[-1] += self.next()
        elif word in ("byval", "byref"):
            self.at += 1
            into.pointee = self.type()
            self.at += 1
        elif word[0] == '"' and self.accept("="):
            self.at += 1
        else:
            self.skip_parentheses()

    def attributes_before_type(self) -> Attributes:
        attributes = Attributes()
        while not self.at_type():
            self.attribute(attributes)
        return attributes

    def attributes_before_value(self) -> Attributes:
        attributes = Attributes()
        while True:
            token = self.tokens[self.at]
            if not (token[0].isalpha() or token[0] == '"') or token in _CONSTANT_WORDS or token.startswith('c"'):
                return attributes
            self.attribute(attributes)

    def symbol(self, token: str) -> Global:
        name = unquote(token[1:]) if token[1] == '"' else token[1:]
        if token[1:].isdigit():
            name = f"__unnamed_{int(name) + 1}"
        symbol = self.module.globals.get(name)
        if symbol is None:
            symbol = self.module.globals[name] = Global(name)
        return symbol

    def typed_value(self) -> Value:
        return self.value(self.type())

    def value(self, type: Type) -> Value:
        token = self.tokens[self.at]
        self.at += 1
        if token[0] == "%":
            value = self.locals.get(token)
            if value is None:
                value = self.locals[token] = Value("", type)
            return value
        return self._constants.get((type, token)) or self._constant(type, token)

    def _constant(self, type: Type, token: str) -> Value:
        if token[0] == "@":
            symbol = self.symbol(token)
            symbol.type = type
            self.named[symbol] = None
            return symbol
        if token in _CLOSERS:
            packed = token == "<" and type.kind == STRUCT and self.accept("{")
            members = [self.typed_value() for _ in range(type.count)]
            self.at += 1 + packed
            return Value("aggregate", type, members)
        if token.startswith('c"'):
            value = Value("bytes", type)
            value.text = _string_constant(token)
        elif token[0] in "-0123456789":
            value = Value("const", type, number=parse_float(token, type) if type.kind == FLOAT else int(token))
            value.number &= type.mask
        elif token in ("true", "false", "null", "none", "zeroinitializer"):
            value = Value("zero" if type.kind >= VECTOR else "const", type, number=int(token == "true"))
        elif token in ("undef", "poison"):
            value = Value("undef", type)
        else:
            return self._expression(type, token)
        self._constants[type, token] = value
        return value

    def _expression(self, type: Type, op: str) -> Value:
        value = Value(op, type)
        value.flags = self.flags()
        if self.accept("inrange"):
            self.skip_parentheses()
        self.at += 1
        if op == "splat":
            value = Value("aggregate", type, repeated(self.typed_value(), type))
        elif op == "getelementptr":
            self.address(value)
        elif op in CASTS:
            value.args = [self.typed_value()]
            self.at += 1
            value.type = self.type()
        elif op in ("add", "sub", "mul", "xor", "shl"):
            value.args = [self.typed_value(), self.typed_value()]
        else:
            raise Unsupported(f"the constant expression {op} is not supported")
        self.at += 1
        return value

    def address(self, value: Value) -> None:
        """The operands of getelementptr, with types turned into byte offsets and strides."""
        first = self.type()  # what the first index counts
        outer = VOID  # what the next index looks into
        value.args = [self.typed_value()]
        value.type = value.args[0].type
        while self.tokens[self.at] not in ("", ")"):
            index = self.typed_value()
            if index.type.kind == VECTOR:
                value.type = types.vector(index.type.count, value.type.scalar)
            if outer.kind == STRUCT:
                position = (index.args[0] if index.args else index).number
                value.number += outer.offsets[position]
                outer = outer.members[position]
                continue
            outer = first if outer is VOID else outer.element
            if index.op == "const":
                value.number += signed(index.number, index.type.bits) * outer.size
            else:
                value.args.append(index)
                value.numbers += (outer.size,)


_CONSTANT_WORDS: Final = CASTS | frozenset(
    "true false null none zeroinitializer undef poison splat getelementptr add sub mul xor shl "
    "blockaddress dso_local_equivalent no_cfi ptrauth extractelement insertelement shufflevector".split()
)
