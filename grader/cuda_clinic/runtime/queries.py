"""What the device says of itself and of an address.

The emulated device resembles the GPU in `device.json`, which `python -m tests.standin.record` writes.
"""

import json
from dataclasses import dataclass, replace
from importlib import resources
from typing import Any

from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.compile import nvrtc_version
from cuda_clinic.runtime.core import Runtime
from cuda_clinic.runtime.status import CudaError

_FACTS = json.loads(resources.files(__package__).joinpath("device.json").read_text())
PROPERTIES: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in _FACTS["properties"].items()}
# The record has the attributes that CuPy lists, which leaves out the compute capability.
_ATTRIBUTE_NAMES = {number: name for name, number in _FACTS["attribute_numbers"].items()}
_ATTRIBUTE_NAMES |= {75: "ComputeCapabilityMajor", 76: "ComputeCapabilityMinor"}
_LACKED_FEATURES = (120, 121, 125)  # the attributes for clusters, deferred mapping and events between processes
MEMORY_TYPES = {"pinned": 1, "device": 2, "managed": 3}
STACK_SIZE, PRINTF_BUFFER_SIZE, HEAP_SIZE = range(3)  # the numbers of `cudaLimit`
_LIMIT_FIELDS = {STACK_SIZE: "stack", HEAP_SIZE: "heap"}  # of the emulator's `Limits`
# As an H100 reports them: the limits that change nothing here, and the least value and the unit of those that round.
_OTHER_LIMITS = {PRINTF_BUFFER_SIZE: 8_650_752, 4: 2048, 5: 64, 6: 9_830_400}
_LIMIT_STEPS = {STACK_SIZE: (0, 16), PRINTF_BUFFER_SIZE: (512 << 10, 1), HEAP_SIZE: (4 << 20, 64 << 10)}
_LARGEST_STACK = 512 << 10  # CUDA's limit on a thread's local memory


@dataclass
class PointerAttributes:
    """With the field names of `cudaPointerAttributes`."""

    type: int
    device: int
    devicePointer: int
    hostPointer: int


def check_device(number: int, count: int = 1) -> None:
    if not 0 <= number < count:
        raise CudaError("cudaErrorInvalidDevice")


def properties(runtime: Runtime) -> dict[str, Any]:
    major, minor = divmod(runtime.architecture, 10)
    ours = {"name": b"CUDA Clinic emulator", "major": major, "minor": minor, "totalGlobalMem": runtime.memory.limit}
    return PROPERTIES | ours


def attributes(runtime: Runtime) -> dict[str, int]:
    """By their names in `cudaDeviceAttr`, without the prefix."""
    major, minor = divmod(runtime.architecture, 10)
    return _FACTS["attributes"] | {"ComputeCapabilityMajor": major, "ComputeCapabilityMinor": minor}


def attribute(runtime: Runtime, number: int) -> int:
    if number in _ATTRIBUTE_NAMES:
        return attributes(runtime)[_ATTRIBUTE_NAMES[number]]
    if number in _LACKED_FEATURES:
        return 0
    raise runtime.unsupported(f"the emulator does not know device attribute {number}")


def limit(runtime: Runtime, number: int) -> int:
    if number in _LIMIT_FIELDS:
        return getattr(runtime.device.limits, _LIMIT_FIELDS[number])
    if number not in _OTHER_LIMITS:
        raise runtime.unsupported(f"the emulator does not know device limit {number}")
    return runtime.limits.get(number, _OTHER_LIMITS[number])


def set_limit(runtime: Runtime, number: int, value: int) -> None:
    runtime.check()
    limit(runtime, number)
    least, unit = _LIMIT_STEPS.get(number, (0, 1))
    value = round_up(max(value, least), unit)
    if number == STACK_SIZE and value > _LARGEST_STACK:
        raise CudaError
    if number == HEAP_SIZE and runtime.has_used_heap and value != runtime.device.limits.heap:
        raise CudaError
    if number in _LIMIT_FIELDS:
        change: dict[str, Any] = {_LIMIT_FIELDS[number]: value}
        runtime.device.limits = replace(runtime.device.limits, **change)
    else:
        runtime.limits[number] = value


def memory_info(runtime: Runtime) -> tuple[int, int]:
    """Free and total bytes."""
    runtime.check()
    return runtime.memory.limit - runtime.memory.used, runtime.memory.limit


def pointer_attributes(runtime: Runtime, address: int) -> PointerAttributes:
    runtime.check()
    allocation = runtime.memory.find(address)
    if allocation is None or (allocation.freed and allocation.origin != "pool"):
        return PointerAttributes(0, -2, 0, address)
    return PointerAttributes(MEMORY_TYPES[allocation.space], 0, address, 0 if allocation.space == "device" else address)


def check_managed(runtime: Runtime, address: int) -> None:
    """Prefetching and advice are only hints about speed, so all that is left of them is this refusal."""
    if pointer_attributes(runtime, address).type != MEMORY_TYPES["managed"]:
        raise CudaError


def version() -> int:
    major, minor = nvrtc_version()
    return major * 1000 + minor * 10
