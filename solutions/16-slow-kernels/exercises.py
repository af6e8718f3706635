"""Lesson 16: kernels that are right but slow. Each exercise sets a limit on a count."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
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
    at_most,
    crowded,
    rescaled,
    shares_the_work,
    spanning,
    wide_and_tall,
)
from cuda_clinic.trace import Trace

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]
MANY_SALES = 4096
MOST_SALES, MOST_READINGS = 4_000_000, 2_000_000  # so that every total fits in an int32
LONGEST_SIDE = 60_000


def images(
    rng: np.random.Generator, shapes: Shapes = ((3, 5), (1, 1), (64, 96), (97, 65), (2, 1025), (1025, 3))
) -> Inputs:
    for shape in shapes:
        yield {"image": rng.uniform(10, 250, shape).astype(np.float32)}


def thin_images(rng: np.random.Generator, n: int) -> Inputs:
    return images(rng, wide_and_tall(min(4 * n, LONGEST_SIDE)))  # a thread of the transpose takes four rows


def players(rng: np.random.Generator, sizes: Sizes = (3, 1, 33, 256, 1025)) -> Inputs:
    for n in sizes:
        yield {"states": spanning(rng, 0, 2**32 - 1, (n, 4), np.uint32)}


def sales(rng: np.random.Generator, sizes: Sizes = (6, 1, 256, 257, MANY_SALES, 5001)) -> Inputs:
    for n in sizes:
        shops = rng.choice(4, n, p=rng.permutation([0.7, 0.1, 0.1, 0.1])).astype(np.uint8)
        if n > MANY_SALES:  # the day begins and ends in another shop than the busy one
            shops[:300] = shops[-300:] = np.bincount(shops).argmin()
        yield {"shops": shops, "amounts": spanning(rng, 490 if n > MANY_SALES else 1, 500, n, np.int32)}


def record_sales(rng: np.random.Generator, n: int) -> Inputs:
    n = min(n, MOST_SALES)
    amounts = spanning(rng, 490, 500, n, np.int32)
    amounts[0] -= 1 - amounts[:-1].sum() % 2  # no float above 2**24 is odd
    yield {"shops": crowded(rng, 0, 3, n, np.uint8), "amounts": amounts}


def gauges(
    rng: np.random.Generator, shapes: Shapes = ((3, 5), (1, 1), (33, 256), (37, 365), (3, 2081), (1025, 2))
) -> Inputs:
    for shape in shapes:
        rain = spanning(rng, 990 if shape[1] > 2048 else 0, 1000, shape, np.int32)
        if shape[1] > 2048:
            rain[0, 0] -= 1 - rain[0].sum() % 2  # no float above 2**24 is odd
        yield {"rain": rain}


def faded(image: np.ndarray) -> np.ndarray:
    width = image.shape[1]
    return image * np.arange(1, width + 1, dtype=np.float32) / np.float32(width)


def advanced(states: np.ndarray) -> np.ndarray:
    a, b, c, d = states.T.copy()
    for k in range(50):
        a ^= a << 13
        a ^= a >> 17
        a ^= a << 5
        b = (b ^ b >> 16) * 747796405
        b = (b ^ b >> 15) + k
        c += c >> 11
        c ^= c << 7
        c -= c >> 3
        d = d ^ d << 9 ^ k
        d = (d + (d >> 6)) * 2891336453
    return np.stack([a, b, c, d], axis=1)


def on_the_device(answer: Callable[..., Any], array: np.ndarray) -> Any:
    import cupy as cp

    given = cp.asarray(array)
    result = answer(given)
    assert np.array_equal(given.get(), array), "The array that you are given must stay unchanged."
    return result


def reads_what_it_was_given(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    """The harness makes the first allocation. A trace that lacks some steps proves nothing."""
    given = next(step.block for step in trace.steps if step.action == "allocate")
    touches = [each for launch in trace.launches for each in launch.touches if each.block == given]
    reads = [each.reads[: each.length] > 0 for each in touches]
    return bool(trace.omitted_steps or (reads and np.logical_or.reduce(reads).all()))


def is_parallel(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    is_small = max(np.size(value) for value in inputs.values()) < 256
    return is_small or not trace.launches or shares_the_work(trace, inputs)


def most_updates(shops: np.ndarray, amounts: np.ndarray) -> float:
    has_busy_shop = 2 * np.bincount(shops).max() > shops.size
    return shops.size // 4 if has_busy_shop and shops.size >= MANY_SALES else math.inf


def uses_several_blocks(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    return inputs["shops"].size < MANY_SALES or any(math.prod(launch.grid) > 1 for launch in trace.launches)


def one_for_every(pixels: int) -> Callable[[np.ndarray], float]:
    return lambda image: image.size // pixels if min(image.shape) >= 64 else math.inf


def any_image(draw: Draw) -> dict[str, Any]:
    """In a third of them the limits apply, and much of the image lies in blocks that hang over its edge."""
    shape, limited = draw.shape(), tuple(draw.choice([64, 65, 71, 80, 95, 97, 127, 130]) for _ in range(2))
    shape = draw.choice([*[shape] * 22, *[limited] * 12, (1030, 64), (64, 1030)])
    return {"image": draw.array(shape, np.float32)}


def any_sales(draw: Draw) -> dict[str, Any]:
    n = draw.size(high=9000)
    return {"shops": draw.array(n, np.uint8, 0, 3), "amounts": draw.array(n, np.int32, 1, 500)}


def any_gauges(draw: Draw) -> dict[str, Any]:
    stations, readings = draw.size(high=1030, usual=33), draw.size(usual=2048)
    return {"rain": draw.array((stations, readings), np.int32, 0, 1000)}


PARALLEL = Rule(
    "parallel", "A few threads do all the work. Keep it spread over many threads.", is_parallel, on_edge_inputs=True
)
GIVEN = Rule(
    "given", "Your kernel misses part of the array that it was given, or reads a copy.", reads_what_it_was_given
)
COALESCED = at_most("sectors", "The kernel moves too many sectors of global memory.", "sectors", one_for_every(2))

EXERCISES = (
    Exercise(
        id="slow-fade",
        title="The fade",
        function="fade",
        points=2,
        inputs=rescaled(images, "image"),
        edge_inputs=any_image,
        harness=on_the_device,
        reference=faded,
        rules=(COALESCED, GIVEN, PARALLEL),
        images=True,
        large_inputs=thin_images,
        hints=(
            "Lanes 0 and 1 of a warp differ only in `threadIdx.x`. How many bytes apart are their pixels?",
            "The pixels of a row are neighbours in memory, and those of a column are not. A warp is made of threads "
            "with neighbouring values of `threadIdx.x`.",
            "Look at which axis gives `row` and which gives `column`. If you change that, the grid must change too.",
        ),
        explanation=(
            "The starter's warps ran down a column, so each lane needed a sector of its own and used 4 of its 32 "
            "bytes. A warp that runs along a row uses nearly every byte that it moves. The same threads do the same "
            "arithmetic as before, with as little as an eighth of the sectors. It is natural to pair `x` with the "
            "first index of `image[row, column]`, and that is why this mistake is so common."
        ),
    ),
    Exercise(
        id="slow-transpose",
        title="The transpose",
        function="transposed",
        points=3,
        inputs=rescaled(images, "image"),
        edge_inputs=any_image,
        harness=on_the_device,
        reference=lambda image: image.T,
        rules=(
            at_most("wavefronts", "Shared memory needs too many wavefronts.", "wavefronts", one_for_every(4)),
            COALESCED,
            GIVEN,
            PARALLEL,
        ),
        rtol=0,
        images=True,
        large_inputs=thin_images,
        hints=(
            "The lanes of a warp read one column of `tile`. How many words apart are they, and in which banks?",
            "The stride between two rows of `tile` decides the banks of a column. Which strides reach all 32 banks?",
            "Look at the declaration of `tile`. A row may be longer than the part of it that you use.",
        ),
        explanation=(
            "With rows of 32 words, a whole column lies in one bank, and reading it takes 32 wavefronts. The "
            "conflicts go away when each row starts one bank further on than the row before. One spare word in each "
            "row does that, and so does storing each row rotated. Now rows and columns both take one wavefront."
        ),
    ),
    Exercise(
        id="slow-generators",
        title="Four generators",
        function="advance",
        points=3,
        inputs=players,
        edge_inputs=lambda draw: {"states": draw.array((draw.size(), 4), np.uint32)},
        edge_count=36,
        reference=advanced,
        rules=(
            at_most(
                "instructions",
                "The warps run too many instructions.",
                "warp instructions",
                lambda states: 72 * len(states) if len(states) >= 256 else math.inf,
            ),
            PARALLEL,
        ),
        large_inputs=lambda rng, n: players(rng, [n]),
        hints=(
            "Which values of `kind` occur in one warp? How many of the four loops does that warp run?",
            "A warp runs only one loop if its 32 lanes have the same kind. They then need 32 different players.",
            "Change how `player` and `kind` follow from the thread's number. A block has four warps, and there are "
            "four kinds. Or let each thread do all four kinds for one player.",
        ),
        explanation=(
            "Each warp of the starter ran all four loops, with 8 of its 32 lanes at work in each. Now a warp runs a "
            "loop with every lane at work, so a quarter of the instructions will do. The profile may show that the "
            "loads are less well coalesced than before. That is a good trade here, since there is one load for "
            "hundreds of instructions. Computing all four results and choosing one would have removed the idle lanes "
            "and saved nothing."
        ),
    ),
    Exercise(
        id="slow-takings",
        title="The day's takings",
        function="takings",
        points=3,
        inputs=sales,
        edge_inputs=any_sales,
        reference=lambda shops, amounts: np.bincount(shops, amounts, 4).astype(np.int32),
        rules=(
            at_most(
                "contention",
                "Too many atomics wait for the same address.",
                "updates of one global address",
                most_updates,
            ),
            Rule("blocks", "One block does all the work, so most of the GPU is unused.", uses_several_blocks),
            PARALLEL,
        ),
        exact_dtype=True,
        large_inputs=record_sales,
        hints=(
            "A block handles 256 sales. How many numbers does the rest of the GPU need to hear from it?",
            "Add up within a block or a warp first. Then update each global total once for the whole group.",
            "Give each block four totals of its own in shared memory, as in lesson 11. Clear them, add to them and "
            "hand them over, with a barrier between each step and the next.",
        ),
        explanation=(
            "The busiest global total now gets one update for a whole group of sales. If you used shared memory, the "
            "profile shows that the lanes still take turns there. But each block has its own queue, and the blocks "
            "work side by side. In the starter, every thread of the launch stood in the same four queues."
        ),
    ),
    Exercise(
        id="slow-rain",
        title="A year of rain",
        function="yearly_rain",
        points=2,
        inputs=gauges,
        edge_inputs=any_gauges,
        edge_count=36,
        harness=on_the_device,
        reference=lambda rain: rain.sum(axis=1, dtype=np.int32),
        rules=(
            at_most(
                "sectors",
                "The kernel reads too many sectors of global memory.",
                "sectors read",
                lambda rain: rain.size // 4 if rain.shape[1] >= 256 else math.inf,
            ),
            at_most(
                "atomics",
                "The kernel has exchanged wasted sectors for contended atomics.",
                "global atomics",
                lambda rain: rain.size // 2 if rain.shape[1] >= 2048 else math.inf,
            ),
            GIVEN,
            PARALLEL,
        ),
        exact_dtype=True,
        large_inputs=lambda rng, n: gauges(rng, [(2, min(n, MOST_READINGS)), (n, 2)]),
        hints=(
            "In one round of the loop, which 32 addresses do the lanes of a warp read?",
            "Neighbouring lanes should read neighbouring values, so they have to share a row. Their partial sums must "
            "then be combined.",
            "Give each row a warp or a block, and change the launch to match. Let lane `k` start at reading `k`, and "
            "step by the number of threads that share the row. Finish with shuffles or with `atomicAdd`.",
        ),
        explanation=(
            "This was the fade's problem in another form: the lanes of a request were a whole row apart. Now they "
            "read side by side, and the loop steps over the values that the other lanes take. On a CPU, each thread "
            "should have a piece of memory to itself. On a GPU, the threads of a warp should move through memory "
            "together."
        ),
    ),
)

DEMOS = (
    Demo("strides", emulator=Symptom(prints=r"adjacent \[0\. 1\. 2\. 3\.\]\nevery_fourth \[ 0\.  4\.  8\. 12\.\]")),
    Demo("banks", emulator=Symptom(prints=r"same_word \[0 0 0 0\]\nstride_3 \[0 3 6 9\]\nstride_4 \[ 0  4  8 12\]")),
    Demo("two-loops", emulator=Symptom(prints=r"by_lane sum: 64\.0\nby_warp sum: 64\.0")),
    Demo("one-total", emulator=Symptom(prints=r"each_thread 4096\.0\neach_warp 4096\.0")),
)

PREDICTIONS = (
    Prediction(
        "sectors-of-a-stride",
        "The 32 lanes of a warp read every fourth `float` of an array. How many sectors does that request move?",
        ("1", "4", "16", "32"),
        answer=2,
        reveal="The lanes are 16 bytes apart, so each sector serves two of them.",
    ),
    Prediction(
        "same-word",
        "All 32 lanes read the same word of shared memory. How many wavefronts does that take?",
        ("1", "4", "32"),
        answer=0,
        reveal="A bank serves one word, to every lane that wants it. Only *different* words in one bank conflict.",
    ),
    Prediction(
        "which-branch-costs",
        "A block has two warps. Which condition makes them run more instructions?",
        ("`threadIdx.x % 2 == 0`", "`threadIdx.x < 32`", "Neither, since half of the threads take each side"),
        answer=0,
        reveal="It splits both warps, so each runs both loops. With the other condition, each warp runs only one.",
    ),
    Prediction(
        "turns-at-the-total",
        "4,096 threads each add a value to one total. If each warp first adds up its own values with shuffles, how "
        "many atomics reach the total?",
        ("16", "32", "128", "4,096"),
        answer=2,
        reveal="There is one for each warp, and 4,096 threads make 128 warps.",
    ),
)

LESSON = Lesson(
    title="Right, but slow",
    summary="Sectors, bank conflicts, idle lanes and contended atomics can be counted, and then removed.",
    minutes=70,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
