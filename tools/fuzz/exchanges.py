"""Ways for a work-item to take another's value, each with a plain formula for whose value that is.

In the text, `$` is the result and `$.mine` the work-item's own value, which it loads from the input. The host runs one
work-item at a time, so it loads the other's value from there. Every formula stays within 32 lanes, in either wave size.
"""

from typing import NamedTuple

from fuzz.expressions import Type

_GLOBAL, _LOCAL = "ptr addrspace(1)", "ptr addrspace(3)"
_OLD = 77  # what an instruction leaves in a lane that it does not write
_KEEPS, _ZERO = -1, -2  # in place of a lane's number


class Exchange(NamedTuple):
    type: Type
    block: int
    device: list[str]  # these make `$.got`
    sources: list[int]  # for each work-item

    def lines(self, start):
        """For the device and for the host. A value from past the workgroup's end is arbitrary, so both drop it."""
        type = self.type
        table = ", ".join(f"i32 {source}" for source in self.sources)
        both = [
            f"$.values = getelementptr {type}, {_GLOBAL} %in, i32 {start}",
            f"$.source = extractelement <{self.block} x i32> <{table}>, i32 %item",
            f"$.exists = icmp slt i32 $.source, {self.block}",
        ]
        last = f"$ = select i1 $.exists, {type} $.got, {type} 0"
        own = [f"$.own = getelementptr {type}, {_GLOBAL} $.values, i32 %item", f"$.mine = load {type}, {_GLOBAL} $.own"]
        host = [
            "$.index = call i32 @llvm.smax.i32(i32 $.source, i32 0)",
            f"$.other = getelementptr {type}, ptr $.values, i32 $.index",
            f"$.theirs = load {type}, ptr $.other",
            f"$.keeps = icmp eq i32 $.source, {_KEEPS}",
            f"$.fixed = select i1 $.keeps, {type} {_OLD}, {type} 0",
            "$.reads = icmp sge i32 $.source, 0",
            f"$.got = select i1 $.reads, {type} $.theirs, {type} $.fixed",
        ]
        return [*both, *own, *self.device, last], [*both, *host, last]


def _call(type, name, *args):
    return f"call {type} @llvm.amdgcn.{name}({', '.join(args)})"


def _through_lds(random, type, block):
    distance = random.randrange(99)
    meet = ['fence syncscope("workgroup") release', _call("void", "s.barrier"), 'fence syncscope("workgroup") acquire']
    device = [
        f"$.cell = getelementptr {type}, {_LOCAL} @exchange, i32 %item",
        f"store {type} $.mine, {_LOCAL} $.cell",
        *meet,
        f"$.theirs = getelementptr {type}, {_LOCAL} @exchange, i32 $.source",
        f"$.got = load {type}, {_LOCAL} $.theirs",
        *meet,
    ]
    return Exchange(type, block, device, [(item + distance) % block for item in range(block)])


def _dpp(random, type, block):
    n, quad = random.randint(1, 15), random.getrandbits(8)
    control, within_row = random.choice(
        (
            (quad, lambda at: at & 12 | quad >> 2 * (at & 3) & 3),
            (0x100 + n, lambda at: at + n),
            (0x110 + n, lambda at: at - n),
            (0x120 + n, lambda at: (at - n) % 16),
            (0x140, lambda at: 15 - at),
            (0x141, lambda at: at ^ 7),
            (0x150 + n, lambda at: n),
            (0x160 + n, lambda at: at ^ n),
        )
    )
    rows, banks, zeroes = (
        random.choice((15, 15, 5, 10)),
        random.choice((15, random.getrandbits(4))),
        random.randrange(2),
    )

    def source(item):
        if not rows >> (item >> 4 & 1) & banks >> (item >> 2 & 3) & 1:
            return _KEEPS
        at = within_row(item & 15)
        return item & -16 | at if 0 <= at < 16 else _ZERO if zeroes else _KEEPS

    fields = (f"i32 {control}", f"i32 {rows}", f"i32 {banks}", f"i1 {zeroes}")
    call = _call(type, "update.dpp", f"{type} {_OLD}", f"{type} $.mine", *fields)
    return Exchange(type, block, [f"$.got = {call}"], [source(item) for item in range(block)])


def _dpp8(random, type, block):
    picks = random.getrandbits(24)
    call = _call(type, "mov.dpp8", f"{type} $.mine", f"i32 {picks}")
    return Exchange(
        type, block, [f"$.got = {call}"], [item & -8 | picks >> 3 * (item & 7) & 7 for item in range(block)]
    )


