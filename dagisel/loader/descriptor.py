"""The 64-byte kernel descriptor, which tells the hardware how to start a wave."""

import struct
from typing import Final

DESCRIPTOR_BYTES: Final = 64

_LAYOUT: Final = struct.Struct("<III4xq24xIIH6x")
# In the order of their enable bits, which is their order from s0 up, with their sizes in SGPRs.
_USER_SGPRS: Final = {
    "private_segment_buffer": 4, "dispatch_ptr": 2, "queue_ptr": 2, "kernarg_segment_ptr": 2, "dispatch_id": 2,
    "flat_scratch_init": 2, "private_segment_size": 1,
}  # fmt: skip
_SYSTEM_SGPRS: Final = ("workgroup_id_x", "workgroup_id_y", "workgroup_id_z", "workgroup_info")


class Descriptor:
    def __init__(self, data: bytes) -> None:
        lds, scratch, kernarg, entry, rsrc1, rsrc2, properties = _LAYOUT.unpack(data)
        self.lds_bytes: int = lds
        self.scratch_bytes: int = scratch  # for each lane
        self.kernarg_bytes: int = kernarg
        self.entry_offset: int = entry  # from the descriptor; a relocatable object has a relocation instead
        self.wave_size = 32 if properties >> 10 & 1 else 64
        self.dynamic_stack = bool(properties >> 11 & 1)
        self.vgprs: int = ((rsrc1 & 63) + 1) * 256 // self.wave_size
        self.float_mode: int = rsrc1 >> 12 & 255  # rounding in bits 3:0 and denormals in 7:4, as in the MODE register
        self.dx10_clamp = bool(rsrc1 >> 21 & 1)  # this bit and the next mean something only with feature ieee_mode
        self.ieee_mode = bool(rsrc1 >> 23 & 1)
        self.cu_mode = not rsrc1 >> 29 & 1
        self.scratch_enabled = bool(rsrc2 & 1)
        self.user_sgpr_count: int = rsrc2 >> 1 & 31  # with any padding; the system SGPRs start here
        self.user_sgprs = {name: size for bit, (name, size) in enumerate(_USER_SGPRS.items()) if properties >> bit & 1}
        self.system_sgprs = [name for bit, name in enumerate(_SYSTEM_SGPRS, 7) if rsrc2 >> bit & 1]
        self.workitem_ids: int = rsrc2 >> 11 & 3  # 0, 1 or 2 for x, xy or xyz
