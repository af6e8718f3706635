"""Lesson 10: races, and the atomics, barriers and launches that end them."""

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
)

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]
MOST_HOUSES = 1100


def pixel_rows(rng: np.random.Generator, sizes: Sizes = (20, 64, 65, 1, 1100)) -> Inputs:
    for n in sizes:
        pixels = spanning(rng, 0, 255, n, np.uint8)
        if n > 1000:
            pixels[:256], pixels[256:600] = rng.permutation(256), pixels[-1]  # every level, and one very full bin
        yield {"pixels": pixels}


def runs_of_values(rng: np.random.Generator, sizes: Sizes = (5, 128, 129, 1, 255, 1100)) -> Inputs:
    for n in sizes:
        top = 999 if n < 1000 else 2**24 - 1  # the most at which 128 values cannot overflow
        yield {"values": spanning(rng, -top, top, n, np.int32)}


def roads(rng: np.random.Generator) -> Inputs:
    for n in (5, 64, 65, 1, 150, MOST_HOUSES):
        houses = rng.integers(-100_000, 100_000, n, dtype=np.int32)
        houses[3::50] = 0  # several houses share this position, which is also what a careless tile is padded with
        yield {"houses": houses}


def rods(
    rng: np.random.Generator, sizes: Shapes = ((7, 1), (64, 2), (65, 3), (1, 2), (5, 0), (40, 30), (1100, 4), (300, 30))
) -> Inputs:
    for n, steps in sizes:
        yield {"heat": rng.uniform(20, 400, n).astype(np.float32), "steps": steps}


def diffused(heat: np.ndarray, steps: int) -> np.ndarray:
    for _ in range(steps):
        padded = np.pad(heat, 1, mode="edge")
        heat = (padded[:-2] + heat + padded[2:]) / 3
    return heat


def any_rod(draw: Draw) -> dict[str, Any]:
    return {"heat": draw.array(draw.size(), np.float32), "steps": draw.size(0, high=30, usual=5)}


PARALLEL = Rule(
    "parallel",
    "A few threads do all the work. Keep it spread over many threads, and put their accesses in order.",
    shares_the_work,
)

