"""Undefined bytes that reach the host: a warning when they are copied back, an error in a graded output."""

import weakref
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from cuda_clinic.emulator.memory import Allocation, UndefinedSource
from cuda_clinic.emulator.naming import Names, counted, element, on_line, title
from cuda_clinic.emulator.storage import POISON, poison
from cuda_clinic.findings import Finding, Severity, other_lines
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
    source: UndefinedSource | None  # where its value arose, if a kernel or a library's function stored it

    @classmethod
    def at(cls, allocation: Allocation, mask: np.ndarray, first: int, itemsize: int) -> "Gap":
        source = allocation.undefined_source
        is_untouched = allocation.data[first] == poison(4)[first % 4]
        return cls(allocation, mask, first, itemsize, is_untouched, source if source and first in source.span else None)


def carry_source(source: Allocation | None, start: int, target: Allocation, offset: int, nbytes: int) -> None:
    """Bytes from `start` in `source` are copied to `offset` in `target`, and take their undefined values' origin."""
    origin, old = source and source.undefined_source, target.undefined_source
    if origin and (copied := range(max(origin.span.start, start), min(origin.span.stop, start + nbytes))):
        target.undefined_source = replace(
            origin, span=range(copied.start - start + offset, copied.stop - start + offset)
        )
    elif old and offset <= old.span.start and old.span.stop <= offset + nbytes:
        target.undefined_source = None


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
        return self.finding("values that were never set are copied to the host", "warning", gap, line)

    def in_output(self, gap: Gap, line: int | None) -> Finding:
        """`line` is that of the copy to the host, if there was one."""
        return self.finding("the result holds values that were never set", "error", gap, line)

    def finding(self, headline: str, severity: Severity, gap: Gap, line: int | None) -> Finding:
        """For undefined bytes that come to light on `line`. It stands where they arose, if that is known."""
        share, source = self._share(gap), gap.source
        if source and source.line:
            lines = [headline, *source.sentences, f"As a result, there is no defined value in {share}."]
            lines += [f"The host gets it on line {line}."] if line and line != source.line else []
            related = other_lines(source.line, [*source.related, line])
            return Finding("uninitialized-read", severity, source.line, "\n".join(lines), related, source.who)
        if gap.is_untouched:
            made = on_line(gap.allocation.line)
            cause = f"Memory that is allocated, as this was{made}, holds whatever was there before."
        else:
            cause = "What is computed from a value that was never set is undefined too."
        message, line = f"{headline}\nThere is no defined value in {share}.\n{cause}", line or gap.allocation.line
        return Finding("uninitialized-read", severity, line, message, other_lines(line, [gap.allocation.line]))

    def source_of(self, gap: Gap, reader: str, line: int | None) -> UndefinedSource:
        """The origin of what a library's function, such as "`sum`", computes from a gap on a line."""
        if gap.source:
            return gap.source
        allocation = gap.allocation
        sentences = (
            f"The value comes from {element(self._names, allocation, gap.first, gap.itemsize)}.",
            f"{reader} reads it, and nothing has given it a value since it was allocated{on_line(allocation.line)}.",
        )
        return UndefinedSource(line, sentences, other_lines(line, [allocation.line]))

    def in_host_output(self, output: np.ndarray) -> Finding | None:
        """The error for a host array that still holds undefined bytes from the device."""
        copy = next((copy for copy in reversed(self._copies) if _reaches(copy, output)), None)
        if copy is None and self._copies and _has_poison(output):  # the host has made a copy of the copy
            copy = self._copies[-1]
        return self.in_output(copy.gap, copy.line) if copy else None

    def forget(self) -> None:
        self._copies.clear()

    def _share(self, gap: Gap) -> str:
        size = gap.itemsize if gap.mask.size % gap.itemsize == 0 else 1
        unset = gap.mask.reshape(-1, size).any(axis=1)
        whole = title(self._names, gap.allocation)
        first = element(self._names, gap.allocation, gap.first, size)
        noun = "element" if size > 1 or gap.allocation.dtype is not None else "byte"
        share = f"{int(unset.sum()):,} of the {counted(unset.size, noun)} taken from {whole}, starting at {first}"
        return share if unset.size > 1 else whole if size == gap.allocation.nbytes else first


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
