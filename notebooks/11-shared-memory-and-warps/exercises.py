"""Lesson 11: sizing and clearing shared memory, and keeping every thread in its barriers and shuffles."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cuda_clinic.exercises import (
    Demo,
    Draw,
    Exercise,
    Lesson,
    Prediction,
    Rule,
    Symptom,
    crowded,
    rescaled,
    shares_the_work,
    spanning,
    sum_error,
)

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]
QUIETEST = -120


def images(rng: np.random.Generator, shapes: Shapes = ((2, 5), (3, 64), (4, 1), (9, 65), (7, 2000))) -> Inputs:
    for shape in shapes:  # seven rows of 2,000 do not fit in one block's shared memory
        yield {"image": rng.uniform(10, 250, shape).astype(np.float32)}


def crowds(rng: np.random.Generator, sizes: Sizes = (9, 64, 65, 1, 1100)) -> Inputs:
    for n in sizes:
        ages = spanning(rng, 0, 99, n, np.int32)
        if n > 1000:
            ages[:100], ages[100:800] = rng.permutation(100), ages[-1]  # every age, and one very common age
        yield {"ages": ages}


def pixels_and_palettes(rng: np.random.Generator, sizes: Sizes = (5, 128, 129, 1, 161, 1100)) -> Inputs:
    for n in sizes:
        pixels = spanning(rng, 0, 31, n, np.uint8)
        pixels[-1] = 31  # a colour that a spare thread of the last block has to fetch
        yield {"pixels": pixels, "palette": spanning(rng, -(2**31), 2**31 - 1, 32, np.int32)}


def recordings(rng: np.random.Generator, sizes: Sizes = (5, 32, 33, 1, 65, 84, 1055)) -> Inputs:
    for n in sizes:
        levels = rng.uniform(QUIETEST, -3, n).astype(np.float32)
        if n > 1000:
            levels[::33] = rng.uniform(-3, -0.01, levels[::33].size)  # each lane holds the peak of some group
        if n > 32 and n % 2:
            levels[n // 32 * 32 :] = QUIETEST  # a short last group that any louder padding would spoil
        yield {"levels": levels}


def any_pixels_and_palette(draw: Draw) -> dict[str, Any]:
    return {"pixels": draw.array(draw.size(), np.uint8, 0, 31), "palette": draw.array(32, np.int32)}


PARALLEL = Rule("parallel", "A few threads do all the work. Keep it spread over many threads.", shares_the_work)

EXERCISES = (
    Exercise(
        id="shared-size",
        title="Room for a row",
        function="asymmetry",
        points=2,
        inputs=rescaled(images, "image", tiny=False),
        edge_inputs=lambda draw: {"image": draw.array(draw.shape(high=(None, 2000)), np.float32)},
        reference=lambda image: image - image[:, ::-1],
        rules=(PARALLEL,),
        atol=1e-4,
        rounding_error=lambda image: sum_error([image, image[:, ::-1]]),
        images=True,
        large_inputs=lambda rng, n: images(rng, [(n, 2), (2, min(n, 2000))]),
        hints=(
            "How large does the diagnosis say that the shared memory is? How many pixels fit in that?",
            "The launch does not know what type the kernel will keep there, so it counts in bytes, as `malloc` does.",
            "Look at `room`. It must cover what one block stores: not one pixel for each thread, and not the whole "
            "image.",
        ),
        explanation=(
            "`shared_mem` is a number of bytes for each block. A `float` takes four, so the starter had room for a "
            "quarter of its row. Work the size out from the two things that the kernel uses: the number of elements "
            "that it indexes, and the size of one. A fixed array would serve too, up to a width that you must then "
            "enforce."
        ),
    ),
    Exercise(
        id="shared-clear",
        title="A clean slate",
        function="count_ages",
        points=3,
        inputs=crowds,
        edge_inputs=lambda draw: {"ages": draw.array(draw.size(), np.int32, 0, 99)},
        reference=lambda ages: np.bincount(ages, minlength=100).astype(np.int32),
        rules=(PARALLEL,),
        large_inputs=lambda rng, n: [{"ages": crowded(rng, 0, 99, n, np.int32)}],
        exact_dtype=True,
        hints=(
            "Two arrays are added to. Where does each of them get its starting value?",
            "The block has to clear its own counts, and no thread may start counting until all of them are clear.",
            "Add to the kernel before the first `atomicAdd`. There are 100 counts and only 64 threads. The kernel's "
            "last line has the same problem, and solves it.",
        ),
        explanation=(
            "`cp.zeros` cleared the grand total, but each block has its own `ours`, which only that block can clear. "
            "The kernel now has three phases, with a barrier between each and the next: clear, count, hand over. "
            "Without the first barrier, a slow thread could wipe out what a fast one had already counted."
        ),
    ),
    Exercise(
        id="shared-barrier",
        title="Everyone waits for the palette",
        function="recolour",
        points=2,
        inputs=pixels_and_palettes,
        edge_inputs=any_pixels_and_palette,
        reference=lambda pixels, palette: palette[pixels],
        rules=(PARALLEL,),
        large_inputs=lambda rng, n: pixels_and_palettes(rng, [n]),
        forbid=("barrier-divergence",),
        hints=(
            "Follow thread 100 through the kernel. What makes it wait until the palette has arrived?",
            "A barrier holds back only the threads that run it. The readers need it as much as the writers do.",
            "Look at what the braces of the first `if` enclose. Only the fetching is a job for 32 threads.",
        ),
        explanation=(
            "The starter made the writers wait, and let three warps of readers run ahead. Now the branch chooses "
            "who works, and everyone meets after it. The guard on `i` rightly comes last: with five pixels, threads "
            "5 to 31 have no pixel of their own, but they still fetch colours that the others need."
        ),
    ),
    Exercise(
        id="warp-peaks",
        title="The peak meter",
        function="peaks",
        points=3,
        inputs=recordings,
        edge_inputs=lambda draw: {"levels": draw.array(draw.size(), np.float32, QUIETEST, -0.001)},
        reference=lambda levels: np.maximum.reduceat(levels, np.arange(0, levels.size, 32)),
        rules=(PARALLEL,),
        large_inputs=lambda rng, n: recordings(rng, [n]),
        hints=(
            "With five samples, which lane does lane 0 ask in the first round? Where is that lane by then?",
            "No mask can fetch a value from a lane that has left. Keep all 32 in the shuffles, and give the spare "
            "ones a level that cannot change the maximum. Would zero do? (A `RawKernel` has no `INFINITY` or "
            "`FLT_MAX` built in, and you need neither.)",
            "The early return has to go. It was protecting two accesses, the load from `levels` and the store to "
            "`out`, and each now needs protection of its own.",
        ),
        explanation=(
            "Every value that reaches lane 0 now comes from a lane that is really there. A spare lane needs a value "
            "that is neutral for the operation: 0 for a sum, but for a maximum something very low, or a copy of a "
            "real sample from its group. If a GPU supplies zero for an absent lane, the same bug stays hidden in a "
            "sum, and turns up the day that someone takes the maximum of negative numbers."
        ),
    ),
)

DEMOS = (
    Demo(
        "unsized-tile",
        emulator=Symptom(prints="launched", error="cudaErrorIllegalAddress", finds=("out-of-bounds",)),
    ),
    Demo(
        "leftovers",
        emulator=Symptom(prints=r"before adding 5000, the total was -\d+", finds=("uninitialized-read",)),
        gpu=Symptom(prints=r"before adding 5000, the total was -?\d+"),
    ),
    Demo("divergent-barrier", emulator=Symptom(prints=r"finished: \[", finds=("barrier-divergence", "race"))),
    Demo("warp-sum", emulator=Symptom(prints=r"\n \[496 .*\]\]\n0 \+ 1 \+ \.\.\. \+ 31 = 496")),
    Demo("short-mask", emulator=Symptom(prints=r"100 +100 +100 +100 +100", finds=("warp-mask", "uninitialized-read"))),
)

PREDICTIONS = (
    Prediction(
        "no-size-given",
        "The kernel below uses 64 elements of `tile`, and the launch gives no size. What happens?",
        (
            "The compiler works out the size",
            "The block gets all the shared memory there is",
            "The launch is refused",
            "The launch is accepted, and the kernel goes out of bounds",
        ),
        answer=3,
        reveal="The block gets zero bytes, and even `tile[0]` is outside them.",
    ),
    Prediction(
        "what-is-in-shared-memory",
        "What can you count on a `__shared__` variable to hold when a block starts?",
        (
            "Zero",
            "What the previous launch left in it",
            "Zero in the first launch, and leftovers after",
            "None of these",
        ),
        answer=3,
        reveal="You may see any of the first three on a GPU, and you can rely on none of them.",
    ),
    Prediction(
        "half-a-barrier",
        "Half of a block waits at a barrier. The other half skips it, finishes its work and exits. What does a "
        "recent GPU do?",
        ("It waits for ever", "It reports an error", "It finishes without an error, perhaps with the right values"),
        answer=2,
        reveal="Threads that have exited are no longer waited for. The kernel ends, and nothing says that it raced.",
    ),
    Prediction(
        "what-the-mask-names",
        "`0x1f` is 31. Which lanes does it name as a mask?",
        ("Lanes 0 to 31", "Lane 31 only", "Lanes 0 to 4"),
        answer=2,
        reveal="A mask is a set of bits, and 31 is 11111 in binary. The other 27 lanes run a shuffle that leaves them "
        "out.",
    ),
)

LESSON = Lesson(
    title="Left over from last time",
    summary="Shared memory must be sized and cleared, and barriers and shuffles need every thread to turn up.",
    minutes=55,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
