"""Finding the addresses inside a run of bytes, and folding those that lead to one place into one arrow."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cuda_clinic.emulator.addresses import host_ranges
from cuda_clinic.emulator.memory import Allocation, Memory
from cuda_clinic.runtime.host import Host, HostBuffer
from cuda_clinic.runtime.records import leaves

_MOST_TARGETS = 24  # for one field
_MOST_BYTES = 16 << 20
_LOWEST, _HIGHEST = 1 << 16, 1 << 47
_SURELY_AN_ADDRESS = 1 << 40  # below this, a word that points into no known array is more likely a number


@dataclass(frozen=True)
class Arrow:
    label: str
    target: Allocation | HostBuffer | None  # None for host memory that no known array holds
    address: int
    count: int


def arrows(data: np.ndarray, dtype: np.dtype | None, memory: Memory, host: Host) -> Iterator[Arrow]:
    """The pointers in some bytes, which are an array of `dtype` if that is known."""
    ranges: np.ndarray | None = None
    for label, words in _candidates(data[:_MOST_BYTES], dtype).items():
        words = words[(words >= _LOWEST) & (words < _HIGHEST)]
        on_device = (words >= memory.reservation.start) & (words < memory.reservation.start + memory.reservation.size)
        if not on_device.all():
            ranges = np.array(host_ranges()).ravel() if ranges is None else ranges
            words = words[on_device | (np.searchsorted(ranges, words, side="right") % 2 == 1)]
        yield from _fold(label, words, memory, host)


def _candidates(data: np.ndarray, dtype: np.dtype | None) -> dict[str, np.ndarray]:
    """The 8-byte integers among some bytes, by the field that holds them."""
    if dtype is None or dtype.itemsize == 1 or (dtype.kind == "V" and not dtype.names):
        dtype = np.dtype(np.int64)
    records = data[: data.size // dtype.itemsize * dtype.itemsize].reshape(-1, dtype.itemsize)
    found: dict[str, list[np.ndarray]] = {}
    for path, start, leaf in leaves(dtype):
        if leaf.base.kind in "iu" and leaf.base.itemsize == 8:
            words = np.ascontiguousarray(records[:, start : start + leaf.itemsize]).view(np.int64).ravel()
            found.setdefault(re.sub(r"\[\d+\]", "", path), []).append(words)
    return {label: np.concatenate(parts) for label, parts in found.items()}


def _fold(label: str, words: np.ndarray, memory: Memory, host: Host) -> Iterator[Arrow]:
    for _ in range(_MOST_TARGETS):
        if not words.size:
            return
        address = int(words[0])
        target = memory.find(address) or (None if address in memory.reservation else host.buffer(address))
        if target:
            same = (words >= target.address) & (words < target.address + target.nbytes)
        else:
            same = abs(words - address) < 1 << 30
        if target or address >= _SURELY_AN_ADDRESS:
            yield Arrow(label, target, address, int(same.sum()))
        words = words[~same]
