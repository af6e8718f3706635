"""Lesson 19: eight broken programs from the whole course. A course can give each student other numbers and faults."""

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
    shares_the_work,
    spanning,
    wide_and_tall,
)

# The numbers of the public variant. Those of a student's own variant take their place.
PARAMETERS = {
    "exam-meter": {"gain": 417, "offset": 5200},
    "exam-emboss": {"left": 13, "centre": 157, "below": 71},
    "exam-parcels": {"rate": 23, "fee": 340},
    "exam-planes": {"step": 19, "floor": 2600},
    "exam-lockers": {"lockers": 151, "shift": 37},
    "exam-warmest": {"scale": 45, "drop": 1700},
    "exam-pipeline": {"dark": 212, "gain": 29},
    "exam-shares": {"softness": 15, "prize": 640},
}
METER, EMBOSS, PARCELS, PLANES, LOCKERS, WARMEST, PIPELINE, SHARES = PARAMETERS.values()

MOST_FRAMES = 40
Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]


def readings(rng: np.random.Generator, sizes: Sizes = (5, 128, 129, 1, 1100)) -> Inputs:
    for n in sizes:
        drift = int(rng.integers(2, 1000)) * (1 if n == 129 else -1)
        yield {"raw": spanning(rng, -(2**31), 2**31 - 1, n, np.int32), "drift": drift}


def calibrated(raw: np.ndarray, drift: int) -> np.ndarray:
    return raw.astype(np.int64) * METER["gain"] + METER["offset"] + drift


def images(rng: np.random.Generator, shapes: Shapes = ((3, 5), (1, 1), (9, 33), (40, 9), (2, 1030))) -> Inputs:
    for shape in shapes:
        yield {"image": spanning(rng, 0, 65535, shape, np.int32)}


def embossed(image: np.ndarray) -> np.ndarray:
    framed = np.pad(image, 1, mode="edge")
    return EMBOSS["centre"] * image - EMBOSS["left"] * framed[1:-1, :-2] - EMBOSS["below"] * framed[2:, 1:-1]


def parcels(rng: np.random.Generator, sizes: Sizes = (3, 64, 65, 1, 1100)) -> Inputs:
    for n in sizes:
        yield {
            "zones": spanning(rng, 0, 32767, n, np.int16),
            "weights": rng.uniform(0.1, 900, n) * {64: 1e40, 65: 1e-6}.get(n, 1),
            "items": spanning(rng, 1, 2**31 - 1, n, np.int32) >> rng.integers(0, 31, n, np.int32),
            "tax": float(rng.uniform(1.05, 1.3)),
        }


def postage(zones: np.ndarray, weights: np.ndarray, items: np.ndarray, tax: float) -> np.ndarray:
    return (PARCELS["rate"] * weights + PARCELS["fee"] * items.astype(np.float64) + zones) * tax


def stacks(rng: np.random.Generator, shapes: Shapes = ((3, 5), (1, 1), (2, 65), (9, 64), (2, 1100))) -> Inputs:
    for shape in shapes:
        yield {"planes": spanning(rng, -900_000, 900_000, shape, np.int32)}


def merged(planes: np.ndarray) -> np.ndarray:
    weights = 1 + PLANES["step"] * np.arange(len(planes), dtype=np.int32)
    return PLANES["floor"] + weights @ planes


def tickets(rng: np.random.Generator, sizes: Sizes = (9, 64, 65, 1, 1100)) -> Inputs:
    for n in sizes:
        numbers = spanning(rng, 0, 10**9, n, np.int32)
        if n > 1000:
            numbers[:300], numbers[400:-1] = rng.permutation(300), numbers[-2]  # every locker, and a crowded one
        yield {"tickets": numbers}


def lockers(tickets: np.ndarray) -> np.ndarray:
    count = LOCKERS["lockers"]
    return np.bincount((tickets + LOCKERS["shift"]) % count, minlength=count).astype(np.int32)


