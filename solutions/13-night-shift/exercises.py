"""Lesson 13: the capstone. Five stages of an observatory's pipeline, each judged alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping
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
    rescaled,
    spanning,
    sum_error,
    wide_and_tall,
)
from cuda_clinic.trace import Trace

Inputs = Iterator[dict[str, Any]]
Shapes = Iterable[tuple[int, ...]]
# A frame's height and width, and the extra readings in each of its rows.
FRAMES = ((4, 5, 2), (8, 16, 0), (3, 43, 1), (1, 1, 3), (2, 1025, 300), (1025, 2, 1))
SERIES = ((3, 4, 5), (1, 3, 3), (2, 8, 16), (300, 1, 1), (7, 25, 41))
FIELDS = ((6, 6), (12, 37), (32, 32), (85, 9), (1, 1), *wide_and_tall(1025))
# An image's height and width, its number of stars, and their largest radius.
CATALOGUES = ((6, 9, 3, 2), (5, 5, 1, 1), (20, 11, 8, 24), (2, 300, 64, 260), (12, 30, 1025, 2))


def sky(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.uniform(100, 900, shape).astype(np.float32)


def exposures(rng: np.random.Generator, frames: Shapes = FRAMES) -> Inputs:
    for height, width, extra in frames:
        raw = rng.integers(1000, 60000, (height, width + extra), dtype=np.uint16)
        raw[:, :width] = spanning(rng, 0, 65_535, (height, width), np.uint16)  # some are below the dark level
        yield {"raw": raw, "dark": sky(rng, height, width), "gain": float(rng.uniform(1.2, 3))}


def series(rng: np.random.Generator, shapes: Shapes = SERIES) -> Inputs:
    for shape in shapes:
        yield {"frames": sky(rng, *shape)}


def damaged_and_good_series(rng: np.random.Generator) -> Inputs:
    """A good series follows a damaged one of the same shape, whose NaNs must not stay behind."""
    good = list(series(rng))
    damaged = sky(rng, *SERIES[2])
    damaged[:, 0, 1] = damaged[0, 2, 3] = damaged[1, 1, 2] = damaged[-1, 1, 0] = np.nan
    return iter([*good[:2], {"frames": damaged}, *good[2:]])


def glowing_skies(
    rng: np.random.Generator, shapes: Shapes = ((3, 7), (2, 64), (5, 65), (4, 1), (70, 3), (3, 1025))
) -> Inputs:
    for shape in shapes:
        yield {"image": sky(rng, *shape)}


def star_fields(rng: np.random.Generator, shapes: Shapes = FIELDS) -> Inputs:
    """With only 20 levels, many pixels equal a neighbour or the threshold. Every second field lies below zero."""
    for k, shape in enumerate(shapes):
        darkest = -2000.25 if k % 2 else 100.25
        step = 2.0**-17 if k == 2 else 40  # from one float to the next
        image = (darkest + step * rng.integers(0, 20, shape)).astype(np.float32)
        image[-1, -1] = darkest + step * 20
        yield {"image": image, "threshold": darkest + step * int(rng.integers(14, 18))}


def catalogues(rng: np.random.Generator, sizes: Shapes = CATALOGUES) -> Inputs:
    for height, width, count, radius in sizes:
        ys, xs, radii = (spanning(rng, 0, most, count, np.int64) for most in (height - 1, width - 1, radius))
        yield {"image": sky(rng, height, width), "ys": ys, "xs": xs, "radii": radii}


def peaks(image: np.ndarray, threshold: float) -> np.ndarray:
    around = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, mode="edge"), (3, 3))
    return ((image > threshold) & (image == around.max(axis=(2, 3)))).astype(np.uint8)


def fluxes(image: np.ndarray, ys: np.ndarray, xs: np.ndarray, radii: np.ndarray) -> np.ndarray:
    stars = zip(ys, xs, radii, strict=True)
    boxes = (image[max(y - r, 0) : y + r + 1, max(x - r, 0) : x + r + 1] for y, x, r in stars)
    return np.array([box.sum(dtype=np.float64) for box in boxes])


def call_with_a_sequence(answer: Callable[..., Any], frames: np.ndarray) -> Any:
    """Some sequences are tuples."""
    return answer((list if len(frames) % 2 else tuple)(frame.copy() for frame in frames))


def a_block_shares_its_work(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    """Whether two threads of one block read, or write, the same array. A small image may rightly need only one."""
    blocks_of_busy_threads = (
        np.unique(threads[threads >= 0]) // np.prod(launch.block)
        for launch in trace.launches
        for touches in launch.touches
        for threads in (touches.first_reader, touches.first_writer)
    )
    shared = any(np.unique(blocks).size < blocks.size for blocks in blocks_of_busy_threads)
    return shared or not trace.launches or inputs["image"].shape[1] < 64


def any_exposure(draw: Draw) -> dict[str, Any]:
    (height, width), extra = draw.shape(), draw.size(0, high=300, usual=17)
    raw = draw.array((height, width + extra), np.uint16)
    return {"raw": raw, "dark": draw.array((height, width), np.float32, -70_000, 70_000), "gain": draw.real()}


def any_series(draw: Draw) -> dict[str, Any]:
    frames = draw.array((draw.size(high=300, usual=17), *draw.shape(area=4200)), np.float32)
    frames[draw.rng.random(frames.shape) < draw.choice([0, 0, 0, 0, 0.02, 0.3])] = np.nan
    return {"frames": frames}


def any_star_field(draw: Draw) -> dict[str, Any]:
    threshold = draw.real(-1e12, 1e12)
    return {"image": draw.array(draw.shape(), np.float32, near=(threshold,)), "threshold": threshold}


def any_catalogue(draw: Draw) -> dict[str, Any]:
    (height, width), count = draw.shape(usual=(65, 65)), draw.size(usual=129)
    dtype = draw.choice([np.int64, np.int32])
    largest = 30 if height * width <= 40 else draw.choice([1, 2, 3, 4, 11])
    ys, xs, radii = (draw.array(count, dtype, 0, most) for most in (height - 1, width - 1, largest))
    return {"image": draw.array((height, width), np.float32, 100, 900), "ys": ys, "xs": xs, "radii": radii}


EXERCISES = (
    Exercise(
        id="night-calibrate",
        title="Stage 1: calibrate",
        function="calibrate",
        points=3,
        inputs=exposures,
        edge_inputs=any_exposure,
        rounding_error=lambda raw, dark, gain: abs(gain) * sum_error([raw[:, : dark.shape[1]], dark]),
        reference=lambda raw, dark, gain: (raw[:, : dark.shape[1]] - dark) * np.float32(gain),
        images=True,
        atol=1e-3,
        large_inputs=lambda rng, n: exposures(rng, [(2, n, 1), (n, 2, 1)]),
        exact_dtype=True,
        hints=(
            "Which is the first wrong pixel, and where in the input did its value come from?",
            "A kernel receives an address and nothing else. Whatever CuPy knows about an array's shape and strides "
            "stays on the host. Lesson 06 has more.",
            "Print `d_raw.strides` and `d_raw.flags.c_contiguous`. Either the array must become what the kernel "
            "assumes, or the kernel must be told how far apart the rows are.",
        ),
        explanation=(
            "Slicing made a view, whose rows were still as far apart as the raw frame's. The kernel read straight "
            "through, extra readings and all, so each row slipped further than the last. A test frame with no extra "
            "readings would have hidden it. This was lesson 06."
        ),
    ),
    Exercise(
        id="night-stack",
        title="Stage 2: stack",
        function="stack",
        points=3,
        inputs=rescaled(damaged_and_good_series, "frames"),
        edge_inputs=any_series,
        rounding_error=lambda frames: 2 * sum_error(frames) / len(frames),
        reference=lambda frames: frames.mean(axis=0),
        images=True,
        large_inputs=lambda rng, n: series(rng, [(2, 1, n), (2, n, 1)]),
        harness=call_with_a_sequence,
        hints=(
            "A result should depend on the arguments alone. What else does this one depend on?",
            "New memory holds whatever was there before, and multiplying by zero does not remove every value. "
            "Lesson 11 has more on leftovers.",
            "Work through the loop's first turn. Which values does it read, and who wrote each of them?",
        ),
        explanation=(
            "The first turn read `mean[i]` before anything had set it. Its weight was zero, which removes any "
            "ordinary leftover, so the author's tests passed. But zero times NaN is NaN. The pool hands out the same "
            "memory again, so one damaged frame could spoil every later result. The emulator's new memory "
            "holds NaN from the start. This was lesson 11's fault, in device memory."
        ),
    ),
    Exercise(
        id="night-sky",
        title="Stage 3: remove the sky",
        function="remove_sky",
        points=3,
        inputs=glowing_skies,
        edge_inputs=lambda draw: {"image": draw.array(draw.shape(), np.float32)},
        rounding_error=lambda image: sum_error(image, axis=1)[:, None] / image.shape[1],
        reference=lambda image: image - image.mean(axis=1, keepdims=True),
        atol=0.02,  # a difference near zero keeps the rounding error of the whole sum
        images=True,
        rules=(
            Rule(
                "parallel",
                "In each block one thread does all the work, so most of the GPU stands idle. Let the threads share it.",
                a_block_shares_its_work,
            ),
        ),
        large_inputs=lambda rng, n: glowing_skies(rng, [(n, 2), (2, min(n, LONGEST_LOOP))]),
        hints=(
            "Right values on one run prove little. For each value that a thread reads, what makes you sure of it?",
            "When one thread reads what another wrote, something must stand between the two, on every path and for "
            "the last write as much as for the first. Lesson 10 has more.",
            "Write out the loop's final turn, and the line after the loop. Who writes `part[0]` last, who reads it "
            "next, and what is between them?",
        ),
        explanation=(
            "The loop had a barrier before each addition, and so none after the last. Any thread could take `part[0]` "
            "while it still held half of the row's sum. Thread 0's own warp usually gets the right value anyway, "
            "so a narrow test image hides it well. This was lesson 10."
        ),
    ),
    Exercise(
        id="night-peaks",
        title="Stage 4: find the stars",
        function="find_peaks",
        points=3,
        inputs=star_fields,
        edge_inputs=any_star_field,
        reference=peaks,
        images=True,
        large_inputs=lambda rng, n: star_fields(rng, wide_and_tall(n)),
        exact_dtype=True,
        hints=(
            "Move one star about the frame. Where is it found, and where is it not? Try frames of other shapes.",
            "A pixel that no thread visits keeps its zero, and nothing illegal has happened. Work out which pixels "
            "this launch covers. Lesson 09 has more.",
            "Print `grid` for a wide frame. Which of its numbers does CUDA take for x, and which side of the image "
            "did that number come from?",
        ),
        explanation=(
            "A shape is (rows, columns), and a grid is (x, y). The guard stopped the spare threads, and the zeros "
            "made the unvisited part look like empty sky, so there was nothing for any tool to report. A square "
            "frame hides it. This was lesson 09."
        ),
    ),
    Exercise(
        id="night-measure",
        title="Stage 5: measure them",
        function="measure",
        points=3,
        inputs=catalogues,
        edge_inputs=any_catalogue,
        edge_count=36,
        rounding_error=lambda **catalogue: 3e-5 * fluxes(**catalogue),
        reference=fluxes,
        large_inputs=lambda rng, n: catalogues(rng, [(2, n, n, 1), (n, 2, 9, 1)]),
        exact_dtype=True,
        host_prepares=("ys", "xs", "radii"),
        hints=(
            "Have the kernel print what it believes about each star. How far does it agree with the host?",
            "A dtype and a struct are two separate descriptions of the same bytes, and listing the same fields does "
            "not make them agree. Lesson 07 has more.",
            "Compare `stars.itemsize` with `sizeof(Star)`, and the offset of `flux` on each side. One side follows a "
            "rule about where a `double` may start, and the other has not been asked to.",
        ),
        explanation=(
            "The compiler puts four bytes of padding before the `double`, which makes a `Star` 24 bytes. NumPy packed "
            "the same fields into 20. So every flux was stored in the wrong place, and every star after the first "
            "was read from the wrong place. This was lesson 07."
        ),
    ),
)

STARS = r"row  5, column 12.*\n.*row 11, column 58.*\n.*row 18, column 33"

PREDICTIONS = (
    Prediction(
        "it-worked",
        "A stage runs on a GPU with no error, and matches NumPy on the author's test frame. What does that prove?",
        (
            "That the stage is right",
            "That it is right for frames of that shape",
            "That it uses memory correctly, at least",
            "That it gave the right values that time",
        ),
        3,
        "Another input may take another path, and another run may have other timing or other leftovers in memory. "
        "A GPU does not report most misuses of memory, either.",
    ),
    Prediction(
        "all-together",
        "All five of your stages are right. How will their output compare with the trusted pipeline's?",
        (
            "Identical, to the last bit",
            "The same stars, with brightnesses that may differ in their last digits",
            "Other stars on each run",
        ),
        1,
        "The kernels add in another order than NumPy does, and floating-point sums depend on the order. Compare with "
        "a tolerance, and keep it tight enough that a missing pixel cannot hide in it.",
    ),
)

LESSON = Lesson(
    title="Night shift",
    summary="The capstone: a telescope's pipeline in five stages, and no word on what is wrong with them.",
    minutes=90,
    exercises=EXERCISES,
    demos=(Demo("trusted-pipeline", emulator=Symptom(prints=STARS)),),
    predictions=PREDICTIONS,
    host_only_copies=True,
    symptoms_first=True,
)
