"""One launch: what all its waves share."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.arguments import Argument
from cuda_clinic.emulator.execute.defined import DefinedMemory
from cuda_clinic.emulator.execute.observer import Observer
from cuda_clinic.emulator.execute.state import Group
from cuda_clinic.emulator.grid import Grid
from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.limits import Fault, Limits
from cuda_clinic.emulator.memory import Memory
from cuda_clinic.emulator.naming import Names
from cuda_clinic.emulator.report import Report
from cuda_clinic.findings import Finding, Kind

ILLEGAL_ADDRESS = "cudaErrorIllegalAddress"
LAUNCH_FAILURE = "cudaErrorLaunchFailure"
TIMEOUT = "cudaErrorLaunchTimeout"


class Launch:
    def __init__(
        self,
        kernel: Kernel,
        grid: Grid,
        arguments: Sequence[Argument],
        shared_bytes: int,
        line: int | None,
        memory: Memory,
        names: Names,
        limits: Limits,
    ) -> None:
        self.kernel = kernel
        self.grid = grid
        self.arguments = {each.name: given for each, given in zip(kernel.function.params, arguments, strict=False)}
        self.line = line
        self.shared_bytes = shared_bytes
        self.memory = memory
        self.names = names
        self.limits = limits
        self.shared, self.dynamic_shared = kernel.shared_regions(shared_bytes)
        self.shared_stride = round_up(max((each.offset + each.nbytes for each in self.shared), default=0), 16)
        self.report = Report(grid)
        self.observer = Observer()
        self.defined = DefinedMemory()
        self.running: Group | None = None
        self.steps = 0
        self.calls = 0
        self.clock = 0
        # Counts what could end another thread's wait. Until a loop is `watching`, every store is taken for a change.
        self.changes = 0
        self.watching = False
        self.host_ranges: dict[bool, np.ndarray] = {}  # cache for `legacy`: readable, and writable
        self.grid_workspace = 0

    @property
    def reach(self) -> int:
        """How much of global memory's storage the kernel can get at."""
        return self.memory.limit if "malloc" in self.kernel.mentions else self.memory.extent

    @property
    def running_line(self) -> int | None:
        group = self.running
        return (group and (group.block.line or group.frame.line)) or self.line

    def stop(self, kind: Kind, line: int | None, message: str, threads: np.ndarray, status: str) -> NoReturn:
        """End the kernel with a finding that needs no checker."""
        self.report.add((kind, line), threads, lambda: Finding(kind, "error", line or self.line, message))
        raise Fault(status)
