"""Answers a program's call by its name, and keeps the last error as CUDA does."""

import ctypes
import functools
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from cuda_clinic.hosts.cpp.api import device, kernels, memory, slips, streams
from cuda_clinic.hosts.cpp.api.state import Int, State, StreamHandle
from cuda_clinic.runtime.handles import PER_THREAD_STREAM
from cuda_clinic.runtime.status import STATUS, CudaError

# A header adds a version to some names, and under `--default-stream per-thread` a mark for that.
_SYMBOL = re.compile(r"(\w+?)(?:_v\d)?(_pt(?:ds|sz))?")
_READS_LAST_ERROR = ("cudaGetLastError", "cudaPeekAtLastError")
_TAKES_ANY_ADDRESS = ("cudaMemcpy", "cudaMemset", "cudaFree")
FUNCTIONS: dict[str, Callable[..., int | None]] = {
    name: function
    for module in (device, kernels, memory, streams)
    for name, function in vars(module).items()
    if name.lstrip("_").startswith("cuda")
}


@functools.cache
def _parameter_types(function: Callable[..., Any]) -> list[Any]:
    return [parameter.annotation for parameter in inspect.signature(function).parameters.values()][1:]


def answer(state: State, symbol: str, words: Sequence[int]) -> int:
    """What the call returns. Raises Unsupported."""
    parts = _SYMBOL.fullmatch(symbol)
    name = state.function = parts[1] if parts else symbol
    state.default_stream = PER_THREAD_STREAM if parts and parts[2] else 0
    if name not in FUNCTIONS:
        raise state.runtime.unsupported(f"the emulator does not have `{name}`")
    function, waits, known = FUNCTIONS[name], state.runtime.waits, len(state.runtime.findings)
    values = [
        ctypes.c_int(word).value if kind is Int else (word or state.default_stream) if kind is StreamHandle else word
        for kind, word in zip(_parameter_types(function), words, strict=False)
    ]
    try:
        result = function(state, *values) or 0
        status = result if name in _READS_LAST_ERROR else 0
    except CudaError as error:
        result = status = error.status
        if status != STATUS["cudaErrorNotReady"]:
            state.thread.last_error = status
    finally:
        if state.runtime.waits != waits:
            show_printed(state)
    if name.startswith(_TAKES_ANY_ADDRESS) and len(state.runtime.findings) > known:
        slips.explain_addresses(state, known, values[:3])
    if status and state.function:
        fault = state.runtime.device.fault
        launched_on = state.faulted_on if fault and STATUS[fault] == status else None
        state.unread.returned(name, state.host.line(), status, launched_on)
    return result


def show_printed(state: State) -> None:
    """What kernels print is kept on the device until the host waits for it."""
    sys.stdout.writelines(text for _, text in state.printed)
    sys.stdout.flush()
    state.printed.clear()
