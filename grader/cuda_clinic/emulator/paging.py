"""Hints to the system's allocators. They change no result, and keep the time for each thread level as arrays grow."""

import ctypes
import mmap

import numpy as np

from cuda_clinic.emulator.addresses import round_up

_LARGE = 4 << 20  # bytes; NumPy too asks for large pages from here on
_KEPT = 32 << 20  # more than the temporary arrays of one wave
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LIBC = ctypes.CDLL(None)


def prefer_large_pages(array: np.ndarray) -> None:
    """For bytes that will all be written. With small pages, a gather from a large array slows down as it grows."""
    if array.nbytes >= _LARGE:
        start = ctypes.c_void_p(round_up(array.ctypes.data, mmap.PAGESIZE))
        _LIBC.madvise(start, ctypes.c_size_t(array.nbytes - mmap.PAGESIZE), mmap.MADV_HUGEPAGE)


def drop_if_zero(array: np.ndarray) -> bool:
    """Whether some bytes of a private mapping are all zero. If so, they cost no memory until they are written."""
    if any(array[start : start + _LARGE].max() for start in range(0, len(array), _LARGE)):
        return False
    if array.nbytes >= _LARGE:
        start, stop = round_up(array.ctypes.data, mmap.PAGESIZE), array.ctypes.data + array.nbytes
        _LIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(stop - stop % mmap.PAGESIZE - start), mmap.MADV_DONTNEED)
    return True


def keep_temporaries() -> None:
    """Or glibc may give the pages of each temporary array back, and fault them in again for the next one."""
    _LIBC.mallopt(_M_MMAP_THRESHOLD, _LARGE)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, _KEPT)
