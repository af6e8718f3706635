"""Runs a launch, one wave of blocks after another, so that memory does not grow with the size of the grid."""

import numpy as np

from cuda_clinic.emulator.execute.calls import Routine
from cuda_clinic.emulator.execute.launch import Launch
from cuda_clinic.emulator.execute.loops import too_much_work
from cuda_clinic.emulator.execute.specials import MULTIPROCESSORS
from cuda_clinic.emulator.execute.state import Frame, Group
from cuda_clinic.emulator.execute.wave import Wave
from cuda_clinic.emulator.limits import Unsupported

_WAVE_THREADS = 1 << 14  # few enough for registers to stay in the processor's cache
_WAVE_BYTES = 8 << 20  # of shared and local memory
_RESIDENT_THREADS = MULTIPROCESSORS * 2048
_RESIDENT_BYTES = MULTIPROCESSORS * 228 << 10
_BLOCKS_PER_MULTIPROCESSOR = 32


def check_size(launch: Launch) -> None:
    threads, limit = launch.grid.blocks * launch.grid.block_size, launch.limits.threads
    if threads > limit:
        raise Unsupported(f"the emulator cannot run {threads:,} threads\nIts limit is {limit:,} in one launch.")


def run(launch: Launch, routine: Routine) -> None:
    """Raises Fault or Unsupported when the kernel cannot finish."""
    grid, limits = launch.grid, launch.limits
    size, cheapest = _wave_size(launch, routine), limits.steps
    parameters = _parameters(launch)
    for number, first in enumerate(range(0, grid.blocks, size)):
        wave = Wave(launch, first, min(size, grid.blocks - first))
        launch.observer.wave_started(wave)
        group = Group(wave, Frame(routine.flow, wave.threads), routine.entry, wave.threads, dict(parameters), {})
        with np.errstate(all="ignore"):
            wave.run(routine.start(group))
        # Refuse early what is sure to be refused. The margin allows for a grid whose later blocks do less.
        cheapest = min(cheapest, launch.steps - wave.first_step)
        hopeless = number > 0 and cheapest * (grid.blocks // size) > 4 * limits.steps
        if first + size < grid.blocks and (hopeless or launch.steps > limits.steps):
            raise too_much_work(limits.steps)


def _wave_size(launch: Launch, routine: Routine) -> int:
    """In blocks. Where blocks may wait for each other, as many run together as a GPU would hold."""
    grid = launch.grid
    block_bytes = max(launch.shared_stride + routine.stride * grid.block_size, 1)
    if launch.kernel.may_wait:
        resident = min(_RESIDENT_THREADS // grid.stride, MULTIPROCESSORS * _BLOCKS_PER_MULTIPROCESSOR)
        return max(min(resident, _RESIDENT_BYTES // block_bytes), 1)
    return max(min(_WAVE_THREADS // grid.block_size, _WAVE_BYTES // block_bytes), 1)


def _parameters(launch: Launch) -> dict[str, np.ndarray]:
    rows = {}
    for parameter in launch.kernel.function.params:
        argument = launch.arguments.get(parameter.name)
        data = (argument.data if argument else b"").ljust(parameter.size, b"\0")[: parameter.size]
        rows[parameter.name] = np.frombuffer(data, np.uint8)[None]
    return rows
