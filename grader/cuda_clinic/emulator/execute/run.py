"""The NumPy executor runs a launch in waves of blocks, so that memory does not grow with the size of the grid."""

from collections.abc import Sequence

import numpy as np

from cuda_clinic.emulator.events import Observer, Request
from cuda_clinic.emulator.execute.calls import Routine
from cuda_clinic.emulator.execute.execution import Execution
from cuda_clinic.emulator.execute.loops import Loops
from cuda_clinic.emulator.execute.scheduler import run_wave
from cuda_clinic.emulator.execute.spaces import resolve
from cuda_clinic.emulator.execute.specials import MULTIPROCESSORS
from cuda_clinic.emulator.execute.state import Frame, Group, Wave
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.emulator.limits import LANES_PER_STEP
from cuda_clinic.emulator.storage import Region
from cuda_clinic.findings import Finding

_WAVE_THREADS = 1 << 14  # few enough for registers to stay in the processor's cache
_WAVE_BYTES = 8 << 20  # of shared and local memory
_RESIDENT_THREADS = MULTIPROCESSORS * 2048
_RESIDENT_BYTES = MULTIPROCESSORS * 228 << 10
_BLOCKS_PER_MULTIPROCESSOR = 32


class Executor:
    """Runs one launch. Its methods raise Fault or Unsupported when the kernel cannot finish."""

    def __init__(self, launch: Launch, routine: Routine, observers: Sequence[Observer]) -> None:
        self.launch = launch
        self.execution = Execution(launch, observers)
        self.wave_size = _wave_size(launch, routine)
        self._routine = routine
        self._parameters = _parameters(launch)
        self._wave: Wave | None = None

    def run_blocks(self, blocks: range) -> None:
        """Run adjacent blocks, at most `wave_size` of them, as one wave."""
        routine = self._routine
        wave = self._wave = Wave(self.execution, blocks)
        wave.observer.wave_started(blocks)
        group = Group(wave, Frame(routine.flow, wave.threads), routine.entry, wave.threads, dict(self._parameters), {})
        run_wave(wave, routine.start(group))

    def try_access(self, request: Request, block: int, thread: int, address: int, local: Sequence[Region]) -> None:
        """Let one thread use one address, for the sake of the finding that this gives. Memory stays as it is."""
        wave = Wave(self.execution, range(block, block + 1))
        wave.observer.wave_started(range(block, block + 1))
        threads = wave.threads[thread : thread + 1]
        frame = Frame(request.flow, threads, regions={str(region.address): region for region in local})
        group = Group(wave, frame, self._routine.entry, threads, {}, {})
        resolve(request, group, np.array([address], np.uint64).view(np.int64), 0)

    def longest_thread(self) -> float:
        """The steps that a thread of the running wave will have taken in the end, at least; 0 if it may never end."""
        wave = self._wave
        if wave is None or not (self.steps_to_go() or wave.own(Loops).is_making_progress()):
            return 0
        steps = self.execution.steps - wave.first_step + self.steps_to_go()
        return steps / (1 + wave.started_count / LANES_PER_STEP)

    def steps_to_go(self) -> float:
        """At least, for the wave that is running."""
        return self._wave.own(Loops).steps_to_go() if self._wave else 0

    def interrupted(self) -> Finding:
        """Where the kernel is, for a caller whose time is up. One that is only slow is our failure."""
        group = self._wave.running if self._wave else None
        if group and group.wave.own(Loops).is_making_progress():
            message = "this launch is too much work for the emulator\nIt was making progress when the time was up."
            return Finding("unsupported", "error", self.launch.line, message)
        line = (group and (group.basic_block.line or group.frame.line)) or self.launch.line
        return Finding(
            "timeout", "error", line, "the kernel did not finish\nIt was still running here when the time was up."
        )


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
