"""Special registers such as %tid.x. Those that describe the machine have an H100's values."""

from collections.abc import Callable
from math import prod

import numpy as np

from cuda_clinic.emulator.execute.state import Group
from cuda_clinic.emulator.flow.idioms import CLOCKS
from cuda_clinic.emulator.kernel import RESERVED_SHARED
from cuda_clinic.emulator.launch import Launch
from cuda_clinic.trace import Dim3

MULTIPROCESSORS = 132
_LONGEST_TICK = 1 << 22
_Formula = Callable[[Launch, np.ndarray], np.ndarray | int]  # from thread ids


def _coordinate(numbers: np.ndarray, shape: Dim3, axis: int) -> np.ndarray | int:
    if shape[axis] == 1:
        return 0
    before = prod(shape[:axis])
    numbers = numbers // before if before > 1 else numbers
    return numbers % shape[axis] if prod(shape[axis + 1 :]) > 1 else numbers


def _blocks(launch: Launch, ids: np.ndarray) -> np.ndarray:
    stride = launch.grid.stride
    return (ids[:1] if ids[0] // stride == ids[-1] // stride else ids) // stride


def _inside(launch: Launch, ids: np.ndarray) -> np.ndarray:
    return ids - _blocks(launch, ids) * launch.grid.stride


def _axis_formulas(axis: int) -> dict[str, _Formula]:
    return {
        "%tid": lambda launch, ids: _coordinate(_inside(launch, ids), launch.grid.block_shape, axis),
        "%ctaid": lambda launch, ids: _coordinate(
            launch.grid.block_numbers(_blocks(launch, ids)), launch.grid.shape, axis
        ),
        "%ntid": lambda launch, ids: launch.grid.block_shape[axis],
        "%nctaid": lambda launch, ids: launch.grid.shape[axis],
    }


_FORMULAS: dict[str, _Formula] = {
    **{f"{name}.{'xyz'[axis]}": formula for axis in range(3) for name, formula in _axis_formulas(axis).items()},
    "%laneid": lambda launch, ids: ids & 31,
    "%warpid": lambda launch, ids: _inside(launch, ids) >> 5,
    "%nwarpid": lambda launch, ids: 64,
    "%smid": lambda launch, ids: launch.grid.block_numbers(_blocks(launch, ids)) % MULTIPROCESSORS,
    "%nsmid": lambda launch, ids: MULTIPROCESSORS,
    "%lanemask_eq": lambda launch, ids: 1 << (ids & 31),
    "%lanemask_lt": lambda launch, ids: (1 << (ids & 31)) - 1,
    "%lanemask_le": lambda launch, ids: (2 << (ids & 31)) - 1,
    "%lanemask_ge": lambda launch, ids: -(1 << (ids & 31)),
    "%lanemask_gt": lambda launch, ids: -(2 << (ids & 31)),
    "%dynamic_smem_size": lambda launch, ids: launch.shared_bytes,
    "%total_smem_size": lambda launch, ids: launch.kernel.static_shared + launch.shared_bytes,
    # The driver passes a cooperative launch the address of its grid barrier in these two.
    "%envreg1": lambda launch, ids: launch.grid_workspace >> 32,
    "%envreg2": lambda launch, ids: launch.grid_workspace & 0xFFFFFFFF,
    RESERVED_SHARED.name: lambda launch, ids: RESERVED_SHARED.address,
}


def special(name: str) -> Callable[[Group], np.ndarray] | None:
    if name.startswith(CLOCKS):
        return (lambda group: _clock(group) >> 32) if name.endswith("_hi") else _clock
    formula = _FORMULAS.get(name)
    if formula is None:
        return None
    return lambda group: np.atleast_1d(formula(group.wave.launch, group.threads.astype(np.uint32))).astype(np.uint32)


def _clock(group: Group) -> np.ndarray:
    """Time speeds up the more it is looked at, so that a deliberate delay passes in few steps."""
    execution = group.wave.execution
    execution.clock += min(execution.clock // 8 + 64, _LONGEST_TICK)
    execution.clock_reads += 1
    execution.changes += 1
    return np.array([execution.clock + execution.steps], np.uint64)
