"""Print what the NVIDIA driver reports, as JSON. A script with no dependencies: the `clinic` launcher runs it too."""

import ctypes
import json

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


def _number(function: "ctypes._NamedFuncPointer", *arguments: int) -> int:
    value = ctypes.c_int()
    function(ctypes.byref(value), *arguments)
    return value.value


def probe() -> dict[str, object]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"status": None, "driver": 0, "gpus": []}
    status = cuda.cuInit(0)
    gpus = []
    for index in range(0 if status else _number(cuda.cuDeviceGetCount)):
        device = _number(cuda.cuDeviceGet, index)
        name = ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        major, minor = (_number(cuda.cuDeviceGetAttribute, part, device) for part in (_MAJOR, _MINOR))
        gpus.append((index, name.value.decode(), 10 * major + minor))
    return {"status": status, "driver": _number(cuda.cuDriverGetVersion), "gpus": gpus}


if __name__ == "__main__":
    print(json.dumps(probe()))
