"""The ways in which a rule can apply: each choice of types, flags and modes. What is left open is values."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Final, NamedTuple, TypeVar

from dagisel.dag.graph import LEGAL_TYPES
from dagisel.dag.match import literal_bits
from dagisel.ir import intrinsics
from dagisel.ir.model import DIVERGENT, FLAGS, NINF, NNAN, UNIFORM
from dagisel.ir.types import BF16, F16, F32, F64, FLOAT, I1, I32, I64, Type, integer
from dagisel.legalize.integers import PROMOTIONS, is_odd
from dagisel.prove.accesses import access_of
from dagisel.rules.parse import COMPUTATION, CONSTANT, NUMBER, OPERATION, VARIABLE, WORD, Rule, Term
from dagisel.rules.ruleset import LEGALIZE, SELECT, type_fits
from dagisel.verify.meaning import FIXED_TYPES, PROMISES_OF, NoMeaning, allows, signature

_LEGAL: Final = [I32, I64, I1, F32, F16, F64]
_USUAL: Final = [*_LEGAL, BF16, *map(integer, (8, 16, 128))]
_EVERY: Final = [*_USUAL, *[integer(width) for width in range(2, 64) if integer(width) not in _USUAL]]
_WIDENS: Final = {"zext": True, "sext": True, "fpext": True, "trunc": False, "fptrunc": False}
# Guards that ask about a node, and so do not need it to be a constant.
ABOUT_NODES: Final = ("maybe", "fits", "sfits", "divergent", "in_sgpr")

Typing = dict[Term | str, Type]  # of each term of a pattern, and of each variable by its name
Made = TypeVar("Made")


class Case(NamedTuple):
    types: Typing
    flags: int  # of the root
    constants: frozenset[str]  # the variables that are
    is_uniform: bool  # it is selected for the scalar unit
    flushes: bool  # f32 denormals
    rounds_any_way: bool
    fixed: tuple[tuple[str, int], ...] = ()  # the values of some of the constants


def name_of(variable: Term) -> str:
    return variable.name if variable.name != "_" else f"_{variable.index}"


def levels_of(pattern: Term) -> dict[str, int]:
    """Of the variables that are an access's operands: UNIFORM, or DIVERGENT for those that may be."""
    access = access_of(pattern)
    operands = zip(pattern.args, access.operands(len(pattern.args)), strict=True) if access else ()
    return {name_of(arg): UNIFORM if is_uniform else DIVERGENT for arg, (_, is_uniform) in operands}


def terms_after_pattern(rule: Rule) -> list[Term]:
    tops = [*rule.guards, *[term for _, term in rule.steps]]
    terms = [term for top in tops for term in top.walk()]
    return terms + [part for term in terms for _, field in term.fields for part in field.walk()]


def guard_words(rule: Rule) -> list[str]:
    return [term.name.lstrip("!") for guard in rule.guards for term in guard.walk() if term.kind == WORD]


def instantiate(
    term: Term,
    case: Case,
    leaf: Callable[[Term, Type], Made],
    operation: Callable[[Term, Type, tuple[Made, ...], int], Made],
    flags: int,
) -> Made:
    if term.kind != OPERATION:
        return leaf(term, case.types[term])
    args = tuple([instantiate(arg, case, leaf, operation, 0) for arg in term.args])
    return operation(term, case.types[term], args, flags | max(term.flags, 0))


