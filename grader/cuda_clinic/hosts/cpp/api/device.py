"""The device as a whole, and error codes."""

from ctypes import c_int

from cuda_clinic.hosts.cpp.api.state import Int, State
from cuda_clinic.hosts.cpp.errors import error_name, error_text
from cuda_clinic.runtime import lifetimes, queries
from cuda_clinic.runtime.status import CudaError

_MAP_HOST = 8  # the one of the device's flags that is always set


def cudaPeekAtLastError(state: State) -> int:
    return state.thread.last_error


def cudaGetLastError(state: State) -> int:
    status, state.thread.last_error = state.thread.last_error, 0
    return status


def cudaGetErrorName(state: State, status: Int) -> int:
    return state.host.process.constant(error_name(status))


def cudaGetErrorString(state: State, status: Int) -> int:
    return state.host.process.constant(error_text(status))


def cudaDeviceSynchronize(state: State) -> None:
    state.runtime.wait()


def cudaDeviceReset(state: State) -> None:
    lifetimes.free_all(state.runtime)
    state.modules.reset()
    state.bind_managed()


cudaThreadSynchronize, cudaThreadExit = cudaDeviceSynchronize, cudaDeviceReset  # CUDA 12 still has these names


def cudaGetDeviceCount(state: State, slot: int) -> None:
    state.store(slot, state.gpus, c_int)


def cudaGetDevice(state: State, slot: int) -> None:
    state.store(slot, state.runtime.recorder.gpu, c_int)


def cudaChooseDevice(state: State, slot: int) -> None:
    cudaGetDevice(state, slot)


def cudaSetDevice(state: State, device: Int) -> None:
    cudaInitDevice(state, device)
    state.runtime.recorder.gpu = device


def cudaInitDevice(state: State, device: Int) -> None:
    state.check_devices(device)


def cudaGetDeviceProperties(state: State, result: int, device: Int) -> None:
    state.check_devices(device)
    attributes = queries.attributes(state.runtime)  # some properties are only recorded as attributes
    alike = {name[0].lower() + name[1:]: value for name, value in attributes.items()}
    state.fill("cudaDeviceProp", result, alike | {"memPitch": alike["maxPitch"]} | queries.properties(state.runtime))


def cudaDeviceGetAttribute(state: State, slot: int, attribute: Int, device: Int) -> None:
    state.check_devices(device)
    state.store(slot, queries.attribute(state.runtime, attribute), c_int)


def cudaDeviceCanAccessPeer(state: State, slot: int, device: Int, peer: Int) -> None:
    state.check_devices(device, peer)
    state.store(slot, 0, c_int)


def cudaDeviceEnablePeerAccess(state: State) -> None:
    """There is one device, and it is not its own peer."""
    raise CudaError("cudaErrorInvalidDevice")


def cudaDeviceSetLimit(state: State, limit: Int, value: int) -> None:
    queries.set_limit(state.runtime, limit, value)


def cudaDeviceGetLimit(state: State, slot: int, limit: Int) -> None:
    state.store(slot, queries.limit(state.runtime, limit))


def cudaRuntimeGetVersion(state: State, slot: int) -> None:
    state.store(slot, queries.version(), c_int)


cudaDriverGetVersion = cudaRuntimeGetVersion


def cudaSetDeviceFlags(state: State, flags: Int) -> None:
    state.runtime.check()
    state.settings["flags"] = flags


def cudaGetDeviceFlags(state: State, slot: int) -> None:
    state.store(slot, state.settings.get("flags", 0) | _MAP_HOST, c_int)


def cudaDeviceSetCacheConfig(state: State, preference: Int) -> None:
    state.runtime.check()
    state.settings["cache"] = preference


def cudaDeviceGetCacheConfig(state: State, slot: int) -> None:
    state.store(slot, state.settings.get("cache", 0), c_int)


def cudaProfilerStart(state: State) -> None:
    """These calls tune speed or start a profiler, and change no result."""
    state.runtime.check()


cudaProfilerStop = cudaDeviceSetSharedMemConfig = cudaCtxResetPersistingL2Cache = cudaProfilerStart
