"""Types, with their sizes under the AMDGPU data layout. Compare them with `is`.

Scalars and vectors are interned for the process. Arrays and structs vary without end, so each module has its own.
"""

from __future__ import annotations

from typing import Final

OTHER: Final = 0
INTEGER: Final = 1
FLOAT: Final = 2
POINTER: Final = 3
VECTOR: Final = 4
ARRAY: Final = 5
STRUCT: Final = 6

FLAT: Final = 0
GLOBAL: Final = 1
REGION: Final = 2
LOCAL: Final = 3
CONSTANT: Final = 4
PRIVATE: Final = 5
CONSTANT_32: Final = 6
FAT_BUFFER: Final = 7
RESOURCE: Final = 8
_POINTER_BITS: Final = {REGION: 32, LOCAL: 32, PRIVATE: 32, CONSTANT_32: 32, FAT_BUFFER: 160, RESOURCE: 128, 9: 192}


def align_up(value: int, alignment: int) -> int:
    return (value + alignment - 1) // alignment * alignment


def power_of_two_above(value: int) -> int:
    """The least power of two that is at least `value`."""
    return 1 << max(value - 1, 0).bit_length()


class Type:
    __slots__ = (
        "align", "bits", "count", "dwords", "empties", "kind", "mask", "members", "name", "offsets", "plain", "space",
    )  # fmt: skip

    def __init__(self, name: str, kind: int, bits: int, align: int) -> None:
        self.name = name
        self.kind = kind
        self.bits = bits
        self.align = align
        self.dwords = (bits + 31) // 32
        self.mask = (1 << bits) - 1 if kind <= POINTER or bits <= 64 else -1
        self.space = 0
        self.count = 0
        self.empties = 0  # members of no size, at any depth: a value has each, though `bits` counts none
        self.members: tuple[Type, ...] = ()  # a vector or an array lists its element once
        self.offsets: tuple[int, ...] = ()
        self.plain: Type = self  # with integers in place of pointers, as the DAG has it

    @property
    def element(self) -> Type:
        return self.members[0]

    @property
    def scalar(self) -> Type:
        return self.members[0] if self.kind == VECTOR else self

    @property
    def store_size(self) -> int:
        return (self.bits + 7) // 8

    @property
    def size(self) -> int:
        """Bytes from one to the next in an array."""
        return align_up(self.store_size, self.align)

    def member(self, index: int) -> Type:
        return self.members[index if self.kind == STRUCT else 0]

    def offset(self, index: int) -> int:
        return self.offsets[index] if self.kind == STRUCT else index * self.members[0].size

    def __repr__(self) -> str:
        return self.name


BY_NAME: Final[dict[str, Type]] = {}
_INTEGERS: Final[dict[int, Type]] = {}


def _intern(type: Type) -> Type:
    return BY_NAME.setdefault(type.name, type)


def integer(bits: int) -> Type:
    known = _INTEGERS.get(bits)
    if known is None:
        type = Type(f"i{bits}", INTEGER, bits, min(8, power_of_two_above((bits + 7) // 8)))
        known = _INTEGERS[bits] = _intern(type)
    return known


def pointer(space: int) -> Type:
    bits = _POINTER_BITS.get(space, 64)
    type = Type(f"ptr addrspace({space})" if space else "ptr", POINTER, bits, power_of_two_above(bits // 8))
    type.space = space
    type.plain = integer(bits)
    return _intern(type)


def _empties_in(member: Type) -> int:
    return member.empties + (member.bits == 0)


def _sequence(name: str, kind: int, bits: int, align: int, count: int, element: Type) -> Type:
    type = Type(name, kind, bits, align)
    type.count = count
    type.members = (element,)
    type.empties = count * _empties_in(element)
    if element.plain is not element:
        type.plain = vector(count, element.plain) if kind == VECTOR else array(count, element.plain)
    return type


def vector(count: int, element: Type) -> Type:
    name = f"<{count} x {element.name}>"
    bits = count * element.bits
    known = BY_NAME.get(name)
    return known or _intern(_sequence(name, VECTOR, bits, power_of_two_above((bits + 7) // 8), count, element))


def array(count: int, element: Type) -> Type:
    name = f"[{count} x {element.name}]"
    return _sequence(name, ARRAY, count * element.size * 8, element.align, count, element)


def struct(members: list[Type], packed: bool = False) -> Type:
    """A struct keeps its pointers even in the DAG, because an integer of the same size may be aligned otherwise."""
    name = "{ " + ", ".join(member.name for member in members) + " }"
    align = 1 if packed else max((member.align for member in members), default=1)
    offsets = []
    end = 0
    for member in members:
        offsets.append(end if packed else align_up(end, member.align))
        end = offsets[-1] + member.size
    type = Type(f"<{name}>" if packed else name, STRUCT, align_up(end, align) * 8, align)
    type.count = len(members)
    type.members = tuple(members)
    type.empties = sum([_empties_in(member) for member in members])
    type.offsets = tuple(offsets)
    return type


def shaped_like(model: Type, scalar: Type) -> Type:
    """`scalar`, or a vector of it if `model` is a vector."""
    return vector(model.count, scalar) if model.kind == VECTOR else scalar


def words(count: int) -> Type:
    """The type of `count` registers."""
    return I32 if count == 1 else I64 if count == 2 else vector(count, I32)


VOID: Final = _intern(Type("void", OTHER, 0, 1))
METADATA: Final = _intern(Type("metadata", OTHER, 0, 1))
TOKEN: Final = _intern(Type("token", OTHER, 0, 1))
I1: Final = integer(1)
I8: Final = integer(8)
I16: Final = integer(16)
I32: Final = integer(32)
I64: Final = integer(64)
F16: Final = _intern(Type("half", FLOAT, 16, 2))
BF16: Final = _intern(Type("bfloat", FLOAT, 16, 2))
F32: Final = _intern(Type("float", FLOAT, 32, 4))
F64: Final = _intern(Type("double", FLOAT, 64, 8))
F128: Final = _intern(Type("fp128", FLOAT, 128, 16))


def signed(bits: int, width: int) -> int:
    return bits - (bits >> (width - 1) << width)
