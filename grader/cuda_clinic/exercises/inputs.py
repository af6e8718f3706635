"""Helpers for writing an exercise's `inputs` and `large_inputs`."""

import numpy as np
from numpy.typing import DTypeLike

Shape = tuple[int, ...]


def spanning(rng: np.random.Generator, low: float, high: float, shape: int | Shape, dtype: DTypeLike) -> np.ndarray:
    """Random values from `low` to `high` inclusive. In an array of two or more, both ends occur."""
    if np.issubdtype(dtype, np.integer):
        values = rng.integers(int(low), int(high), shape, endpoint=True).astype(dtype)
    else:
        values = rng.uniform(low, high, shape).astype(dtype)
    if values.size >= 2:
        values.flat[rng.choice(values.size, 2, replace=False)] = low, high
    return values


def wide_and_tall(n: int) -> tuple[Shape, Shape]:
    """The shapes of two thin images, one with `n` columns and one with `n` rows."""
    return (2, n), (n, 2)
