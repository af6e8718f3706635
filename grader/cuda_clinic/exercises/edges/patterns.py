"""Ways to fill an array from a range of values. Each exposes mistakes that evenly random values hide."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Shape = tuple[int, ...]
_TYPE_LIMITS = [2**bits for bits in (7, 8, 15, 16, 24, 31)]


@dataclass(frozen=True)
class Values:
    """What an array may hold, and the generator that draws it. Patterns work in float64, and `fit` converts."""

    rng: np.random.Generator
    dtype: np.dtype
    low: float
    high: float
    least: float  # the smallest magnitude other than zero
    near: tuple[float, ...] = ()  # the exercise's thresholds
    written: tuple[float, ...] = ()  # the numbers in the answer's text

    def fit(self, raw: np.ndarray) -> np.ndarray:
        raw = np.rint(raw) if self.dtype.kind != "f" else np.where(np.abs(raw) < self.least, raw * 0, raw)
        return np.array(np.clip(raw, self.low, self.high), self.dtype, order="C")

    def within(self, candidates: list[float] | np.ndarray) -> np.ndarray:
        """Those that are allowed, or else the two ends."""
        values = np.array(candidates, float)
        values = values[(values >= self.low) & (values <= self.high)]
        return values if values.size else np.array([self.low, self.high])

    def beside(self, centres: float | np.ndarray, steps: np.ndarray) -> np.ndarray:
        """So many representable values further on."""
        if self.dtype.kind != "f":
            return centres + steps
        return centres + steps * np.abs(centres) * float(np.finfo(self.dtype).eps) * 0.75

    def between(self, low: float, high: float, shape: Shape) -> np.ndarray:
        """Evenly from the allowed part of a range. If there is none, from all that is allowed."""
        low, high = max(low, self.low), min(high, self.high)
        low, high = (low, high) if low <= high else (self.low, self.high)
        if self.dtype.kind != "f":
            return self.rng.integers(int(low), int(high), shape, endpoint=True).astype(float)
        return self.rng.uniform(low / 2, high / 2, shape) * 2  # the whole width may overflow

    @property
    def usual_numbers(self) -> np.ndarray:
        """The ends, the thresholds, and the numbers that programs treat specially."""
        return np.unique(self.within([self.low, self.high, *self.near, 0, 1, -1, 2, 0.5, self.least, 255, 256]))


Pattern = Callable[[Values, Shape], np.ndarray]


def even(values: Values, shape: Shape) -> np.ndarray:
    return values.between(values.low, values.high, shape)


def everyday(values: Values, shape: Shape) -> np.ndarray:
    return values.between(-300, 300, shape)


def lowest(values: Values, shape: Shape) -> np.ndarray:
    return np.full(shape, values.low)


def highest(values: Values, shape: Shape) -> np.ndarray:
    return np.full(shape, values.high)


def zeros(values: Values, shape: Shape) -> np.ndarray:
    return np.zeros(shape)


def nearly_lowest(values: Values, shape: Shape) -> np.ndarray:
    return values.beside(values.low, values.rng.integers(0, 3, shape))


def nearly_highest(values: Values, shape: Shape) -> np.ndarray:
    return values.beside(values.high, -values.rng.integers(0, 3, shape))


def both_ends(values: Values, shape: Shape) -> np.ndarray:
    return values.rng.choice([values.low, values.high], shape)


def negative(values: Values, shape: Shape) -> np.ndarray:
    return values.between(-300, -1, shape)


def positive(values: Values, shape: Shape) -> np.ndarray:
    return values.between(1, 300, shape)


def not_above_zero(values: Values, shape: Shape) -> np.ndarray:
    """Among floats, the largest is then minus zero."""
    return negative(values, shape) * values.rng.integers(0, 2, shape)


def small_whole(values: Values, shape: Shape) -> np.ndarray:
    return values.between(-3, 3, shape).round()


def below_one(values: Values, shape: Shape) -> np.ndarray:
    return values.between(-1, 1, shape)


def tiny(values: Values, shape: Shape) -> np.ndarray:
    return values.between(-9 * values.least, 9 * values.least, shape)


def any_magnitude(values: Values, shape: Shape) -> np.ndarray:
    ends = values.rng.choice(values.within([end for end in (values.low, values.high) if end]), shape)
    least, most = np.log(values.least), np.log(np.maximum(np.abs(ends), values.least))
    raw = np.sign(ends) * np.exp(least + values.rng.random(shape) * (most - least))
    return np.where((raw >= values.low) & (raw <= values.high), raw, even(values, shape))


def one_magnitude(values: Values, shape: Shape) -> np.ndarray:
    top = abs(float(any_magnitude(values, ())))
    return values.between(-top, top, shape)


def constant(values: Values, shape: Shape) -> np.ndarray:
    return np.full(shape, everyday(values, ()))


def few_values(values: Values, shape: Shape) -> np.ndarray:
    return values.rng.choice(even(values, (3,)), shape)


def close_together(values: Values, shape: Shape) -> np.ndarray:
    return values.beside(everyday(values, ()), values.rng.integers(-3, 4, shape))


def on_thresholds(values: Values, shape: Shape) -> np.ndarray:
    centres = values.rng.choice(values.within(list(values.near)) if values.near else values.usual_numbers, shape)
    return values.beside(centres, values.rng.integers(-1, 2, shape))


def special_numbers(values: Values, shape: Shape) -> np.ndarray:
    """The limits of narrower types, and any number that the answer may use as a marker."""
    sizes = np.array([*values.usual_numbers, *values.written, *_TYPE_LIMITS])
    centres = values.within(np.concatenate([sizes, -sizes]))
    numbers = np.concatenate([values.rng.permutation(values.beside(centres, np.array(step))) for step in (0, -1, 1)])
    return np.resize(numbers, shape)


PLAIN: tuple[Pattern, ...] = (
    *(even, everyday, lowest, highest, zeros, nearly_lowest, nearly_highest, both_ends, negative, positive),
    *(small_whole, below_one, tiny, any_magnitude, one_magnitude, constant, few_values, close_together),
    *(not_above_zero, on_thresholds, special_numbers),
)


def ascending(values: Values, shape: Shape) -> np.ndarray:
    return np.sort(even(values, shape), axis=None).reshape(shape)


def descending(values: Values, shape: Shape) -> np.ndarray:
    return np.flip(ascending(values, shape))


def mirrored(values: Values, shape: Shape) -> np.ndarray:
    raw = even(values, shape)
    return np.where(np.arange(shape[-1]) < shape[-1] / 2, raw, raw[..., ::-1])


def equal_rows(values: Values, shape: Shape) -> np.ndarray:
    return np.broadcast_to(even(values, (1, *shape[1:])), shape)


def equal_columns(values: Values, shape: Shape) -> np.ndarray:
    return np.broadcast_to(even(values, (*shape[:-1], 1)), shape)


def sparse(values: Values, shape: Shape) -> np.ndarray:
    return even(values, shape) * (values.rng.random(shape) < 0.15)


def one_in_each_row(values: Values, shape: Shape) -> np.ndarray:
    return even(values, shape) * (np.arange(shape[-1]) == values.rng.integers(shape[-1], size=(*shape[:-1], 1)))


def _but_one(rest: Pattern, one: Pattern, place: float) -> Pattern:
    def fill(values: Values, shape: Shape) -> np.ndarray:
        raw = rest(values, shape).astype(float)
        raw.flat[round(place * (raw.size - 1))] = one(values, ())
        return raw

    return fill


def _in_pieces(values: Values, lengths: list[int]) -> np.ndarray:
    """Each piece has a pattern of its own."""
    patterns = np.resize(values.rng.permutation(len(PLAIN)), len(lengths))
    return np.concatenate([PLAIN[k](values, (length,)) for k, length in zip(patterns, lengths, strict=True)])


def mixed_rows(values: Values, shape: Shape) -> np.ndarray:
    """In one dimension, a row is a warp's 32 elements."""
    size = int(np.prod(shape))
    length = size // shape[0] if len(shape) > 1 else 32
    return np.resize(_in_pieces(values, [length] * min(-(-size // length), 2 * len(PLAIN))), shape)


def mixed_columns(values: Values, shape: Shape) -> np.ndarray:
    return mixed_rows(values, shape[::-1]).T


def mixed_runs(values: Values, shape: Shape) -> np.ndarray:
    longest = 2 + int(np.prod(shape)) // 5
    return np.resize(_in_pieces(values, values.rng.integers(1, longest, 12).tolist()), shape)


def made_from(other: np.ndarray) -> tuple[Pattern, ...]:
    """For an array that has the shape of an earlier one: its equal, its reverse, and its negative."""
    raw = other.astype(float)
    return lambda *_: raw, lambda *_: np.flip(raw), lambda *_: -raw


PATTERNS: tuple[Pattern, ...] = (
    *PLAIN,
    *(ascending, descending, mirrored, equal_rows, equal_columns, sparse, one_in_each_row),
    *(mixed_rows, mixed_columns, mixed_runs),
    *(_but_one(lowest, highest, place) for place in (0, 0.6, 1)),
    *(_but_one(highest, lowest, place) for place in (0, 1)),
    _but_one(zeros, highest, 0.3),
)
