"""The words of assembly text, as llvm-mc spells them. The printer and the assembler both read this."""

from typing import Final

from dagisel.isa.inst import EXEC, M0, NULL, PRIVATE_BASE, SCC, SHARED_BASE, VCC
from dagisel.isa.table import ATOMIC, BRANCH, STORE, TIED, Opcode

# These two are named with _lo or _hi when an operand takes one half.
REGISTER_PAIRS: Final = {VCC: "vcc", EXEC: "exec"}
SPECIAL_REGISTERS: Final = {
    VCC: "vcc_lo", VCC + 1: "vcc_hi", NULL: "null", M0: "m0", EXEC: "exec_lo", EXEC + 1: "exec_hi",
    SHARED_BASE: "src_shared_base", SHARED_BASE + 1: "src_shared_limit", PRIVATE_BASE: "src_private_base",
    PRIVATE_BASE + 1: "src_private_limit", SCC: "src_scc",
}  # fmt: skip
FLOATS: Final = ("0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494")
INVERSE_TWO_PI_F64: Final = "0.15915494309189532"
OUTPUT_MODIFIERS: Final = ("", "mul:2", "mul:4", "div:2")

# dpp_ctrl from 0x100 up: a name, its first code, and the lowest and highest count that it takes.
DPP_ROWS: Final = (
    ("row_shl", 0x100, 1, 15), ("row_shr", 0x110, 1, 15), ("row_ror", 0x120, 1, 15), ("row_share", 0x150, 0, 15),
    ("row_xmask", 0x160, 0, 15),
)  # fmt: skip
DPP_MIRRORS: Final = {0x140: "row_mirror", 0x141: "row_half_mirror"}

SCOPES: Final = ("SCOPE_CU", "SCOPE_SE", "SCOPE_DEV", "SCOPE_SYS")
SCOPE_SYS: Final = 3
_HINTS: Final = {
    "LOAD": ("RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "RESERVED"),
    "STORE": ("RT", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"),
    "ATOMIC": ("RT", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "CASCADE_RETURN", "CASCADE_NT", "CASCADE_NT_RETURN"),
}

MESSAGES: Final = {
    1: "MSG_INTERRUPT", 2: "MSG_HS_TESSFACTOR", 3: "MSG_DEALLOC_VGPRS", 9: "MSG_GS_ALLOC_REQ",
    128: "MSG_RTN_GET_DOORBELL", 129: "MSG_RTN_GET_DDID",
    130: "MSG_RTN_GET_TMA", 131: "MSG_RTN_GET_REALTIME", 132: "MSG_RTN_SAVE_WAVE", 133: "MSG_RTN_GET_TBA",
    134: "MSG_RTN_GET_TBA_TO_PC",
}  # fmt: skip
# By generation, without the prefix HW_REG_.
HARDWARE_REGISTERS: Final = {
    11: {
        1: "MODE", 2: "STATUS", 3: "TRAPSTS", 5: "GPR_ALLOC", 6: "LDS_ALLOC", 7: "IB_STS", 15: "SH_MEM_BASES",
        20: "FLAT_SCR_LO", 21: "FLAT_SCR_HI", 23: "HW_ID1", 24: "HW_ID2", 29: "SHADER_CYCLES",
    },
    12: {
        1: "WAVE_MODE", 2: "WAVE_STATUS", 4: "WAVE_STATE_PRIV", 5: "WAVE_GPR_ALLOC", 6: "WAVE_LDS_ALLOC", 7: "IB_STS",
        17: "WAVE_EXCP_FLAG_PRIV", 18: "WAVE_EXCP_FLAG_USER", 19: "WAVE_TRAP_CTRL", 20: "WAVE_SCRATCH_BASE_LO",
        21: "WAVE_SCRATCH_BASE_HI", 23: "WAVE_HW_ID1", 24: "WAVE_HW_ID2", 26: "WAVE_SCHED_MODE",
        29: "SHADER_CYCLES_LO", 30: "SHADER_CYCLES_HI",
    },
}  # fmt: skip
_DELAYS: Final = (
    "NO_DEP", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4", "TRANS32_DEP_1", "TRANS32_DEP_2",
    "TRANS32_DEP_3", "FMA_ACCUM_CYCLE_1", "SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3",
)  # fmt: skip
# The fields of s_delay_alu: each one's lowest bit, its mask and the names of its values.
DELAY_FIELDS: Final[dict[str, tuple[int, int, tuple[str, ...]]]] = {
    "instid0": (0, 15, _DELAYS),
    "instskip": (4, 7, ("SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4")),
    "instid1": (7, 15, _DELAYS),
}

_IMMEDIATES: Final = {
    "s_waitcnt": "waitcnt", "s_waitcnt_depctr": "depctr", "s_delay_alu": "delay", "s_call_b64": "label",
    "s_sendmsg": "message", "s_sendmsghalt": "message", "s_sendmsg_rtn_b32": "message", "s_sendmsg_rtn_b64": "message",
    "s_getreg_b32": "hwreg", "s_setreg_b32": "hwreg", "s_setreg_imm32_b32": "hwreg", "s_endpgm": "optional",
    "s_barrier_wait": "signed", "s_code_end": "", "s_wait_idle": "", "s_barrier": "", "s_barrier_leave": "",
    "s_wakeup": "", "s_ttracedata": "", "s_icache_inv": "",
}  # fmt: skip


def immediate_kind(op: Opcode) -> str:
    """How text spells the simm16 of a scalar instruction; empty if it has none."""
    if op.effects & BRANCH:
        return "label"
    return _IMMEDIATES.get(op.name, "number" if op.format in ("SOPP", "SOPK") else "")


def hint_name(op: Opcode, th: int, scope: int) -> str:
    """The name of a temporal hint, which depends on the kind of access."""
    kind = "ATOMIC" if op.effects & ATOMIC else "STORE" if op.effects & STORE else "LOAD"
    bypasses = th == 3 and scope == SCOPE_SYS and kind != "ATOMIC"
    return f"TH_{kind}_{'BYPASS' if bypasses else _HINTS[kind][th]}"


def needs_true16(op: Opcode) -> bool:
    """Whether only the spellings v0.l and v0.h can choose a half, since the older one has no op_sel for this row."""
    if op.format == "VOP3":
        return op.name.endswith(("_b16", "v_ashrrev_i16", "mul_lo_u16", "min_u16", "min_i16", "max_u16", "max_i16"))
    return op.format not in ("VOP3P", "VINTERP") and not op.name.startswith("v_cvt_pk_f32")


def op_sel_spelling(op: Opcode) -> tuple[str, tuple[int, ...]]:
    """The keyword for a VALU instruction's op_sel field, and which bits it lists. A number's come lowest first."""
    if op.name in ("v_cvt_f32_fp8", "v_cvt_f32_bf8"):
        return "byte_sel", (1, 0)
    if op.name.startswith("v_cvt_sr_"):
        return "byte_sel", (2, 3)
    if op.name.startswith("v_swmmac"):
        return "index_key", (0, 1, 2)
    sources = tuple(range(3 if op.format == "VOP2" and op.effects & TIED else len(op.sources)))
    if op.format == "VOP3P" or not op.results or op.results[0].is_mask:
        return "op_sel", sources
    return "op_sel", (0, 1) if "permlane" in op.name else (*sources, 3)
