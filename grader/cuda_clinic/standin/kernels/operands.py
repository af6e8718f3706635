"""The parameter lists of `ElementwiseKernel` and `ReductionKernel`, and CuPy's rules for what is passed to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cuda_clinic.standin.arrays.array import ndarray
from cuda_clinic.standin.arrays.creation import asarray
from cuda_clinic.standin.arrays.elements import dense_strides
from cuda_clinic.standin.boundary import program_errors, unsupported_type
from cuda_clinic.standin.context import current

_C_TYPES = {
    **{"b1": "bool", "i1": "signed char", "i2": "short", "i4": "int", "i8": "long long"},
    **{"u1": "unsigned char", "u2": "unsigned short", "u4": "unsigned int", "u8": "unsigned long long"},
    **{"f2": "float16", "f4": "float", "f8": "double", "c8": "complex<float>", "c16": "complex<double>"},
}


def c_type(dtype: np.dtype) -> str:
    if dtype.str[1:] not in _C_TYPES:
        raise current().unsupported(f"the emulator's generated kernels do not take arrays of {dtype}")
    return _C_TYPES[dtype.str[1:]]


@dataclass(frozen=True)
class Declared:
    """One parameter, such as "raw float32 x". A type of one letter stands for the dtype that the arguments have."""

    name: str
    type: str  # as the kernel spells it
    dtype: np.dtype | None  # None for a letter
    is_raw: bool  # the code indexes the array itself
    is_const: bool


def declared(text: str, is_const: bool) -> tuple[Declared, ...]:
    return tuple(_one_declared(part, is_const) for part in text.strip().split(",")) if text else ()


def _one_declared(text: str, is_const: bool) -> Declared:
    if len(text.split()) < 2:
        raise Exception(f"Syntax error: {text}")
    *keywords, kind, name = text.split()
    with program_errors():
        dtype = None if len(kind) == 1 else np.dtype(kind)
    for keyword in keywords:
        if keyword not in ("raw", "_non_const"):
            raise Exception(f'Unknown keyword "{keyword}"')
    spelt = kind if dtype is None else c_type(dtype)
    return Declared(name, spelt, dtype, "raw" in keywords, is_const and "_non_const" not in keywords)


@dataclass(frozen=True)
class Operand:
    """A parameter with its value: a device array, seen through `shape` and `strides`, or a host's number."""

    declared: Declared
    value: Any
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()

    @classmethod
    def of(cls, parameter: Declared, value: Any) -> "Operand":
        if hasattr(value, "__cuda_array_interface__"):
            array = asarray(value)
            return cls(parameter, array, array.shape, array.strides)
        if type(value) not in (bool, int, float, complex) and not isinstance(value, np.generic):
            raise unsupported_type(value)
        return cls(parameter, value)

    @property
    def is_array(self) -> bool:
        return isinstance(self.value, ndarray)

    @property
    def is_looped(self) -> bool:
        """Whether the generated loop picks the element."""
        return self.is_array and not self.declared.is_raw

    @property
    def is_dense(self) -> bool:
        dense = dense_strides(self.shape, self.value.itemsize, list(range(len(self.shape))))
        return all(length == 1 or a == b for length, a, b in zip(self.shape, self.strides, dense, strict=True))

    def broadcast(self, shape: tuple[int, ...]) -> "Operand":
        if not self.is_looped:
            return self
        own = [stride if length > 1 else 0 for length, stride in zip(self.shape, self.strides, strict=True)]
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(own)) + tuple(own))

    def transposed(self, axes: Sequence[int]) -> "Operand":
        if not self.is_looped:
            return self
        return replace(self, shape=tuple(self.shape[i] for i in axes), strides=tuple(self.strides[i] for i in axes))


def common_shape(operands: Sequence[Operand]) -> tuple[int, ...]:
    shapes = [each.shape if each.is_looped else () for each in operands]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None


def flattened(operands: Sequence[Operand], shape: tuple[int, ...]) -> tuple[list[Operand], tuple[int, ...]]:
    """The operands and their shape with one axis, if no looped one has gaps. Otherwise as they are."""
    if len(shape) < 2 or not all(each.is_dense for each in operands if each.is_looped):
        return list(operands), shape
    flat = (math.prod(shape),)
    changed = [
        replace(each, shape=flat, strides=(each.value.itemsize,)) if each.is_looped else each for each in operands
    ]
    return changed, flat


def letter_dtypes(inputs: Sequence[Operand], outputs: Sequence[Operand]) -> dict[str, np.dtype]:
    """The dtype that each letter stands for. Of the inputs only arrays decide, and none is converted."""
    letters: dict[str, np.dtype] = {}
    for each in (*outputs, *(each for each in inputs if each.is_array)):
        parameter, given = each.declared, each.value.dtype if each.is_array else np.asarray(each.value).dtype
        if parameter.dtype is None:
            if given != (chosen := letters.setdefault(parameter.type, given)):
                raise TypeError(f"Type is mismatched. {parameter.name} {given} {chosen} {parameter.type}")
        elif given != parameter.dtype:
            raise TypeError(f"Type is mismatched. {parameter.name} {given} {parameter.dtype}")
    return letters


def dtype_of(parameter: Declared, letters: dict[str, np.dtype]) -> np.dtype:
    if parameter.dtype is None and parameter.type not in letters:
        raise KeyError(parameter.type)
    return letters[parameter.type] if parameter.dtype is None else parameter.dtype


def checked_outputs(outputs: Sequence[Operand], shape: tuple[int, ...]) -> list[Operand]:
    for each in outputs:
        if not each.is_array:
            raise TypeError("Output arguments type must be cupy.ndarray")
        if each.is_looped and each.shape != shape:
            raise ValueError("Out shape is mismatched")
    return list(outputs)


def new_outputs(
    parameters: Sequence[Declared], letters: dict[str, np.dtype], shape: tuple[int, ...], is_sized: bool = False
) -> list[Operand]:
    dtypes = [dtype_of(each, letters) for each in parameters]
    if not is_sized and any(each.is_raw for each in parameters):
        raise ValueError("Output array size is Undecided")
    return [Operand.of(each, ndarray(shape, dtype)) for each, dtype in zip(parameters, dtypes, strict=True)]
