"""Twins: inputs with the shapes and scalars of a judged case, and other values in their arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from cuda_clinic.exercises.cases import Case, generator, make_case
from cuda_clinic.exercises.declare import Exercise

_SMALL_CASE = 20_000  # elements
_LARGEST_CASE = 200_000  # for an exercise that has no small one
_SMALL_DRAW = 8  # a draw of up to this many numbers may be a shape


class _TwinGenerator:
    """Repeats one generator's small draws, and takes the large ones from another.

    An exercise's own `inputs` then yields the twins, so they keep every promise that its inputs make.
    """

    def __init__(self, same: np.random.Generator, other: np.random.Generator) -> None:
        self._same, self._other = same, other

    def shuffle(self, values: Any, axis: int = 0) -> None:
        values[:] = self.permutation(values, axis)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def draw(*arguments: Any, **options: Any) -> Any:
            same = getattr(self._same, name)(*arguments, **options)
            return same if np.size(same) <= _SMALL_DRAW else getattr(self._other, name)(*arguments, **options)

        return draw


def small_cases(cases: Sequence[Case]) -> list[int]:
    """The numbers of the cases that are small enough to have every launch recorded."""
    sizes = [max(np.size(array) for array in (*case.arrays(), *case.expected.values())) for case in cases]
    most = min(max(_SMALL_CASE, min(sizes)), _LARGEST_CASE)
    return [number for number, size in enumerate(sizes) if size <= most]


def draw_twins(exercise: Exercise, cases: Sequence[Case], seed: int) -> dict[int, Case]:
    """The twin of each small case that has one, by the case's number."""
    other = generator(exercise, seed, draw=2)
    rng = cast(np.random.Generator, _TwinGenerator(generator(exercise, seed, draw=0), other))
    twins = {}
    try:
        for number, drawn in zip(
            range(max(small := small_cases(cases), default=-1) + 1), exercise.inputs(rng), strict=False
        ):
            if number in small and (changed := dict(_changes(exercise, cases[number], drawn, other))):
                twins[number] = make_case(exercise, cases[number].inputs | changed)
    except Exception:  # the lesson needs a real Generator, or its reference refuses the mixture
        pass
    return twins


def _changes(
    exercise: Exercise, case: Case, drawn: Mapping[str, Any], rng: np.random.Generator
) -> Iterator[tuple[str, Any]]:
    arrays = {name: value for name, value in case.inputs.items() if isinstance(value, np.ndarray)}
    if any(np.shape(drawn[name]) != value.shape for name, value in arrays.items()):
        return
    for name, value in case.inputs.items():
        if name in exercise.host_prepares:
            continue
        if name in arrays and value.ndim and value.tobytes() != drawn[name].tobytes():
            yield name, drawn[name]
        elif isinstance(value, str) and "\n" in value:  # a text, and no name of a mode
            yield name, "\n".join("".join(rng.permutation(list(line))) for line in value.split("\n"))
