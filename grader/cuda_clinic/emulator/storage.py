"""Bytes with a record of which are undefined, and the named regions that kernels address inside them."""

from dataclasses import dataclass

import numpy as np

from cuda_clinic.emulator.addresses import round_up, sparse_zeros
from cuda_clinic.emulator.paging import prefer_large_pages

# A NaN as a half, a float and a double; negative as an integer; never a valid address.
POISON = 0xFFFBFDED
UNDEFINED = 0xFF
UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}


def poison(nbytes: int) -> np.ndarray:
    return np.full(round_up(nbytes, 4) // 4, POISON, np.uint32).view(np.uint8)[:nbytes]


class Storage:
    """A flat run of bytes. Each set bit of `undefined` marks a bit of `data` that nothing has given a value."""

    def __init__(self, data: np.ndarray, undefined: np.ndarray) -> None:
        self.data = data
        self.undefined = undefined
        self.words = {size: data.view(dtype) for size, dtype in UNSIGNED.items()}
        self.undefined_words = {size: undefined.view(dtype) for size, dtype in UNSIGNED.items()}

    @classmethod
    def fresh(cls, nbytes: int) -> "Storage":
        nbytes = round_up(nbytes, 16)
        return cls(poison(nbytes), np.full(nbytes, UNDEFINED, np.uint8))

    @classmethod
    def sparse(cls, nbytes: int) -> "Storage":
        nbytes = round_up(nbytes, 16)
        return cls(sparse_zeros(nbytes, np.uint8), sparse_zeros(nbytes, np.uint8))

    def poison(self, start: int, nbytes: int) -> None:
        """Make a range, aligned to words, as good as never written."""
        for array in (self.data, self.undefined):
            prefer_large_pages(array[start : start + nbytes])
        self.words[4][start // 4 : (start + nbytes) // 4] = POISON
        self.undefined[start : start + nbytes] = UNDEFINED


@dataclass(eq=False)
class Region:
    """A range of addresses with one owner: an allocation, a shared variable, a function's local variables."""

    address: int
    nbytes: int
    offset: int  # where its bytes start in their storage
    name: str = ""

    def __contains__(self, address: int) -> bool:
        return self.address <= address < self.address + self.nbytes

    def distance(self, address: int) -> int:
        """How far outside an address lies; 0 when it is inside."""
        return max(self.address - address, address - self.address - self.nbytes + 1, 0)
