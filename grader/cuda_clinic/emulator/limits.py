"""How much the emulator takes on, and the exceptions with which it stops."""

from dataclasses import dataclass, replace
from typing import Literal

WARP = 32
# Which blocks of a launch are checked in full: all if that is within the limits and else a sample, all, or a sample.
Blocks = Literal["auto", "all", "sample"]
MOST_IDS = 1 << 31  # of threads, among those that the NumPy executor runs in one launch
_STEPS_A_SECOND = 1_000_000  # about the most that it does


@dataclass(frozen=True)
class Limits:
    """`threads` and `steps` bound a launch that is checked whole. They count work, so every machine checks the same."""

    threads: int = 1 << 24
    memory: int = 1 << 30  # bytes in all live allocations
    steps: int = 6_000_000  # a step is one instruction for up to LANES_PER_STEP threads
    blocks: Blocks = "all"
    seconds: float = 30  # a launch that would take longer is refused
    has_options: bool = False  # this process runs one program, whose user has `--blocks` and `--timeout`
    cores: int | None = None  # for compiled code; None is all that this process may use
    call_depth: int = 1024
    # These two are the GPU's own, which a program sets with cudaDeviceSetLimit. Both are in bytes.
    stack: int = 1024  # for each thread of a kernel with recursion
    heap: int = 8 << 20  # for `malloc` and `new` in kernels

    def raised(self, process_memory: int) -> "Limits":
        """As far as memory allows, and for checking all blocks as far as the time does."""
        # Each byte has a second one that says whether it is defined, and the host has arrays too.
        limits = replace(self, memory=max(self.memory, process_memory * 2 // 5 >> 20 << 20), has_options=True)
        steps = max(self.steps, int(_STEPS_A_SECOND * self.seconds))
        return replace(limits, threads=MOST_IDS, steps=steps) if self.blocks == "all" else limits


LANES_PER_STEP = 2048


class Unsupported(Exception):
    """The program may be right, but the emulator cannot run it. The text is a finding's message."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Fault(Exception):
    """The kernel has stopped for good. As on a GPU, the next call that waits for it reports `status`."""

    def __init__(self, status: str) -> None:
        super().__init__(status)
        self.status = status  # the runtime's name for it, such as "cudaErrorIllegalAddress"