def _permlane(random, type, block):
    picks, across = random.getrandbits(64), random.choice((0, 16))
    fields = (f"i32 {picks & 0xFFFFFFFF}", f"i32 {picks >> 32}", "i1 0", "i1 0")
    call = _call(type, "permlanex16" if across else "permlane16", f"{type} {_OLD}", f"{type} $.mine", *fields)
    sources = [item & -16 ^ across | picks >> 4 * (item & 15) & 15 for item in range(block)]
    return Exchange(type, block, [f"$.got = {call}"], sources)


def _by_dwords(type, move):
    """For an intrinsic that takes only an i32."""
    wide = f"zext {type} $.mine to i64" if type.width < 64 else "freeze i64 $.mine"
    lines = [f"$.wide = {wide}", "$.pair = bitcast i64 $.wide to <2 x i32>", "$.done0 = freeze <2 x i32> $.pair"]
    for at in range(2):
        lines += [f"$.word{at} = extractelement <2 x i32> $.pair, i32 {at}", f"$.moved{at} = {move(f'i32 $.word{at}')}"]
        lines.append(f"$.done{at + 1} = insertelement <2 x i32> $.done{at}, i32 $.moved{at}, i32 {at}")
    narrow = f"trunc i64 $.whole to {type}" if type.width < 64 else "freeze i64 $.whole"
    return [*lines, "$.whole = bitcast <2 x i32> $.done2 to i64", f"$.got = {narrow}"]


def _swizzle(random, type, block):
    keep, add, flip = random.choice((31, random.getrandbits(5))), random.choice((0, 4)), random.getrandbits(5)
    device = _by_dwords(type, lambda word: _call("i32", "ds.swizzle", word, f"i32 {keep | add << 5 | flip << 10}"))
    return Exchange(type, block, device, [item & -32 | (item & keep | add) ^ flip for item in range(block)])


def _backward_permute(random, type, block):
    """From a lane that a table names, or from one at a constant distance, as a butterfly does."""
    flip = random.randrange(32)
    if random.random() < 0.5:
        lane, sources = ["$.lane = add i32 $.source, 0"], [item & -32 | random.randrange(32) for item in range(block)]
    else:
        lane = [f"$.low = {_call('i32', 'mbcnt.lo', 'i32 -1', 'i32 0')}"]
        lane += [f"$.self = {_call('i32', 'mbcnt.hi', 'i32 -1', 'i32 $.low')}", f"$.lane = xor i32 $.self, {flip}"]
        sources = [item ^ flip for item in range(block)]
    moves = _by_dwords(type, lambda word: _call("i32", "ds.bpermute", "i32 $.byte", word))
    return Exchange(type, block, [*lane, "$.byte = shl i32 $.lane, 2", *moves], sources)


def _lane_of_each_half(lane):
    """`$.upper` says whether the work-item is in lanes 32 to 63, and `$.high` is `lane` there."""
    return [
        f"$.size = {_call('i32', 'wavefrontsize')}",
        "$.within = urem i32 %item, $.size",
        "$.upper = icmp uge i32 $.within, 32",
        f"$.high = urem i32 {lane + 32}, $.size",
    ]


def _read_lane(random, type, block):
    lane = random.randrange(32)
    device = [
        *_lane_of_each_half(lane),
        f"$.below = {_call(type, 'readlane', f'{type} $.mine', f'i32 {lane}')}",
        f"$.above = {_call(type, 'readlane', f'{type} $.mine', 'i32 $.high')}",
        f"$.got = select i1 $.upper, {type} $.above, {type} $.below",
    ]
    return Exchange(type, block, device, [item & -32 | lane for item in range(block)])


def _write_lane(random, type, block):
    lane = random.randrange(32)
    device = [
        *_lane_of_each_half(lane),
        f"$.below = {_call(type, 'writelane', f'{type} {_OLD}', f'i32 {lane}', f'{type} $.mine')}",
        f"$.got = {_call(type, 'writelane', f'{type} {_OLD}', 'i32 $.high', f'{type} $.below')}",
    ]
    return Exchange(type, block, device, [_KEEPS if item % 32 == lane else item for item in range(block)])


EXCHANGES = (_through_lds, _dpp, _dpp, _dpp8, _permlane, _swizzle, _backward_permute, _read_lane, _write_lane)
