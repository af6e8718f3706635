"""A launch's arguments: the bytes that CuPy makes of each, and whether the kernel will read them as they were meant.

CuPy compares nothing with the kernel's signature, and neither does the driver. Only what changes a value or its
meaning is an error here; signedness, a wider integer that fits, and bytes in place of any type are all innocent.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cuda_clinic.emulator.arguments import Argument, View
from cuda_clinic.emulator.naming import counted, sentence
from cuda_clinic.emulator.signature import Parameter, Type
from cuda_clinic.findings import Severity
from cuda_clinic.standin.arrays.array import ndarray
from cuda_clinic.standin.boundary import unsupported_type
from cuda_clinic.standin.context import current
from cuda_clinic.standin.cuda.memory import MemoryPointer
from cuda_clinic.standin.kernels import layouts

_BY_BYTES = "A launch passes each argument's bytes as they are, and converts nothing."


def packed(value: Any) -> np.ndarray:
    """The one element whose bytes CuPy passes for a value."""
    if isinstance(value, ndarray | MemoryPointer) or value is None:
        return np.array(0 if value is None else int(value.data if isinstance(value, ndarray) else value), np.uint64)
    if isinstance(value, np.ndarray) and value.size != 1:
        raise TypeError(
            f"You are trying to pass a numpy.ndarray of shape {value.shape} as a kernel parameter. Only "
            "numpy.ndarrays of size one can be passed by value. If you meant to pass a pointer to __global__ memory, "
            "you need to pass a cupy.ndarray instead."
        )
    if type(value) is int and not -(2**63) <= value < 2**64:
        raise OverflowError("Python int too large to convert to C long")
    if type(value) not in (bool, int, float, complex) and not isinstance(value, np.generic | np.ndarray):
        raise unsupported_type(value)
    return np.asarray(value).reshape(())


@dataclass(frozen=True)
class Passed:
    """One value on its way to one parameter."""

    kernel: str
    position: int
    value: Any
    element: np.ndarray
    size: int  # the parameter's
    parameter: Parameter | None
    text: str  # as written in the launch, if it is there

    @property
    def address(self) -> int:
        return int.from_bytes(self.element.tobytes()[:8], "little")

    @property
    def stars(self) -> int:
        return self.parameter.type.stars if self.parameter else int(isinstance(self.value, ndarray | MemoryPointer))

    def argument(self) -> Argument:
        name = (self.parameter and self.parameter.name) or f"argument {self.position + 1}"
        kind, value = self.parameter and self.parameter.type, self.value
        fields = self.element.dtype if self.element.dtype.names else None
        if kind and kind.fields and not kind.stars:
            fields = layouts.dtype_of(kind)
        has_gaps = isinstance(value, ndarray) and not value.flags.forc
        view = View(value.shape, value.strides, value.itemsize) if has_gaps else None
        return Argument(self.element.tobytes()[: self.size].ljust(self.size, b"\0"), name, fields, view)

    def check(self) -> None:
        if self.stars and not (isinstance(self.value, ndarray) and self.value._holds() is None):
            current().host.passed_as(self.address, self.text)
        if isinstance(self.value, ndarray) and self.stars:
            self._check_order(self.value)
        if self.parameter is None:
            return
        kind = self.parameter.type
        if kind.stars:
            self._check_pointer(kind.pointee)
        elif isinstance(self.value, ndarray | MemoryPointer):
            self._check_address_for_value(kind)
        elif kind.category == "struct":
            self._check_struct(kind)
        else:
            self._check_number(layouts.dtype_of(kind))

    @property
    def _declared(self) -> str:
        assert self.parameter
        if self.parameter.name and self.parameter.type.name:
            return f"`{self.parameter.type} {self.parameter.name}`"
        return f"`{self.parameter.name}`" if self.parameter.name else f"parameter {self.position + 1}"

    @property
    def _holder(self) -> str:
        """The value as the student knows it."""
        name = self.text or (current().host.of(self.value) if isinstance(self.value, ndarray | np.ndarray) else "")
        return f"`{name}`" if name else f"argument {self.position + 1}"

    @property
    def _given(self) -> str:
        value = self.value
        if isinstance(value, ndarray | MemoryPointer):
            return "a device array" if isinstance(value, ndarray) else "a device pointer"
        if self.element.dtype.names:
            return "a record"
        if isinstance(value, np.ndarray | np.generic):
            return f"a NumPy {self.element.dtype}" + (" array" if isinstance(value, np.ndarray) else "")
        return "None" if value is None else f"a Python {type(value).__name__}"

    def _mismatch(self, *details: str, severity: Severity = "error") -> None:
        headline = f"`{self.kernel}` takes {self._declared}, and was given {self._given}"
        current().report("argument-mismatch", [headline, *details], severity)

    def _check_number(self, wanted: np.dtype) -> None:
        given = self.element.dtype
        is_opaque = given.kind in "VSU"
        if is_opaque and given.itemsize != wanted.itemsize:
            self._mismatch(f"The record has {given.itemsize} bytes, and the parameter has {wanted.itemsize}.")
        if is_opaque or (layouts.same_number(given, wanted) and given.itemsize == wanted.itemsize):
            return
        value, read = self.element.item(), np.frombuffer(self.argument().data, wanted)[0]
        are_integers = given.kind in "iub" and wanted.kind in "iub"
        if are_integers and -(1 << 8 * self.size - 1) <= value < 1 << 8 * self.size and given.itemsize > self.size:
            return
        passed = f"Argument {self.position + 1} is {value}, passed as {given} in {counted(given.itemsize, 'byte')}."
        if given.itemsize < self.size:
            reading = f"The kernel reads {self.size} bytes, and only {given.itemsize} of them come from the argument."
            self._mismatch(
                passed, reading, _BY_BYTES, severity="warning" if given.kind == "b" and are_integers else "error"
            )
        else:
            reading = f"The kernel reads {self.size} bytes as {wanted}, and sees {read}."
            self._mismatch(passed, reading, _BY_BYTES, severity="warning" if read == value == 0 else "error")

    def _check_address_for_value(self, kind: Type) -> None:
        is_one_value = isinstance(self.value, ndarray) and self.value.ndim == 0
        holds_address = kind.size == 8 and all(leaf.dtype.kind != "f" for leaf in layouts.kernel_leaves(kind))
        if is_one_value or not holds_address:
            self._mismatch(
                sentence(f"{self._holder} is in device memory, so the launch passes its address"),
                "The kernel takes the bytes of that address for the value.",
            )

    def _check_struct(self, kind: Type) -> None:
        given = self.element.dtype
        if given.names:
            too_small = given.itemsize < (layouts.used_size(kind) if kind.fields else kind.size)
            self._compare_layouts(kind, given, sizes_differ=too_small)
        elif given.itemsize < kind.size:
            self._mismatch(f"The struct has {kind.size} bytes, and argument {self.position + 1} has {given.itemsize}.")

    def _compare_layouts(self, kind: Type, dtype: np.dtype, sizes_differ: bool) -> None:
        difference = layouts.first_difference(kind, dtype)
        if sizes_differ or difference:
            struct = f"`{kind.name}`" if kind.name else "the kernel's struct"
            lines = [f"the dtype of {self._holder} is not laid out like {struct}"]
            if kind.size != dtype.itemsize:
                lines.append(
                    sentence(f"{struct} has {kind.size} bytes, and one record of the dtype has {dtype.itemsize}")
                )
            lines += [difference, "The kernel finds each member by the struct's offsets, and never sees the dtype."]
            is_wrong = sizes_differ or layouts.first_difference(kind, dtype, allow_pieces=True)
            lines += [] if is_wrong else ["That is right only if the kernel splits or joins those bytes itself."]
            both = layouts.both_layouts(kind, dtype, self._holder)
            severity: Severity = "error" if is_wrong else "warning"
            current().report("layout-mismatch", lines, severity, layouts=both, needs_right_values=not is_wrong)
            if is_wrong and self.stars and (allocation := current().memory.find(self.address)):
                allocation.has_wrong_dtype = True

    def _check_pointer(self, pointee: Type) -> None:
        context, value = current(), self.value
        if isinstance(value, ndarray):
            dtype, count = value.dtype, value.size
        elif self.element.dtype.itemsize != 8 or self.element.dtype.kind not in "iuV":
            self._mismatch(f"An address is an 8-byte integer, and argument {self.position + 1} is not one.", _BY_BYTES)
            return
        else:
            dtype, count = None, 0
        address = self.address
        allocation = context.memory.find(address)
        if isinstance(value, np.ndarray) and value.ndim and 0 < address < 1 << 32:
            self._mismatch(
                "A NumPy array of one element is passed by value: the kernel takes that value for an address."
            )
        if allocation and allocation.address == address:
            host = context.uploaded.pop(allocation, None)
            if dtype is None and host and host.dtype is not None:
                dtype, count = host.dtype, host.nbytes // host.dtype.itemsize
            _describe(allocation, pointee)
        if dtype is not None and count and not layouts.is_bytes(dtype):
            self._check_elements(pointee, dtype, count)

    def _check_elements(self, pointee: Type, dtype: np.dtype, count: int) -> None:
        if pointee.category == "struct" and not pointee.stars and pointee.size and dtype.names:
            is_enough = count == 1 and pointee.fields and dtype.itemsize >= layouts.used_size(pointee)
            is_several = dtype.itemsize % pointee.size == 0 and any(dtype[name].shape for name in dtype.names)
            self._compare_layouts(pointee, dtype, dtype.itemsize != pointee.size and not (is_enough or is_several))
            return
        ours, held_leaves = list(layouts.kernel_leaves(pointee)), layouts.array_leaves(dtype)
        is_mixed = any(not layouts.same_number(leaf.dtype, ours[0].dtype) for leaf in ours)
        if all(leaf.is_bytes for leaf in ours) or (is_mixed and dtype.kind in "iu"):
            return
        if not any(layouts.same_number(a.dtype, b.dtype) or b.is_bytes for a in ours for b in held_leaves):
            held = "records" if dtype.names else f"{dtype} values"
            lines = [
                f"`{self.kernel}` takes {self._declared}, and was given {held}",
                sentence(f"{self._holder} holds {held}, each of {counted(dtype.itemsize, 'byte')}"),
                f"The kernel reads the same bytes as `{pointee}`, {pointee.size} at a time.",
                "A kernel gets only an array's address: the dtype does not travel with it.",
            ]
            # Taking floats for integers of their width may be meant. In an answer, the values will tell.
            is_excused = current().is_judging and {leaf.dtype.itemsize for leaf in ours} == {dtype.itemsize}
            severity: Severity = "warning" if is_excused else "error"
            current().report("argument-mismatch", lines, severity, needs_right_values=is_excused)

    def _check_order(self, array: ndarray) -> None:
        steps = [stride for length, stride in zip(array.shape, array.strides, strict=True) if length > 1 and stride]
        if array.size and (steps != sorted(steps, reverse=True) or any(step < 0 for step in steps)):
            lines = [
                f"{self._holder} is not stored in row order",
                f"It has shape {array.shape} and strides {array.strides}, as a transposed or reversed view has.",
                "A kernel gets only the address of the first element, never the strides.",
            ]
            if array.ndim == 2 and array.flags.f_contiguous:
                lines.append(f"That is right only if the kernel looks for element [i, j] at `i + j * {len(array)}`.")
            current().report("layout-mismatch", lines, "warning")


def _describe(allocation: Any, pointee: Type) -> None:
    """Raw bytes take on the type that the kernel sees in them, for messages and pictures."""
    dtype = layouts.dtype_of(pointee)
    is_raw = allocation.dtype is None or (layouts.is_bytes(allocation.dtype) and dtype.names)
    if is_raw and (dtype.names or dtype.kind != "V") and allocation.nbytes % dtype.itemsize == 0:
        allocation.dtype, allocation.shape = dtype, (allocation.nbytes // dtype.itemsize,)
