"""The syntax of rules, which docs/rules.md describes.

name: PATTERN [if GUARD ...] => [NAME = TERM; ...] TERM
"""

import re
from collections.abc import Iterator
from sys import intern
from typing import Final, NamedTuple

from dagisel.errors import RuleError
from dagisel.ir import intrinsics
from dagisel.ir.model import FLAGS
from dagisel.ir.types import BF16, F16, F32, F64, I1, I32, I64, Type, integer
from dagisel.isa.table import is_instruction
from dagisel.rules.operations import COMMUTATIVE

# Kinds of term.
VARIABLE: Final = 0
CONSTANT: Final = 1  # in a pattern, a variable that takes only constants
NUMBER: Final = 2
OPERATION: Final = 3
COMPUTATION: Final = 4  # worked out while compiling
WORD: Final = 5  # a feature, a flag or a property of the root
INSTRUCTION: Final = 6

_TYPES: Final = {"i1": I1, "i32": I32, "i64": I64, "f16": F16, "bf16": BF16, "f32": F32, "f64": F64}
TYPE_WORDS: Final = ("int", "wide", "float", "half", "root", "operand")
QUANTITIES: Final = ("bits", "result_bits", "denormal_mode", "dynamic_rounding")
# What guards and results may work out while compiling, with the number of operands of each.
COMPUTATIONS: Final = {
    "+": 2, "-": 2, "*": 2, "&": 2, "|": 2, "^": 2, "<<": 2, ">>": 2, "<": 2, "<=": 2, "==": 2, "!=": 2, "||": 2,
    "~": 1, "!": 1, "ilog2": 1, "pow2": 1, "low_mask": 1, "ones": 1, "signed": 1, "exp2f": 1, "reciprocal": 1,
    "maybe": 1, "fits": 2, "sfits": 2, "constant": 1, "divergent": 1, "in_sgpr": 1, "normal": 1,
    "quiet": 1, "lane_product": 1, "inline": 1,
}  # fmt: skip
_MOST_TERMS: Final = 128  # built by mypyc, recursion has no limit but the stack
_MOST_COMMUTATIVE: Final = 8  # in a pattern; each doubles its orders
_MOST_MEMBERS: Final = 4096  # of a family
_FAMILY: Final = re.compile(r"\{([^}]*)\}|\[([^\]]*)\]")
_ROOT: Final = re.compile(r"[\s(]*([^:+*\s)]*)")
_HEAD: Final = re.compile(r"([^:+*]+)(?::(\w+))?((?:\+\w*)*)(\*{0,2})")


class RuleText(NamedTuple):
    name: str
    text: str
    file: str
    line: int


