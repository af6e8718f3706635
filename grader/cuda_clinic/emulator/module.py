"""A loaded module with its kernels."""

from collections.abc import Callable

from cuda_clinic.emulator import ptx
from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.loading import LoadedCode
from cuda_clinic.emulator.memory import Memory


class Module(LoadedCode):
    def __init__(self, tree: ptx.Module, memory: Memory, line_of: Callable[[int], int | None]) -> None:
        super().__init__(tree, memory, line_of)
        self.kernels = {name: Kernel(self, function) for name, function in tree.functions.items() if function.is_kernel}
