"""The fields of a structured dtype, and the padding between them."""

import numpy as np


def leaves(dtype: np.dtype, start: int = 0, path: str = "") -> list[tuple[str, int, np.dtype]]:
    """The name, offset and dtype of each field of a record that is no record itself. An array field is one leaf."""
    if dtype.names and dtype.fields:
        fields = [(name, *dtype.fields[name][:2]) for name in dtype.names]
        return [leaf for name, inner, at in fields for leaf in leaves(inner, start + at, f"{path}.{name}".lstrip("."))]
    if dtype.base.names:
        items = range(dtype.itemsize // dtype.base.itemsize)
        return [leaf for i in items for leaf in leaves(dtype.base, start + i * dtype.base.itemsize, f"{path}[{i}]")]
    return [(path, start, dtype)]


def without_padding(undefined: np.ndarray, dtype: np.dtype | None, offset: int = 0) -> np.ndarray:
    """Which of some bytes are undefined and matter. They start `offset` bytes into an array of `dtype`."""
    mask = undefined != 0
    if dtype is not None and dtype.names:
        used = np.zeros(dtype.itemsize, bool)
        for _, start, leaf in leaves(dtype):
            used[start : start + leaf.itemsize] = True
        mask &= np.resize(np.roll(used, -offset), mask.size)
    return mask
