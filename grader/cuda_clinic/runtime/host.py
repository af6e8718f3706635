"""What the runtime asks of the program that calls it: lines, names, and the extents of its buffers."""

from dataclasses import dataclass
from types import FrameType

import numpy as np

from cuda_clinic.emulator.memory import Allocation, Memory
from cuda_clinic.emulator.naming import Names


@dataclass(eq=False)
class HostBuffer:
    """A whole array, object or heap block in ordinary host memory."""

    address: int
    nbytes: int
    name: str
    dtype: np.dtype | None = None
    shape: tuple[int, ...] = ()

    def __contains__(self, address: int) -> bool:
        return self.address <= address < self.address + self.nbytes

    @property
    def title(self) -> str:
        """The buffer as the subject or object of a sentence."""
        return f"`{self.name}`" if self.name else "a host buffer"

    def array(self) -> np.ndarray | None:
        """The NumPy array that owns the bytes, if one does."""
        return None


class Host(Names):
    """The base class knows nothing of the program."""

    memory: Memory  # set once the device exists, which needs its names first

    def line(self) -> int | None:
        """The line of the program that made the running call."""
        return None

    def faulting_line(self, frame: FrameType | None) -> int | None:
        """The line that touched a closed page, given the Python frame at the fault. None if it was not the program."""
        return None

    def wrapper_call(self) -> tuple[str, int] | None:
        """When the running line is in a small function that serves several callers: its name, and the calling line."""
        return None

    def allocated(self, allocation: Allocation) -> None:
        """Give a new allocation its first name."""

    def refresh(self, anyway: bool = False) -> None:
        """Name the allocations after the variables that hold them, if any were made since the last time."""

    def renew(self) -> None:
        """Start on a new trace."""

    def buffer(self, address: int, named: bool = True) -> HostBuffer | None:
        """The program's buffer that holds a host address. Unless `named`, one without a name will do."""
        return None

    def buffers(self) -> list[HostBuffer]:
        """The buffers that the program has now."""
        return []

    def is_library_copy(self, source: Allocation, target: int) -> bool:
        """Whether a copy to a host address is a library's own business, between places that the program cannot see."""
        return False

    def dead_buffer(self, address: int, position: int, verb: str) -> list[str]:
        """If the running copy's destination (position 0) or source (1) is freed host memory, the finding's lines."""
        return []

    def host(self, address: int) -> str:
        buffer = self.buffer(address)
        return buffer.title if buffer else ""
