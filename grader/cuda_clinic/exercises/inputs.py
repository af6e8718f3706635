"""Helpers for writing an exercise's inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cuda_clinic.exercises.declare import Inputs

Shape = tuple[int, ...]
LONGEST_LOOP = 70_000  # for an axis that one thread may walk: past 16 bits, and still quick on the emulator


def spanning(rng: np.random.Generator, low: float, high: float, shape: int | Shape, dtype: DTypeLike) -> np.ndarray:
    """Random values from `low` to `high` inclusive. In an array of two or more, both ends occur."""
    if np.issubdtype(dtype, np.integer):
        values = rng.integers(int(low), int(high), shape, endpoint=True).astype(dtype)
    else:
        values = rng.uniform(low, high, shape).astype(dtype)
    if values.size >= 2:
        values.flat[rng.choice(values.size, 2, replace=False)] = low, high
    return values


def crowded(rng: np.random.Generator, low: int, high: int, n: int, dtype: DTypeLike) -> np.ndarray:
    """`n` whole numbers from `low` to `high`, all equal but the last, so that one count is as large as it can be."""
    common, last = low + rng.choice(high - low + 1, 2, replace=False)
    return np.append(np.full(n - 1, common), last).astype(dtype)


def rescaled(inputs: Inputs, *names: str, tiny: bool = True) -> Inputs:
    """The same inputs, with the named float arrays huge in the third call, and negated and tiny in the fourth.

    The factors are powers of two, so no rounding error changes. Give `tiny=False` if the exercise has an `atol`.
    """
    factors = {2: 2.0**20, 3: -(2.0**-20) if tiny else -1.0}

    def draw(rng: np.random.Generator) -> Iterator[dict[str, Any]]:
        for k, each in enumerate(inputs(rng)):
            yield {**each, **{name: each[name] * factors.get(k, 1.0) for name in names}}

    return draw


def sum_error(terms: ArrayLike, axis: int = 0) -> np.ndarray:
    """For `rounding_error`: how far two `float32` sums of these terms can differ, after a few steps on each term."""
    sizes = np.abs(np.asarray(terms, np.float64))
    return (sizes.shape[axis] + 3) * 2.0**-23 * sizes.sum(axis)


def wide_and_tall(n: int) -> tuple[Shape, Shape]:
    """The shapes of two thin images, one with `n` columns and one with `n` rows."""
    return (2, n), (n, 2)