def _typings(term: Term, type: Type, known: Typing, choices: list[Type], inner: list[Type]) -> Iterator[Typing]:
    if not type_fits(term, type):
        return
    if term.kind == NUMBER:
        try:
            literal_bits(term.number, type)
        except ValueError:
            return
        yield known | {term: type}
    elif term.kind != OPERATION:
        if known.get(name_of(term), type) is type:
            yield known | {term: type, name_of(term): type}
    else:
        result, *letters = list(signature(term.name))
        if len(letters) != len(term.args):
            raise ValueError(f"'{term.name}' takes {len(letters)} operands")
        if not allows(result, type) or term.name == "pair" and type.bits < 64:
            return
        free = [letter for letter in dict.fromkeys(letters) if letter not in (result, "H")]
        named = [arg.type for arg in term.args if arg.type is not None and arg.type not in choices]
        for picked in product(*[[each for each in choices + named if allows(letter, each)] for letter in free]):
            types = {result: type, "H": integer(max(type.bits // 2, 1)), **dict(zip(free, picked, strict=True))}
            operand, widens = types[letters[0]], _WIDENS.get(term.name.partition(".")[0])
            if widens is not None and (operand.bits == type.bits or widens != (operand.bits < type.bits)):
                continue
            if term.name == "view" and (operand is type or operand.dwords != type.dwords or I1 in (operand, type)):
                continue
            found = [known | {term: type}]
            for arg, letter in zip(term.args, letters, strict=True):
                found = [more for each in found for more in _typings(arg, types[letter], each, inner, inner)]
            yield from found


def typings(rule: Rule, stage: str) -> list[Typing]:
    """A legalizing rule takes every width, if only one is open. Below the root, a combining rule meets odd ones too."""
    pattern = rule.pattern
    if access := access_of(pattern):
        operands, found = access.operands(len(pattern.args)), [Typing({pattern: pattern.type or I32})]
        if len(operands) != len(pattern.args):
            raise ValueError(f"'{pattern.name}' takes {len(operands)} operands")
        for arg, (type, _) in zip(pattern.args, operands, strict=True):
            found = [more for each in found for more in _typings(arg, type, each, _LEGAL, _LEGAL)]
        if not found:  # an address with no base is wider, and data may be of any type
            raise NoMeaning(f"{pattern.name} with operands of these types")
        return found
    letters = set(signature(pattern.name)) - set(FIXED_TYPES)
    choices = _LEGAL if stage != LEGALIZE else _EVERY if len(letters) == 1 else _USUAL
    inner = _LEGAL if stage == SELECT else _USUAL
    if not letters:
        choices = [FIXED_TYPES[letter] for letter in dict.fromkeys(signature(pattern.name))]
    roots = [pattern.type] if pattern.type is not None else choices
    found = [each for type in roots for each in _typings(pattern, type, {}, choices, inner)]
    return [each for each in found if _is_tried(pattern, each, stage)]


def _is_tried(pattern: Term, types: Typing, stage: str) -> bool:
    op, type, first, last = pattern.name, types[pattern], types[pattern.args[0]], types[pattern.args[-1]]
    if stage != LEGALIZE:
        return (type in LEGAL_TYPES or signature(op)[0] == "q") and first in LEGAL_TYPES
    # The legalizer widens most narrow integers before it looks for a rule.
    is_widened = op in PROMOTIONS and (is_odd(type) and type is not I1 or is_odd(last))
    return not is_widened or op == "select" and type is I1


def _subsets(items: list[Made]) -> list[list[Made]]:
    every = product((False, True), repeat=len(items))
    return sorted(([item for item, is_in in zip(items, picks, strict=True) if is_in] for picks in every), key=len)


def cases(rule: Rule, stage: str, is_scalar: bool) -> list[Case]:
    """Those with the fewest flags come first. A flag that nothing reads could only make poison of the pattern."""
    pattern, later, words = rule.pattern, terms_after_pattern(rule), guard_words(rule)
    variables = {term.name for term in pattern.walk() if term.kind == VARIABLE}
    constants = {term.name for term in pattern.walk() if term.kind == CONSTANT}
    asked = [term.args[0].name for term in later if term.kind == COMPUTATION and term.name not in ABOUT_NODES]
    asked += [term.args[-1].name for term in later if term.kind == COMPUTATION and len(term.args) > 1]
    if rule.name in intrinsics.rows():  # LLVM lets only a constant be an operand that goes in a field
        constants.update(part.name for term in later for _, field in term.fields for part in field.walk())
    either = sorted(variables.intersection(asked) - constants)
    # Denormals are flushed only for a rule that asks about them, and only one that asks rounds in other ways.
    flushing = [False, True] if any("denormal" in word for word in words) else [False]
    rounds_any_way = any(guard.name == "dynamic_rounding" for guard in rule.guards)
    found = []
    for types in typings(rule, stage):
        read = 0
        for word in words:
            read |= FLAGS.get(word, 0)
        for term in later:
            may_carry = NNAN | NINF if types[pattern].kind == FLOAT else PROMISES_OF.get(pattern.name, 0)
            read |= term.flags & may_carry if term.kind == OPERATION else 0
        flags = [1 << at for at in range(read.bit_length()) if (read & ~pattern.flags) >> at & 1]
        # No vector instruction works on booleans, so the scalar ones serve lane masks too.
        serves_masks = is_scalar and types[pattern] is I1 is types[pattern.args[0]]
        levels = [True, False] if serves_masks else [is_scalar]
        if access := access_of(pattern):
            levels = [access.family.startswith("scalar")]
        for picked, more, is_uniform, flushes in product(_subsets(flags), _subsets(either), levels, flushing):
            known = frozenset(constants.union(more))
            found.append(Case(types, sum(picked) | max(pattern.flags, 0), known, is_uniform, flushes, rounds_any_way))
    return sorted(found, key=lambda case: case.flags.bit_count())
