"""The 64-byte kernel descriptor, which tells the hardware how to start a wave."""

from typing import Final

from dagisel.target.descriptor import unpack

# In their order from s0 up, with their sizes in SGPRs.
_USER_SGPRS: Final = {
    "private_segment_buffer": 4, "dispatch_ptr": 2, "queue_ptr": 2, "kernarg_segment_ptr": 2, "dispatch_id": 2,
    "flat_scratch_init": 2, "private_segment_size": 1,
}  # fmt: skip
_SYSTEM_SGPRS: Final = ("workgroup_id_x", "workgroup_id_y", "workgroup_id_z", "workgroup_info")
# In their order in the MODE register, where each has two bits.
_FLOAT_MODES: Final = ("round_mode_32", "round_mode_16_64", "denorm_mode_32", "denorm_mode_16_64")


class Descriptor:
    def __init__(self, data: bytes) -> None:
        fields = unpack(data)
        self.lds_bytes = fields["group_segment_fixed_size"]
        self.scratch_bytes = fields["private_segment_fixed_size"]  # for each lane
        self.kernarg_bytes = fields["kernarg_size"]
        # Signed, and from the descriptor; a relocatable object has a relocation instead.
        self.entry_offset = (fields["entry_offset"] ^ 1 << 63) - (1 << 63)
        self.wave_size = 32 if fields["wavefront_size32"] else 64
        self.dynamic_stack = bool(fields["uses_dynamic_stack"])
        self.vgprs = (fields["vgpr_blocks"] + 1) * 256 // self.wave_size
        self.float_mode = sum(fields[f"float_{name}"] << 2 * at for at, name in enumerate(_FLOAT_MODES))
        self.dx10_clamp = bool(fields["dx10_clamp"])
        self.ieee_mode = bool(fields["ieee_mode"])
        self.cu_mode = not fields["workgroup_processor_mode"]
        self.scratch_enabled = bool(fields["enable_private_segment"])
        self.user_sgpr_count = fields["user_sgpr_count"]  # with any padding; the system SGPRs start here
        self.user_sgprs = {name: size for name, size in _USER_SGPRS.items() if fields[f"user_sgpr_{name}"]}
        self.system_sgprs = [name for name in _SYSTEM_SGPRS if fields[f"system_sgpr_{name}"]]
        self.workitem_ids = fields["system_vgpr_workitem_id"]  # 0, 1 or 2 for x, xy or xyz
