"""What one launch was asked to do, and the report that its findings go to."""

from collections.abc import Sequence

from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.arguments import Argument
from cuda_clinic.emulator.grid import Grid
from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.limits import Limits
from cuda_clinic.emulator.memory import Memory
from cuda_clinic.emulator.naming import Names
from cuda_clinic.emulator.report import Report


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
        grid_workspace: int = 0,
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
        self.grid_workspace = grid_workspace  # a cooperative launch's address for its grid barrier

    @property
    def reach(self) -> int:
        """How much of global memory's storage the kernel can get at."""
        return self.memory.limit if "malloc" in self.kernel.mentions else self.memory.extent
