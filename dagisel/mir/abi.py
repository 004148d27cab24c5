"""The registers that the calling conventions set aside."""

from typing import Final

STACK_POINTER: Final = 32
STACK_ADDRESS_BITS: Final = 0x3FFFF0  # those that may be set: a frame is aligned, and scratch is small
FRAME_POINTER: Final = 33
RETURN_ADDRESS: Final = 30
# A pair that is never allocated, and that no convention preserves: for long branches, call targets and saving EXEC.
SCRATCH_SGPRS: Final = 62
CALLEE_SAVED_SGPRS: Final = 0x3FF << 30 | 0xFF << 48 | 0xFF << 64 | 0xFF << 80 | 0x3FF << 96
GFX_CALLEE_SAVED_SGPRS: Final = (1 << 32) - (1 << 4) | (1 << 106) - (1 << 64)  # under amdgpu_gfx
CALLEE_SAVED_VGPRS: Final = sum(0xFF << first for first in range(40, 256, 16))


def preserved_sgprs(convention: str) -> int:
    """Those that a callee must leave as they were, other than the return address and the stack's registers."""
    saved = GFX_CALLEE_SAVED_SGPRS if convention == "amdgpu_gfx" else CALLEE_SAVED_SGPRS
    return saved & ~(3 << RETURN_ADDRESS) & ~(3 << STACK_POINTER)
