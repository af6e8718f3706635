"""Find values in the bytes of device memory, whatever type they were stored as.

Values are compared as float32, so that a conversion to a wider or a narrower type still matches.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

TYPES = tuple(map(np.dtype, ("f4", "i4", "u1", "f8", "i8", "u2", "i2", "u4", "i1", "u8", "f2")))
_PRIME = 8_388_593  # a remainder is the bits of a denormal float


def numbers(values: np.ndarray) -> np.ndarray:
    """A flat float32 array, with one pattern of bits for zero and one for NaN."""
    flat = np.ravel(values)
    if flat.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    with np.errstate(all="ignore"):
        single = flat.astype(np.float32) + np.float32(0)
    if flat.dtype == np.float64:  # other types' bytes often read as doubles out of range, which must not all match
        is_lost = (single != flat) & ((single == 0) | np.isinf(single))
        single[is_lost] = (flat[is_lost].view(np.uint64) % _PRIME).astype(np.uint32).view(np.float32)
    single[np.isnan(single)] = np.nan
    return single


def pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One number for each place, which stands for its value in both arrays."""
    return np.stack([numbers(first), numbers(second)], axis=1).view(np.uint64)[:, 0]


def varying(keys: np.ndarray) -> np.ndarray:
    """The pairs whose two values differ."""
    return keys[keys >> 32 != keys & 0xFFFFFFFF]


def among(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Which keys are in a sorted array."""
    if not known.size:
        return np.zeros(keys.shape, bool)
    return known[known.searchsorted(keys).clip(max=known.size - 1)] == keys


def read_as(data: np.ndarray, dtype: np.dtype, start: int = 0) -> np.ndarray:
    """Bytes as whole elements of a type."""
    data = data[start:]
    return data[: data.size - data.size % dtype.itemsize].view(dtype)


def whole_elements(mask: np.ndarray, dtype: np.dtype, start: int = 0) -> np.ndarray:
    """For each element of `read_as`, whether a mask of bytes covers all of it."""
    word = np.dtype(f"u{dtype.itemsize}")
    return read_as(mask.view(np.uint8), word, start) == np.ones(dtype.itemsize, np.uint8).view(word)


def readings(packed: bool) -> Iterator[tuple[np.dtype, int]]:
    """Each type, with the offset of its first element: 0, or with `packed` each of the others."""
    for dtype in TYPES:
        for start in range(1, dtype.itemsize) if packed else (0,):
            yield dtype, start


def stands_in(rows: Sequence[np.ndarray], places: Iterable[Sequence[np.ndarray]]) -> bool:
    """Whether one of some lists of arrays holds the rows in order, each with its values side by side."""
    wanted = [numbers(row).tobytes() for row in rows]
    texts = (b"".join(numbers(array).tobytes() for array in place) for place in places)
    return any(_holds_in_order(text, wanted) for text in texts)


def _holds_in_order(text: bytes, rows: Sequence[bytes]) -> bool:
    end = 0
    for row in rows:
        if (start := text.find(row, end)) < 0:
            return False
        end = start + len(row)
    return True


def as_each_type(buffers: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """The `places` of `stands_in`, for bytes of unknown type."""
    return ([read_as(data, dtype) for data in buffers] for dtype in TYPES)
