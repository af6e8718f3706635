"""Allocating, freeing, copying and filling."""

from dataclasses import asdict

from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.memory import Allocation, Space
from cuda_clinic.hosts.cpp.api import slips
from cuda_clinic.hosts.cpp.api.state import Int, State, StreamHandle
from cuda_clinic.runtime import lifetimes, queries, registration, transfers
from cuda_clinic.runtime.places import Range, check_range
from cuda_clinic.runtime.status import CudaError

_PITCH_UNIT = 512


def _allocate(state: State, slot: int, nbytes: int, space: Space) -> None:
    slips.check_slot(state, slot)
    state.store(slot, 0)  # also when the call fails
    with state.host.storing_at(slot):
        state.store(slot, lifetimes.allocate(state.runtime, nbytes, space))


def cudaMalloc(state: State, slot: int, nbytes: int) -> None:
    _allocate(state, slot, nbytes, "device")


def cudaMallocAsync(state: State, slot: int, nbytes: int, stream: StreamHandle) -> None:
    state.runtime.handles.stream(stream)
    _allocate(state, slot, nbytes, "device")


def cudaMallocManaged(state: State, slot: int, nbytes: int) -> None:
    _allocate(state, slot, nbytes, "managed")


def cudaHostAlloc(state: State, slot: int, nbytes: int) -> None:
    _allocate(state, slot, nbytes, "pinned")


cudaMallocHost = cudaHostAlloc


def cudaMallocPitch(state: State, slot: int, pitch_slot: int, width: int, height: int) -> None:
    pitch = round_up(width, _PITCH_UNIT)
    state.store(pitch_slot, pitch)
    _allocate(state, slot, pitch * height, "device")


def cudaMalloc3D(state: State, result: int, width: int, height: int, depth: int) -> None:
    cudaMallocPitch(state, result, result + 8, width, height * depth)
    state.store(result + 16, width)
    state.store(result + 24, height)


def cudaFree(state: State, address: int) -> None:
    lifetimes.free(state.runtime, address, state.function)


cudaFreeHost = cudaFree


def cudaFreeAsync(state: State, address: int, stream: StreamHandle) -> None:
    state.runtime.handles.stream(stream)
    cudaFree(state, address)


def cudaHostRegister(state: State, address: int, nbytes: int, flags: Int) -> None:
    registration.register(state.runtime, address, nbytes, flags)


def cudaHostUnregister(state: State, address: int) -> None:
    registration.unregister(state.runtime, address)


def cudaHostGetDevicePointer(state: State, slot: int, address: int) -> None:
    found = queries.pointer_attributes(state.runtime, address)
    if not found.devicePointer or not found.hostPointer:
        raise CudaError
    state.store(slot, address)


def cudaPointerGetAttributes(state: State, result: int, address: int) -> None:
    state.fill("cudaPointerAttributes", result, asdict(queries.pointer_attributes(state.runtime, address)))


def cudaMemGetInfo(state: State, free_slot: int, total_slot: int) -> None:
    for slot, value in zip((free_slot, total_slot), queries.memory_info(state.runtime), strict=True):
        if slot:
            state.store(slot, value)


def cudaMemPrefetchAsync(state: State, address: int) -> None:
    queries.check_managed(state.runtime, address)


cudaMemAdvise = cudaMemPrefetchAsync


def cudaStreamAttachMemAsync(state: State, stream: StreamHandle, address: int) -> None:
    state.runtime.handles.stream(stream)
    queries.check_managed(state.runtime, address)


def _copy(state: State, target: int, source: int, nbytes: int, kind: int, stream: int | None) -> None:
    """A copy with no stream is one that waits."""
    queue = state.runtime.handles.stream(state.default_stream if stream is None else stream)
    transfers.copy(state.runtime, target, source, nbytes, kind, queue, blocking=stream is None)


def cudaMemcpy(state: State, target: int, source: int, nbytes: int, kind: Int) -> None:
    _copy(state, target, source, nbytes, kind, None)


def cudaMemcpyAsync(state: State, target: int, source: int, nbytes: int, kind: Int, stream: StreamHandle) -> None:
    _copy(state, target, source, nbytes, kind, stream)


def cudaMemcpyPeer(state: State, target: int, into: Int, source: int, out_of: Int, nbytes: int) -> None:
    state.check_devices(into, out_of)
    _copy(state, target, source, nbytes, transfers.DEVICE_TO_DEVICE, None)


def cudaMemcpyPeerAsync(
    state: State, target: int, into: Int, source: int, out_of: Int, nbytes: int, stream: StreamHandle
) -> None:
    state.check_devices(into, out_of)
    _copy(state, target, source, nbytes, transfers.DEVICE_TO_DEVICE, stream)


def _copy_rows(state: State, shape: tuple[int, ...], kind: int, stream: int | None) -> None:
    for row in transfers.rows(state.runtime, *shape):
        _copy(state, *row, kind, stream)


def cudaMemcpy2D(
    state: State, target: int, target_pitch: int, source: int, source_pitch: int, width: int, height: int, kind: Int
) -> None:
    _copy_rows(state, (target, target_pitch, source, source_pitch, width, height), kind, None)


