"""What global memory held before the NumPy executor changed it, so that a wave which takes too long can be undone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cuda_clinic.emulator.addresses import sparse_zeros
from cuda_clinic.emulator.events import Access, Observer
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.storage import Region

_PIECE_SHIFT = 8
_PIECE = 1 << _PIECE_SHIFT  # bytes; allocations are padded to a multiple of this
_SMALL = 1 << 18  # an allocation of up to so many bytes is saved whole


class Journal(Observer):
    def __init__(self, launch: Launch) -> None:
        storage = launch.memory.storage
        self._pieces = min(launch.reach + _PIECE, len(storage.data)) // _PIECE
        self._arrays = [each[: self._pieces * _PIECE].reshape(-1, _PIECE) for each in (storage.data, storage.undefined)]
        self.restart(active=False)

    def restart(self, active: bool = True) -> None:
        """Forget what was saved. While it is not active, it saves nothing."""
        self.active = active
        self._is_saved = sparse_zeros(self._pieces * active, np.bool_)
        self._whole: set[Region | None] = set()
        self._entries: list[tuple[np.ndarray, list[np.ndarray]]] = []

    def accessing(self, access: Access, values: list[np.ndarray] | None = None) -> None:
        region = access.region
        if not self.active or access.request.action == "read" or access.space != "global" or region in self._whole:
            return
        if region is not None and region.nbytes <= _SMALL:
            self._whole.add(region)
            pieces = np.arange(region.offset // _PIECE, (region.offset + region.nbytes - 1) // _PIECE + 1)
        else:
            pieces = access.offsets >> _PIECE_SHIFT
        fresh = pieces[~self._is_saved[pieces]]
        if len(fresh):
            fresh = np.unique(fresh[np.diff(fresh, prepend=-1) != 0])
            self._is_saved[fresh] = True
            self._entries.append((fresh, [array[fresh] for array in self._arrays]))

    def undo(self) -> None:
        """Swap memory with what was saved, so that a second call redoes the changes."""
        for pieces, saved in self._entries:
            for number, array in enumerate(self._arrays):
                array[pieces], saved[number] = saved[number], array[pieces]

    @contextmanager
    def undone(self) -> Iterator[None]:
        self.undo()
        try:
            yield
        finally:
            self.undo()
