"""Arrays with one entry for each thread of a set, or a single entry that all of them share."""

from collections.abc import Sequence

import numpy as np

Index = np.ndarray | slice


def pick(values: np.ndarray, index: Index) -> np.ndarray:
    """Some threads' entries of an array that may have one entry for all."""
    return values if len(values) == 1 else values[index]


def spread(values: np.ndarray, count: int) -> np.ndarray:
    """One entry for each thread."""
    return values if len(values) == count else values.repeat(count, axis=0)


def where(chosen: np.ndarray) -> Index:
    """The positions of the true entries, of which there is at least one; a slice if they are adjacent."""
    index = chosen.nonzero()[0]
    first, last = index.item(0), index.item(-1)
    return slice(first, last + 1) if last - first + 1 == len(index) else index


def position(threads: np.ndarray, thread: int) -> int | None:
    """Where a thread stands in a sorted array."""
    index = int(threads.searchsorted(thread))
    return index if index < len(threads) and threads[index] == thread else None


def interleave(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sorted union of disjoint sets of threads, and where each set's members stand in it."""
    joined = np.concatenate(parts)
    order = joined.argsort(kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    positions, start = [], 0
    for part in parts:
        positions.append(places[start : start + len(part)])
        start += len(part)
    return joined[order], positions


def combine(values: Sequence[np.ndarray], positions: Sequence[Index], count: int) -> np.ndarray:
    """One array from the arrays of several sets of threads."""
    first = values[0]
    if len(first) == 1:
        bits = first.tobytes()
        if all(value is first or (len(value) == 1 and value.tobytes() == bits) for value in values):
            return first
    merged = np.empty((count, *first.shape[1:]), first.dtype)
    for value, places in zip(values, positions, strict=True):
        merged[places] = value if value.dtype is first.dtype else value.view(first.dtype)
    return merged


def combine_masks(masks: Sequence[np.ndarray | None], positions: Sequence[Index], count: int) -> np.ndarray | None:
    """As `combine`, where None stands for no undefined bit."""
    example = next((mask for mask in masks if mask is not None), None)
    if example is None:
        return None
    clear = np.zeros_like(example[:1])
    return combine([clear if mask is None else mask for mask in masks], positions, count)
