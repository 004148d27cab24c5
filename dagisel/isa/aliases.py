"""Mnemonics of earlier generations, which LLVM's assembler still takes."""

import re
from typing import Final

# Each pattern and what it becomes, in the order that they are rewritten.
_REWRITES: Final = (
    # Loads and stores
    (r"_([us]?byte|[us]?short)(_d16(?:_hi)?)$", r"\2_\1"), ("_format(_d16(?:_hi)?)", r"\1_format"),
    ("_dword_addtid$", "_addtid_b32"), ("_dwordx16$", "_b512"), ("_dwordx8$", "_b256"), ("_dwordx4$", "_b128"),
    ("_dwordx3$", "_b96"), ("_dwordx2$", "_b64"), ("_dword$", "_b32"), ("_ubyte$", "_u8"), ("_sbyte$", "_i8"),
    ("_ushort$", "_u16"), ("_sshort$", "_i16"), ("_byte$", "_b8"), ("_short$", "_b16"),
    # LDS
    ("^ds_read", "ds_load"), ("^ds_write", "ds_store"), ("^ds_wrxchg", "ds_storexchg"),
    ("(?:(?<=load)|(?<=store)|(?<=storexchg))2", "_2addr"), ("st64", "_stride64"),
    # Atomics
    ("_atomic_(swap|cmpswap|and|or|xor)(_x2)?$", r"_atomic_\1_b32\2"),
    ("_atomic_(?:u(?=m))?(add|c?sub|inc|dec|(?<=u)min|(?<=u)max)(_x2)?$", r"_atomic_\1_u32\2"),
    ("_atomic_s(min|max)(_x2)?$", r"_atomic_\1_i32\2"), ("_atomic_f(min|max|cmpswap)$", r"_atomic_\1_f32"),
    ("32_x2$", "64"),
    # Scalar arithmetic
    ("^s_(and|or)n2", r"s_\1_not1"), ("^s_(and|or)n1", r"s_\1_not0"), ("^s_ff1", "s_ctz"),
    ("^s_flbit_i32_b", "s_clz_i32_u"), ("^s_flbit", "s_cls"), ("^s_inst_prefetch", "s_set_inst_prefetch_distance"),
    # Vector arithmetic
    ("^v_ffbl_b32", "v_ctz_i32_b32"), ("^v_ffbh_u32", "v_clz_i32_u32"), ("^v_ffbh_i32", "v_cls_i32"),
    ("^v_cvt_pk(rtz|norm)", r"v_cvt_pk_\1"), ("^v_cvt_flr", "v_cvt_floor"), ("^v_cvt_rpi", "v_cvt_nearest"),
    ("^v_(add|sub|subrev)_([ui]32)", r"v_\1_nc_\2"), ("_legacy_", "_dx9_zero_"), ("_tru_", "_t_"),
    ("^v_dot2c_", "v_dot2acc_"), ("^v_(dot[48]_i32)_i([48])", r"v_\1_iu\2"),
)  # fmt: skip


def newer_spelling(name: str) -> str:
    for pattern, replacement in _REWRITES:
        name = re.sub(pattern, replacement, name)
    return name
