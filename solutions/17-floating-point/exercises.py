"""Lesson 17: NaN, overflow, lost terms, the order of a sum, and tolerances.

Rounding must never decide a verdict. So each fault has a planted input on which it is far outside the tolerance in any
order of addition, and each tolerance is far above the error of a sound answer.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from cuda_clinic.exercises import (
    LONGEST_LOOP,
    Demo,
    Draw,
    Exercise,
    Lesson,
    Prediction,
    Rule,
    Symptom,
    no_thread_works_alone,
    shares_the_work,
    spanning,
)
from cuda_clinic.trace import Trace

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, int]]
LARGEST_HALF, SMALLEST_HALF = 65_504, 2.0**-24
MOST_CENTS = 10**15
MOST_TERMS = 100
MOST_USES = 20_001
MANY_TERMS = 4000


def signs(rng: np.random.Generator, shape: int | tuple[int, ...]) -> np.ndarray:
    return rng.choice([-1, 1], shape)


def winds(rng: np.random.Generator, sizes: Sizes = (6, 64, 65, 1, 1025)) -> Inputs:
    for n in sizes:
        east, north = (signs(rng, n) * rng.uniform(1, 30, n) for _ in range(2))
        if n > 1:
            east[2] = north[2] = 0
        if n > 60:  # calm at the start and for a while, along each axis, and the weakest and strongest of winds
            east[[0, 10, 11, 12, 20]] = north[[0, 10, 11, 12, 24]] = 0
            east[30:58:4] = 1e-12, -8e-13, 1e-6, 100, -100, 3, 2e-13
            north[30:58:4] = 0, 8e-13, -1e-6, 0, 0, -3, -1e-12
        if n == 65:
            east[-1] = north[-1] = 0
        yield {"east": east.astype(np.float32), "north": north.astype(np.float32)}


def smoothed_shares(east: np.ndarray, north: np.ndarray) -> np.ndarray:
    speed = np.hypot(east, north, dtype=np.float64)
    padded = np.pad(np.divide(east, speed, out=np.zeros_like(speed), where=speed > 0), 1, mode="edge")
    return ((padded[:-2] + padded[1:-1] + padded[2:]) / 3).astype(np.float32)


def signals(
    rng: np.random.Generator, shapes: Shapes = ((2, 5), (6, 32), (6, 33), (1, 1), (6, 1025), (1025, 2))
) -> Inputs:
    for height, width in shapes:
        rows = signs(rng, (height, width)) * rng.uniform(20, 250, (height, width))
        if height >= 6:
            rows[0] *= 200  # each square overflows
            rows[0, 0] = -LARGEST_HALF
            rows[1] = np.round(rows[1] / 20) * SMALLEST_HALF  # each square is too small for a half
            rows[2] = np.sign(rows[2]) * np.where(np.arange(width) < 32, 16, 0.9)  # too small to add in bfloat16
            rows[3, :-1] = 0
        if width > 10_000:
            rows[-1, 1:] = 0  # the largest result that there can be
        yield {"rows": rows.astype(np.float16)}


def normalised(rows: np.ndarray) -> np.ndarray:
    wide = rows.astype(np.float64)
    return (wide / np.sqrt(np.mean(wide**2, axis=1, keepdims=True))).astype(np.float16)


def short_logs(rng: np.random.Generator, sizes: Sizes) -> Inputs:
    for n in sizes:
        uses = rng.uniform(0.25, 0.99, n).astype(np.float32)
        uses[-1] *= n  # so that it is missed, however many others there are
        yield {"opening": float(np.float32(rng.uniform(1, 9))), "uses": uses}


def meter_logs(rng: np.random.Generator) -> Inputs:
    yield from short_logs(rng, (5, 128, 129, 1, 1025))
    # From 2**24 on, floats are 2 apart, so each of these uses is lost whenever it arrives, and so is a warp's sum.
    opening = float(2**24 + 2 * rng.integers(1000))
    yield {"opening": opening, "uses": rng.uniform(0.025, 0.031, MOST_USES).astype(np.float32)}
    yield {"opening": opening, "uses": rng.uniform(0.015, 0.0155, MOST_USES).astype(np.float32)}  # and two warps'
    uses = rng.uniform(0.025, 0.031, MOST_USES).astype(np.float32)
    uses[0] = opening  # the same again, where the large number is no opening reading
    yield {"opening": 0.0, "uses": uses}
    # Equal uses have only one order. The last bits of this one are lost once the total is 8,192 times as large.
    use = (1 + 3 * 2.0**-13) * 2.0 ** int(rng.integers(-40, -30))
    yield {"opening": 0.0, "uses": np.full(MOST_USES, use, np.float32)}


def small_ledgers(rng: np.random.Generator, sizes: Sizes) -> Inputs:
    for n in sizes:
        cents = signs(rng, n) * rng.integers(100, 100_000, n)
        if n >= 5:
            cents[:3] = 29, -57, -(10**8) - 1  # 0.29 * 100 is just below 29; the total is below zero
        yield {"amounts": cents / 100}


def large_ledger(rng: np.random.Generator, n: int, sign: int) -> dict[str, Any]:
    top = min(MOST_CENTS, 9 * 10**18 // n)  # every partial total fits in 64 bits
    cents = rng.integers(top // 2, top, n)
    cents[:2] = MOST_CENTS, -MOST_CENTS
    cents[-1] -= (cents.sum() - 37) % 100  # no double holds this total, in cents or in whole units
    return {"amounts": sign * cents / 100}


def ledgers(rng: np.random.Generator) -> Inputs:
    yield from small_ledgers(rng, (5, 128, 129, 1))
    yield large_ledger(rng, 1025, 1)
    yield large_ledger(rng, 9001, -1)


def sum_in_order(terms: np.ndarray) -> np.ndarray:
    return np.cumsum(terms, axis=1, dtype=np.float32)[:, -1]


def reports(
    rng: np.random.Generator, shapes: Shapes = ((6, 4), (64, 9), (65, MOST_TERMS), (1, 1), (1025, 3))
) -> Inputs:
    for count, length in shapes:
        terms = (signs(rng, (count, length)) * rng.uniform(1, 2, (count, length))).astype(np.float32)
        terms[::3] = np.abs(terms[::3])
        if length > 1:
            terms[1::3, -1] = -terms[1::3, :-1].sum(axis=1, dtype=np.float64)  # these rows nearly cancel
        if count < 64:
            terms[-1] *= 2.0**-30  # a bad sum that a fixed tolerance accepts
        else:
            terms[0] = 0
            # The most that rounding can lose: every later term is just too small to change the first.
            terms[1:5], terms[1:5, 0] = 0.99 * 2.0**-24, 1
            terms[3:5, -1] = -1
            terms[6, 1:] = 0  # one term is the whole sum
            terms[1:] *= 2.0 ** spanning(rng, -60, 60, (count - 1, 1), np.int64)
        forwards, smallest_first = terms, np.take_along_axis(terms, np.argsort(np.abs(terms), axis=1), axis=1)
        claimed = np.where(np.arange(count) % 2, sum_in_order(forwards), sum_in_order(smallest_first))
        wrong = rng.random(count) < 0.4
        wrong[:5], wrong[-1] = False, True
        wrong[5:8] = True
        least_error = 1.001e-3 * np.abs(terms).sum(axis=1, dtype=np.float64)
        error = least_error * signs(rng, count)
        error[5:8] = least_error[5:8] * np.array([-1, 1, -1])[: error[5:8].size]
        claimed[wrong] = (terms.sum(axis=1, dtype=np.float64) + error)[wrong]
        if count >= 64:
            claimed[8:11] = np.nan, np.inf, -np.inf
        yield {"terms": terms, "claimed": claimed}


def wrong_claims(terms: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    wide = terms.astype(np.float64)
    right = np.isclose(claimed, wide.sum(axis=1), rtol=0, atol=1e-4 * np.abs(wide).sum(axis=1))
    return (~right).astype(np.uint8)


def kernels_add(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    """Whether the kernels leave the host at most one 8-byte number for every eight terms of a long sum."""
    terms = max(np.size(value) for value in inputs.values())
    on_host = {block.id for block in trace.blocks if block.space == "host"}
    fetched = sum(step.nbytes for step in trace.steps if step.action == "copy" and step.block in on_host)
    written = (touches.writes for launch in trace.launches for touches in launch.touches if touches.writes.any())
    is_joined = any(np.count_nonzero(writes) <= terms // 8 or writes.max() > 1 for writes in written)
    return terms < MANY_TERMS or (is_joined and fetched <= terms)


def any_wind(draw: Draw) -> dict[str, Any]:
    n = draw.size()
    east, north = draw.array(n, np.float32, -70, 70), draw.array(n, np.float32, -70, 70)
    blows = draw.choice([1, 1, draw.array(n, np.uint8, 0, 1)])
    return {"east": east * blows, "north": north * blows}


def any_signal(draw: Draw) -> dict[str, Any]:
    rows = draw.array(draw.shape(), np.float16, least=SMALLEST_HALF)
    rows[~rows.any(axis=1), draw.rng.integers(rows.shape[1])] = SMALLEST_HALF
    return {"rows": rows}


def any_log(draw: Draw) -> dict[str, Any]:
    opening, uses = draw.real(0, 1e12), draw.array(draw.size(high=MOST_USES), np.float32, 0, 1e30, least=1e-30)
    return {"opening": opening if uses.max() > 1e-9 else 0.0, "uses": uses}  # any opening would hide tiny uses


def any_report(draw: Draw) -> dict[str, Any]:
    count, length = draw.shape(high=(None, MOST_TERMS), usual=(None, 33))
    scales = 2.0 ** draw.array((count, 1), np.int32, -59, 59)
    terms = (draw.array((count, length), np.float32, -2, 2, least=2.0**-8) * scales).astype(np.float32)
    ordered = draw.choice([terms, terms[:, ::-1], np.sort(terms), draw.rng.permuted(terms, axis=1)])
    sums, sizes = terms.sum(axis=1, dtype=np.float64), np.abs(terms).sum(axis=1, dtype=np.float64)
    error = np.where(sizes, sizes, scales[:, 0]) * signs(draw.rng, count) * 10 ** draw.array(count, "f8", -2.999, 3)
    wrong = draw.choice([sums + error, sums + error, -sums, 0 * sums, sums * np.nan, np.copysign(np.inf, error)])
    is_bad = draw.array(count, np.uint8, 0, 1).astype(bool) & ~(np.abs(wrong - sums) <= 1.001e-3 * sizes)
    return {"terms": terms, "claimed": np.where(is_bad, wrong, sum_in_order(ordered)).astype(np.float32)}


SUM_RULES = (
    Rule("parallel", "A few threads do all the adding. Keep it spread over many threads.", shares_the_work),
    Rule("kernels-add", "The kernels leave too many numbers for the host to add. Let them do the adding.", kernels_add),
)

EXERCISES = (
    Exercise(
        id="float-first-nan",
        title="Find the first NaN",
        function="eastward",
        points=2,
        inputs=winds,
        edge_inputs=any_wind,
        large_inputs=lambda rng, n: winds(rng, [n]),
        reference=smoothed_shares,
        rtol=0,
        atol=1e-5,
        forbid=("non-finite",),
        hints=(
            "Three results are NaN. Which one reading do all three depend on, and what is special about it?",
            "Arithmetic on a NaN gives a NaN, so the line that stores one is often not the line that made it. Look "
            "for an operation that has ordinary operands and no answer.",
            "Look at the division in `share`. Decide what it should give when there is no wind, in a way that "
            "changes nothing for a very weak wind.",
        ),
        explanation=(
            "A calm reading made `0 / 0` in the first kernel, and the second spread that NaN to both neighbours. "
            "Replacing NaN at the end would have lost the neighbours' good values. Adding a number such as `1e-6` to "
            "the divisor would have changed every wind of about that speed or less."
        ),
    ),
    Exercise(
        id="float-half",
        title="Squares that do not fit",
        function="normalise",
        points=2,
        inputs=signals,
        edge_inputs=any_signal,
        large_inputs=lambda rng, n: signals(rng, [(n, 2), (2, min(n, LONGEST_LOOP))]),
        reference=normalised,
        rtol=1e-2,
        atol=1e-4,
        exact_dtype=True,
        forbid=("non-finite",),
        hints=(
            "The inputs fit in a `__half`, and so do the results. How large do the numbers in between become?",
            "The operands of an operation decide its type. The variable that receives the result does not, so a "
            "conversion must come before the operation that would overflow.",
            "Look at the types of `v` and `squares`. Both the product and the sum need more range than they have.",
        ),
        explanation=(
            "The sum of squares passed 65,504 and became infinity. Dividing by infinity gives 0, so the result "
            "looked ordinary. For tiny values the squares became 0 instead. A `float` has room for the square of "
            "every `__half`, so it cures both. The arrays stay in half precision, and take no more memory."
        ),
    ),
    Exercise(
        id="float-small-terms",
        title="The meter that stopped",
        function="closing_reading",
        points=2,
        inputs=meter_logs,
        edge_inputs=any_log,
        rounding_error=lambda opening, uses: 1e-5 * (opening + uses.sum(dtype=np.float64)),
        large_inputs=lambda rng, n: short_logs(rng, [min(n, MOST_USES)]),
        reference=lambda opening, uses: opening + uses.sum(dtype=np.float64),
        rules=(
            *SUM_RULES,
            no_thread_works_alone(
                "alone", "One thread does all the adding.", lambda opening, uses: uses.size == MOST_USES
            ),
        ),
        host_finishes=("result",),
        hints=(
            "What is the next `float` above 20,000,000? What does that mean for 20,000,000 + 0.75?",
            "Each addition rounds to the nearest number that the total's type can hold. Either give the total more "
            "digits, or add the small terms in groups before they meet it.",
            "Look at the type of `total`, in the kernel and on the host. Starting it from zero is not enough: a "
            "long sum grows large by itself.",
        ),
        explanation=(
            "Each use was less than half of the gap between the total and the next `float`, so each addition "
            "rounded back to where it began. A `double` total makes that gap about 500 million times smaller. Adding "
            "within each block first also works at these sizes, and needs far fewer atomics. For billions of terms, "
            "do both."
        ),
    ),
    Exercise(
        id="float-order",
        title="The same total in any order",
        function="balance",
        points=3,
        inputs=ledgers,
        edge_inputs=lambda draw: {"amounts": draw.array(draw.size(), np.int64, -MOST_CENTS, MOST_CENTS) / 100},
        large_inputs=lambda rng, n: [large_ledger(rng, max(n, 9000), -1)],
        reference=lambda amounts: np.rint(amounts * 100).astype(np.int64).sum(),
        rules=(
            *SUM_RULES,
            no_thread_works_alone("alone", "One thread does all the adding.", lambda amounts: amounts.size > 9000),
        ),
        host_finishes=("result",),
        hints=(
            "You cannot choose the order in which the atomics arrive. For which types does the order not matter?",
            "Integer addition never rounds. So round each amount once, by itself, and let nothing round after that. "
            "Remember that a cast cuts off the fraction, and that `0.29 * 100` is a little less than 29.",
            "Change what `total` counts, and its type on both sides. The table above the exercise has the two "
            "functions that you need.",
        ),
        explanation=(
            "Every addition of doubles rounded, and by how much depended on the total so far. Now each amount is "
            "rounded once, without regard to any other, and the integers add up exactly. This is called *fixed "
            "point*. Its price is that you must know the smallest step and the largest total in advance."
        ),
    ),
    Exercise(
        id="float-tolerance",
        title="A test that you can trust",
        function="suspects",
        points=3,
        inputs=reports,
        edge_inputs=any_report,
        large_inputs=lambda rng, n: reports(rng, [(n, 2)]),
        reference=wrong_claims,
        exact_dtype=True,
        hints=(
            "The example has two good sums and two bad ones. For each row that is judged wrongly, what are the "
            "difference and the tolerance?",
            "Rounding errors grow with the terms, even when the terms cancel. A fixed tolerance, or one that follows "
            "the sum, cannot suit every row. And every comparison with NaN is false, except `!=`.",
            "Add up a second quantity in the loop, and choose a factor between the two limits that the text gives. "
            "Then write the test so that a sum must prove that it is close.",
        ),
        explanation=(
            "Rounding can move a sum of 100 terms by about 0.000006 of the sum of their sizes, and a fault moved it "
            "by 0.001 or more. Any factor well between the two separates them at every scale. Asking whether a sum is "
            "close, and marking all the others, also catches NaN."
        ),
    ),
)

DEMOS = (
    Demo(
        "nan-spreads",
        emulator=Symptom(prints=r"after step 0: 1 of 64(.|\n)*after step 32: 64 of 64", finds=("non-finite",)),
    ),
    Demo("half-overflow", emulator=Symptom(prints=r"255 .* 65024\.0 .*\n.*256 .* inf .* 0\.0", finds=("non-finite",))),
    Demo("stalled-count", emulator=Symptom(prints=r"16777000 \+ 1000 ones = 16777216\n")),
    Demo("order-of-a-sum", emulator=Symptom(prints=r"gives 0\.0\n.*gives 1\.0\n")),
    Demo("two-bad-tests", emulator=Symptom(prints=r"right kernel, == +False\n.*allclose +True")),
)

PREDICTIONS = (
    Prediction(
        "one-bad-value",
        "One of the 64 values starts as `0 / 0`. What do we have after 32 steps of averaging?",
        (
            "An exception from the first launch",
            "One NaN, and 63 good values",
            "A small error in every value",
            "64 NaNs",
        ),
        3,
        "A GPU raises no error for arithmetic. The mean of a NaN and any other numbers is NaN, so it moves one place "
        "in each direction with every step.",
    ),
    Prediction(
        "half-of-256",
        "For `x = 256` in half precision, what is `x / sqrt(x * x)`?",
        ("1", "Nearly 1", "0", "NaN"),
        2,
        "256 × 256 is 65,536, which is too large for a `__half` and becomes infinity. The root of infinity is "
        "infinity, and 256 divided by infinity is 0.",
    ),
    Prediction(
        "a-thousand-ones",
        "A `float` holds 16,777,000, and 1,000 threads each add 1 to it atomically. What does it hold then?",
        ("16,778,000", "16,777,216", "16,777,001", "Another number on each run"),
        1,
        "A `float` holds every whole number up to 16,777,216, and then only every second one. 16,777,217 is rounded "
        "back to 16,777,216, however often we try.",
    ),
    Prediction(
        "three-terms",
        "In `float`, what are `(1e8 + 1) - 1e8` and `(1e8 - 1e8) + 1`?",
        ("1 and 1", "0 and 1", "0 and 0"),
        1,
        "Near 100,000,000, floats are 8 apart, so the first sum loses the 1 at once. In the second, the large terms "
        "cancel before the 1 arrives.",
    ),
    Prediction(
        "which-test-is-right",
        "The right results are near 0.000000001. We test a right kernel with `==`, and an array of zeros with "
        "`np.allclose`. Which passes?",
        ("Only the right kernel", "Only the zeros", "Both", "Neither"),
        1,
        "The kernel rounds differently from NumPy, so `==` rejects it. `np.allclose` allows a difference of "
        "0.00000001 unless you tell it otherwise, and that is more than these values.",
    ),
)

LESSON = Lesson(
    title="The numbers that did not add up",
    summary="Floating point overflows, drops small terms and depends on order, so a tolerance needs a reason.",
    minutes=70,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
