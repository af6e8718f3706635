"""The calls of an exercise's `edge_inputs`, and what each of its draws gives in each.

Most calls are the rows of a Latin square: each draw goes through all of its options in an order of its own, so every
option is tried, and meets other draws' options in many ways. Before them come a chain of calls that each differ from
the one before in one draw, and so expose a kept result, and the corners, where all the draws are extreme at once.

Only the values within a pattern depend on the seed. A student's check and the grader try the same sizes and patterns.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from cuda_clinic.exercises.edges import patterns
from cuda_clinic.exercises.edges.patterns import Pattern, Shape, Values

T = TypeVar("T")
_LENGTHS = (
    *(0, 1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 31, 32, 33, 48, 63, 64, 65, 96, 100, 127, 128, 129, 192),
    *(255, 256, 257, 384, 511, 512, 513, 1000, 1023, 1024, 1025, 2048, 4096),
)
_SIDES = (1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 40, 48, 63, 64, 65, 96, 127, 128, 129, 256, 257)
_LONGEST, _LONGEST_SIDE = 4099, 1031
_SHORT, _MIDDLING, _MIDDLING_SIDES = 3, 277, (11, 19)
_FLOAT_SIZES = 1e-12, 1e12  # products and squares of these still fit a float32
_NEARLY_ONE = 1 - 2**-15, 1 + 2**-15
_EXACT = 2**53


@dataclass(frozen=True)
class _Plan:
    row: int = 0
    sizes: Literal["any", "least", "short", "middling", "large"] = "any"
    longest: int | None = None  # the number of one size that is at its upper limit instead
    shortest: int | None = None
    pattern: Pattern | None = None  # for every array and number
    number: int | None = None  # for every number instead, as nearly as its range allows
    changes: tuple[int, ...] = ()  # the draws that have changed so far in the chain


class Draw:
    """Given to `edge_inputs`. Each method picks from what its arguments allow, both ends included."""

    def __init__(self, plan: _Plan, rows: int, seed: Sequence[int], written: tuple[float, ...]) -> None:
        self._plan, self._rows, self._seed, self._written = plan, rows, seed, written
        self.rng = np.random.default_rng([*seed, plan.row])  # for whatever the methods cannot make
        self._kinds: list[str] = []  # of the draws so far
        self._arrays: list[np.ndarray] = []

    def _start(self, kind: str) -> int:
        """Begin a draw, and tell how often it has changed in the chain."""
        self._kinds.append(kind)
        return self._plan.changes.count(len(self._kinds) - 1)

    def _pick(self, options: Sequence[T], further: int = 0) -> T:
        order = np.random.default_rng(zlib.crc32(repr(self._kinds).encode())).permutation(self._rows)
        rank = int(order[self._plan.row % self._rows])
        return options[(rank * max(len(options), self._rows) // self._rows + further) % len(options)]

    def choice(self, options: Sequence[T]) -> T:
        return self._pick(options, self._start("choice"))

    def size(self, low: int = 1, high: int | None = None, usual: int | None = None) -> int:
        """A length or a count. Only the corners have the longest. Where length is costly, `usual` limits the others."""
        return self._length(_LENGTHS, low, high or _LONGEST, usual, _MIDDLING)

    def _length(self, lengths: Sequence[int], low: int, high: int, usual: int | None, middling: int) -> int:
        self._start("size")
        most = max(low, min(high, usual or high))
        options = [low, *(length for length in lengths if low < length <= most)]
        if self._plan.sizes == "any":
            return self._pick(options)
        number = self._kinds.count("size") - 1
        if number in (self._plan.longest, self._plan.shortest):
            return high if number == self._plan.longest else low
        wanted = {"least": low, "short": _SHORT, "middling": middling, "large": options[-1]}[self._plan.sizes]
        return min(max(low, wanted), most)

    def shape(
        self,
        high: tuple[int | None, int | None] = (None, None),
        usual: tuple[int | None, int | None] = (None, None),
        area: int = 17_000,
    ) -> tuple[int, int]:
        """A height and a width, limited as in `size`. One call may have four times `area` elements."""
        highs = [each or _LONGEST_SIDE for each in high]
        sides = [self._length(_SIDES, 1, *axis) for axis in zip(highs, usual, _MIDDLING_SIDES, strict=True)]
        if self._start("shape") and max(sides) <= min(highs):
            sides.reverse()
        if self._plan.sizes == "any" and self._pick(range(7)) == 0:
            sides = [min(sides)] * 2
        most = 4 * area if self._plan.sizes == "large" else max(area, *sides)
        while sides[0] * sides[1] > most and self._plan.longest is None:
            longer = int(sides[1] >= sides[0])
            sides[longer] = max(side for side in _SIDES if side < sides[longer])
        return sides[0], sides[1]

    def _values(
        self, dtype: DTypeLike, low: float | None, high: float | None, near: Sequence[float], least: float | None
    ) -> Values:
        kind: np.dtype[Any] = np.dtype(dtype)
        if kind.kind == "f":
            least, top = least or _FLOAT_SIZES[0], min(_FLOAT_SIZES[1], float(np.finfo(kind).max))
            bottom = -top
        else:
            least, bottom, top = 1, max(np.iinfo(kind).min, -_EXACT), min(np.iinfo(kind).max, _EXACT)
        low, high = float(bottom if low is None else low), float(top if high is None else high)
        if low > high:
            raise ValueError(f"no value lies between {low:g} and {high:g}")
        rng = np.random.default_rng([*self._seed, self._plan.row, len(self._kinds)])
        return Values(rng, kind, low, high, least, tuple(map(float, np.ravel(near))), self._written)

    def array(
        self,
        shape: int | Shape,
        dtype: DTypeLike,
        low: float | None = None,
        high: float | None = None,
        near: Sequence[float] = (),
        least: float | None = None,
    ) -> np.ndarray:
        """`near` are thresholds, for values on and beside them. `least` is a float's smallest size other than zero.

        Without limits, integers fill their type up to 53 bits, and floats are zero or from 1e-12 to 1e12 in size.
        """
        changes, values = self._start("array"), self._values(dtype, low, high, near, least)
        shape = tuple(map(int, np.atleast_1d(shape)))
        alike = [each for each in self._arrays if each.shape == shape]
        copies = patterns.made_from(alike[-1]) if alike else ()
        array = values.fit((self._plan.pattern or self._pick([*copies, *patterns.PATTERNS]))(values, shape))
        inner = array.reshape(-1)[1:-1]
        if changes and inner.size:
            place = 2 * inner.size // 3
            inner[place] = values.fit(np.array(values.low if inner[place] > values.low else values.high))
        if changes > 1:
            values.rng.shuffle(inner)
        self._arrays.append(array)
        return array

    def _number(self, dtype: DTypeLike, low: float, high: float, near: Sequence[float]) -> Any:
        changes, values = self._start("number"), self._values(dtype, low, high, near, None)
        fixed = [np.array(number) for number in np.unique(values.fit(np.append(values.usual_numbers, _NEARLY_ONE)))]
        drawn = (patterns.even, patterns.everyday, patterns.below_one, patterns.any_magnitude, patterns.on_thresholds)
        options = [*fixed, *(pattern(values, ()) for pattern in drawn * 3)]
        if self._plan.number is not None:
            return values.fit(np.array(self._plan.number)).item()
        if self._plan.pattern and not changes:
            return values.fit(self._plan.pattern(values, ())).item()
        return values.fit(patterns.even(values, ()) if changes else self._pick(options)).item()

    def integer(self, low: int, high: int, near: Sequence[int] = ()) -> int:
        """A Python `int` that is no size."""
        return self._number(np.int64, low, high, near)

    def real(self, low: float = -1e6, high: float = 1e6, near: Sequence[float] = ()) -> float:
        """A Python `float` that a `float32` holds exactly."""
        return self._number(np.float32, low, high, near)


EdgeInputs = Callable[[Draw], Mapping[str, Any]]


def edge_inputs(
    inputs: EdgeInputs, rows: int, seed: Sequence[int], written: tuple[float, ...]
) -> Iterator[Mapping[str, Any]]:
    """`rows` is the number of calls in the Latin square, and `written` are the numbers in the answer's text."""
    ordinary = _Plan(sizes="middling", pattern=patterns.even)
    first = Draw(ordinary, rows, seed, written)
    yield inputs(first)
    for plan in _plans(first._kinds, rows, ordinary):
        yield inputs(Draw(plan, rows, seed, written))


