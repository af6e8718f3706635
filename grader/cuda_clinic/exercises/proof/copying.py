"""Find answers whose kernels only copy."""

from collections.abc import Sequence

import numpy as np

from cuda_clinic.exercises.cases import Case
from cuda_clinic.exercises.compare import leaves
from cuda_clinic.exercises.declare import Exercise
from cuda_clinic.exercises.proof.doubt import Doubt
from cuda_clinic.exercises.proof.matching import TYPES, numbers, read_as
from cuda_clinic.findings import Call
from cuda_clinic.trace import Buffer, Effect

_MANY_BYTES = 32
_MANY_KINDS = 8  # of byte


def _is_part_of(values: np.ndarray, source: np.ndarray) -> bool:
    """Whether some values stand side by side in a source, exactly, though perhaps as another type."""
    if values.size > source.size or np.iscomplexobj(values) != np.iscomplexobj(source):
        return False
    with np.errstate(all="ignore"):
        converted = values.astype(source.dtype)
        is_exact = np.array_equal(converted.astype(values.dtype), values, equal_nan=True)
    return is_exact and converted.tobytes() in source.tobytes()


def _is_copy(target: Buffer, effect: Effect) -> bool:
    """Whether a launch filled a whole buffer with a stretch of one that it read."""
    if not target.written.all():
        return False
    sources = [buffer.before for buffer in effect.buffers if buffer.read.any()]
    if any(target.after.tobytes() in source.tobytes() for source in sources):
        return True
    typed = [read_as(source, dtype) for source in sources for dtype in TYPES]
    rounded = [numbers(source).tobytes() for source in typed]  # a quick test, which most fail
    for values in (read_as(target.after, dtype) for dtype in TYPES if target.after.size % dtype.itemsize == 0):
        wanted = numbers(values).tobytes()
        if any(wanted in text and _is_part_of(values, source) for source, text in zip(typed, rounded, strict=True)):
            return True
    return False


def _targets(call: Call) -> list[tuple[Buffer, Effect]]:
    return [(buffer, effect) for effect in call.effects or () for buffer in effect.buffers if buffer.written.any()]


def _is_telling(call: Call) -> bool:
    """Whether all that the kernels wrote is too long and too varied to look like a copy by chance."""
    written = [buffer.after for buffer, _ in _targets(call)]
    return bool(written) and all(data.size >= _MANY_BYTES and np.unique(data).size >= _MANY_KINDS for data in written)


def _needs_more_than_a_copy(name: str, case: Case) -> bool:
    inputs = [array.ravel() for array in case.arrays()]
    return not all(
        any(expected.tobytes() in each.tobytes() or _is_part_of(expected.ravel(), each) for each in inputs)
        for _, expected in leaves(name, case.expected[name])
    )


def doubt_from_copying(exercise: Exercise, watched: Sequence[tuple[Case, Call]]) -> Doubt | None:
    """`watched` are the calls whose launches were recorded."""
    if exercise.kernel_only_copies or not all(_is_copy(*each) for _, call in watched for each in _targets(call)):
        return None
    for name in exercise.computed:
        if any(_is_telling(call) and _needs_more_than_a_copy(name, case) for case, call in watched):
            return Doubt(f"The kernels only copy what they are given, so the host or a library computes `{name}`.")
    return None
