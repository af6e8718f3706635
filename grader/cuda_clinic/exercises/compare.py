"""Compare an answer's outputs with the reference's. The width of a type counts only with `exact_dtype`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cuda_clinic.exercises.declare import Exercise
from cuda_clinic.exercises.verdict import Mismatch


@dataclass(frozen=True)
class Difference:
    reason: str  # "values", "shape" or "dtype"
    message: str
    mismatch: Mismatch | None = None


def leaves(name: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A plain array itself, or each field of a structured one, so that padding is never compared."""
    if array.dtype.names is None:
        yield name, array
    for member in array.dtype.names or ():
        yield from leaves(f"{name}.{member}", array[member])


def _flatten(outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return dict(leaf for name, array in outputs.items() for leaf in leaves(name, array))


def matches(
    exercise: Exercise, expected: np.ndarray, actual: np.ndarray, atol: np.ndarray | None = None
) -> np.ndarray | None:
    """Which elements agree; None when the two cannot be laid side by side."""
    if expected.ndim == 0 and actual.size == 1:
        actual = actual.reshape(())
    if actual.shape != expected.shape or actual.dtype.kind not in "biufc":
        return None
    with np.errstate(all="ignore"):
        if expected.dtype.kind in "fc":
            absolute = exercise.atol if atol is None else np.nan_to_num(atol)
            return np.asarray(np.isclose(actual, expected, exercise.rtol, absolute, equal_nan=True))
        same = actual == expected
        if actual.dtype.kind in "fc":  # `==` rounds a large integer to a float first
            same &= actual.real.astype(expected.dtype) == expected
        return np.asarray(same)


def compare(
    exercise: Exercise,
    expected: Mapping[str, np.ndarray],
    actual: Mapping[str, np.ndarray],
    atols: Mapping[str, np.ndarray] | None = None,
) -> Difference | None:
    """The first way in which `actual` is wrong. `atols` replace `atol` for the outputs that they name."""
    given = _flatten(actual)
    for name, wanted in _flatten(expected).items():
        got = given.get(name)
        if got is None or got.dtype.kind not in "biufc":
            return Difference("dtype", f"The answer gave no numbers for `{name}`, where {wanted.dtype} was expected.")
        same = matches(exercise, wanted, got, (atols or {}).get(name))
        if same is None:
            message = f"`{name}` has shape {got.shape}, where {wanted.shape} was expected."
            return Difference("shape", message, Mismatch(name, wanted, got, None, exercise.images))
        if not same.all():
            got = got.reshape(wanted.shape)
            mismatch = Mismatch(name, wanted, got, np.asarray(~same), exercise.images)
            return Difference("values", _describe(name, wanted, got, same), mismatch)
        if exercise.exact_dtype and got.dtype != wanted.dtype:
            return Difference("dtype", f"`{name}` has dtype {got.dtype}, where {wanted.dtype} was expected.")
    return None


def _describe(name: str, expected: np.ndarray, actual: np.ndarray, same: np.ndarray) -> str:
    index = tuple(int(axis) for axis in np.unravel_index(np.argmin(same), same.shape))
    place = f"{name}[{', '.join(map(str, index))}]" if index else name
    first = f"`{place}` is {actual[index]!s}, where {expected[index]!s} was expected."
    if same.size == 1:
        return first
    wrong = same.size - int(same.sum())
    return f"{wrong:,} of the {same.size:,} values in `{name}` {'is' if wrong == 1 else 'are'} wrong. {first}"
