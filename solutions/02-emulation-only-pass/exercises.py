"""Lesson 02: a program that passes where host and device share their memory, and the bugs behind that one."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from cuda_clinic.exercises import Demo, Draw, Exercise, Lesson, Prediction, Rule, Symptom, wide_and_tall
from cuda_clinic.trace import Trace

Inputs = Iterator[dict[str, Any]]
Shapes = Iterable[tuple[int, ...]]
WEIGHTS = np.array([0, 19595, 38470, 7471])  # alpha, red, green and blue, in 65,536ths
MAGENTA = (255, 255, 0, 255)
# Black, white, a grey, and a colour whose weighted mean is 1/65,536 short of a whole number.
TEST_COLOURS = ((0, 0, 0), (255, 255, 255), (100, 100, 100), (79, 89, 124))
# A number of loads, and the table's length. Two tables are equally long, and differ.
WEIGHINGS = ((6, 3), (64, 1), (65, 3), (1, 8), (1025, 40_000))


def landscape(rng: np.random.Generator, height: int, width: int, padding: int) -> np.ndarray:
    """A sunset in ARGB, with magenta padding. `photo.npy` is `landscape(np.random.default_rng(0), 48, 64, 8)`."""
    y, x = np.meshgrid(np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")
    above = np.minimum(y, 1.4 - y)  # the lake mirrors what is above its shore
    colour = np.array([45, 85, 170]) + above[..., None] * np.array([380, 150, -110])
    glow = np.clip(1.7 - 7 * np.hypot(1.3 * (x - 0.68), above - 0.3), 0, 1)[..., None]
    colour += glow * (np.array([255, 245, 200]) - colour)
    colour[above > 0.32 + 0.55 * abs(x - 0.25) + 0.025 * np.sin(31 * x)] = (90, 70, 115)
    colour[above > 0.6 + 0.04 * np.sin(8 * x)] = (25, 65, 45)
    colour[y > 0.7] = 0.7 * colour[y > 0.7] + (0, 20, 45)
    padded = np.full((height, width + padding, 4), MAGENTA, dtype=np.uint8)
    padded[:, :width, 1:] = np.clip(colour + rng.normal(0, 3, colour.shape), 0, 255)
    return padded


def colour_charts(rng: np.random.Generator, shapes: Shapes) -> Inputs:
    for height, width in shapes:
        padded = rng.integers(0, 256, (height, width + 1, 4), dtype=np.uint8)
        padded[:2, :2, 1:] = np.reshape(TEST_COLOURS, (2, 2, 3))
        yield {"padded": padded, "width": width}


def photos(rng: np.random.Generator) -> Inputs:
    for height, width, padding in ((24, 32, 8), (3, 5, 1), (17, 33, 0), (1, 1, 2), (35, 18, 6)):
        yield {"padded": landscape(rng, height, width, padding), "width": width}
    yield from colour_charts(rng, wide_and_tall(1025))


def photos_and_blocks(rng: np.random.Generator) -> Inputs:
    launches = ((24, 32, 16, 16), (24, 32, 32, 8), (9, 33, 32, 8), (35, 19, 8, 32), (10, 15, 7, 3), (3, 5, 32, 32))
    for height, width, across, down in launches:
        yield {"padded": landscape(rng, height, width, 3), "width": width, "across": across, "down": down}
    wide, tall = colour_charts(rng, wide_and_tall(1025))  # each needs 1,025 blocks along its long side
    yield wide | {"across": 1, "down": 2}
    yield wide | {"across": 1024, "down": 1}
    yield tall | {"across": 2, "down": 1}


def long_charts_and_blocks(rng: np.random.Generator, n: int) -> Inputs:
    for chart in colour_charts(rng, wide_and_tall(min(n, 100_000))):  # a grid has at most 65,535 blocks along y
        yield chart | {"across": 3, "down": 2}


def weighings(rng: np.random.Generator, sizes: Shapes = WEIGHINGS) -> Inputs:
    for n, length in sizes:
        loads = rng.integers(0, 1000 + length, n, dtype=np.int32)
        loads[::3] = rng.integers(1000, 1000 + length, loads[::3].size)
        loads[1::30], loads[2::30] = 999, 1000
        loads[-1] = 999 + length
        yield {"loads": loads, "corrections": rng.integers(5, 400 + 2 * length, length, dtype=np.int32)}


def grey(padded: np.ndarray, width: int) -> np.ndarray:
    return (padded[:, :width] @ WEIGHTS // 65536).astype(np.uint8)


def corrected(loads: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    return loads + np.where(loads >= 1000, corrections[np.maximum(loads, 1000) - 1000], 0)


def uses_the_given_block(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    return all(launch.block == (inputs["across"], inputs["down"], 1) for launch in trace.launches)


def any_photo(draw: Draw, area: int = 17_000) -> dict[str, Any]:
    (height, width), padding = draw.shape(area=area), draw.size(0, high=300, usual=8)
    return {"padded": draw.array((height, width + padding, 4), np.uint8), "width": width}


def any_photo_and_block(draw: Draw) -> dict[str, Any]:
    across = draw.size(high=1024, usual=129)
    return any_photo(draw, area=1100) | {"across": across, "down": draw.size(high=1024 // across, usual=65)}


def any_weighing(draw: Draw) -> dict[str, Any]:
    length = draw.size()
    loads = draw.array(draw.size(), np.int32, 0, 999 + length, near=(1000,))
    return {"loads": loads, "corrections": draw.array(length, np.int32, 0, 2 * 10**9)}


EXERCISES = (
    Exercise(
        id="emulation-arrays",
        title="Everything that the kernel reads",
        function="to_grey",
        points=3,
        inputs=photos,
        edge_inputs=any_photo,
        reference=grey,
        images=True,
        large_inputs=lambda rng, n: colour_charts(rng, wide_and_tall(n)),
        hints=(
            "The kernel has five pointer parameters. For each one, in which memory is the thing that it points to?",
            "A launch copies its arguments, and nothing that they point to. Two integers in an array must be copied "
            "just as a million pixels must, or else they must become arguments themselves.",
            "Compare how `padded` reaches the launch with how `size` and the two stride arrays do. If you make device "
            "arrays, pass the arrays themselves, so that they are still alive when the kernel runs.",
        ),
        explanation=(
            "Every address that the kernel follows now leads to device memory. The size of an array never mattered: "
            "an address is either reachable or it is not. For a handful of numbers, passing them by value is simpler "
            "still, since it needs no allocation and no copy, and leaves no pointer to get wrong."
        ),
    ),
    Exercise(
        id="emulation-cover",
        title="A thread for every pixel",
        function="to_grey",
        points=3,
        inputs=photos_and_blocks,
        edge_inputs=any_photo_and_block,
        reference=lambda padded, width, across, down: grey(padded, width),
        rules=(
            Rule(
                "given-block",
                "Launch with the block that the caller chose: `across` by `down`.",
                uses_the_given_block,
                on_edge_inputs=True,
            ),
        ),
        large_inputs=long_charts_and_blocks,
        images=True,
        hints=(
            "Which pixel does the thread with `threadIdx.y == 3` work on? And how many rows does the grid reach when "
            "the block is 32 across and 8 down?",
            "A two-dimensional launch has two separate sets of numbers. Columns go with `x`, the width and `across`. "
            "Rows go with `y`, the height and `down`.",
            "There is one mistake where the kernel works out `row` and `col`, and one in the second half of `grid`.",
        ),
        explanation=(
            "Each thread now takes its column from the `x` numbers and its row from the `y` numbers, and each side of "
            "the picture is divided by the same side of the block. With a square block the two divisors are equal, so "
            "no test with one could have shown the second mistake. Make the numbers in a test differ from each other."
        ),
    ),
    Exercise(
        id="emulation-weights",
        title="Any colour, so long as it is grey",
        function="to_grey",
        points=2,
        inputs=photos,
        edge_inputs=any_photo,
        reference=grey,
        images=True,
        large_inputs=lambda rng, n: colour_charts(rng, wide_and_tall(n)),
        hints=(
            "Work out `sum / 255` by hand for pure red, (255, 0, 0). Does it fit in a byte?",
            "A weighted mean is divided by the total of its weights. Storing a larger number in an `unsigned char` "
            "keeps only its remainder after division by 256, and says nothing.",
            "Add up the three weights, and then look at the line that stores the pixel.",
        ),
        explanation=(
            "The weights total 65,536, so dividing by that brings every colour into the range 0 to 255. The old "
            "quotient was about 257 times too large. For a grey level `v` below 255 it was exactly `256 * v + v`, and "
            "the byte kept just `v`: the two errors cancelled on the only picture that anyone tried."
        ),
    ),
    Exercise(
        id="emulation-rare-path",
        title="The weighbridge",
        function="true_weights",
        points=3,
        inputs=weighings,
        edge_inputs=any_weighing,
        reference=corrected,
        large_inputs=lambda rng, n: weighings(rng, [(n, n)]),
        hints=(
            "Which line of the kernel runs for a load of 1,002 kg, but not for one of 900 kg?",
            "A bad address does no harm until a thread follows it. A test that never takes that path says nothing "
            "about it.",
            "Follow `table` from the kernel's parameter back to where it was made. Does `np.ascontiguousarray` move "
            "anything to the device?",
        ),
        explanation=(
            "The table was a host array all along, and the light loads passed because no thread looked at it. Like a "
            "shared address space, and like a load that the compiler removes, a branch that is never taken lets a bad "
            "pointer through a test. Ask where each pointer leads, and give each branch a test of its own."
        ),
    ),
)

ILLEGAL_ADDRESS = "cudaErrorIllegalAddress"

DEMOS = (
    Demo(
        "forum-program",
        legacy=Symptom(prints="3072 of 3072 pixels are right"),
        emulator=Symptom(error=ILLEGAL_ADDRESS, finds=("host-pointer",)),
    ),
    Demo(
        "without-the-store", emulator=Symptom(prints="without the store: 0 loads\nwith the store: +[1-9].*\nno error")
    ),
    Demo("one-row", emulator=Symptom(prints="^64 of 3072 pixels were written", finds=("race",))),
    Demo(
        "oblong-blocks",
        emulator=Symptom(prints=r"\(16, 16\).*48 of 48 rows\n.*\(32, 8\).*16 of 48 rows"),
    ),
    Demo("grey-test-card", emulator=Symptom(prints=r"stored: \[ +0 +50 100 150 200 250\]")),
    Demo("cpp-broken", emulator=Symptom(error="status 1", finds=("host-pointer",))),
    Demo("cpp-fixed", emulator=Symptom(prints=r"\b0 of 3072 pixels are wrong")),
)

PREDICTIONS = (
    Prediction(
        "where-it-works",
        "`legacy` gives the host and the kernel one memory. The emulator and a typical GPU keep two. Where will the "
        "program below produce the picture?",
        ("Everywhere", "Only on `legacy`", "On `legacy` and the emulator", "Nowhere"),
        answer=1,
        reveal="With one memory, every address is as good as any other. With two, some of this kernel's five are not.",
    ),
    Prediction(
        "remove-the-store",
        "A kernel loads a number through a host pointer and stores it in the output. We delete only the store. "
        "What happens?",
        ("It still faults, at the load", "It runs with no error", "It no longer compiles"),
        answer=1,
        reveal="Nothing uses the number now, so the compiler removes the load too. A kernel that does nothing is safe.",
    ),
    Prediction(
        "how-many-pixels",
        "A 4×3 grid of 16×16 blocks has 3,072 threads. Each writes element `blockIdx.x * blockDim.x + threadIdx.x`. "
        "How many different elements are written?",
        ("3,072", "1,024", "256", "64"),
        answer=3,
        reveal="`blockIdx.x` goes up to 3 and `threadIdx.x` up to 15. Threads that differ only in `y` share an index.",
    ),
    Prediction(
        "which-block-shows-it",
        "The grid's height is worked out by dividing the picture's height by the block's *width*. Which block leaves "
        "part of a 64×48 picture unwritten?",
        ("16×16", "32×8", "Both", "Neither"),
        answer=1,
        reveal="48 / 32, rounded up, is 2 blocks of 8 rows. In a square block, the wrong side equals the right one.",
    ),
    Prediction(
        "grey-in",
        "The weights total 65,536, but the kernel divides by 255 and stores the result in a byte. What becomes of the "
        "grey pixel (100, 100, 100)?",
        ("255, the most that a byte holds", "0", "100, which is right", "The kernel faults"),
        answer=2,
        reveal="The quotient is 25,700, which is 100 × 256 + 100. A byte keeps only the remainder.",
    ),
)

LESSON = Lesson(
    title="It worked in emulation",
    summary="Small arrays need copying too, and a test that passes may only be hiding the bug.",
    minutes=55,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
