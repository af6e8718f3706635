"""The values that an operation tries in place of undefined ones, and the comparison of its results."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from cuda_clinic.emulator.storage import UNDEFINED
from cuda_clinic.standin.arrays.elements import Opened, element_bytes

Filling = Callable[[np.ndarray], Any]  # from an array to bytes that broadcast against its `element_bytes`
_LARGE = 0x7B  # repeated, a large finite number of any type
_VARIED = np.arange(251, dtype=np.uint8) * 7 % 61 + 1  # make finite numbers too


def fillings(operands: Sequence[Any], thorough: bool) -> Iterator[Filling]:
    """Zero and a large number. With `thorough`, also the values that a comparison is most likely to tell apart."""
    yield lambda values: 0
    yield lambda values: _LARGE
    if thorough:
        yield element_bytes  # as they are: NaN, or negative
        yield lambda values: np.resize(np.roll(_VARIED, values.ctypes.data >> 9), (*values.shape, values.itemsize))
        yield lambda values: _like_partner(values, operands)


def _like_partner(values: np.ndarray, operands: Sequence[Any]) -> Any:
    """The first other operand that `values` could equal, as in `y == 1` or `allclose(y, expected)`."""
    for other in operands:
        if other is values or not isinstance(other, int | float | complex | np.generic | np.ndarray):
            continue
        partner = np.asarray(other)
        if partner.dtype.kind in "biufc" and values.dtype.kind in "biufc" and partner.size:
            fitted = np.broadcast_to(partner, values.shape) if _fits(partner, values) else partner.flat[0]
            with np.errstate(all="ignore"):
                return element_bytes(np.array(fitted if values.dtype.kind == "c" else fitted.real).astype(values.dtype))
    return 0


def _fits(partner: np.ndarray, values: np.ndarray) -> bool:
    lengths = zip(reversed(partner.shape), reversed(values.shape), strict=False)
    return partner.ndim <= values.ndim and all(length in (1, wanted) for length, wanted in lengths)


def filled(opened: Opened, filling: Filling, will_change: bool) -> np.ndarray:
    """The elements with their undefined bytes replaced. It is a copy if there are any, or if it `will_change`."""
    if not will_change and not opened.undefined.any():
        return opened.values
    copy = np.empty(opened.values.shape, opened.values.dtype)
    given = np.asarray(filling(opened.values), np.uint8)
    if copy.dtype == bool:
        given = np.asarray(given != 0, np.uint8)
    element_bytes(copy)[...] = np.where(opened.undefined, given, element_bytes(opened.values))
    return copy


def differences(result: np.ndarray, trials: Sequence[Any]) -> np.ndarray | int:
    """The undefined bytes of a result: those that some trial changes. A trial that failed is None."""
    if any(trial is None or np.shape(trial) != result.shape for trial in trials):
        return UNDEFINED
    # The result itself is not compared, since NumPy may round otherwise for an input that is laid out otherwise.
    first, *others = (element_bytes(np.asarray(trial, result.dtype)) for trial in trials)
    differs = np.logical_or.reduce([first != other for other in others])
    if result.dtype.kind == "f":  # zero times an undefined float is not zero: it may have been a NaN
        differs |= (np.isnan(result) & ~np.isnan(trials[0]))[..., np.newaxis]
    return differs * np.uint8(UNDEFINED)