def cudaMemcpy2DAsync(
    state: State,
    target: int,
    target_pitch: int,
    source: int,
    source_pitch: int,
    width: int,
    height: int,
    kind: Int,
    stream: StreamHandle,
) -> None:
    _copy_rows(state, (target, target_pitch, source, source_pitch, width, height), kind, stream)


def _copy_box(state: State, parameters: int, stream: int | None) -> None:
    given = state.struct("cudaMemcpy3DParms", parameters)
    if given["srcArray"] or given["dstArray"]:
        raise state.runtime.unsupported("the emulator does not have CUDA arrays")

    def slice_at(side: str, z: int) -> tuple[int, int]:
        address, pitch, _, rows = given[f"{side}Ptr"].item()
        x, y, first = given[f"{side}Pos"].item()
        return address + ((first + z) * rows + y) * pitch + x, pitch

    width, height, depth = given["extent"].item()
    for z in range(depth):
        _copy_rows(state, (*slice_at("dst", z), *slice_at("src", z), width, height), int(given["kind"]), stream)


def cudaMemcpy3D(state: State, parameters: int) -> None:
    _copy_box(state, parameters, None)


def cudaMemcpy3DAsync(state: State, parameters: int, stream: StreamHandle) -> None:
    _copy_box(state, parameters, stream)


def cudaMemsetAsync(state: State, address: int, value: Int, nbytes: int, stream: StreamHandle) -> None:
    transfers.fill(state.runtime, address, value, nbytes, state.runtime.handles.stream(stream))


def cudaMemset(state: State, address: int, value: Int, nbytes: int) -> None:
    queue = state.runtime.handles.stream(state.default_stream)
    transfers.fill(state.runtime, address, value, nbytes, queue, blocking=True)


def cudaMemset2DAsync(
    state: State, address: int, pitch: int, value: Int, width: int, height: int, stream: StreamHandle
) -> None:
    if width > pitch and height > 1:
        raise CudaError
    for row in range(height):
        cudaMemsetAsync(state, address + row * pitch, value, width, stream)


def cudaMemset2D(state: State, address: int, pitch: int, value: Int, width: int, height: int) -> None:
    cudaMemset2DAsync(state, address, pitch, value, width, height, StreamHandle(state.default_stream))


def cudaMemset3D(
    state: State,
    address: int,
    pitch: int,
    rows: int,
    value: Int,
    width: int,
    height: int,
    depth: int,
    stream: StreamHandle,
) -> None:
    for z in range(depth):
        cudaMemset2DAsync(state, address + z * rows * pitch, pitch, value, width, height, stream)


def _symbol(state: State, symbol: int) -> Allocation:
    state.runtime.check()
    allocation = state.modules.variable(symbol) or state.runtime.memory.find(symbol)
    if (
        allocation is None
        or allocation.origin not in ("global", "constant")
        or (symbol not in state.modules.variables and allocation.space != "managed")
    ):
        lines = [
            f"`{state.function}` was given something that is no `__device__` or `__constant__` variable",
            f"The address {Range.at(state.runtime, symbol, 1).whereabouts}.",
            "It takes the variable itself: not its name in quotes, not `&` of it, and not one of its elements.",
        ]
        state.runtime.report("invalid-pointer", lines)
        raise CudaError("cudaErrorInvalidSymbol")
    return allocation


def _symbol_address(state: State, symbol: int, nbytes: int, offset: int, kind: int, verb: str) -> int:
    if not nbytes:
        return 0
    span = Range(state.runtime, (allocation := _symbol(state, symbol)).address + offset, nbytes, allocation)
    if not check_range(span, "the copy", verb):
        raise CudaError
    from_host = transfers.HOST_TO_DEVICE if verb == "writes" else transfers.DEVICE_TO_HOST
    if kind not in (from_host, transfers.DEVICE_TO_DEVICE, transfers.DEFAULT):
        raise CudaError("cudaErrorInvalidMemcpyDirection")
    return span.address


def cudaMemcpyToSymbol(state: State, symbol: int, source: int, nbytes: int, offset: int, kind: Int) -> None:
    _copy(state, _symbol_address(state, symbol, nbytes, offset, kind, "writes"), source, nbytes, kind, None)


def cudaMemcpyToSymbolAsync(
    state: State, symbol: int, source: int, nbytes: int, offset: int, kind: Int, stream: StreamHandle
) -> None:
    _copy(state, _symbol_address(state, symbol, nbytes, offset, kind, "writes"), source, nbytes, kind, stream)


def cudaMemcpyFromSymbol(state: State, target: int, symbol: int, nbytes: int, offset: int, kind: Int) -> None:
    _copy(state, target, _symbol_address(state, symbol, nbytes, offset, kind, "reads"), nbytes, kind, None)


def cudaMemcpyFromSymbolAsync(
    state: State, target: int, symbol: int, nbytes: int, offset: int, kind: Int, stream: StreamHandle
) -> None:
    _copy(state, target, _symbol_address(state, symbol, nbytes, offset, kind, "reads"), nbytes, kind, stream)


def cudaGetSymbolAddress(state: State, slot: int, symbol: int) -> None:
    state.store(slot, _symbol(state, symbol).address)


def cudaGetSymbolSize(state: State, slot: int, symbol: int) -> None:
    state.store(slot, _symbol(state, symbol).nbytes)
