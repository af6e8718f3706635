"""The functions that make arrays or move them between the host and the device. Each has CuPy's name."""

import sys
from typing import Any

import numpy as np

from cuda_clinic.standin.arrays import indexing, uploads
from cuda_clinic.standin.arrays.array import ARRAY_TYPE, ndarray
from cuda_clinic.standin.arrays.elements import Elements, blank_like, device_dtype
from cuda_clinic.standin.arrays.operations import Operation, arrays_in
from cuda_clinic.standin.boundary import as_shape, expect, program_errors
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda import memory, pools


def empty(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    return ndarray(shape, dtype, order=order)


def zeros(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    return _cleared(empty(shape, dtype, order))


def ones(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    return _filled(empty(shape, dtype, order), 1)


def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> ndarray:
    if dtype is None:
        with program_errors():
            dtype = type(fill_value) if isinstance(fill_value, int | float | complex) else fill_value.dtype
    return _filled(empty(shape, dtype, order), fill_value)


def empty_like(prototype: Any, dtype: Any = None, order: str = "K", subok: None = None, shape: Any = None) -> ndarray:
    with program_errors():
        shape, dtype = prototype.shape if shape is None else shape, prototype.dtype if dtype is None else dtype
    return blank_like(prototype, as_shape(shape), device_dtype(dtype), order)


def zeros_like(a: Any, dtype: Any = None, order: str = "K", subok: None = None, shape: Any = None) -> ndarray:
    return _cleared(empty_like(a, dtype, order, subok, shape))


def ones_like(a: Any, dtype: Any = None, order: str = "K", subok: None = None, shape: Any = None) -> ndarray:
    return _filled(empty_like(a, dtype, order, subok, shape), 1)


def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: None = None, shape: Any = None
) -> ndarray:
    return _filled(empty_like(a, dtype, order, subok, shape), fill_value)


def _cleared(array: ndarray) -> ndarray:
    array.data.memset_async(0, array.nbytes)
    return array


def _filled(array: ndarray, value: Any) -> ndarray:
    indexing.assign(array, value)
    return array


def array(
    obj: Any,
    dtype: Any = None,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    *,
    blocking: bool = False,
) -> ndarray:
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        obj = _borrowed(obj)
    if isinstance(obj, ndarray):
        result = obj.astype(obj.dtype if dtype is None else dtype, order or "K", copy=bool(copy))
    elif any(True for _ in arrays_in(obj)) and not any(True for _ in arrays_in(obj, np.ndarray)):
        result = Operation("array", np.array, [obj], {"dtype": dtype}).compute(order if order == "F" else "C")
    else:
        result = uploads.upload(obj, dtype, order, blocking)
    return result.reshape((1,) * (ndmin - result.ndim) + result.shape) if result.ndim < ndmin else result


def _borrowed(owner: Any) -> ndarray:
    interface = owner.__cuda_array_interface__
    pointer = memory.MemoryPointer(memory.UnownedMemory(interface["data"][0], 0, owner), 0)
    return ndarray(interface["shape"], interface["typestr"], pointer, interface.get("strides"))


def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None, blocking: bool = False
) -> ndarray:
    return array(a, dtype, copy, order, blocking=blocking)


def asanyarray(a: Any, dtype: Any = None, order: Any = None, **options: Any) -> ndarray:
    return asarray(a, dtype, order, **options)


def ascontiguousarray(a: Any, dtype: Any = None) -> ndarray:
    expect(a, Elements, "a", ARRAY_TYPE)
    return array(a, dtype, None, "C", ndmin=1)


def asfortranarray(a: Any, dtype: Any = None) -> ndarray:
    expect(a, Elements, "a", ARRAY_TYPE)
    return array(a, dtype, None, "F", ndmin=1)


def copy(a: Any, order: str = "K") -> Any:
    with program_errors():
        duplicate = a.copy
    return duplicate(order=order)


def asnumpy(a: Any, stream: Any = None, order: Any = "C", out: Any = None, *, blocking: bool = True) -> np.ndarray:
    if hasattr(a, "__cuda_array_interface__"):
        return asarray(a).get(stream, order, out, blocking)
    with program_errors():
        return np.asarray(a, order=order)


def get_array_module(*args: Any) -> Any:
    return sys.modules["cupy"] if any(isinstance(value, ndarray) for value in args) else np


def get_default_memory_pool() -> pools.MemoryPool:
    return pools.allocators().pool


def get_default_pinned_memory_pool() -> pools.MemoryPool:
    return pools.allocators().pinned_pool


def make_aligned_dtype(dtype: Any, *, alignment: int = -1) -> np.dtype:
    """Records of plain numbers are aligned on the device as NumPy aligns them, but complex numbers are not."""
    with program_errors():
        given: np.dtype = np.dtype(dtype)
    fields = [(name, given[name]) for name in given.names or ()]
    if alignment != -1 or any(field.base.kind not in "biuf" for _, field in fields):
        raise current().unsupported("the emulator's `make_aligned_dtype` takes only flat records of real numbers")
    return np.dtype(fields, align=True) if fields else given


def is_available() -> bool:
    return True
