"""Launches, kernels' attributes, and the calls with which nvcc's own code registers them."""

import contextlib
import ctypes
import io
from ctypes import c_int, c_uint

from cuda_clinic.emulator.arguments import Argument
from cuda_clinic.emulator.naming import source_name
from cuda_clinic.hosts.cpp.api.state import Int, State, StreamHandle
from cuda_clinic.hosts.cpp.debuginfo import VOID
from cuda_clinic.hosts.cpp.variables import word_at
from cuda_clinic.runtime import kernels, launches
from cuda_clinic.runtime.status import CudaError
from cuda_clinic.trace import Dim3

# The fields of `cudaFuncAttributes`, in the order of the runtime's ATTRIBUTES.
_FIELDS = """maxThreadsPerBlock sharedSizeBytes constSizeBytes localSizeBytes numRegs ptxVersion binaryVersion
cacheModeCA maxDynamicSharedSizeBytes preferredShmemCarveout"""
_COOPERATIVE, _CLUSTER = 2, 4  # among the attributes of a launch


def _dim3(x_and_y: int, z: int) -> Dim3:
    """A `dim3` travels in two registers."""
    return x_and_y & 0xFFFFFFFF, x_and_y >> 32, z & 0xFFFFFFFF


def _text(address: int) -> str:
    return ctypes.string_at(address).decode()


def __cudaRegisterFatBinary(state: State) -> int:
    state.modules.count += 1
    return state.modules.count


def __cudaRegisterFatBinaryEnd(state: State) -> None:
    return None


__cudaUnregisterFatBinary = __cudaRegisterFatBinaryEnd


def __cudaRegisterFunction(state: State, module: int, function: int, _: int, name: int) -> None:
    state.modules.functions[function] = module, _text(name)


def __cudaRegisterVar(state: State, module: int, placeholder: int, _: int, name: int) -> None:
    state.modules.variables[placeholder] = module, _text(name)
    state.host.device_variables.add(placeholder)


def __cudaRegisterManagedVar(state: State, module: int, slot: int, _: int, name: int) -> None:
    state.modules.variables[slot] = module, _text(name)
    state.managed.append(slot)


def __cudaInitModule(state: State) -> int:
    """Comes before the host's first use of a `__managed__` variable."""
    state.bind_managed()
    return 1


def __cudaGetKernel(state: State, slot: int, function: int) -> None:
    state.store(slot, function)


cudaGetKernel = __cudaGetKernel


def __cudaPushCallConfiguration(
    state: State, grid: int, grid_z: int, block: int, block_z: int, shared_bytes: int, stream: int
) -> None:
    given = (*_dim3(grid, grid_z), *_dim3(block, block_z), shared_bytes, stream)
    state.thread.configurations.append((given, state.host.frames))


