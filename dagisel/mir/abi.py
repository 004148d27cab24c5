"""The registers that the calling conventions set aside."""

from typing import Final

from dagisel.target.subtarget import Subtarget

_PADDED_SGPRS: Final = 16
STACK_POINTER: Final = 32
STACK_ADDRESS_BITS: Final = 0x3FFFF0  # those that may be set: a frame is aligned, and scratch is small
FRAME_POINTER: Final = 33
RETURN_ADDRESS: Final = 30
# A pair that is never allocated, and that no convention preserves: for long branches, call targets and saving EXEC.
SCRATCH_SGPRS: Final = 62
# Graphics and whole-wave code sets these aside too. Only the last, a shader's live lanes, must survive a call.
SAVED_SCC: Final = 58
SAVED_LANES: Final = 60
LIVE_LANES: Final = 64
LANE_SGPRS: Final = 1 << SAVED_SCC | 3 << SAVED_LANES | 3 << LIVE_LANES
ARGUMENT_VGPRS: Final = (1 << 32) - 1
CALLEE_SAVED_SGPRS: Final = 0x3FF << 30 | 0xFF << 48 | 0xFF << 64 | 0xFF << 80 | 0x3FF << 96
GFX_CALLEE_SAVED_SGPRS: Final = (1 << 32) - (1 << 4) | (1 << 106) - (1 << 64)  # under amdgpu_gfx
CALLEE_SAVED_VGPRS: Final = sum(0xFF << first for first in range(40, 256, 16))


def preserved_sgprs(convention: str) -> int:
    """Those that a callee must leave as they were, other than the return address and the stack's registers."""
    saved = GFX_CALLEE_SAVED_SGPRS if convention == "amdgpu_gfx" else CALLEE_SAVED_SGPRS
    return saved & ~(3 << RETURN_ADDRESS) & ~(3 << STACK_POINTER)


def kept_by_call(convention: str) -> int:
    """The SGPRs that may hold a value across a call. Those below the return address take arguments."""
    return preserved_sgprs(convention) & -(1 << RETURN_ADDRESS)


def user_sgpr_count(pairs: int, workgroup_ids: int, subtarget: Subtarget) -> int:
    """With the padding that some chips need before the workgroup ids."""
    is_padded = "user_sgpr_init_bug" in subtarget.features and subtarget.wave_size == 32
    return _PADDED_SGPRS - workgroup_ids if is_padded else 2 * pairs