def _plans(kinds: Sequence[str], rows: int, ordinary: _Plan) -> Iterator[_Plan]:
    chain = ordinary
    for number, kind in enumerate(kinds):
        for _ in range({"size": 0, "array": 2}.get(kind, 1)):
            chain = replace(chain, changes=(*chain.changes, number))
            yield chain
    corners = [_Plan(sizes="large", pattern=patterns.even)]
    for pattern in (patterns.lowest, patterns.highest, patterns.zeros):
        corners += [_Plan(sizes="least", pattern=pattern), _Plan(sizes="middling", pattern=pattern)]
    corners += [_Plan(sizes="middling", pattern=each) for each in (patterns.tiny, patterns.on_thresholds)]
    for number in range(kinds.count("size")):
        corners.append(_Plan(sizes="short", longest=number, pattern=patterns.nearly_highest))
        corners.append(_Plan(sizes="middling", longest=number, pattern=patterns.even))
        corners.append(_Plan(sizes="middling", shortest=number, pattern=patterns.everyday))
        if kinds.count("size") > 1:
            corners.append(_Plan(sizes="least", longest=number, pattern=patterns.even))
    if "number" in kinds:
        corners += [_Plan(sizes="large", pattern=patterns.even, number=each) for each in (0, 1)]
    yield from (replace(plan, row=rows + number) for number, plan in enumerate(corners))
    yield from map(_Plan, range(rows))