def __cudaPopCallConfiguration(state: State, grid: int, block: int, shared_slot: int, stream_slot: int) -> None:
    if not state.thread.configurations:
        raise CudaError("cudaErrorMissingConfiguration")
    (*sizes, shared_bytes, stream), state.thread.launching_from = state.thread.configurations.pop()
    for axis, size in enumerate(sizes):
        state.store((grid, block)[axis // 3] + 4 * (axis % 3), size, c_uint)
    state.store(shared_slot, shared_bytes)
    state.store(stream_slot, stream)


def cudaLaunchKernel(
    state: State,
    function: int,
    grid: int,
    grid_z: int,
    block: int,
    block_z: int,
    values: int,
    shared_bytes: int,
    stream: StreamHandle,
) -> None:
    shape = _dim3(grid, grid_z), _dim3(block, block_z), shared_bytes
    is_cooperative = state.function == "cudaLaunchCooperativeKernel"
    has_brackets = bool(state.thread.launching_from)
    if has_brackets:  # what lies between the student's line and this call is nvcc's
        state.host.frames, state.thread.launching_from = state.thread.launching_from, []
    try:
        queue = state.runtime.handles.stream(stream)
        _launch(state, function, launches.Configuration(*shape, queue, is_cooperative), values)
    except CudaError as error:
        if has_brackets:
            state.function = ""
            name = source_name(state.modules.functions[function][1])
            state.unread.launch_failed(name, state.host.line(), error.status)
        raise


__cudaLaunchKernel = cudaLaunchCooperativeKernel = cudaLaunchKernel


def cudaLaunchKernelExC(state: State, configuration: int, function: int, values: int) -> None:
    given = state.struct("cudaLaunchConfig_st", configuration)
    listed = (state.struct("cudaLaunchAttribute_st", int(given["attrs"]), n) for n in range(int(given["numAttrs"])))
    attributes = {int(each["id"]): each["val"] for each in listed}
    if _CLUSTER in attributes:
        raise state.runtime.unsupported("the emulator does not have clusters of blocks")
    is_cooperative = _COOPERATIVE in attributes and bool(attributes[_COOPERATIVE]["cooperative"])
    queue = state.runtime.handles.stream(int(given["stream"]) or state.default_stream)
    shape = given["gridDim"].item(), given["blockDim"].item(), int(given["dynamicSmemBytes"])
    _launch(state, function, launches.Configuration(*shape, queue, is_cooperative), values)


def _launch(state: State, function: int, given: launches.Configuration, values: int) -> None:
    runtime, host, info = state.runtime, state.host, state.host.info
    runtime.check()
    loaded = state.modules.kernel(function)
    sizes = loaded.kernel.parameter_sizes
    described = info.function(function - host.process.base)
    types = described.parameters if described and len(described.parameters) == len(sizes) else (VOID,) * len(sizes)
    names = state.modules.parameter_names.get(loaded.name, ())
    launches.prepare(runtime)
    arguments, references = [], []
    for position, (size, key) in enumerate(zip(sizes, types, strict=True)):
        data = ctypes.string_at(word_at(values + 8 * position), size)
        name = (len(names) == len(sizes) and names[position]) or f"argument {position + 1}"
        kind, address = info.type(key), int.from_bytes(data[:8], "little")
        allocation = runtime.memory.find(address) if info.stars(key) else None
        if allocation and allocation.address == address:
            host.describe(allocation, kind.target)
        if kind.kind == "reference" and allocation is None:
            references.append(name)
        arguments.append(Argument(data, name, info.dtype(key) if kind.kind == "struct" else None))
    known, printed = len(runtime.findings), io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            launches.launch(runtime, loaded, given, arguments, [info.stars(key) for key in types])
    finally:
        runtime.place(known, "This happens inside a library's kernel, which this line launches.")
        if printed.tell():
            state.printed.append((host.line(), printed.getvalue()))
    if runtime.device.fault:
        state.faulted_on = state.faulted_on or host.line()
    for name in references:
        reason = f"`{loaded.name}` takes `{name}` by reference, and a reference is an address: the value is not copied."
        runtime.explain(known, "host-pointer", f"`{name}`", reason)


def cudaFuncGetAttributes(state: State, result: int, function: int) -> None:
    state.runtime.check()
    loaded = state.modules.kernel(function)
    values = (loaded.attribute(name, state.runtime.architecture) for name in kernels.ATTRIBUTES)
    state.fill("cudaFuncAttributes", result, dict(zip(_FIELDS.split(), values, strict=True)))


def cudaFuncSetAttribute(state: State, function: int, attribute: Int, value: Int) -> None:
    if not 0 <= attribute < len(kernels.ATTRIBUTES):
        raise state.runtime.unsupported(f"the emulator does not know kernel attribute {attribute}")
    state.modules.kernel(function).set_attribute(kernels.ATTRIBUTES[attribute], value)


def cudaFuncSetCacheConfig(state: State, function: int) -> None:
    state.modules.kernel(function)


cudaFuncSetSharedMemConfig = cudaFuncSetCacheConfig


def cudaOccupancyMaxActiveBlocksPerMultiprocessor(
    state: State, slot: int, function: int, threads: Int, shared_bytes: int
) -> None:
    state.store(slot, state.modules.kernel(function).active_blocks(threads, shared_bytes), c_int)


cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = cudaOccupancyMaxActiveBlocksPerMultiprocessor
