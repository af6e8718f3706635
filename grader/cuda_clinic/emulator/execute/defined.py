"""Whether loads meet undefined bytes. Nearly all memory is wholly defined, and then it is looked through only once."""

from collections import Counter

import numpy as np

from cuda_clinic.emulator.events import Access
from cuda_clinic.emulator.storage import Region

_SCANNED_PER_THREAD = 64  # bytes: up to here, looking through a whole range is cheaper than gathering from it
_PATIENCE = 8  # a scan that may have to be repeated waits this many times as long, so scans never cost much


class DefinedMemory:
    """What one launch has learnt of global memory."""

    def __init__(self) -> None:
        self._whole: set[Region] = set()
        self._credit: Counter[Region] = Counter()  # bytes that could have been scanned in the time that loads took

    def covers(self, access: Access) -> bool:
        """True if all that the access reaches is surely defined. False says nothing."""
        region, undefined = access.region, access.storage.undefined
        if region is None or access.space != "global":
            return False
        if region in self._whole:
            return True
        allowance = _SCANNED_PER_THREAD * len(access.offsets)
        self._credit[region] += allowance
        if self._credit[region] >= region.nbytes:
            self._credit[region] = -_PATIENCE * region.nbytes
            if not np.count_nonzero(undefined[region.offset : region.offset + region.nbytes]):
                self._whole.add(region)
                return True
        span = undefined[region.offset + access.low : region.offset + access.high]
        return len(span) <= allowance and not np.count_nonzero(span)

    def forget(self) -> None:
        """Undefined bytes are being stored."""
        self._whole.clear()