EXERCISES = (
    Exercise(
        id="races-histogram",
        title="Count every pixel",
        function="histogram",
        points=2,
        inputs=pixel_rows,
        edge_inputs=lambda draw: {"pixels": draw.array(draw.size(), np.uint8)},
        reference=lambda pixels: np.bincount(pixels // 16, minlength=16).astype(np.int32),
        rules=(PARALLEL,),
        large_inputs=lambda rng, n: [{"pixels": 17 * crowded(rng, 0, 15, n, np.uint8)}],
        exact_dtype=True,
        hints=(
            "Each thread has a pixel of its own. Does it have a bin of its own?",
            "Threads whose pixels fall in one bin all load the same old count. The load, the addition and the store "
            "have to become one step. A barrier cannot do that: after it, the threads still update the bin together.",
            "Replace the line that changes `counts`. The table above has the call that you need, and its first "
            "argument is the address of the one bin.",
        ),
        explanation=(
            "Updates to one bin now take turns, so each starts from the result of the one before. Their order is "
            "still unknown, but a sum of integers does not depend on it. A sum of floats does, in its last bits, so "
            "a correct program that adds floats atomically can differ a little from run to run."
        ),
    ),
    Exercise(
        id="races-reduction",
        title="Add up in rounds",
        function="block_sums",
        points=2,
        inputs=runs_of_values,
        edge_inputs=lambda draw: {"values": draw.array(draw.size(), np.int32, 1 - 2**24, 2**24 - 1)},
        reference=lambda values: np.add.reduceat(values, np.arange(0, values.size, 128), dtype=np.int32),
        rules=(PARALLEL,),
        large_inputs=lambda rng, n: runs_of_values(rng, [2 * n]),
        forbid=("barrier-divergence",),
        hints=(
            "In the second round, thread 0 reads `tile[32]`. Which thread last wrote that slot, and when?",
            "A barrier orders what comes before it against what comes after it, once. Each round reads what other "
            "threads wrote in the round before.",
            "The block needs a barrier in every round of the loop. All 128 threads must get there, including those "
            "that have nothing to add in that round.",
        ),
        explanation=(
            "The first barrier only made sure that the tile was loaded. Each round hands results from some threads "
            "to others, so each needs a barrier of its own. Within a round none is needed: the writes go to the "
            "lower half, and what a thread reads from others lies in the upper half."
        ),
    ),
    Exercise(
        id="races-tiles",
        title="One tile after another",
        function="total_distances",
        points=3,
        inputs=roads,
        edge_inputs=lambda draw: {"houses": draw.array(draw.size(high=320, usual=192), np.int32, -100_000, 100_000)},
        edge_count=36,
        reference=lambda houses: np.abs(houses[:, None] - houses).sum(axis=1, dtype=np.int32),
        rules=(PARALLEL,),
        forbid=("barrier-divergence",),
        hints=(
            "Suppose that thread 0 finishes the inner loop while thread 63 has hardly begun it. What does thread 0 "
            "do next?",
            "Reading must wait until a tile is full. Refilling must wait too, until everyone has finished reading.",
            "Follow the outer loop from its last line round to its first. Nothing holds a thread back between its "
            "last read of one tile and its store into the next.",
        ),
        explanation=(
            "A tile that is reused needs two barriers in each lap. One says that the tile is full, and the other "
            "that everyone is done with it. Without the second, a fast warp overwrites positions that a slow one has "
            "yet to read. A test that fits in one tile never refills it, and so cannot show the fault."
        ),
    ),
    Exercise(
        id="races-diffusion",
        title="Heat along a rod",
        function="diffuse",
        points=3,
        inputs=rescaled(rods, "heat"),
        edge_inputs=any_rod,
        rounding_error=lambda heat, steps: 1e-5 * diffused(np.abs(heat), steps),
        reference=diffused,
        rules=(PARALLEL,),
        rtol=1e-4,
        large_inputs=lambda rng, n: rods(rng, [(n, 2)]),
        hints=(
            "Thread 63 of block 0 reads `rod[64]`. Who writes that point, and which barrier do the two share?",
            "The end of a launch orders all blocks. Within a launch, no thread may overwrite a point that a thread "
            "of another block reads.",
            "The loop over the steps belongs in Python. A step also needs somewhere else to put its results, and "
            "the next step must read them from there.",
        ),
        explanation=(
            "There were two races across each border: a block could read a neighbour that was still a step behind, "
            "or one that was already a step ahead. A launch for each step cures the first, and a second array cures "
            "the other. This is called double buffering. Swapping the two names copies nothing, and the kernel needs "
            "no barrier at all."
        ),
    ),
)

DEMOS = (
    Demo(
        "lost-update",
        emulator=Symptom(prints=r"2 threads counted 1\n512 threads counted 1\n", finds=("race",)),
        gpu=Symptom(prints=r"2 threads counted 1\n512 threads counted \d\d?\n"),
    ),
    Demo("take-a-ticket", emulator=Symptom(prints=r"different tickets: 512\n")),
    Demo(
        "missing-barrier",
        emulator=Symptom(prints=r"( *\d+ threads: wrong 0 times in 20\n){3}", finds=("race",)),
        gpu=Symptom(prints=r" 32 threads: wrong 0 times.*\n.*\n256 threads: wrong \d+ times"),
    ),
    Demo("barrier-between-blocks", emulator=Symptom(prints=r"1 x 128: 0 threads.*\n2 x 64: \d+ ", finds=("race",))),
)

PREDICTIONS = (
    Prediction(
        "how-many-are-counted",
        "512 threads each run `counter[0] += 1`, starting from zero. What does the counter hold afterwards?",
        ("Exactly 512", "A little under 512", "1, or not much more", "Nothing: the launch fails"),
        answer=2,
        reveal="Nearly every thread loads the zero before any has stored its 1. Run it and see.",
    ),
    Prediction(
        "which-sizes-are-safe",
        "For which block sizes is the kernel below *guaranteed* to reverse the array?",
        ("All three", "32 and 64", "Only 32", "None"),
        answer=3,
        reveal="It will probably work with 32 threads, but at no size does anything make a reader wait for a writer.",
    ),
    Prediction(
        "why-a-second-tile",
        "A loop loads a tile, waits at a barrier, and reads the whole tile. What can go wrong only if it goes round "
        "a second time?",
        (
            "A thread reads the second tile before it is full",
            "A thread stores into the tile while another is still reading it",
            "The barrier has been used up, and no longer holds anyone",
        ),
        answer=1,
        reveal="The barrier works in every lap, and protects the reads from starting early. Nothing protects them "
        "from the *next* lap's stores.",
    ),
    Prediction(
        "one-block-or-two",
        "The kernel below has a barrier between its store and its load. Which launch has a race?",
        ("Neither", "One block of 128", "Two blocks of 64", "Both"),
        answer=2,
        reveal="Thread 0 reads what thread 127 stores. They meet at the barrier only if they are in the same block.",
    ),
)

LESSON = Lesson(
    title="One plus one is one",
    summary="Threads that share memory need an atomic, a barrier or a second launch, even when the answer looks right.",
    minutes=55,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
    core=True,
)
