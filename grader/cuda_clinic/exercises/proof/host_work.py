"""Find work that was done outside the answer's kernels, by the host or by a library.

The answer is called on a case and on its twin, and each launch is recorded in both. A place in memory then has a pair
of values, one from each call. Copying, converting, packing and reshaping move pairs about. Computing makes new ones.

Before a kernel: whatever it reads must be the same in both calls, or a pair from the inputs or from an earlier kernel.
Any other byte was computed outside. That may be harmless, as a struct's padding is, so the judge tests it: it calls the
answer on the twin again, with those bytes as they were for the case. If the result is still right, they did no work.

After the kernels: each pair in an output must be one that a kernel wrote, or an input's that passed through.
The host may have computed the same values again, so the judge spoils those that the kernels stored. The output must
then be wrong.

Pairs say too little where an output only rearranges the inputs, or holds only a few values. There the output must
also stand in order in what the kernels wrote.

Blind spots: work that depends only on sizes and scalars, a table that gives only part of a result, and a host that
rearranges or picks among computed values by a fixed rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np

from cuda_clinic.exercises.cases import Case
from cuda_clinic.exercises.compare import leaves
from cuda_clinic.exercises.declare import Exercise
from cuda_clinic.exercises.proof.matching import (
    TYPES,
    among,
    as_each_type,
    numbers,
    pairs,
    read_as,
    readings,
    stands_in,
    varying,
    whole_elements,
)
from cuda_clinic.findings import Call
from cuda_clinic.trace import Buffer, Effect, Replacement

_FEW_VALUES = 4  # an output with no more is a mask or a label
_MANY_VALUES = 16  # this many are not found together by chance


@dataclass(frozen=True)
class _Both:
    """One buffer at one launch, in the call on the case (row 0) and on its twin (row 1)."""

    launch: int
    key: str  # in the call on the twin
    name: str
    before: np.ndarray
    after: np.ndarray
    read: np.ndarray
    written: np.ndarray  # by either call

    @classmethod
    def of(cls, launch: int, first: Buffer, second: Buffer) -> "_Both":
        size = min(first.before.size, second.before.size)
        before, after, read, written = (
            np.stack([getattr(first, part)[:size], getattr(second, part)[:size]])
            for part in ("before", "after", "read", "written")
        )
        return cls(launch, second.key, first.name, before, after, read, written[0] | written[1])

    @cached_property
    def results(self) -> np.ndarray:
        """The sorted pairs that the launch wrote, as any type."""
        return np.sort(np.concatenate([self.results_as(dtype) for dtype in TYPES]))

    def results_as(self, dtype: np.dtype, start: int = 0) -> np.ndarray:
        return _pairs_as(self.after, dtype, start)[whole_elements(self.written, dtype, start)]

    def spoiler(self, keys: np.ndarray) -> Replacement | None:
        """Inverts the bytes of these sorted pairs, where the launch wrote them."""
        others = self.written.copy()
        _explain(others, self.after, keys)
        offsets = (self.written & ~others).nonzero()[0]
        return Replacement(self.launch, self.key, offsets, ~self.after[1, offsets], True) if offsets.size else None


def _pairs_as(rows: np.ndarray, dtype: np.dtype, start: int) -> np.ndarray:
    return pairs(read_as(rows[0], dtype, start), read_as(rows[1], dtype, start))


def _partners(first: Effect, second: Effect) -> Iterator[tuple[Buffer, Buffer]]:
    """The buffers of two launches that play the same part. One that the first call made and kept has a new key."""
    keys = {buffer.key for buffer in first.buffers}
    by_key = {buffer.key: buffer for buffer in second.buffers}
    by_size = [buffer for buffer in second.buffers if buffer.key not in keys]
    for buffer in first.buffers:
        if buffer.key in by_key:
            yield buffer, by_key[buffer.key]
        elif places := [place for place, each in enumerate(by_size) if each.before.size == buffer.before.size]:
            yield buffer, by_size.pop(places[0])
        elif by_size and buffer.written.any():  # a kept buffer may have grown since
            yield buffer, by_size.pop(0)


def alike(first: Call, second: Call) -> bool:
    """Whether two recorded calls made the same launches, and every buffer that was written has a partner."""
    for one, other in zip_longest(first.effects or (), second.effects or ()):
        if not one or not other or one.launch != other.launch:
            return False
        paired = {id(buffer) for pair in _partners(one, other) for buffer in pair}
        if any(buffer.written.any() and id(buffer) not in paired for buffer in (*one.buffers, *other.buffers)):
            return False
    return True


class Comparison:
    """The calls on a case and on its twin. Both gave the right values, and they are `alike`."""

    def __init__(self, exercise: Exercise, case: Case, call: Call, twin: Case, twin_call: Call) -> None:
        self._exercise, self._calls = exercise, (call, twin_call)
        self._case, self.twin = case, twin
        self._buffers: list[_Both] = []
        for launch, (first, second) in enumerate(zip(call.effects or (), twin_call.effects or (), strict=True)):
            self._buffers += [_Both.of(launch, *pair) for pair in _partners(first, second)]
        self._written = [buffer for buffer in self._buffers if buffer.written.any()]

    @cached_property
    def _inputs(self) -> np.ndarray:
        """The sorted pairs of the inputs."""
        found = [np.zeros(0, np.uint64)]
        for first, second in zip(self._case.arrays(), self.twin.arrays(), strict=True):
            found.append(pairs(first, second))
        return np.sort(np.concatenate(found))

    @cached_property
    def _converted_inputs(self) -> np.ndarray:
        """Those, with floats rounded to halves, and with a row of bytes read as records of any layout."""
        found = [self._inputs]
        for first, second in zip(self._case.arrays(), self.twin.arrays(), strict=True):
            if first.dtype.kind == "f":
                with np.errstate(all="ignore"):
                    found.append(pairs(first.astype(np.float16), second.astype(np.float16)))
            elif first.dtype == np.uint8 and first.ndim == 1:
                rows = np.stack([first, second])
                found += [_pairs_as(rows, *reading) for packed in (False, True) for reading in readings(packed)]
        return np.sort(np.concatenate(found))

    @cached_property
    def _supplied(self) -> list[tuple[_Both, np.ndarray]]:
        """Each buffer, with the bytes that each call's launch read and that no kernel had left there."""
        supplied = []
        latest: dict[tuple[str, int], tuple[np.ndarray, np.ndarray]] = {}
        for buffer in self._buffers:
            key = buffer.key, buffer.written.size
            contents, by_kernels = latest.get(key, (buffer.before, np.zeros_like(buffer.written)))
            by_kernels = by_kernels & (contents == buffer.before).all(axis=0)
            supplied.append((buffer, buffer.read & ~by_kernels))
            latest[key] = buffer.after, by_kernels | buffer.written
        return supplied

    def computed_outside(self) -> Iterator[tuple[str, Replacement]]:
        """What the kernels read that depends on the inputs and is no copy: its name, and its bytes for the case."""
        for buffer, read in self._supplied:
            unexplained = read.all(axis=0) & (buffer.before[0] != buffer.before[1])
            for known in self._sources(buffer.launch):
                if not unexplained.any():
                    break
                _explain(unexplained, buffer.before, varying(known))
            if (offsets := unexplained.nonzero()[0]).size:
                yield buffer.name, Replacement(buffer.launch, buffer.key, offsets, buffer.before[0, offsets])

    def _sources(self, launch: int) -> Iterator[np.ndarray]:
        """What a launch may be given copies of, the likeliest first."""
        yield self._inputs
        yield from (buffer.results for buffer in reversed(self._written) if buffer.launch < launch)
        yield self._converted_inputs

    def doubts_about_outputs(self) -> Iterator[str]:
        for output in self._exercise.computed:
            if output not in self._exercise.host_finishes:
                both = zip(*(leaves(output, call.outputs[output]) for call in self._calls), strict=True)
                for (name, first), (_, second) in both:
                    first, second = np.atleast_1d(first, second)
                    if first.shape[1:] == second.shape[1:]:  # the length may depend on the values, as a filter's does
                        yield from self._doubts_about(name, first[: len(second)], second[: len(first)])

    def spoilers(self) -> Iterator[tuple[str, tuple[Replacement, ...]]]:
        """Each computed output, with changes that spoil its values wherever a kernel stores them in the twin's call.

        Where the kernels write only one buffer for one output, the muted calls have shown as much.
        """
        outputs = [name for name in self._exercise.computed if name not in self._exercise.host_finishes]
        if len(self._exercise.outputs) == 1 and len({buffer.key for buffer in self._written}) == 1:
            return
        for name in outputs:
            first, second = (call.outputs[name] for call in self._calls)
            if first.shape == second.shape and not first.dtype.names:
                keys = varying(pairs(first, second))
                made = np.unique(keys[~among(keys, self._inputs)])
                if made.size >= _MANY_VALUES:
                    yield name, tuple(change for buffer in self._written if (change := buffer.spoiler(made)))

    def _doubts_about(self, name: str, first: np.ndarray, second: np.ndarray) -> Iterator[str]:
        keys = varying(pairs(first, second))
        made = keys[~among(keys, self._inputs)]
        if not self._kernels_wrote(made):
            yield f"`{name}` holds values that no kernel wrote, so the host or a library seems to finish it."
        rearranges = keys.size >= _MANY_VALUES and not made.size
        is_mask = keys.size >= _MANY_VALUES and np.unique(numbers(first)).size <= _FEW_VALUES
        if (rearranges or is_mask) and not self._is_in_order(first):
            yield f"`{name}` is not as the kernels left it, so the host or a library seems to finish it."
        if table := self._table_of_results(first, 0) or self._table_of_results(second, 1):
            yield f"The values of `{name}` are all looked up in {table}, which no kernel computed."
        if rearranges and not is_mask and (source := self._arranged_outside(first)):
            yield f"The order of `{name}` comes from {source}, which no kernel arranged."

    def _kernels_wrote(self, keys: np.ndarray) -> bool:
        for packed in (False, True):
            for reading in readings(packed):
                if keys.size:
                    written = [np.zeros(0, np.uint64), *(buffer.results_as(*reading) for buffer in self._written)]
                    keys = keys[~among(keys, np.sort(np.concatenate(written)))]
        return not keys.size

    def _orders(self, output: np.ndarray) -> list[list[np.ndarray]]:
        """The ways in which memory may hold an output, whole or in rows, except those in which an input holds it."""
        inputs = [list(self._case.arrays())]
        if stands_in([output], inputs):
            return []
        ways = [[output]]
        if output.ndim > 1:
            ways += [list(view.reshape(-1, view.shape[-1])) for view in (output, output.T)]
        return [rows for rows in ways if not stands_in(rows, inputs)]

    def _is_in_order(self, output: np.ndarray) -> bool:
        whole = [buffer.after[0] for buffer in self._written]
        only_written = [buffer.after[0, buffer.written] for buffer in self._written]
        orders = self._orders(output)
        return not orders or any(
            stands_in(rows, as_each_type(data)) for rows in orders for data in (whole, only_written)
        )

    @cached_property
    def _tables(self) -> list[tuple[_Both, np.ndarray]]:
        """The supplied buffers that are the same in both calls, and are no input."""
        inputs = [list(self._case.arrays())]
        return [
            (buffer, read)
            for buffer, read in self._supplied
            if np.array_equal(*buffer.before)
            and np.unique(buffer.before[0, read[0]]).size >= _MANY_VALUES
            and not any(stands_in(rows, inputs) for rows in as_each_type([buffer.before[0]]))
        ]

    def _table_of_results(self, output: np.ndarray, call: int) -> str | None:
        if not self._tables:
            return None
        values = np.unique(numbers(output))
        inputs = (self._case, self.twin)[call].arrays()
        if values.size < _MANY_VALUES or any(np.isin(values, numbers(each)).all() for each in inputs):
            return None
        for buffer, read in self._tables:
            for dtype in TYPES:
                if np.isin(values, numbers(read_as(buffer.before[0], dtype)[whole_elements(read[call], dtype)])).all():
                    return buffer.name
        return None

    def _arranged_outside(self, output: np.ndarray) -> str | None:
        """A supplied buffer that holds the output in its final order, or that may hold the indices of that order."""
        orders = self._orders(output)
        for buffer, read in self._supplied:
            is_first = buffer.launch == 0  # a later launch may be given a copy of an earlier one's result
            if is_first and read.any() and any(stands_in(rows, as_each_type([buffer.before[0]])) for rows in orders):
                return buffer.name
        return self._tables[0][0].name if self._tables and orders and not self._exercise.host_prepares else None


def _explain(unexplained: np.ndarray, rows: np.ndarray, known: np.ndarray) -> None:
    """Clear the mark of each byte that is part of a known pair."""
    for packed in (False, True):
        for dtype, start in readings(packed):
            copied = among(_pairs_as(rows, dtype, start), known).repeat(dtype.itemsize)
            unexplained[start : start + copied.size] &= ~copied
            if not unexplained.any():
                return
