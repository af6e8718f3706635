"""Print what the NVIDIA driver reports, as JSON. A script with no dependencies: the `clinic` launcher runs it too."""

import ctypes
import json

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


def _number(function: "ctypes._NamedFuncPointer", *arguments: int) -> int:
    value = ctypes.c_int()
    function(ctypes.byref(value), *arguments)
    return value.value


def newest_cuda(driver: int, architectures: "list[int]") -> int:
    """The newest major version of CUDA that fits. 13 dropped the GPUs before Turing, though its driver runs them."""
    return min(driver // 1000, 13 if min(architectures, default=0) >= 75 else 12)


def probe() -> dict[str, object]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"status": None, "driver": 0, "gpus": [], "cuda": 0}
    status = cuda.cuInit(0)
    gpus = []
    for index in range(0 if status else _number(cuda.cuDeviceGetCount)):
        device = _number(cuda.cuDeviceGet, index)
        name = ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        major, minor = (_number(cuda.cuDeviceGetAttribute, part, device) for part in (_MAJOR, _MINOR))
        gpus.append((index, name.value.decode(), 10 * major + minor))
    driver = _number(cuda.cuDriverGetVersion)
    return {"status": status, "driver": driver, "gpus": gpus, "cuda": newest_cuda(driver, [gpu[2] for gpu in gpus])}


if __name__ == "__main__":
    print(json.dumps(probe()))
