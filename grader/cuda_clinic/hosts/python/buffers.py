"""The program's arrays on the host, by address."""

import ctypes
import weakref
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Any

import numpy as np

from cuda_clinic.runtime.host import HostBuffer


@dataclass(eq=False, kw_only=True)
class HostArray(HostBuffer):
    """The whole buffer behind a NumPy array or a ctypes object."""

    owner: "weakref.ref[Any]"
    sought: bool = False  # the variables have been searched for its name

    def array(self) -> np.ndarray | None:
        return None if self.dtype is None else self.owner()

    @property
    def is_alive(self) -> bool:
        """Whether the owner still has these bytes: resizing an array in place can move them."""
        owner = self.owner()
        if isinstance(owner, np.ndarray):
            return (owner.ctypes.data, owner.nbytes) == (self.address, self.nbytes)
        return owner is not None

    @property
    def title(self) -> str:
        kind = "the ctypes object" if self.dtype is None else "the NumPy array"
        return f"{kind} `{self.name}`" if self.name else "a NumPy array"


class HostArrays:
    def __init__(self) -> None:
        self._arrays: dict[int, HostArray] = {}
        self._addresses: list[int] = []

    def note(self, value: Any, name: str = "") -> HostArray | None:
        """Remember a host array for as long as it lives. None when the extent of its buffer is unknown."""
        whole = value
        while isinstance(whole, np.ndarray) and isinstance(whole.base, np.ndarray):
            whole = whole.base
        if isinstance(whole, np.ndarray):
            if not whole.flags.owndata and not _is_whole_buffer(whole):
                return None
            looks = value if value.nbytes == whole.nbytes and value.itemsize > 1 else whole
            array = HostArray(whole.ctypes.data, whole.nbytes, name, looks.dtype, looks.shape, owner=weakref.ref(whole))
        elif whole._b_needsfree_:
            array = HostArray(ctypes.addressof(whole), ctypes.sizeof(whole), name, owner=weakref.ref(whole))
        else:
            return None
        if not array.nbytes:
            return None
        known = self._arrays.get(array.address)
        if known and known.owner() is whole and known.nbytes == array.nbytes:
            known.name = known.name or name
            return known
        low, high = (bisect_left(self._addresses, end) for end in (array.address, array.address + array.nbytes))
        for dead in self._addresses[low:high]:  # what used to lie here
            del self._arrays[dead]
        self._addresses[low:high] = [array.address]
        self._arrays[array.address] = array
        return array

    def find(self, address: int) -> HostArray | None:
        index = bisect_right(self._addresses, address) - 1
        array = self._arrays[self._addresses[index]] if index >= 0 else None
        return array if array and address in array and array.owner() is not None else None

    def alive(self) -> list[HostArray]:
        return [array for array in self._arrays.values() if array.is_alive]


def _is_whole_buffer(array: np.ndarray) -> bool:
    buffer = array.base.obj if isinstance(array.base, memoryview) else array.base
    return isinstance(buffer, bytes | bytearray) and len(buffer) == array.nbytes and array.flags.forc
