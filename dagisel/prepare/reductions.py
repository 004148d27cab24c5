"""Combines an integer over the lanes that are on, for `wave.reduce` and for atomics that one lane does for the wave.

The lanes that are off are never written, since their registers may be live. If those that are on are the first of the
wave, as they mostly are, DPP shifts make the running totals. Otherwise each lane follows a link to the one before it,
and the links double in length on each round (Wyllie's pointer jumping). A uniform value needs only the count of lanes.
"""

from typing import Final

from dagisel.analysis.divergence import level_in
from dagisel.ir.edit import Expansion
from dagisel.ir.model import DIVERGENT, Unsupported, Value
from dagisel.ir.types import INTEGER, Type

_EXTREMES: Final = {"min": "smin", "max": "smax", "umin": "umin", "umax": "umax"}
REDUCIBLE: Final = frozenset(("add", "sub", "and", "or", "xor", *_EXTREMES))
_ROW_SHIFT_RIGHT: Final = 0x110
_ROW: Final = 16
_HALF: Final = 32  # ds_bpermute may not reach further


def place_in_wave(name: str, mask: str, wave_size: int) -> str:
    """Defines `name`, the number of lanes below each one in a mask."""
    return f"""{name}.wide = {"bitcast" if wave_size == 64 else "zext"} i{wave_size} {mask} to i64
{name}.top = lshr i64 {name}.wide, 32
{name}.low = trunc i64 {name}.wide to i32
{name}.high = trunc i64 {name}.top to i32
{name}.part = call i32 @llvm.amdgcn.mbcnt.lo(i32 {name}.low, i32 0)
{name} = call i32 @llvm.amdgcn.mbcnt.hi(i32 {name}.high, i32 {name}.part)"""


def active_lanes(wave_size: int) -> str:
    """Defines the mask %active, each lane's %place in it, and whether it is the %first."""
    return f"""%active = call i{wave_size} @llvm.amdgcn.ballot(i1 true)
{place_in_wave("%place", "%active", wave_size)}
%first = icmp eq i32 %place, 0"""


def _resized(name: str, value: str, source: int, target: int) -> str:
    cast = "bitcast" if source == target else "zext" if source < target else "trunc"
    return f"{name} = {cast} i{source} {value} to i{target}"


