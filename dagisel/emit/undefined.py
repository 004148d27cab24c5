"""What to tell the user about symbols that a code object needs and the module does not define."""

import re
from typing import Final

_MATH: Final = (
    "a?(?:sin|cos|tan)(?:h|pi)?|atan2(?:pi)?|sincos|exp(?:2|10|m1)?|log(?:2|10|1p|b)?|ilogb|pow[nr]?|rootn|r?sqrt|cbrt|"
    "hypot|erfc?|[lt]gamma|fabs|floor|ceil|trunc|round|rint|fm(?:a|in|ax|od)|fdim|remainder|remquo|(?:ld|fr)exp|modf|"
    "copysign|nextafter"
)
_OPENCL: Final = (
    r"get_(?:global|local|group|num|work|sub_group|enqueued|max_sub|image)_\w+|barrier|(?:read_|write_)?mem_fence|"
    r"(?:work_group|sub_group|atomic|atom|native|half|convert|async_work_group|fast)_\w+|v(?:load|store)\w*|"
    r"(?:read|write)_image\w*|min|max|abs|abs_diff|clamp|mix|step|sign|fract|dot|cross|length|distance|normalize|"
    r"mad|m(?:ul|ad)(?:24|_hi)|(?:add|sub|mad)_sat|clz|ctz|popcount|rotate|(?:bit)?select|shuffle2?|any|all|"
    r"is(?:nan|inf|finite|normal)|signbit|__printf_alloc"
)
_OPENCL_ADVICE: Final = "is an OpenCL built-in: --link ROCm's opencl.bc, ocml.bc and ockl.bc, or under Mesa, libclc"


def undefined_message(names: list[str]) -> str:
    first_for = {advice: name for name in reversed(names) if (advice := _advice(name))}
    hints = [f"{name} {advice}" for advice, name in first_for.items()][::-1][:3]
    if not all(map(_advice, names)):
        hints.append("--link the IR that defines them, or write an object and link it")
    return f"a code object cannot refer to undefined symbols: {', '.join(names)}; {'; '.join(hints)}"


def _advice(name: str) -> str:
    if library := re.match(r"__(ocml|ockl)_", name):
        return f"is ROCm's: --link {library[1]}.bc"
    if math := re.fullmatch(f"({_MATH})(f?)", name):
        return f"is C's: call __ocml_{math[1]}_f{32 if math[2] else 64} in its place, and --link ROCm's ocml.bc"
    mangled = re.match(r"_Z(\d{1,3})(.*)", name)
    return (
        _OPENCL_ADVICE if re.fullmatch(f"{_MATH}|{_OPENCL}", mangled[2][: int(mangled[1])] if mangled else name) else ""
    )
