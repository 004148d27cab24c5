"""A chip together with the modes and limits that one function runs under."""

from typing import Final

from dagisel.ir.model import Function, Module, Unsupported
from dagisel.options import Options
from dagisel.target.chips import MAX_SGPRS, MAX_VGPRS, Chip
from dagisel.target.features import features_of
from dagisel.target.mode import DENORMALS, IEEE, ROUNDING

MAX_WORKGROUP_SIZE: Final = 1024
KEEP_DENORMALS: Final = 3
_UNALIGNED: Final = ("unaligned-buffer-access", "unaligned-ds-access", "unaligned-scratch-access")
# The features that come of a function's modes, and not of its chip.
MODES: Final = (
    "wave64", "denormals", "ieee_denormals", "wide_denormals", "quiets_nans", "clamps_nans", "dynamic_denormals",
    "dynamic_rounding",
)  # fmt: skip
GRAPHICS_STAGES: Final = ("amdgpu_ps", "amdgpu_vs", "amdgpu_gs", "amdgpu_hs", "amdgpu_ls", "amdgpu_es")


def _numbers(function: Function, attribute: str) -> list[int]:
    text = function.attributes.get(attribute, "")
    try:
        return [int(part, 16 if part.startswith("0x") else 10) for part in text.split(",")] if text else []
    except ValueError:
        raise Unsupported(f'the attribute "{attribute}"="{text}" is not a list of numbers') from None


def _required_size(node: str) -> tuple[int, ...]:
    if not node:
        return ()
    sizes = [part.rpartition(" ")[2] for part in node[:-1].split(",")]
    if len(sizes) != 3 or not all(size.isdecimal() and 1 <= int(size) <= MAX_WORKGROUP_SIZE for size in sizes):
        raise Unsupported(f"!reqd_work_group_size is {node}, and not three sizes from 1 to {MAX_WORKGROUP_SIZE}")
    return tuple(map(int, sizes))


def _denormal_mode(text: str) -> int:
    """The descriptor's mode: bit 0 keeps denormal inputs, bit 1 denormal results."""
    results, _, inputs = text.partition(",")
    kept = ("", "ieee", "dynamic")
    return ((inputs or results) in kept) | (results in kept) << 1


class Subtarget:
    def __init__(
        self, chip: Chip, triple: str, module: Module, function: Function, options: Options, changed_mode: int = 0
    ) -> None:
        attributes = self.attributes = function.attributes
        self.chip = chip
        features = features_of(chip, "" if options.retarget else attributes.get("target-features", ""), options.mattr)
        self.isa = features.isa
        self.feature_words = features.words
        self.options = (
            options._replace(disable=(*options.disable, *features.disabled)) if features.disabled else options
        )
        self.optimize = options.opt_level > 0
        self.is_hsa = "amdhsa" in triple
        self.system = [*triple.split("-"), "", ""][2]
        self.kernarg_start = 0 if self.is_hsa or "amdpal" in triple or "mesa3d" in triple else 36

        switches = features.switches
        self.wave_size = 64 if switches.get("wavefrontsize64", not switches.get("wavefrontsize32", True)) else 32
        self.mask_dwords = self.wave_size // 32
        self.cu_mode = switches.get("cumode", False)
        self.mode_is_open = "cumode" not in switches  # to the cu-mode pass
        self.unaligned_access = switches.get("unaligned-access-mode", self.is_hsa) and not (
            features.words and any(not switches.get(name, True) for name in _UNALIGNED)
        )
        self.precise_memory = switches.get("precise-memory", False)

        every_type = attributes.get("denormal-fp-math", "")
        self.denormals_f16_f64 = _denormal_mode(every_type)
        single = attributes.get("denormal-fp-math-f32", every_type)
        self.denormals_f32 = _denormal_mode(single)
        unknown = changed_mode  # the bits of MODE that only the running wave knows
        if not function.is_kernel:
            unknown |= DENORMALS * ("dynamic" in every_type or "dynamic" in single) | ROUNDING * (
                "strictfp" in attributes
            )
        self.unknown_mode = unknown
        self.mode_varies = unknown != 0
        any_denormals = unknown & DENORMALS != 0
        is_shader = function.is_entry and not function.is_kernel
        wants_ieee = attributes["amdgpu-ieee"] == "true" if "amdgpu-ieee" in attributes else not is_shader
        self.ieee_mode = "ieee_mode" in chip.features and wants_ieee
        self.dx10_clamp = attributes.get("amdgpu-dx10-clamp", "true") == "true"

        self.required_size = _required_size(module.attached(function.metadata, "reqd_work_group_size"))
        default_size = self.wave_size if function.convention in GRAPHICS_STAGES else MAX_WORKGROUP_SIZE
        self.max_workgroup_size = (_numbers(function, "amdgpu-flat-work-group-size") or [default_size])[-1]
        if not 1 <= self.max_workgroup_size <= MAX_WORKGROUP_SIZE:
            self.max_workgroup_size = default_size
        self.id_limits = self.required_size or (self.max_workgroup_size,) * 3  # each work-item id is below its own
        counts = _numbers(function, "amdgpu-max-num-workgroups")
        self.workgroup_counts = counts if len(counts) == 3 and min(counts) > 0 else [1 << 32] * 3
        self.high_address_bits = (_numbers(function, "amdgpu-32bit-address-high-bits") or [0])[0]  # of address space 6
        self.single_lane = max(self.id_limits) == 1
        self.single_wave = self.max_workgroup_size <= self.wave_size

        resident = -(-self.max_workgroup_size // (self.wave_size * self.simds))  # a whole workgroup must fit at once
        waves = max([resident, *_numbers(function, "amdgpu-waves-per-eu")[:1]])
        self.allowed_vgprs = chip.vgprs_for_waves(min(waves, 16), self.wave_size)
        self.vgpr_limit = min(self.allowed_vgprs, options.max_vgprs or MAX_VGPRS)
        self.sgpr_limit = min(MAX_SGPRS, options.max_sgprs or MAX_SGPRS)

        modes = {
            "wave64": self.wave_size == 64,
            "denormals": self.denormals_f32 != 0 or any_denormals,
            "ieee_denormals": self.denormals_f32 == KEEP_DENORMALS and not any_denormals,
            "wide_denormals": self.denormals_f16_f64 != 0,
            "quiets_nans": self.ieee_mode or "ieee_mode" in chip.features and unknown & IEEE != 0,
            "clamps_nans": "ieee_mode" not in chip.features or function.is_entry and self.dx10_clamp and unknown == 0,
            "dynamic_denormals": any_denormals,
            "dynamic_rounding": unknown & ROUNDING != 0,
        }
        self.features = features.own | {name for name, on in modes.items() if on}

    @property
    def simds(self) -> int:
        """Those that share a workgroup."""
        return 2 if self.cu_mode else 4

    def enabled(self, optimization: str) -> bool:
        return self.options.enables(optimization) if self.options.disable else self.optimize