class Reduction:
    """IR that defines the uniform %total and, in each lane, %earlier: that of the lanes below. `sub` adds."""

    def __init__(self, op: str, type: Type, value: str, wave_size: int) -> None:
        self.op = "add" if op == "sub" else op
        self.type = type
        self.value = value
        self.wave_size = wave_size
        top = type.mask >> 1
        self.identity = {"and": -1, "umin": -1, "min": top, "max": -top - 1}.get(op, 0)
        self.lines = [active_lanes(wave_size)]
        self.last_block = "%before"

    def text(self, is_divergent: bool) -> str:
        if is_divergent:
            self._of_lanes()
        else:
            self._of_copies()
        return "\n".join(self.lines)

    def _apply(self, name: str, left: str, right: str) -> None:
        type = self.type
        if self.op in _EXTREMES:
            self.lines.append(f"{name} = call {type} @llvm.{_EXTREMES[self.op]}({type} {left}, {type} {right})")
        else:
            self.lines.append(f"{name} = {self.op} {type} {left}, {right}")

    def _of_copies(self) -> None:
        type, value, lines, size = self.type, self.value, self.lines, self.wave_size
        if self.op not in ("add", "xor"):  # a second copy changes nothing
            lines.append(f"%total = bitcast {type} {value} to {type}")
            lines.append(f"%earlier = select i1 %first, {type} {self.identity}, {type} {value}")
            return
        lines.append(f"%count = call i{size} @llvm.ctpop(i{size} %active)")
        for name, count, bits in (("%total", "%count", size), ("%earlier", "%place", 32)):
            lines.append(_resized(f"{name}.copies", count, bits, type.bits))
            lines.append(f"{name}.counted = and {type} {name}.copies, {1 if self.op == 'xor' else -1}")
            lines.append(f"{name} = mul {type} {name}.counted, {value}")

    def _of_lanes(self) -> None:
        type, size = self.type, self.wave_size
        self.lines.append(f"""%beyond = add i{size} %active, 1
%gaps = and i{size} %active, %beyond
%is_dense = icmp eq i{size} %gaps, 0
br i1 %is_dense, label %dense, label %sparse
dense:""")
        dense = self._by_shifts()
        self.lines.append("br label %combined\nsparse:")
        sparse = self._by_links()
        self.last_block = "%combined"
        self.lines.append(f"""br label %combined
combined:
%running = phi {type} [ {dense}, %dense ], [ {sparse}, %linked ]
%earlier = phi {type} [ {dense}.earlier, %dense ], [ {sparse}.earlier, %linked ]
%leading = call i{size} @llvm.ctlz(i{size} %active, i1 false)
{_resized("%above", "%leading", size, 32)}
%last = sub i32 {size - 1}, %above
%total = call {type} @llvm.amdgcn.readlane({type} %running, i32 %last)""")

    def _take_in(self, name: str, so_far: str) -> str:
        """`name` is the running total `so_far` with `name.other`, which comes from lanes further down."""
        self._apply(name, f"{name}.other", so_far)
        self._apply(
            f"{name}.earlier", f"{name}.other", str(self.identity) if so_far == self.value else f"{so_far}.earlier"
        )
        return name

    def _carry(self, name: str, so_far: str, source: str, applies: str) -> str:
        type = self.type
        self.lines.append(f"{name}.carry = call {type} @llvm.amdgcn.readlane({type} {so_far}, i32 {source})")
        self.lines.append(f"{name}.other = select i1 {applies}, {type} {name}.carry, {type} {self.identity}")
        return self._take_in(name, so_far)

    def _by_shifts(self) -> str:
        type, so_far = self.type, self.value
        for distance in (1, 2, 4, 8):
            operands = f"{type} {self.identity}, {type} {so_far}, i32 {_ROW_SHIFT_RIGHT + distance}, i32 15, i32 15"
            zeroes = "false" if self.identity else "true"
            self.lines.append(f"%by{distance}.other = call {type} @llvm.amdgcn.update.dpp({operands}, i1 {zeroes})")
            so_far = self._take_in(f"%by{distance}", so_far)
        self.lines.append("%row = lshr i32 %place, 4")
        for row in range(1, self.wave_size // _ROW):
            self.lines.append(f"%in_row{row} = icmp eq i32 %row, {row}")
            so_far = self._carry(f"%row{row}", so_far, str(row * _ROW - 1), f"%in_row{row}")
        return so_far

    def _by_links(self) -> str:
        """A link is a lane's number within its half of the wave, or -1."""
        type, size, lines = self.type, self.wave_size, self.lines
        dwords = f"<{type.dwords} x i32>"
        lines.append(f"""{place_in_wave("%lane", "-1", size)}
%half = and i32 %lane, {size - _HALF}
%is_high = icmp ne i32 %half, 0
%around = select i1 %is_high, i32 %place.high, i32 %place.low
%within = and i32 %lane, {_HALF - 1}
%from_here = shl i32 -1, %within
%up_to_here = xor i32 %from_here, -1
%below = and i32 %around, %up_to_here
%zeros = call i32 @llvm.ctlz(i32 %below, i1 false)
%previous = sub i32 {_HALF - 1}, %zeros
br label %jump
jump:
%link = phi i32 [ %previous, %sparse ], [ %longer, %jump ]
%part = phi {type} [ {self.value}, %sparse ], [ %more, %jump ]
%part.earlier = phi {type} [ {self.identity}, %sparse ], [ %more.earlier, %jump ]
%source = add i32 %link, %half
%address = shl i32 %source, 2
%is_linked = icmp sge i32 %link, 0
%further = call i32 @llvm.amdgcn.ds.bpermute(i32 %address, i32 %link)
%longer = select i1 %is_linked, i32 %further, i32 -1
{_resized("%padded", "%part", type.bits, 32 * type.dwords)}
%own = bitcast i{32 * type.dwords} %padded to {dwords}
%got0 = freeze {dwords} poison""")
        for at in range(type.dwords):
            lines.append(f"""%own{at} = extractelement {dwords} %own, i32 {at}
%dword{at} = call i32 @llvm.amdgcn.ds.bpermute(i32 %address, i32 %own{at})
%got{at + 1} = insertelement {dwords} %got{at}, i32 %dword{at}, i32 {at}""")
        lines.append(f"""%joined = bitcast {dwords} %got{type.dwords} to i{32 * type.dwords}
{_resized("%fetched", "%joined", 32 * type.dwords, type.bits)}
%more.other = select i1 %is_linked, {type} %fetched, {type} {self.identity}""")
        self._take_in("%more", "%part")
        lines.append(f"""%goes_on = icmp sge i32 %longer, 0
%going = call i{size} @llvm.amdgcn.ballot(i1 %goes_on)
%again = icmp ne i{size} %going, 0
br i1 %again, label %jump, label %linked
linked:""")
        if size == _HALF:
            return "%more"
        lines.append("""%low_zeros = call i32 @llvm.ctlz(i32 %place.low, i1 false)
%low_last = xor i32 %low_zeros, 31
%has_low = icmp ne i32 %place.low, 0
%follows = and i1 %is_high, %has_low""")
        return self._carry("%whole", "%more", "%low_last", "%follows")


def expand_wave_reduction(call: Value, wave_size: int) -> Expansion:
    op, type = call.text.split(".")[3], call.type
    if op not in REDUCIBLE or type.kind != INTEGER:
        raise Unsupported(f"the intrinsic llvm.{call.text} is not supported", call)
    assert call.block is not None
    text = Reduction(op, type, "%a", wave_size).text(level_in(call.args[0], call.block) == DIVERGENT)
    result = f"sub {type} 0, %total" if op == "sub" else f"call {type} @llvm.amdgcn.readfirstlane({type} %total)"
    return Expansion(f"{text}\n%result = {result}\nbr label %after")