class Term:
    __slots__ = (
        "args", "ends_in_twins", "fields", "flags", "index", "invariant", "is_flat", "kind", "last_bit", "name",
        "number", "part", "shared", "type", "type_word",
    )  # fmt: skip

    def __init__(self, kind: int, name: str) -> None:
        self.kind = kind
        self.name = intern(name)
        self.args: list[Term] = []
        self.fields: list[tuple[str, Term]] = []
        self.index = 0  # of a variable
        self.part = -1  # 0 or 1 for x.lo or x.hi
        self.number: int | float = 0
        self.type: Type | None = None
        self.type_word = ""
        self.flags = 0  # that a pattern needs; in a result, -1 keeps the root's
        self.shared = False  # selection may fold this node even if it has other users
        self.invariant = False  # and even into a loop from outside it
        # Most nodes fail a pattern on one of these, which are quick to test.
        self.ends_in_twins = False  # its last two operands are one variable
        self.last_bit = -1  # its last operand, if that is the number 0 or 1
        self.is_flat = False  # its operands are the rule's first variables, so any node of the right shape matches

    def with_args(self, args: list["Term"]) -> "Term":
        copy = Term(self.kind, self.name)
        copy.args, copy.type, copy.type_word = args, self.type, self.type_word
        copy.flags, copy.shared, copy.invariant = self.flags, self.shared, self.invariant
        copy.is_flat = len(args) <= 3 and all(
            arg.kind <= CONSTANT and arg.index == at and not (at and (arg.type or arg.type_word))
            for at, arg in enumerate(args)
        )
        if len(args) > 1:
            before, last = args[-2:]
            copy.ends_in_twins = before.is_twin_of(last)
            is_bit = last.kind == NUMBER and isinstance(last.number, int) and last.number in (0, 1)
            copy.last_bit = int(last.number) if is_bit else -1
        return copy

    def is_twin_of(self, other: "Term") -> bool:
        return self.kind == other.kind == VARIABLE and self.index == other.index

    def walk(self) -> Iterator["Term"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def __str__(self) -> str:
        return f"({self.name} {' '.join(map(str, self.args))})" if self.args else self.name


class Rule:
    def __init__(self, source: RuleText) -> None:
        self.name = source.name
        self.source = source
        self.pattern = Term(OPERATION, "")
        self.guards: list[Term] = []
        self.steps: list[tuple[list[Term], Term]] = []  # the variables that each binds, and its term
        self.variables: list[str] = []
        self.instructions: list[str] = []
        self.plain_operands: list[int] = []  # its variables, if the result is one instruction on nothing else

    def error(self, message: str) -> RuleError:
        return RuleError(f"in {self.name}: {message}", self.source.file, self.source.line)

    def orders(self) -> list[Term]:
        """The pattern, with the operands of commutative operations in every order that can matter."""
        names = [term.name for term in self.pattern.walk() if term.kind == VARIABLE]
        constrained = {name for name in names if names.count(name) > 1}
        constrained.update(term.name for guard in self.guards for term in guard.walk() if term.kind == VARIABLE)
        return _orders(self.pattern, constrained)


def _orders(term: Term, constrained: set[str]) -> list[Term]:
    if term.kind != OPERATION:
        return [term]
    choices: list[list[Term]] = [[]]
    for arg in term.args:
        choices = [[*before, order] for before in choices for order in _orders(arg, constrained)]
    if term.name in COMMUTATIVE and len(term.args) > 1 and term.args[1].kind not in (CONSTANT, NUMBER):
        first, second = term.args[:2]
        order_matters = any(arg.kind != VARIABLE or arg.name in constrained for arg in (first, second))
        if order_matters and not first.is_twin_of(second):
            choices += [[args[1], args[0], *args[2:]] for args in choices]
    return [term.with_args(args) for args in choices]


def split_rules(text: str, file: str) -> list[RuleText]:
    """The rules of a file, unparsed. An indented line continues the one before."""
    rules: list[RuleText] = []
    for number, line in enumerate(text.splitlines(), 1):
        line = line.partition("# ")[0].rstrip()
        if line in ("", "#"):
            continue
        if line[0] in " \t" and rules:
            rules[-1] = rules[-1]._replace(text=rules[-1].text + line)
            continue
        name, colon, rest = line.partition(": ")
        if not colon and line.endswith(":"):
            name, colon = line[:-1], ":"
        if not colon or not name.isidentifier():
            raise RuleError("a rule starts with its name and a colon", file, number)
        rules.append(RuleText(name, rest, file, number))
    return rules


def expand_families(source: RuleText) -> list[str]:
    """One text for each member. All {a,b} lists step together, as do all [a,b] lists."""
    if "{" not in source.text and "[" not in source.text:
        return [source.text]
    pieces = _FAMILY.split(source.text)
    template = "%s".join([piece.replace("%", "%%") for piece in pieces[::3]])
    lists = [
        (curly is None, (curly or square or "").split(","))
        for curly, square in zip(pieces[1::3], pieces[2::3], strict=True)
    ]
    sizes = [{len(words) for is_square, words in lists if is_square == side} or {1} for side in (False, True)]
    if len(sizes[0]) > 1 or len(sizes[1]) > 1:
        raise RuleError("the lists of one family differ in length", source.file, source.line)
    if min(sizes[0]) * min(sizes[1]) > _MOST_MEMBERS:
        raise RuleError(f"a family may have at most {_MOST_MEMBERS} members", source.file, source.line)
    return [
        template % tuple([words[square if is_square else curly] for is_square, words in lists])
        for curly in range(min(sizes[0]))
        for square in range(min(sizes[1]))
    ]


def root_of(text: str) -> str:
    root = _ROOT.match(text)
    return root[1] if root else ""


def parse_rule(source: RuleText, text: str, wave_size: int) -> Rule:
    try:
        if text.count("(") > _MOST_TERMS:
            raise ValueError(f"a rule may have at most {_MOST_TERMS} pairs of parentheses")
        return _Parser(source, text.replace("_bM", f"_b{wave_size}")).rule()
    except (ValueError, OverflowError) as error:
        raise RuleError(f"in {source.name}: {error}", source.file, source.line) from None


class _Parser:
    def __init__(self, source: RuleText, text: str) -> None:
        self.result = Rule(source)
        self.tokens = text.replace("(", " ( ").replace(")", " ) ").replace(";", " ; ").split()[::-1]
        self.in_pattern = True
        self.commutative = 0  # how many such operations it has read

    def next(self) -> str:
        if not self.tokens:
            raise ValueError("the rule ends too soon: a ')' or the '=>' part is missing")
        return self.tokens.pop()

    def accept(self, token: str) -> bool:
        return len(self.tokens) > 0 and self.tokens[-1] == token and bool(self.tokens.pop())

    def rule(self) -> Rule:
        rule = self.result
        rule.pattern = self.term()
        if rule.pattern.kind != OPERATION or not rule.pattern.args and rule.pattern.name not in intrinsics.rows():
            raise ValueError("a pattern is an operation and its operands, in parentheses")
        if self.commutative > _MOST_COMMUTATIVE:
            raise ValueError(f"a pattern may have at most {_MOST_COMMUTATIVE} commutative operations")
        self.in_pattern = False
        if self.accept("if"):
            while self.tokens[-1:] != ["=>"]:
                rule.guards.append(self.term(words=True))
        if not self.accept("=>"):
            raise ValueError("expected 'if' or '=>' after the pattern")
        while True:
            names = []
            if self.tokens[-2:-1] == ["="]:
                names = self.next().split(",")
                self.next()
            term = self.term()
            rule.steps.append(([self.variable(name, binds=True) for name in names], term))
            if not self.tokens:
                if rule.instructions and all(step.kind != INSTRUCTION for _, step in rule.steps):
                    raise ValueError(f"an instruction cannot be an operand of '{term.name}'")
                is_plain = len(rule.steps) == 1 and term.kind == INSTRUCTION and not names and not term.fields
                if is_plain and all(arg.kind == VARIABLE and arg.part < 0 for arg in term.args):
                    rule.plain_operands = [arg.index for arg in term.args]
                return rule
            if not self.accept(";"):
                raise ValueError(f"unexpected '{self.next()}' after the result")

    def variable(self, name: str, binds: bool) -> Term:
        variables = self.result.variables
        if name not in variables or name == "_":
            if not binds:
                raise ValueError(f"'{name}' is not a variable of the pattern")
            variables.append(name)
        term = Term(VARIABLE, name)
        term.index = len(variables) - 1 if name == "_" else variables.index(name)
        return term

    def typed(self, term: Term, word: str | None) -> Term:
        if word in TYPE_WORDS:
            term.type_word = word
        elif word:
            if word not in _TYPES and not re.fullmatch(r"i[1-9]\d{0,3}", word):
                raise ValueError(f"'{word}' is not a type")
            term.type = _TYPES.get(word) or integer(int(word[1:]))
        return term

    def term(self, words: bool = False) -> Term:
        token = self.next()
        if token == "(":
            return self.application(words)
        name, _, type_word = token.partition(":")
        if name in (")", ";", "=>", ""):
            raise ValueError(f"unexpected '{token}'")
        if name[:1].isdigit() or name[:1] == "-" or name in ("inf", "nan"):
            term = Term(NUMBER, name)
            is_float = "." in name or name.endswith(("inf", "nan")) or "p" in name
            term.number = (float.fromhex(name) if "x" in name else float(name)) if is_float else int(name, 0)
        elif self.in_pattern:
            term = self.variable(name.lstrip("#"), binds=True)
            term.kind = CONSTANT if name.startswith("#") else VARIABLE
        elif name.endswith((".lo", ".hi")):
            term = self.variable(name[:-3], binds=False)
            term.part = int(name.endswith("hi"))
        elif name not in self.result.variables and (words or name in QUANTITIES):
            term = Term(WORD, name)
        else:
            term = self.variable(name, binds=False)
        return self.typed(term, type_word)

    def application(self, words: bool) -> Term:
        token = self.next()
        name, _, type_word = token.partition(":")
        if name in COMPUTATIONS and not self.in_pattern:
            term = self.typed(Term(COMPUTATION, name), type_word)
        elif (head := _HEAD.fullmatch(token)) and not words:
            term = self.typed(Term(OPERATION, head[1]), head[2])
            term.shared, term.invariant = bool(head[4]), head[4] == "**"
            self.commutative += term.name in COMMUTATIVE
            for flag in head[3].split("+")[1:]:
                if flag and flag not in FLAGS:
                    raise ValueError(f"'{flag}' is not a flag")
                term.flags |= FLAGS[flag] if flag else -1
            if not self.in_pattern and is_instruction(term.name):
                term.kind = INSTRUCTION
                self.result.instructions.append(term.name)
        else:
            raise ValueError(f"'{token}' is not {'a guard' if words else 'an operation'}")
        while not self.accept(")"):
            field, equals, rest = self.tokens[-1].partition("=") if self.tokens else ("", "", "")
            if equals and field.isidentifier() and term.kind == INSTRUCTION:
                self.tokens[-1:] = [rest] if rest else []
                term.fields.append((field, self.term()))
            else:
                term.args.append(self.term(words))
        if term.kind == OPERATION and not self.in_pattern and not term.args:
            raise ValueError(f"'{name}' has no operands")
        if term.kind == COMPUTATION and len(term.args) != COMPUTATIONS[name]:
            raise ValueError(f"'{name}' takes {COMPUTATIONS[name]} operands")
        return term
