"""`cupy.ndarray`."""

import math
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cuda_clinic.standin.arrays import indexing, uploads
from cuda_clinic.standin.arrays.elements import Elements, Opened
from cuda_clinic.standin.arrays.operations import Operation, apply, change
from cuda_clinic.standin.arrays.ufuncs import ufunc
from cuda_clinic.standin.boundary import expect, exposed, program_errors
from cuda_clinic.standin.cuda.devices import Device
from cuda_clinic.standin.cuda.memory import MemoryPointer
from cuda_clinic.standin.cuda.streams import get_current_stream

ARRAY_TYPE = "cupy._core.core._ndarray_base"
_LIKE_NUMPY = """all any argmax argmin argpartition choose clip compress conj conjugate cumprod cumsum diagonal
flatten max mean min nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes trace transpose
var view"""
_OPERATORS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "divmod": np.divmod},
}
_ONE_WAY: dict[str, np.ufunc] = {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal},
    **{"ne": np.not_equal, "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert},
}


@dataclass(frozen=True)
class Flags:
    c_contiguous: bool
    f_contiguous: bool
    owndata: bool

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    def __getitem__(self, name: str) -> bool:
        return {"C_CONTIGUOUS": self.c_contiguous, "F_CONTIGUOUS": self.f_contiguous, "OWNDATA": self.owndata}[name]

    def __repr__(self) -> str:
        return "\n".join(f"  {name} : {self[name]}" for name in ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA"))


@exposed("cupy.flatiter")
class flatiter:
    def __init__(self, array: Any) -> None:
        self.base = array

    def __len__(self) -> int:
        return self.base.size

    def __getitem__(self, index: Any) -> Any:
        return self.base.ravel()[index].copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        change("flat", lambda values, key, new: values.flat.__setitem__(key, new), self.base, index, value)


def _converted(values: np.ndarray, dtype: Any, order: Any, copy: bool) -> np.ndarray:
    """A GPU clamps a float to the range of a 32- or 64-bit integer, and only then drops bits for a narrower one."""
    dtype = np.dtype(dtype)
    if values.dtype.kind != "f" or dtype.kind not in "iu":
        return values.astype(dtype, order, copy=copy)
    wide = np.iinfo(f"{dtype.kind}{max(dtype.itemsize, 4)}")
    exact = values.astype(np.float64, order)
    clamped = exact.astype(wide.dtype)
    clamped[exact <= wide.min], clamped[exact >= wide.max], clamped[np.isnan(exact)] = wide.min, wide.max, 0
    return clamped.astype(dtype)


def _with_numpy_methods(kind: Any) -> Any:
    def method(name: str, call: Callable[..., Any]) -> None:
        call.__name__ = name
        setattr(kind, name, call)

    for name in _LIKE_NUMPY.split():
        method(
            name, lambda *values, _name=name, **options: apply(_name, getattr(np.ndarray, _name), *values, **options)
        )
    for name, function in (_OPERATORS | _ONE_WAY).items():
        method(f"__{name}__", lambda *operands, _call=ufunc(function): _call(*operands))  # noqa: B008
    for name, function in _OPERATORS.items():
        method(f"__r{name}__", lambda self, other, _call=ufunc(function): _call(other, self))  # noqa: B008
        method(f"__i{name}__", lambda self, other, _call=ufunc(function): _call(self, other, self))  # noqa: B008
    return kind


@exposed("cupy.ndarray")
@_with_numpy_methods
class ndarray(Elements):
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __init__(
        self, shape: Any, dtype: Any = float, memptr: MemoryPointer | None = None, strides: Any = None, order: Any = "C"
    ) -> None:
        self._lay_out(shape, dtype, memptr, strides, order)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        opened = Opened.of(self)
        with program_errors():
            values = opened.values.reshape(shape)
        if values.size and not opened.holds(values):
            raise AttributeError("incompatible shape")
        self._shape, self.strides = values.shape, values.strides

    ndim = property(lambda self: len(self._shape))
    size = property(lambda self: math.prod(self._shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    device = property(lambda self: Device(self.data.device_id))
    flags = property(lambda self: Flags(self._is_dense("C"), self._is_dense("F"), self.base is None))
    flat = property(lambda self: flatiter(self))
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))
    real = property(lambda self: apply("real", np.real, self), lambda self, value: indexing.assign(self.real, value))
    imag = property(lambda self: apply("imag", np.imag, self), lambda self, value: indexing.assign(self.imag, value))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            **{"shape": self._shape, "typestr": self.dtype.str, "descr": self.dtype.descr, "version": 3},
            **{"strides": None if self._is_dense("C") else self.strides, "data": (self.data.ptr, False)},
            "stream": get_current_stream().ptr or 1,
        }

    def get(self, stream: Any = None, order: str = "C", out: Any = None, blocking: bool = True) -> np.ndarray:
        return uploads.download(self, stream, order, out, blocking)

    def set(self, arr: np.ndarray, stream: Any = None) -> None:
        uploads.set_from(self, arr, stream)

    def copy(self, order: str = "C") -> Any:
        return self.astype(self.dtype, order)

    def astype(self, dtype: Any, order: str = "K", casting: Any = None, subok: Any = None, copy: bool = True) -> Any:
        return Operation("astype", _converted, [self, dtype], {"order": order, "copy": copy}).compute("K")

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        if any(isinstance(length, Elements) for length in shape):
            raise TypeError("'ndarray' object cannot be interpreted as an integer")
        return apply("reshape", np.ndarray.reshape, self, *shape, order=order)

    def fill(self, value: Any) -> None:
        indexing.assign(self, value)

    def sort(self, axis: int = -1, kind: Any = None) -> None:
        change("sort", np.ndarray.sort, self, axis)

    def argsort(self, axis: int | None = -1, kind: Any = None) -> Any:
        return apply("argsort", np.argsort, self, axis, kind="stable")

    def take(self, indices: Any, axis: int | None = None, out: Any = None) -> Any:
        return apply("take", np.take, self, indices, axis, out=out, mode="wrap")

    def put(self, indices: Any, values: Any, mode: str = "wrap") -> None:
        change("put", np.put, self, indices, values, mode)

    def ptp(self, *arguments: Any, **options: Any) -> Any:
        return apply("ptp", np.ptp, self, *arguments, **options)

    def dot(self, b: Any, out: Any = None) -> Any:
        expect(b, Elements, "b", ARRAY_TYPE)
        return apply("dot", np.dot, self, b, out=out)

    def __matmul__(self, other: Any) -> Any:
        expect(other, Elements, "b", ARRAY_TYPE)
        return apply("matmul", np.matmul, self, other)

    def __getitem__(self, index: Any) -> Any:
        return indexing.get_item(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        indexing.set_item(self, index, value)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        if not self._shape:
            raise TypeError("iteration over a 0-d array")
        return (self[index] for index in range(self._shape[0]))

    def _on_host(self, convert: Callable[[np.ndarray], Any]) -> Any:
        host = self.get()
        with program_errors():
            return convert(host)

    def _scalar(self, convert: Callable[[np.ndarray], Any]) -> Any:
        if self._shape:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return self._on_host(convert)

    def __bool__(self) -> bool:
        return self._on_host(bool)

    def __int__(self) -> int:
        return self._scalar(int)

    def __float__(self) -> float:
        return self._scalar(float)

    def __complex__(self) -> complex:
        return self._scalar(complex)

    def __repr__(self) -> str:
        return self._on_host(repr)

    def __str__(self) -> str:
        return self._on_host(str)

    def __format__(self, form: str) -> str:
        return self._on_host(lambda host: format(host, form))

    def item(self) -> Any:
        return self._on_host(np.ndarray.item)

    def tolist(self) -> Any:
        return self._on_host(np.ndarray.tolist)

    def tobytes(self, order: Any = "C") -> bytes:
        return self._on_host(lambda host: host.tobytes(order))

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return uploads.upload, (self.get(), None, "A", False)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return getattr(ufunc(function), method)(*operands, **options)

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        owner = "cupy" + function.__module__.removeprefix("numpy")
        try:
            ours = getattr(sys.modules[owner], function.__name__)
        except (KeyError, AttributeError):
            return NotImplemented
        return ours(*arguments, **options)


Elements.array_type = ndarray
