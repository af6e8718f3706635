"""Find outputs that do not depend on the answer's kernels.

The emulator calls the answer again, on fresh inputs, while every launch does nothing. Whatever is still right then
was computed somewhere else. This follows outputs through any copying and reshaping on the host, and it is decided
from values, outside the student's process.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cuda_clinic.exercises.cases import Case
from cuda_clinic.exercises.compare import leaves, matches
from cuda_clinic.exercises.declare import Exercise
from cuda_clinic.exercises.proof.doubt import Doubt
from cuda_clinic.findings import Call
from cuda_clinic.runner.job import digest

_NO_COINCIDENCE = 8  # this many telling elements are not right by chance


def _telling(case: Case, expected: np.ndarray) -> np.ndarray:
    """The elements that no mere initialisation would get right: not a common fill, an index or an input's value."""
    flat = expected.ravel()
    values, counts = np.unique(flat, return_counts=True)
    plain = (
        (flat == 0)
        | (flat != flat)
        | (flat == np.arange(flat.size))
        | np.isin(flat, values[counts > max(1, flat.size // 8)])
    )
    for name, value in case.inputs.items():
        for _, given in leaves(name, np.asarray(value, dtype=object if isinstance(value, list | tuple) else None)):
            if given.dtype.kind in "biuf":
                plain |= np.isin(flat, given)
    return ~plain.reshape(expected.shape)


def _agreement(exercise: Exercise, name: str, case: Case, call: Call) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each plain array in an output: its right values, and where the call got it right."""
    given = dict(leaves(name, call.outputs[name])) if name in call.outputs else {}
    for leaf, expected in leaves(name, case.expected[name]):
        same = matches(exercise, expected, given[leaf]) if leaf in given else None
        if same is None:
            yield expected, np.zeros(expected.shape, bool)
        else:  # a right value may be an input's exactly, where the reference's is only near it
            yield np.where(same, given[leaf].reshape(expected.shape), expected), same


def _uploaded(name: str, case: Case, call: Call) -> bool | None:
    """Whether the finished output was on the device at a launch; None where that would prove nothing."""
    expected = case.expected[name]
    content = expected.tobytes()
    an_input = any(isinstance(value, np.ndarray) and value.tobytes() == content for value in case.inputs.values())
    if an_input or expected.dtype.names or len(np.unique(expected)) < _NO_COINCIDENCE:
        return None
    return digest(content) in call.device_digests


def _doubt_about(exercise: Exercise, name: str, muted: Sequence[tuple[Case, Call]]) -> Doubt | None:
    found = [(case, *pair) for case, call in muted for pair in _agreement(exercise, name, case, call)]
    if all(same.all() for _, _, same in found) and any(expected.any() for _, expected, _ in found):
        return Doubt(f"`{name}` is right even when the kernels are switched off, so they do not compute it.")
    uploads = {_uploaded(name, case, call) for case, call in muted} - {None}
    if uploads == {True} and not exercise.kernel_only_copies:
        return Doubt(f"The finished `{name}` is on the device before any kernel has run, so no kernel computes it.")
    for case, expected, same in found:
        if same.sum() >= _NO_COINCIDENCE and (same & _telling(case, expected)).sum() >= _NO_COINCIDENCE:
            return Doubt(
                f"Part of `{name}` is right even when the kernels are switched off.", certain=same.all().item()
            )
    return None


def is_computed_without_kernels(exercise: Exercise, case: Case, call: Call) -> bool:
    """Whether a right call launched nothing, though its result is no plain fill or copy."""
    results = (result for name in exercise.computed for _, result in leaves(name, call.outputs[name]))
    return not call.trace.launches and any(_telling(case, each).sum() >= _NO_COINCIDENCE for each in results)


def doubt_from_muted_calls(exercise: Exercise, muted: Sequence[tuple[Case, Call]]) -> Doubt | None:
    doubts = [doubt for name in exercise.computed if (doubt := _doubt_about(exercise, name, muted))]
    return max(doubts, key=lambda doubt: doubt.certain, default=None)
