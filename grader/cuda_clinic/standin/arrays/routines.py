"""CuPy's NumPy-like functions, made from NumPy's own by how each treats its arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cuda_clinic.standin import real_cupy
from cuda_clinic.standin.arrays.array import ndarray
from cuda_clinic.standin.arrays.elements import Elements
from cuda_clinic.standin.arrays.operations import Operation, apply, arrays_in, change, fill, refuse_host_values
from cuda_clinic.standin.arrays.ufuncs import ufunc
from cuda_clinic.standin.boundary import guarded, program_errors

# CuPy's own names for things that are NumPy's.
_SHARED = """bool bool_ broadcast_shapes byte cdouble complex128 complex64 complexfloating csingle double dtype e
euler_gamma finfo float16 float32 float64 floating generic get_printoptions half iinfo index_exp inexact inf int16
int32 int64 int8 int_ intc integer intp isdtype issubdtype iterable long longlong nan ndindex newaxis number pi
printoptions promote_types s_ set_printoptions short signedinteger single ubyte uint uint16 uint32 uint64 uint8 uintc
uintp ulong ulonglong unsignedinteger ushort"""
# These call the method of the same name, so given a NumPy array they return NumPy's result.
_METHODS = """all any argmax argmin argsort clip dot max mean min nonzero prod ravel repeat reshape squeeze std sum
swapaxes take var"""
_REFUSING_HOST_ARRAYS = "array_equal concatenate cumprod cumsum hstack matmul stack vstack where"
_COMPUTED = """allclose angle append arange argpartition argwhere around array_equiv array_split atleast_1d atleast_2d
atleast_3d average bincount broadcast_arrays broadcast_to choose column_stack compress convolve corrcoef correlate
count_nonzero cov cross delete diagflat diagonal diff digitize dsplit dstack ediff1d einsum expand_dims extract eye
flatnonzero flip fliplr flipud frombuffer fromiter gradient hamming hanning histogram histogram2d hsplit identity imag
indices inner interp intersect1d isclose isin isneginf isposinf ix_ kron lexsort linspace logspace median meshgrid
moveaxis nan_to_num nanargmax nanargmin nancumsum nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar outer
packbits partition percentile polyval ptp quantile ravel_multi_index real resize roll rollaxis rot90 round
searchsorted select setdiff1d sinc split take_along_axis tensordot tile trace transpose trapezoid tri tril
tril_indices triu triu_indices union1d unique unpackbits unravel_index vdot vsplit"""
_IN_PLACE = "fill_diagonal place put_along_axis putmask"
_INSPECTING = (
    "can_cast iscomplexobj isfortran isrealobj isscalar may_share_memory ndim result_type shape shares_memory size"
)
_ALIASES = {"amax": "max", "amin": "min", "concat": "concatenate", "float_": "float64", "NaN": "nan", "Inf": "inf"}
_LINALG = "cholesky det eigh eigvalsh inv lstsq matrix_power matrix_rank norm pinv qr slogdet solve svd"
_FFT = "fft fft2 fftfreq fftn fftshift ifft ifft2 ifftn ifftshift irfft irfft2 rfft rfft2 rfftfreq"
_TESTING = "assert_allclose assert_array_almost_equal assert_array_equal assert_array_less"


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    return function


def computed(function: Callable[..., Any], strict: bool = False) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        if strict:
            refuse_host_values(list(arrays_in(arguments, np.ndarray)))
        return apply(function.__name__, function, *arguments, **options)

    return _named(function.__name__, call)


def _method(name: str) -> Callable[..., Any]:
    def call(a: Any, *arguments: Any, **options: Any) -> Any:
        if name == "reshape" and options.keys() & {"shape", "newshape"}:
            arguments = (options.pop("shape", None) or options.pop("newshape"),)
        options = {key.removeprefix("a_"): value for key, value in options.items()}  # clip's a_min and a_max
        with program_errors():
            method = getattr(a, name)
            if not isinstance(a, Elements):
                return method(*arguments, **options)
        return method(*arguments, **options)

    return _named(name, call)


def _in_place(name: str) -> Callable[..., Any]:
    return _named(name, lambda *arguments, **options: change(name, getattr(np, name), *arguments, **options))


def _inspecting(name: str) -> Callable[..., Any]:
    return _named(name, lambda *arguments, **options: Operation(name, getattr(np, name), arguments, options).inspect())


def _asserting(name: str) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> None:
        on_host = [value.get() if isinstance(value, ndarray) else value for value in arguments]
        with program_errors():
            getattr(np.testing, name)(*on_host, **options)

    return _named(name, call)


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = None) -> None:
    if isinstance(src, np.ndarray) and isinstance(dst, Elements):
        fill(dst, src, "copyto")
    else:
        change("copyto", np.copyto, dst, src, casting, True if where is None else where)


def sort(a: Any, axis: int | None = -1, kind: Any = None) -> Any:
    if isinstance(a, Elements):
        return apply("sort", np.sort, a, axis)
    with program_errors():
        return np.sort(a, axis)


def diag(v: Any, k: int = 0) -> Any:
    return apply("diag", lambda values: np.diag(values, k).copy(), v)


def pad(*arguments: Any, **options: Any) -> Any:
    """Unlike CuPy's other functions, this one keeps its input's order."""
    return Operation("pad", np.pad, arguments, options).compute("A")


class _Grid:
    def __init__(self, grid: Any) -> None:
        self._grid = grid

    @guarded
    def __getitem__(self, key: Any) -> Any:
        return apply("mgrid", self._grid.__getitem__, key)


def top_level() -> dict[str, Any]:
    found: dict[str, Any] = {name: getattr(np, name) for name in _SHARED.split()}
    elementwise = (name for name in real_cupy.names("cupy") if isinstance(vars(np).get(name), np.ufunc))
    found |= {name: ufunc(getattr(np, name)) for name in elementwise}
    found |= {name: _method(name) for name in _METHODS.split()}
    found |= {name: computed(getattr(np, name), strict=True) for name in _REFUSING_HOST_ARRAYS.split()}
    found |= {name: computed(getattr(np, name)) for name in _COMPUTED.split()}
    found |= {name: _in_place(name) for name in _IN_PLACE.split()}
    found |= {name: _inspecting(name) for name in _INSPECTING.split()}
    found |= {
        "copyto": copyto,
        "sort": sort,
        "diag": diag,
        "pad": pad,
        "put": ndarray.put,
        "astype": ndarray.astype,
        "ufunc": ufunc,
    }
    found |= {"mgrid": _Grid(np.mgrid), "ogrid": _Grid(np.ogrid), "ndarray": ndarray}
    return found | {alias: found[name] for alias, name in _ALIASES.items()}


def linalg() -> dict[str, Any]:
    return {name: computed(getattr(np.linalg, name)) for name in _LINALG.split()} | {
        "LinAlgError": np.linalg.LinAlgError
    }


def fft() -> dict[str, Any]:
    return {name: computed(getattr(np.fft, name)) for name in _FFT.split()}


def testing() -> dict[str, Any]:
    return {name: _asserting(name) for name in _TESTING.split()}


def stride_tricks() -> dict[str, Any]:
    def as_strided(x: ndarray, shape: Any = None, strides: Any = None) -> ndarray:
        return ndarray(x.shape if shape is None else shape, x.dtype, x.data, x.strides if strides is None else strides)

    return {"as_strided": as_strided, "sliding_window_view": computed(np.lib.stride_tricks.sliding_window_view)}
