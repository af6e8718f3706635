"""Undefined bytes that reach the host: a warning when they are copied back, an error in a graded output."""

import weakref
from collections import deque
from dataclasses import dataclass

import numpy as np

from cuda_clinic.emulator.memory import Allocation
from cuda_clinic.emulator.naming import Names, counted, element, on_line, title
from cuda_clinic.emulator.storage import POISON, poison
from cuda_clinic.findings import Finding, other_lines
from cuda_clinic.runtime.records import without_padding

_COPIES_KEPT = 32


@dataclass(frozen=True)
class Gap:
    """Undefined bytes among some that were taken from one allocation."""

    allocation: Allocation
    mask: np.ndarray  # one bool for each byte taken
    first: int  # the offset in the allocation of the first undefined one
    itemsize: int
    is_untouched: bool  # that byte is as it was allocated, and was not computed from other undefined bytes

    @classmethod
    def at(cls, allocation: Allocation, mask: np.ndarray, first: int, itemsize: int) -> "Gap":
        return cls(allocation, mask, first, itemsize, allocation.data[first] == poison(4)[first % 4])


@dataclass(frozen=True)
class _Copy:
    gap: Gap
    line: int | None
    owner: "weakref.ref[np.ndarray]"
    data: np.ndarray  # what arrived
    address: int


class Readback:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._copies: deque[_Copy] = deque(maxlen=_COPIES_KEPT)

    def copied(self, gap: Gap, line: int | None, arrived: np.ndarray, owner: np.ndarray | None) -> Finding:
        """Note that undefined bytes now lie in `arrived`, which is part of the host array `owner`."""
        if owner is not None:
            self._copies.append(_Copy(gap, line, weakref.ref(owner), arrived.copy(), arrived.ctypes.data))
        lines = ["values that were never set are copied to the host", *self._account(gap)]
        return Finding(
            "uninitialized-read", "warning", line, "\n".join(lines), other_lines(line, [gap.allocation.line])
        )

    def in_output(self, gap: Gap, line: int | None) -> Finding:
        lines = ["the result holds values that were never set", *self._account(gap)]
        return Finding("uninitialized-read", "error", line, "\n".join(lines), other_lines(line, [gap.allocation.line]))

    def in_host_output(self, output: np.ndarray) -> Finding | None:
        """The error for a host array that still holds undefined bytes from the device."""
        copy = next((copy for copy in reversed(self._copies) if _reaches(copy, output)), None)
        if copy is None and self._copies and _has_poison(output):  # the host has made a copy of the copy
            copy = self._copies[-1]
        return self.in_output(copy.gap, copy.line) if copy else None

    def forget(self) -> None:
        self._copies.clear()

    def _account(self, gap: Gap) -> list[str]:
        size = gap.itemsize if gap.mask.size % gap.itemsize == 0 else 1
        unset = gap.mask.reshape(-1, size).any(axis=1)
        whole, made = title(self._names, gap.allocation), on_line(gap.allocation.line)
        first = element(self._names, gap.allocation, gap.first, size)
        noun = "element" if size > 1 or gap.allocation.dtype is not None else "byte"
        share = f"{int(unset.sum()):,} of the {counted(unset.size, noun)} taken from {whole}, starting at {first}"
        if gap.is_untouched:
            cause = f"Memory that is allocated, as this was{made}, holds whatever was there before."
        else:
            cause = "What is computed from a value that was never set is undefined too."
        return [f"There is no defined value in {share if unset.size > 1 else first}.", cause]


def _reaches(copy: _Copy, output: np.ndarray) -> bool:
    """Whether `output` views undefined bytes of a copy, and the host has not set about replacing them."""
    owner = copy.owner()
    if owner is None or not output.size or not np.may_share_memory(owner, output) or not owner.flags.forc:
        return False
    start = copy.address - owner.ctypes.data
    span = slice(start, start + copy.data.size)
    now = owner.reshape(-1, order="A").view(np.uint8)[span]
    if (now != copy.data)[copy.gap.mask].any():
        return False
    marks = np.zeros(owner.nbytes, np.uint8)
    marks[span] = copy.gap.mask
    offset = output.ctypes.data - owner.ctypes.data
    seen = np.ndarray((*output.shape, output.itemsize), np.uint8, marks, offset, (*output.strides, 1))
    return bool(without_padding(seen.reshape(-1), output.dtype).any())


def _has_poison(output: np.ndarray) -> bool:
    if output.dtype.kind not in "iuf" or output.itemsize % 4:
        return False
    return bool((np.ascontiguousarray(output).reshape(-1).view(np.uint32) == POISON).any())
