"""Whole arrays on their way between the host and the device."""

from typing import Any

import numpy as np

from cuda_clinic.runtime import transfers
from cuda_clinic.standin.arrays.elements import Elements, Opened, blank_like, device_dtype, element_bytes
from cuda_clinic.standin.arrays.operations import submit
from cuda_clinic.standin.boundary import program_errors
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda.streams import queue_of


def upload(value: Any, dtype: Any, order: str | None, blocking: bool) -> Any:
    """A new device array with a host value's contents."""
    with program_errors():
        host = np.asarray(value, dtype)
    array = blank_like(host, host.shape, device_dtype(host.dtype), "A" if order in (None, "K") else order)
    _send(array, host, None, blocking)
    current().timeline.retain(host.ctypes.data)
    return array


def _send(array: Elements, host: np.ndarray, stream: Any, blocking: bool) -> None:
    if host.size and (host.strides != array.strides or host.dtype != array.dtype):
        staged: np.ndarray = np.ndarray(host.shape, array.dtype, np.zeros(host.nbytes, "u1"), strides=array.strides)
        staged[...] = host
        host = staged
    current().host.arrays.note(host)
    transfers.copy(
        current(), array.data.ptr, host.ctypes.data, host.nbytes, transfers.HOST_TO_DEVICE, queue_of(stream), blocking
    )


def set_from(array: Elements, host: Any, stream: Any) -> None:
    if not isinstance(host, np.ndarray):
        raise TypeError("Only numpy.ndarray can be set to cupy.ndarray")
    if host.dtype != array.dtype:
        raise TypeError(f"{host.dtype} array cannot be set to {array.dtype} array")
    if host.shape != array._shape:
        raise ValueError(f"Shape mismatch. Old shape: {array._shape}, new shape: {host.shape}")
    if not (array._is_dense("C") or array._is_dense("F")):
        raise RuntimeError("Cannot set to non-contiguous array")
    _send(array, host, stream, blocking=False)


def _check_out(array: Elements, out: Any) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError("Only numpy.ndarray can be obtained fromcupy.ndarray")
    if out.dtype != array.dtype:
        raise TypeError(f"{out.dtype} array cannot be obtained from {array.dtype} array")
    if out.shape != array._shape:
        raise ValueError(f"Shape mismatch. Expected shape: {array._shape}, actual shape: {out.shape}")
    if not out.flags.forc:
        raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")


def download(array: Elements, stream: Any = None, order: str = "C", out: Any = None, blocking: bool = True) -> Any:
    context = current()
    if out is None:
        is_fortran = order.upper() == "F" or (order.upper() == "A" and array._is_dense("F"))
        out = np.empty(array._shape, array.dtype, "F" if is_fortran else "C")
        context.host.arrays.note(out, context.script.destination(or_expression=False))
    else:
        _check_out(array, out)
        context.host.arrays.note(out)
    if array._is_dense("C" if out.flags.c_contiguous else "F"):
        transfers.copy(
            current(), out.ctypes.data, array.data.ptr, out.nbytes, transfers.DEVICE_TO_HOST, queue_of(stream), blocking
        )
    else:
        _gather(Opened.of(array), out, stream)
    return out


def _gather(opened: Opened, out: np.ndarray, stream: Any) -> None:
    context = current()
    line = context.host.line()
    context.check()
    submit("the copy", [opened], [], stream)
    context.wait(context.timeline.record(queue_of(stream)), traced=False)
    element_bytes(out)[...] = element_bytes(opened.values)
    context.memory.bytes_at(out.ctypes.data, out.nbytes)[1][:] = 0
    context.recorder.copied(out.ctypes.data, opened.span.address, out.nbytes, line)
    if gap := opened.gap():
        host = context.host.arrays.note(out) if out.flags.c_contiguous else None
        arrived = out.reshape(-1, order="A").view(np.uint8)
        context.add(context.readback.copied(gap, line, arrived, host.array() if host else None))