def winters(rng: np.random.Generator, sizes: Sizes = (5, 32, 33, 1, 129, 1055)) -> Inputs:
    for n in sizes:
        samples = rng.integers(-30000, -20, n, np.int32)
        if n > 1000:
            samples[::33] = rng.integers(-19, 30000, samples[::33].size)  # each lane holds the peak of some group
            samples[0] = 30000
        if n > 32 and n % 2:
            samples[n // 32 * 32 :] = -30000  # a short last group that any warmer padding would spoil
        yield {"samples": samples}


def warmest(samples: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(samples, np.arange(0, samples.size, 32)) * WARMEST["scale"] - WARMEST["drop"]


def films(rng: np.random.Generator, shapes: Shapes = ((3, 5), (1, 1), (2, 65), (18, 64), (2, 1100))) -> Inputs:
    for shape in shapes:
        yield {"frames": spanning(rng, 0, 4095, shape, np.int32)}


def developed(frames: np.ndarray) -> np.ndarray:
    return np.maximum(frames - PIPELINE["dark"], 0) * PIPELINE["gain"]


def contests(rng: np.random.Generator, shapes: Shapes = ((3, 4), (1, 1), (65, 3), (9, 70), (1088, 2))) -> Inputs:
    for rows, columns in shapes:
        levels = np.resize([0, 20000, -39940, 39940], (rows, 1))
        scores = levels + rng.uniform(-60, 60, (rows, columns))
        if columns > 64:
            scores[[0, 1, 2], [0, 1, -1]] += 15000  # a winner far ahead, in the first, the second and the last place
        yield {"scores": scores.astype(np.float32)}


def shares(scores: np.ndarray) -> np.ndarray:
    powers = np.exp((scores.astype(np.float64) - scores.max(axis=1, keepdims=True)) / SHARES["softness"])
    return (SHARES["prize"] * powers / powers.sum(axis=1, keepdims=True)).astype(np.float32)


def any_parcels(draw: Draw) -> dict[str, Any]:
    n = draw.size()
    return {
        "zones": draw.array(n, np.int16, 0),
        "weights": draw.array(n, np.float64, 0),
        "items": draw.array(n, np.int32, 0),
        "tax": draw.real(0) * draw.choice([1, 1.1]),
    }


def any_stack(draw: Draw) -> dict[str, Any]:
    count, n = draw.size(high=9), draw.size()
    top = (2**31 - 1 - PLANES["floor"]) // sum(1 + PLANES["step"] * k for k in range(count))
    return {"planes": draw.array((count, n), np.int32, -top, top)}


def any_film(draw: Draw) -> dict[str, Any]:
    shape = draw.shape(high=(MOST_FRAMES, None), usual=(4, None))
    return {"frames": draw.array(shape, np.int32, 0, 4095, near=(PIPELINE["dark"],))}


def any_contests(draw: Draw) -> dict[str, Any]:
    rows, players = draw.shape(high=(None, 70), usual=(None, 17))
    levels, leads = draw.array((rows, 1), np.float32, -40_000, 40_000), draw.array((rows, players), np.float32, -1, 1)
    return {"scores": np.clip(levels + leads * draw.choice([1, 30, 200, 80_000]), -40_000, 40_000)}


PARALLEL = Rule("parallel", "A few threads do all the work. Keep it spread over many threads.", shares_the_work)

EXERCISES = (
    Exercise(
        id="exam-meter",
        title="The meter",
        function="calibrate",
        points=5,
        inputs=readings,
        edge_inputs=lambda draw: {"raw": draw.array(draw.size(), np.int32), "drift": draw.integer(-1000, 1000)},
        large_inputs=lambda rng, n: readings(rng, [n]),
        reference=calibrated,
        rules=(PARALLEL,),
        exact_dtype=True,
        hints=(
            "Does the kernel start at all? If it does, which elements are wrong: all, the last few, or the large ones?",
            "A launch must be legal, cover the array and stop at its end. Nothing converts its arguments.",
            "Lay the launch beside the kernel's first line, and compare the order and the types. Then follow the last "
            "thread of the last block, and the largest reading.",
        ),
        explanation=(
            "The launch covers the array, the guard stops the spare threads, each argument has its parameter's type, "
            "and the product is made in 64 bits. CuPy checks none of these."
        ),
    ),
    Exercise(
        id="exam-emboss",
        title="The embossed picture",
        function="emboss",
        points=5,
        inputs=images,
        edge_inputs=lambda draw: {"image": draw.array(draw.shape(), np.int32, 0, 65_535)},
        large_inputs=lambda rng, n: images(rng, wide_and_tall(n)),
        reference=embossed,
        rules=(PARALLEL,),
        exact_dtype=True,
        images=True,
        hints=(
            "Try a wide picture and a tall one. Where are the wrong pixels: at one edge, in one part, or everywhere?",
            "`x` counts columns and `y` counts rows, in the grid, the guard and the index alike. A thread must not "
            "read a pixel that another thread writes.",
            "Follow the threads of the four corners, and one thread that is outside the picture. After you mend one "
            "fault, check again: this program has two.",
        ),
        explanation=(
            "The grid, the guard and the index all agree on which axis is which, each neighbour is kept inside the "
            "picture, and the result has an array of its own. A square picture would hide several of these faults."
        ),
    ),
    Exercise(
        id="exam-parcels",
        title="The parcels",
        function="postage",
        points=5,
        inputs=parcels,
        edge_inputs=any_parcels,
        large_inputs=lambda rng, n: parcels(rng, [n]),
        reference=postage,
        rules=(PARALLEL,),
        rtol=1e-12,
        exact_dtype=True,
        hints=(
            "Is the first parcel right? Are the results far off, or only in their last digits?",
            "The kernel sees only bytes. The dtype must agree with the struct in order, width and padding, and each "
            "scalar with its parameter.",
            "Write down the offset and the size of each member, once for the struct and once for the dtype. Then do "
            "the same for the arguments of the launch.",
        ),
        explanation=(
            "Both sides now read the same bytes in the same way: a record of 24 bytes with its `double` at offset 8. "
            "No value passes through a type that is too narrow for it."
        ),
    ),
    Exercise(
        id="exam-planes",
        title="The stack of planes",
        function="merge",
        points=5,
        inputs=stacks,
        edge_inputs=any_stack,
        large_inputs=lambda rng, n: stacks(rng, [(2, n)]),
        reference=merged,
        rules=(PARALLEL,),
        forbid=("leak",),
        exact_dtype=True,
        hints=(
            "For each address in the program: is it on the host or on the device, how many bytes does it have, and "
            "until when?",
            "A kernel can follow only device addresses, at every level. Each allocation is filled before its first "
            "use, and freed once after its last.",
            "Follow one plane from `malloc` through the copy and the table to `free`. Then follow the table itself.",
        ),
        explanation=(
            "The table is on the device and holds device addresses. Each plane has its full size in bytes, is copied "
            "whole, lives until the kernel has finished, and is freed exactly once."
        ),
    ),
    Exercise(
        id="exam-lockers",
        title="The lockers",
        function="count_lockers",
        points=5,
        inputs=tickets,
        edge_inputs=lambda draw: {
            "tickets": draw.array(draw.size(), np.int32, 0, 10**9, near=(LOCKERS["lockers"] - LOCKERS["shift"],))
        },
        large_inputs=lambda rng, n: tickets(rng, [n + 500]),
        reference=lockers,
        rules=(PARALLEL,),
        forbid=("barrier-divergence",),
        exact_dtype=True,
        hints=(
            "Pick one counter. Who gives it its first value, who adds to it, and who reads it? What orders them?",
            "Shared memory has no starting value, and its size is given in bytes. Threads that update one counter "
            "need atomics, and each phase needs a barrier that the whole block reaches.",
            "The kernel has three phases: clear, count and hand over. Check each one, and both gaps between them. "
            "There are more lockers than threads in a block.",
        ),
        explanation=(
            "Every counter exists and starts at zero, every update is atomic, and all of a block's threads meet "
            "between the phases. A GPU often gives the right counts without one of these, but not always."
        ),
    ),
    Exercise(
        id="exam-warmest",
        title="The warmest hour",
        function="warmest",
        points=5,
        inputs=winters,
        edge_inputs=lambda draw: {"samples": draw.array(draw.size(), np.int32, -30_000, 30_000)},
        large_inputs=lambda rng, n: winters(rng, [n]),
        reference=warmest,
        rules=(PARALLEL,),
        exact_dtype=True,
        hints=(
            "Are the full groups right? Is the short last group? Does it matter which lane holds the largest sample?",
            "All 32 lanes must take part in each shuffle, and a spare lane needs a value that cannot win. Only lane 0 "
            "ends with the whole group's result.",
            "Follow a warp with five samples through every round, and then a warp that has no samples at all.",
        ),
        explanation=(
            "Whole warps take part, spare lanes bring a neutral value, five rounds reach all 32 lanes, and one lane "
            "of each real group stores the result."
        ),
    ),
    Exercise(
        id="exam-pipeline",
        title="The pipeline",
        function="develop",
        points=5,
        inputs=films,
        edge_inputs=any_film,
        edge_count=36,
        large_inputs=lambda rng, n: films(rng, [(1, n)]),
        reference=developed,
        rules=(PARALLEL,),
        exact_dtype=True,
        hints=(
            "List what touches one frame, in order. For each step, what makes it wait for the step before?",
            "Work is ordered only inside one stream. An event stands for the work that was queued before it was "
            "recorded. The host does not wait unless it is told to.",
            "There are three hand-overs: from the host to the upload, from the upload to the kernel, and from the "
            "kernel back to the host. Check which stream each call names.",
        ),
        explanation=(
            "The host refills the pinned buffer only after its upload has ended, each kernel waits for its own frame, "
            "and the result is fetched after the last kernel. The next upload can still overlap the kernel."
        ),
    ),
    Exercise(
        id="exam-shares",
        title="Sharing the prize",
        function="share_out",
        points=5,
        inputs=contests,
        edge_inputs=any_contests,
        large_inputs=lambda rng, n: contests(rng, [(n, 2)]),
        reference=shares,
        rules=(PARALLEL,),
        rtol=1e-4,
        atol=1e-4,
        exact_dtype=True,
        hints=(
            "Try scores near 0, near 20,000 and near -20,000. Does each row add up to the prize?",
            "`expf` overflows above about 88, and gives zero far below -88. Subtracting a row's largest score changes "
            "no share, and keeps the sum at 1 or more.",
            "Check the starting value and the range of each loop, and the type of each division.",
        ),
        explanation=(
            "After the row's true maximum is subtracted, every power is between 0 and 1 and one of them is 1. So the "
            "sum can be neither zero nor infinite, wherever the scores lie."
        ),
    ),
)

LESSON = Lesson(
    title="The exam",
    summary="Eight broken programs from the whole course, with nothing to say which fault each one has.",
    minutes=120,
    host_only_copies=True,
    exercises=EXERCISES,
    demos=(Demo("warm-up", emulator=Symptom(prints="passed")),),
    predictions=(
        Prediction(
            id="warm-up",
            question="Suppose that the test passes. What does that prove about the kernel?",
            choices=(
                "It is right for every length.",
                "It is right for every length up to 64.",
                "Only that it was right for this input, on this run.",
            ),
            answer=2,
            reveal="With 64 elements no thread is spare, so the missing guard does no harm. With 65, it does.",
        ),
    ),
)
