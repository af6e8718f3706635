"""What to write in place of standard names and headers that NVRTC, unlike nvcc, does not have."""

import re

_INFINITY = "`__int_as_float(0x7f800000)`"
_INSTEAD = {
    "INFINITY": _INFINITY,
    "HUGE_VALF": _INFINITY,
    "HUGE_VAL": "`__longlong_as_double(0x7ff0000000000000)`",
    "NAN": "`__int_as_float(0x7fffffff)`",
    "FLT_MAX": "`3.402823466e+38f`",
    "FLT_MIN": "`1.175494351e-38f`",
    "FLT_EPSILON": "`1.192092896e-7f`",
    "DBL_MAX": "`1.7976931348623157e+308`",
    "DBL_MIN": "`2.2250738585072014e-308`",
    "DBL_EPSILON": "`2.220446049250313e-16`",
    "M_PI": "`3.141592653589793`",
    "M_E": "`2.718281828459045`",
    "M_SQRT2": "`1.4142135623730951`",
}
_HEADERS = {
    r"U?(CHAR|SHRT|INT|LONG|LLONG)_(MAX|MIN)": "climits",
    r"u?int(8|16|32|64|ptr)_t|U?INT(8|16|32|64)_(MAX|MIN)": "cstdint",
}
_UNDEFINED = re.compile(r'identifier "(\w+)" is undefined')
_MISSING = re.compile(r'cannot open source file "c?(math|stdio|stdlib|assert|float|limits|stdint)(\.h)?"')


def advice(complaint: str) -> str | None:
    """One sentence for a message of the compiler's, if it is about such a name or header."""
    if missing := _MISSING.search(complaint):
        if missing[1] in ("math", "stdio", "stdlib", "assert"):
            return "NVRTC has no such header. Leave it out: a kernel has `sqrtf`, `printf` and their like without it."
        if missing[1] == "float":
            return "NVRTC has no such header. Leave it out, and write a limit such as `FLT_MAX` as a number."
        header = "limits" if missing[0].endswith('"limits"') else f"c{missing[1]}"
        return f"NVRTC has no such header. Include `<cuda/std/{header}>` instead."
    undefined = _UNDEFINED.search(complaint)
    name = undefined[1] if undefined else ""
    if name in _INSTEAD:
        return f"`{name}` comes from a C header that NVRTC does not have. Write {_INSTEAD[name]} instead."
    headers = (header for pattern, header in _HEADERS.items() if re.fullmatch(pattern, name))
    return next((f"NVRTC has `{name}` only after `#include <cuda/std/{header}>`." for header in headers), None)
