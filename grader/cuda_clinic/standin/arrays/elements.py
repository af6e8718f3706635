"""The geometry of a device array, and NumPy views of the emulator's bytes through it."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cuda_clinic.emulator.storage import poison
from cuda_clinic.emulator.streams import Action, Use
from cuda_clinic.hosts.python.host import Named
from cuda_clinic.runtime.places import Range, check_range
from cuda_clinic.runtime.readback import Gap
from cuda_clinic.runtime.records import without_padding
from cuda_clinic.standin.boundary import as_shape, program_errors, type_name
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda.memory import MemoryPointer
from cuda_clinic.standin.cuda.pools import alloc


def device_dtype(dtype: Any) -> np.dtype:
    with program_errors():
        found: np.dtype = np.dtype(dtype)
    if found.kind not in "biufcV" or found.hasobject or found.char in "gG":
        raise ValueError(f"Unsupported dtype {found}")
    return found if found.isnative else found.newbyteorder("=")


def dense_strides(shape: tuple[int, ...], itemsize: int, axes: list[int]) -> tuple[int, ...]:
    """The strides of an array without gaps whose axes are nested in the order given, outermost first."""
    strides = [0] * len(shape)
    for axis in reversed(axes):
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


class Elements(Named):
    """What `cupy.ndarray` is made of."""

    array_type: ClassVar[Any]  # cupy.ndarray, which the operations that it is built on must be able to make
    data: MemoryPointer
    dtype: np.dtype
    strides: tuple[int, ...]
    base: "Elements | None" = None
    _shape: tuple[int, ...]

    def _lay_out(self, shape: Any, dtype: Any, memptr: MemoryPointer | None, strides: Any, order: Any) -> None:
        self._shape, self.dtype = as_shape(shape), device_dtype(dtype)
        if order not in (None, "C", "F", "c", "f"):
            raise ValueError(f"order not understood. order={order}")
        axes = list(range(len(self._shape)))[:: -1 if order in ("F", "f") else 1]
        self.strides = dense_strides(self._shape, self.dtype.itemsize, axes) if strides is None else tuple(strides)
        if memptr is not None and not isinstance(memptr, MemoryPointer):
            raise TypeError(f"Cannot convert {type_name(memptr)} to cupy.cuda.memory.MemoryPointer")
        nbytes = math.prod(self._shape) * self.dtype.itemsize
        self.data = alloc(nbytes) if memptr is None else memptr
        allocation = current().memory.find(self.data.ptr)
        if allocation and allocation.dtype is None and allocation.nbytes == nbytes:
            allocation.dtype, allocation.shape = self.dtype, self._shape

    def _holds(self) -> tuple[int, np.dtype, tuple[int, ...]] | None:
        return (self.data.ptr, self.dtype, self._shape) if self._is_dense("C") or self.base is None else None

    def _is_dense(self, order: str) -> bool:
        axes = list(range(len(self._shape)))[:: -1 if order == "F" else 1]
        dense = dense_strides(self._shape, self.dtype.itemsize, axes)
        alike = (length == 1 or a == b for length, a, b in zip(self._shape, self.strides, dense, strict=True))
        return 0 in self._shape or all(alike)

    def _extent(self) -> tuple[int, int]:
        """The lowest address of any element, and the number of bytes from there to the end of the last."""
        if 0 in self._shape:
            return self.data.ptr, 0
        reaches = [(length - 1) * stride for length, stride in zip(self._shape, self.strides, strict=True)]
        return self.data.ptr + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + self.dtype.itemsize


@dataclass(frozen=True)
class Opened:
    """A device array as NumPy sees it. Memory that does not exist is replaced by a scratch copy."""

    array: Elements
    span: Range
    values: np.ndarray
    undefined: np.ndarray  # shaped like `values`, with one more axis for the bytes of an element

    @classmethod
    def of(cls, array: Elements) -> "Opened":
        start, nbytes = array._extent()
        span = Range.at(current(), start, nbytes) if nbytes else Range(current(), start, 0)
        exists = nbytes and span.room == nbytes and (span.allocation or current().legacy)
        data, undefined = (
            current().memory.bytes_at(start, nbytes) if exists else (poison(nbytes), np.zeros(nbytes, "u1"))
        )
        offset = array.data.ptr - start
        values: np.ndarray = np.ndarray(array._shape, array.dtype, data, offset, array.strides)
        return cls(array, span, values, _bytes_of(values, undefined, offset))

    def holds(self, values: np.ndarray) -> bool:
        """Whether a NumPy array is a view of these elements."""
        return np.may_share_memory(values, self.values)

    def view(self, values: np.ndarray) -> Any:
        """The device array for a NumPy view of these elements."""
        shift = values.ctypes.data - self.values.ctypes.data if values.size else 0
        view = Elements.array_type.__new__(Elements.array_type)
        view.data = self.array.data + shift if shift else self.array.data
        view._shape, view.dtype, view.strides = values.shape, values.dtype, values.strides
        view.base = self.array if self.array.base is None else self.array.base
        return view

    def uses(self, what: str, action: Action) -> list[Use]:
        """Check that device code may use these elements, and say which bytes they are."""
        context, span = current(), self.span
        if span.pageable and not context.legacy:
            context.report(
                "host-pointer", [f"{what} was given host memory", f"The array's address {span.whereabouts}."]
            )
            context.device.fault = context.device.fault or "cudaErrorIllegalAddress"
        elif span.nbytes and check_range(span, what, f"{action}s") and span.allocation:
            return [Use(span.allocation, action, span.offset, span.offset + span.nbytes, self._mask())]
        return []

    def _mask(self) -> np.ndarray | None:
        if self.values.nbytes >= self.span.nbytes or not current().handles.has_streams:
            return None
        mask = np.zeros(self.span.nbytes, np.uint8)
        _bytes_of(self.values, mask, self.array.data.ptr - self.span.address)[...] = 1
        return mask.view(bool)

    def gap(self) -> Gap | None:
        """The undefined bytes, padding excepted."""
        allocation = self.span.allocation
        if allocation is None or allocation.freed or not self.undefined.any():
            return None
        mask = without_padding(self.undefined.reshape(-1), self.values.dtype)
        if self.values.flags.c_contiguous:
            mask = without_padding(mask, allocation.dtype, self.span.offset)
        if not mask.any():
            return None
        index = np.unravel_index(int(mask.argmax()), self.undefined.shape)
        first = self.array.data.ptr - allocation.address + int(np.dot(index, self.undefined.strides))
        return Gap.at(allocation, mask, first, self.values.itemsize)


def _bytes_of(values: np.ndarray, buffer: np.ndarray, offset: int) -> np.ndarray:
    return np.ndarray((*values.shape, values.itemsize), np.uint8, buffer, offset, (*values.strides, 1))


def element_bytes(values: np.ndarray) -> np.ndarray:
    """A view of a NumPy array with one more axis, for the bytes of each element."""
    return values[..., np.newaxis].view(np.uint8)


def blank_like(values: Any, shape: tuple[int, ...], dtype: np.dtype, order: str | None) -> Any:
    """A new device array whose axes are nested as `order` asks: "K" and "A" follow `values`."""
    order, axes = (order or "K").upper(), list(range(len(shape)))
    if order not in ("C", "F", "A", "K"):
        raise ValueError(f"order not understood: {order}")
    if order == "F" or (order != "C" and values.flags.f_contiguous and not values.flags.c_contiguous):
        axes.reverse()
    elif order == "K" and not values.flags.c_contiguous and len(shape) == values.ndim:
        axes.sort(key=lambda axis: -abs(values.strides[axis]))
    return Elements.array_type(shape, dtype, strides=dense_strides(shape, dtype.itemsize, axes))
