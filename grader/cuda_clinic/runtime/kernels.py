"""A loaded kernel's attributes, and how many of its blocks fit on a multiprocessor.

Registers, threads and shared memory are handed out in the units that CUDA's `cuda_occupancy.h` gives for compute
capability 9.0, on a multiprocessor like the one in `device.json`.
"""

import math

from cuda_clinic.emulator.addresses import round_up
from cuda_clinic.emulator.kernel import Kernel
from cuda_clinic.emulator.limits import WARP, Unsupported
from cuda_clinic.runtime.queries import PROPERTIES
from cuda_clinic.runtime.status import CudaError

MOST_THREADS: int = PROPERTIES["maxThreadsPerBlock"]
MULTIPROCESSORS: int = PROPERTIES["multiProcessorCount"]
# In the order of `CUfunction_attribute`, whose numbers `cudaFuncAttribute` shares.
ATTRIBUTES = (
    "max_threads_per_block",
    "shared_size_bytes",
    "const_size_bytes",
    "local_size_bytes",
    "num_regs",
    "ptx_version",
    "binary_version",
    "cache_mode_ca",
    "max_dynamic_shared_size_bytes",
    "preferred_shared_memory_carveout",
)
_PARTS = 4  # of a multiprocessor. Each has its own registers, and a warp runs in one of them.
_REGISTERS_IN_PART: int = PROPERTIES["regsPerMultiprocessor"] // _PARTS
_REGISTER_UNIT, _SHARED_UNIT, _DYNAMIC_SHARED_ALIGNMENT = 8, 128, 16
_SHARED_CAPACITIES = tuple(kib << 10 for kib in (0, 8, 16, 32, 64, 100, 132, 164, 196, 228))


class LoadedKernel:
    """A kernel under the program's name for it, with the attributes that limit its launches."""

    def __init__(self, name: str, kernel: Kernel) -> None:
        self.name, self.kernel = name, kernel
        has_dynamic_shared = kernel.shared_regions(0)[1] is not None
        self.static_shared = round_up(kernel.static_shared, _DYNAMIC_SHARED_ALIGNMENT if has_dynamic_shared else 1)
        self.most_dynamic_shared: int = PROPERTIES["sharedMemPerBlock"] - self.static_shared
        # What the source allows. The registers may allow fewer.
        self.most_threads = min(math.prod(kernel.function.directives.get("maxntid", (MOST_THREADS,))), MOST_THREADS)
        self._carveout = -1

    @property
    def registers(self) -> int:
        """For each thread; 0 when the assembler cannot say. The first time, this assembles the module."""
        resources = self.kernel.resources()
        return resources.registers if resources else 0

    @property
    def threads_with_registers(self) -> int:
        """How many threads the registers of one multiprocessor are enough for."""
        each_warp = round_up(max(self.registers, 1), _REGISTER_UNIT) * WARP
        return _REGISTERS_IN_PART // each_warp * _PARTS * WARP

    def has_registers_for(self, threads: int) -> bool:
        """Assembles the module only when the PTX leaves a doubt."""
        warps_in_part = math.ceil(threads / WARP / _PARTS)
        allowance = _REGISTERS_IN_PART // warps_in_part // WARP // _REGISTER_UNIT * _REGISTER_UNIT
        return not self.kernel.may_need_more_than(allowance) or threads <= self.threads_with_registers

    def attribute(self, name: str, architecture: int) -> int:
        """One of ATTRIBUTES."""
        plain = {
            "shared_size_bytes": self.static_shared,
            "ptx_version": architecture,
            "binary_version": architecture,
            "cache_mode_ca": 0,
            "max_dynamic_shared_size_bytes": self.most_dynamic_shared,
            "preferred_shared_memory_carveout": self._carveout,
        }
        if name in plain:
            return plain[name]
        if name == "max_threads_per_block":
            return self.most_threads if self.has_registers_for(self.most_threads) else self.threads_with_registers
        resources = self.kernel.resources()
        if resources is None:
            raise Unsupported(
                f"the emulator cannot tell the registers and memory that `{self.name}` needs\n"
                "Only the assembler knows them, and it is not available for this code."
            )
        sizes = {"const_size_bytes": resources.constant, "local_size_bytes": resources.stack}
        return sizes.get(name, resources.registers)

    def set_attribute(self, name: str, value: int) -> None:
        most_shared = PROPERTIES["sharedMemPerBlockOptin"] - self.static_shared
        if name == "max_dynamic_shared_size_bytes" and 0 <= value <= most_shared:
            self.most_dynamic_shared = value
        elif name == "preferred_shared_memory_carveout" and -1 <= value <= 100:
            self._carveout = value
        else:
            raise CudaError

    def active_blocks(self, threads: int, dynamic_shared: int) -> int:
        """cudaOccupancyMaxActiveBlocksPerMultiprocessor. As on a GPU, it ignores `__launch_bounds__`."""
        if threads <= 0:
            raise CudaError
        return self._blocks(threads, dynamic_shared, self._carveout)

    def _blocks(self, threads: int, dynamic_shared: int, carveout: int = -1) -> int:
        if threads > MOST_THREADS or dynamic_shared > self.most_dynamic_shared:
            return 0
        room = min(PROPERTIES["maxThreadsPerMultiProcessor"], self.threads_with_registers)
        shared = round_up(self.static_shared + dynamic_shared + PROPERTIES["reservedSharedMemPerBlock"], _SHARED_UNIT)
        preferred = _SHARED_CAPACITIES[-1] * (100 if carveout < 0 else carveout) // 100
        capacity = next(size for size in _SHARED_CAPACITIES if size >= max(preferred, shared))
        return min(PROPERTIES["maxBlocksPerMultiProcessor"], room // round_up(threads, WARP), capacity // shared)

    def best_launch(self, dynamic_shared: int, most_threads: int = 0) -> tuple[int, int]:
        """cudaOccupancyMaxPotentialBlockSize: the largest block that keeps most threads busy, after its grid.

        As on a GPU, it ignores the preferred carveout.
        """
        if most_threads < 0:
            raise CudaError
        most = min(most_threads or MOST_THREADS, self.most_threads)
        sizes = (min(size, most) for size in range(round_up(most, WARP), 0, -WARP))
        choices = [(self._blocks(size, dynamic_shared), size) for size in sizes]
        blocks, size = max(choices, key=math.prod)
        return (blocks * MULTIPROCESSORS, size) if blocks else (0, 0)
