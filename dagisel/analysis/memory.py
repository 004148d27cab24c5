"""What each memory access may touch, and which loads read memory that cannot have changed."""

from typing import Final

from dagisel.ir.intrinsics import intrinsic_of
from dagisel.ir.model import VOLATILE, Function, Global, Value
from dagisel.ir.types import CONSTANT, CONSTANT_32, FAT_BUFFER, FLAT, GLOBAL, LOCAL, PRIVATE, RESOURCE
from dagisel.target.subtarget import Subtarget

_MOST_POINTERS_FOLLOWED: Final = 64  # tracing every pointer of a long chain to its end takes quadratic time
_NEVER: Final = 1 << 60  # a place after every instruction
_DEVICE_SPACES: Final = (FLAT, GLOBAL, FAT_BUFFER, RESOURCE)
_WORKGROUP_SCOPES: Final = ("workgroup", "wavefront", "singlethread")
_LAUNCH_BYTES: Final = 56  # of hidden arguments, in any version of the code object
SHARED: Final = "shared"  # the object of a pointer that is known not to point into any identified one


def is_scalar_load(subtarget: Subtarget, uniform: bool, unchanging: bool, size: int, align: int) -> bool:
    """The one test of whether a load goes through the scalar cache, which vector stores do not update."""
    if size < 4 and align < 4 and subtarget.isa.get("s_load_u8") is None:
        return False
    return uniform and unchanging and align >= min(size, 4)


def is_launch_data(pointer: Value, size: int) -> bool:
    """Whether these bytes are at a constant place in the hidden arguments, whose every dword can be read."""
    is_moved = pointer.op == "getelementptr" and len(pointer.args) == 1
    base, offset = (pointer.args[0], pointer.number) if is_moved else (pointer, 0)
    return base.text == "amdgcn.implicitarg.ptr" and 0 <= offset <= _LAUNCH_BYTES - size


class Pointers:
    """Traces pointers back to where they come from."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self._origins: dict[Value, tuple[int, object]] = {}
        self.unchanging: set[Value] = set()  # loads

    def origin(self, pointer: Value) -> tuple[int, object]:
        """The narrowest address space that a pointer is known to be in, and its object: a Value, SHARED or None."""
        chain = []
        while pointer.op == "getelementptr" and pointer not in self._origins:
            chain.append(pointer)
            pointer = pointer.args[0]
        origin = self._origins.get(pointer) or self._trace(pointer)
        self._origins[pointer] = origin
        for link in chain:
            self._origins[link] = origin
        return origin

    def named_origin(self, pointer: Value) -> tuple[int, str | None]:
        """With the object by its name. Two that share a name are only taken to overlap."""
        space, target = self.origin(pointer)
        if isinstance(target, Value):
            return space, f"@{target.name}" if isinstance(target, Global) else repr(target)
        return space, None if target is None else SHARED

    def _trace(self, pointer: Value) -> tuple[int, object]:
        declared = pointer.type.scalar.space
        roots = []
        seen = {pointer}
        pending = [pointer]
        while pending:
            value = pending.pop()
            if len(seen) > _MOST_POINTERS_FOLLOWED:
                return declared, None
            if value.op in ("getelementptr", "addrspacecast", "freeze") or "make.buffer.rsrc" in value.text:
                sources = value.args[:1]
            elif value.op in ("phi", "select"):
                sources = value.args[value.op == "select" :]
            else:
                roots += [value] if value.op != "undef" else []
                continue
            pending += [source for source in sources if source not in seen]
            seen.update(sources)
        spaces = {self._space_of(root) for root in roots}
        objects = {self._object_of(root) for root in roots}
        space = spaces.pop() if len(spaces) == 1 else declared
        narrower = declared == FLAT and space in (GLOBAL, LOCAL, PRIVATE, CONSTANT)
        return space if narrower else declared, objects.pop() if len(objects) == 1 else None

    def _space_of(self, root: Value) -> int:
        space = root.type.scalar.space
        # The host can pass a kernel only global memory, and a variable is never anywhere else.
        is_global = root.op == "global" or root.op == "argument" and self.function.is_kernel
        return GLOBAL if space == FLAT and is_global else space

    def _object_of(self, root: Value) -> object:
        if root.op == "alloca":
            return root
        if isinstance(root, Global):  # variables in dynamic LDS share one address
            return root if root.type.space == LOCAL and root.content.size and not root.text else SHARED
        if root.op == "argument" and root.type.space not in (LOCAL, PRIVATE):
            if "noalias" in root.attributes[0].words:
                return root
            return None if self._space_of(root) == FLAT else SHARED  # a caller may pass an LDS variable
        return None

    def find_unchanging_loads(self) -> None:
        """Only an entry function knows every write that comes before it.

        Places are numbered in layout order. A write inside a loop counts from the start of its outermost loop. After
        a barrier or an acquire, another wave's writes count too, wherever they stand.
        """
        first_write: dict[object, int] = {}
        first_meeting = first_acquire = _NEVER
        loads = []
        place = loop_start = 0
        for block in self.function.blocks:
            loop = block.loop
            if loop is not None and loop.depth == 1 and loop.header is block:
                loop_start = place
            for inst in block.insts:
                place += 1
                op = inst.op
                if op not in _TOUCHES_MEMORY:
                    continue
                earliest = place if loop is None else loop_start
                if inst.ordering is not None and inst.ordering.acquire:
                    first_meeting = min(first_meeting, earliest)
                    if not inst.ordering.scope.startswith(_WORKGROUP_SCOPES):
                        first_acquire = min(first_acquire, earliest)
                if op == "load":
                    loads.append((inst, place))
                elif op in ("call", "asm"):
                    first_write.setdefault(None, earliest)
                elif op == "intrinsic":
                    effect = intrinsic_of(inst).effect
                    if effect == "writes":
                        first_write.setdefault(self._written_by(inst), earliest)
                    elif effect == "orders":
                        first_meeting = min(first_meeting, earliest)
                elif op != "fence":
                    space, target = self.origin(inst.args[0])
                    if space in _DEVICE_SPACES:
                        first_write.setdefault(target, earliest)
        for load, place in loads:
            space, target = self.origin(load.args[0])
            if load.ordering is not None:
                continue
            if space in (CONSTANT, CONSTANT_32):
                self.unchanging.add(load)
            elif space == GLOBAL and not load.flags & VOLATILE:
                writes = (
                    first_write.values() if target is None else [first_write.get(key, _NEVER) for key in (target, None)]
                )
                write = min(writes, default=_NEVER)
                unwritten = min(write, first_acquire) > place and (write == _NEVER or first_meeting > place)
                if self._is_invariant(load, target) or unwritten and self.function.is_entry:
                    self.unchanging.add(load)

    def _written_by(self, intrinsic: Value) -> object:
        """A buffer intrinsic writes only the object that its descriptor was made from."""
        descriptors = [arg for arg in intrinsic.args if arg.type.space == RESOURCE]
        return self.origin(descriptors[-1])[1] if descriptors and ".ptr." in intrinsic.text else None

    def _is_invariant(self, load: Value, target: object) -> bool:
        if isinstance(target, Value) and target.op == "argument" and self.function.is_kernel:
            if "readonly" in target.attributes[0].words:
                return True
        return "!invariant.load" in load.metadata


_TOUCHES_MEMORY: Final = frozenset(("load", "store", "atomicrmw", "cmpxchg", "fence", "call", "asm", "intrinsic"))
