"""Lesson 09: the ways in which a launch and its array disagree."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from cuda_clinic.exercises import (
    LONGEST_LOOP,
    Demo,
    Draw,
    Exercise,
    Lesson,
    Prediction,
    Symptom,
    rescaled,
    spanning,
    sum_error,
    wide_and_tall,
)

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]
SHAPES = ((3, 12), (13, 5), (8, 8), (1, 1), (19, 42), *wide_and_tall(1025))
# A frame's height, its width, and the floats from one row to the next.
FRAMES = ((3, 5, 8), (4, 8, 8), (1, 1, 4), (6, 9, 16), (33, 13, 15), (2, 1025, 1056), (1025, 2, 3))
# Samples in, and samples out. In the last, i * n passes 2**32, so that `unsigned` is no cure, and a float's 24 bits
# pick wrong samples. In the one before, many quotients are whole, and a rounded n / m falls just short of them.
CLIPS = ((10, 4), (7, 19), (1, 3), (5, 1), (1000, 257), (2400, 1792), (600_011, 8_009))


def series(rng: np.random.Generator, sizes: Sizes = (5, 2, 64, 65, 66, 128, 1100)) -> Inputs:
    for n in sizes:
        yield {"readings": rng.uniform(-20, 40, n).astype(np.float32)}


def temperatures(rng: np.random.Generator, sizes: Sizes = (7, 128, 129, 1, 300, 1100, 300_007)) -> Inputs:
    for n in sizes:  # the last size exposes a grid that grows only up to a limit
        yield {"celsius": spanning(rng, -60, 100, n, np.float32)}


def photographs(rng: np.random.Generator, shapes: Shapes = SHAPES) -> Inputs:
    for shape in shapes:
        yield {"image": spanning(rng, 0, 255, shape, np.uint8)}


def padded_frames(rng: np.random.Generator, frames: Shapes = FRAMES) -> Inputs:
    for height, width, floats_in_a_row in frames:
        padded = rng.uniform(-9000, 9000, (height, floats_in_a_row)).astype(np.float32)
        padded[:, :width] = rng.uniform(10, 40, (height, width))
        if width > 2000:
            padded = padded.round()  # whole numbers add up exactly
        padded[1::3, :width] *= -1  # so that its sign cannot tell a pixel from padding
        yield {"padded": padded, "width": width}


def with_frame_on_device(answer: Callable[..., Any], padded: np.ndarray, width: int) -> Any:
    import cupy as cp

    frame = cp.asarray(padded)
    return answer(frame.data.ptr, padded.strides[0], width, len(padded))


def clips(rng: np.random.Generator, sizes: Shapes = CLIPS) -> Inputs:
    for n, m in sizes:
        yield {"samples": spanning(rng, -32_768, 32_767, n, np.int16), "m": m}


def resampled(samples: np.ndarray, m: int) -> np.ndarray:
    return samples[np.arange(m, dtype=np.int64) * samples.size // m]


def any_frame(draw: Draw) -> dict[str, Any]:
    height, width = draw.shape(high=(None, 300), usual=(None, 65))
    padding = draw.array((height, draw.size(high=300, usual=33)), np.float32)[:, 1:]
    padding *= draw.choice([1, 1, np.nan])
    return {"padded": np.hstack([draw.array((height, width), np.float32), padding]), "width": width}


def any_clip(draw: Draw) -> dict[str, Any]:
    n, m = draw.size(), draw.size()
    n, m = draw.choice([*[(n, m)] * 30, (n, n), (2 * m, m), (n, 3 * n), (96_000, 88_200), (44_100, 100_003)])
    return {"samples": draw.array(n, np.int16), "m": m}


EXERCISES = (
    Exercise(
        id="bounds-guard",
        title="Guard every index",
        function="changes",
        points=2,
        inputs=rescaled(series, "readings", tiny=False),
        edge_inputs=lambda draw: {"readings": draw.array(draw.size(2), np.float32)},
        reference=lambda readings: np.diff(readings),
        atol=1e-5,
        rounding_error=lambda readings: sum_error([readings[:-1], readings[1:]]),
        debug_pass=True,
        large_inputs=lambda rng, n: series(rng, [n + 1]),
        hints=(
            "With five readings, how many threads are launched, and how many of them have a change to compute?",
            "A guard must make every index in the statement valid. Go through them one by one, and compare each with "
            "the length of the array that it is used on.",
            "The kernel's last line needs a condition, and the usual one lets one thread too many through. Try yours "
            "on the thread whose `i` is `n - 1`.",
        ),
        explanation=(
            "Only threads that have both a reading and a next reading now touch memory. The usual `i < n` would have "
            "let one more through, to read one element past `readings` and write one past `out`, and a GPU would "
            "almost never have shown it. Derive a guard from the largest index that the kernel uses, not from habit."
        ),
    ),
    Exercise(
        id="bounds-grid",
        title="Reach the last element",
        function="to_fahrenheit",
        points=2,
        inputs=temperatures,
        edge_inputs=lambda draw: {"celsius": draw.array(draw.size(), np.float32, near=(-273.15, -40))},
        reference=lambda celsius: celsius * np.float32(1.8) + 32,
        atol=1e-4,
        large_inputs=lambda rng, n: temperatures(rng, [n]),
        hints=(
            "Print `blocks` for 300 values. How many threads is that?",
            "A part-filled block is still a block, so the division must round up. Rounding can only do that while "
            "the fraction is still there.",
            "Work out the line that sets `blocks` from the inside outwards. What number does `math.ceil` receive?",
        ),
        explanation=(
            "The grid now has a block for the remainder, and the guard stops that block's spare threads. The starter "
            "divided in whole numbers first, which left `ceil` nothing to round. Its tests missed that: 256 divides "
            "evenly, and 100 was rescued by `max`. In C++ a plain `/` between integers has the same effect, which is "
            "why CUDA programs add one less than the block size before they divide."
        ),
    ),
    Exercise(
        id="bounds-axes",
        title="Mirror a photograph",
        function="mirror",
        points=2,
        inputs=photographs,
        edge_inputs=lambda draw: {"image": draw.array(draw.shape(), np.uint8)},
        reference=lambda image: image[:, ::-1],
        images=True,
        large_inputs=lambda rng, n: photographs(rng, wide_and_tall(n)),
        hints=(
            "For an image 3 high and 12 wide, what is the largest `col` that any thread gets? And the largest `row`?",
            "The grid and the kernel must agree on which of `x` and `y` runs along the width. Either choice gives "
            "right values, as long as both make the same one.",
            "Compare the line that sets `grid` with the two lines that set `row` and `col`. Change one side only.",
        ),
        explanation=(
            "The launch and the kernel now agree on which way `x` runs. Before, the threads covered the transpose of "
            "the image, and the guard turned what would have been an overrun into a black stripe. Of the two "
            "consistent choices, prefer `x` along the row: neighbouring threads then use neighbouring bytes, which a "
            "GPU fetches together."
        ),
    ),
    Exercise(
        id="bounds-pitch",
        title="Rows with padding",
        function="row_totals",
        points=3,
        inputs=rescaled(padded_frames, "padded"),
        edge_inputs=any_frame,
        rounding_error=lambda padded, width: sum_error(padded[:, :width], axis=1),
        harness=with_frame_on_device,
        reference=lambda padded, width: padded[:, :width].sum(axis=1),
        large_inputs=lambda rng, n: padded_frames(rng, [(n, 2, 3), (2, min(n, LONGEST_LOOP), n + 1)]),
        hints=(
            "With a pitch of 32, how many bytes after `frame` should row 1 start? How many bytes after it does the "
            "kernel look?",
            "C multiplies whatever you add to a pointer by the size of the thing that it points to. The pitch has "
            "been multiplied by that size already.",
            "The line that sets `pixels` mixes two units. Either express the pitch in floats, or do the addition on a "
            "pointer to one-byte `char`s and cast the result back.",
        ),
        explanation=(
            "The step from row to row is now in the same unit as the pointer that takes it. The starter went four "
            "times too far, which row 0 hid, since four times 0 is 0. Stepping by `width` would have "
            "stayed in bounds and added up padding. The form with `char*` is the usual one in CUDA, because it also "
            "works for pixels whose size does not divide the pitch."
        ),
    ),
    Exercise(
        id="bounds-overflow",
        title="One second of sound",
        function="resample",
        points=3,
        inputs=clips,
        edge_inputs=any_clip,
        reference=resampled,
        large_inputs=lambda rng, n: clips(rng, [(1000, n)]),
        sampled_inputs=lambda rng: clips(rng, [(1_000_003, 999_983)]),  # too fine a ratio for a step in fixed point
        hints=(
            "In the example, `source` should never pass 96,000. What is the largest number that the kernel meets on "
            "the way to it?",
            "Every intermediate result has a type, chosen from its operands. Dividing first loses the remainder, a "
            "`float` loses the low digits, and `unsigned` only doubles the range.",
            "The multiplication in the line that sets `source` has to be done in 64 bits. Which column of the "
            "demonstration was right, and what had been widened there?",
        ),
        explanation=(
            "The product now has room, and the division brings it back to a small index. In the starter's example, "
            "`i * n` passed 2,147,483,647 at `i` = 22,370 and turned negative, so the kernel read before the start of "
            "the array. Every variable fitted easily in an `int`: only the intermediate result did not. Whenever you "
            "multiply two sizes, ask how large the product can get."
        ),
    ),
)

DEMOS = (
    Demo(
        "silent-overrun",
        emulator=Symptom(prints=r"scores: \[57\]\nages: +\[20\]", finds=("out-of-bounds",)),
        gpu=Symptom(prints=r"scores: \[57\]\nages: +\[27\]"),
    ),
    Demo("grid-from-shape", emulator=Symptom(prints=r"(\[1 1 1 1 0 0 0 0 0 0 0 0\]\s*){4}")),
    Demo("size-for-nbytes", emulator=Symptom(prints=r"\[1\. 2\. 3\.( 0\.){9}\]")),
    Demo("offsets-overflow", emulator=Symptom(prints=r"-2147447296 +-2147447296 +2147520000")),
)

PREDICTIONS = (
    Prediction(
        "what-the-overrun-does",
        "256 threads each add 7 to their own element of an array of 100. What does a GPU do?",
        ("It refuses the launch", "It stops with an illegal address", "It skips the spare threads", "It carries on"),
        answer=3,
        reveal="All 256 additions happen, and there is no error. The question is where the other 156 land.",
    ),
    Prediction(
        "who-reports-a-short-grid",
        "Three blocks of 256 threads run a guarded kernel over 1,000 elements. What reports the mistake?",
        ("The launch", "The next wait", "A memory checker", "None of these"),
        answer=3,
        reveal="CUDA does not know how many elements you meant to cover. Doing too little breaks no rule.",
    ),
    Prediction(
        "grid-from-shape",
        "An image is 4 high and 12 wide, and blocks are 4×4. The grid is made from the shape, so it is `(1, 3)`. "
        "Which pixels does a guarded kernel paint?",
        ("All 48", "The left 4×4 square", "The top row", "None"),
        answer=1,
        reveal="The threads cover 4 columns and 12 rows. The image has 12 columns and 4 rows.",
    ),
    Prediction(
        "size-for-nbytes",
        "`memcpy` is asked to copy twelve `float32` values, and given the size 12. How many arrive?",
        ("All twelve", "Three", "None: it raises an error"),
        answer=1,
        reveal="It copies twelve bytes, which is three floats, and a short copy is perfectly legal.",
    ),
    Prediction(
        "which-offsets-are-right",
        "`row` and `width` are `int`s, and their product is over three billion. It is stored in a `long long`. "
        "Which expression gives the right value?",
        ("`row * width`", "`(long long)(row * width)`", "`(long long)row * width`", "All three"),
        answer=2,
        reveal="Only that one widens a factor before multiplying. Compare the three columns of the output.",
    ),
)

LESSON = Lesson(
    title="Over the edge",
    summary="A GPU lets most overruns pass, so the guard, the grid, the axes and the units are yours to get right.",
    minutes=60,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
    core=True,
)
