"""Reading and assigning through an index, by CuPy's rules: an integer is checked, an array of them wraps around."""

import operator
from typing import Any

import numpy as np

from cuda_clinic.standin.arrays.elements import Elements, Opened
from cuda_clinic.standin.arrays.operations import apply, change, fill
from cuda_clinic.standin.boundary import program_errors


def _plain(item: Any) -> Any:
    with program_errors():
        if isinstance(item, slice):
            return slice(*(None if part is None else int(part) for part in (item.start, item.stop, item.step)))
        return int(item) if isinstance(item, float | np.integer | np.floating) else item


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or isinstance(item, slice) or type(item) is int


def _axes_taken(item: Any) -> int:
    if item is None or item is ... or isinstance(item, bool):
        return 0
    return item.ndim if isinstance(item, np.ndarray) and item.dtype == bool else 1


def _resolved(shape: tuple[int, ...], index: tuple[Any, ...]) -> tuple[Any, ...]:
    items = [np.asarray(item, None if item else int) if isinstance(item, list | tuple) else item for item in index]
    axis, spare = 0, len(shape) - sum(map(_axes_taken, items))
    for position, item in enumerate(items if spare >= 0 else []):
        if type(item) is int and not -shape[axis] <= item < shape[axis]:
            raise IndexError(f"Index {item} is out of bounds for axis {axis} with size {shape[axis]}")
        if isinstance(item, np.ndarray) and item.dtype.kind in "iu" and shape[axis]:
            items[position] = item.astype(np.int64) % shape[axis]
        axis += spare if item is ... else _axes_taken(item)
    return tuple(items)


def _split(array: Elements, index: Any) -> tuple[Any, tuple[Any, ...]]:
    """The view that an index selects, or else None and the index's items."""
    items = tuple(map(_plain, index if isinstance(index, tuple) else (index,)))
    if not isinstance(index, str) and not all(map(_is_basic, items)):
        return None, items
    if isinstance(index, str) and index in (array.dtype.names or ()) and array.dtype[index].shape:
        raise ValueError(
            "CuPy does not yet support accessing nested subarrays, please open an issue if you need this support."
        )
    opened = Opened.of(array)
    with program_errors():
        if isinstance(index, str):
            return opened.view(opened.values[index]), ()
        # A closing ellipsis makes NumPy give a view where it would give a scalar.
        return opened.view(opened.values[_resolved(array._shape, items) + (() if ... in items else (...,))]), ()


def get_item(array: Elements, index: Any) -> Any:
    view, items = _split(array, index)
    if view is not None:
        return view
    return apply("take", lambda values, key: values[_resolved(values.shape, key)], array, items)


def set_item(array: Elements, index: Any, value: Any) -> None:
    view, items = _split(array, index)
    if view is None:
        change(
            "put",
            lambda values, key, new: operator.setitem(values, _resolved(values.shape, key), new),
            array,
            items,
            value,
        )
    else:
        assign(view, value)


def assign(target: Elements, value: Any) -> None:
    if isinstance(value, Elements):
        change("copyto", operator.setitem, target, ..., value)
    else:
        fill(target, value)
