"""Lesson 00: threads, blocks and the two memories."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from cuda_clinic.exercises import Demo, Exercise, Lesson, Prediction, Symptom, spanning, wide_and_tall

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]
SHAPES = ((3, 5), (8, 8), (13, 6), (1, 1), (10, 27), *wide_and_tall(1025))


def whole_blocks(rng: np.random.Generator, counts: Sizes = (1, 2, 3, 33)) -> Inputs:
    for blocks in counts:  # 33 blocks are more threads than one block can hold
        top = 99 if blocks < 3 else 46_340  # the largest number whose square is an int32
        yield {"x": spanning(rng, -top, top, 32 * blocks, np.int32)}


def temperatures(rng: np.random.Generator, sizes: Sizes = (40, 32, 33, 1, 95, 1031, 300_007)) -> Inputs:
    for n in sizes:  # the last size exposes a grid that grows only up to a limit
        yield {"celsius": spanning(rng, -60, 100, n, np.float32)}


def numbers(rng: np.random.Generator, sizes: Sizes = (5, 32, 33, 1, 1025)) -> Inputs:
    for n in sizes:
        top = 999 if n < 33 else 2**30 - 1
        yield {"x": spanning(rng, -top, top, n, np.int32)}


def images(rng: np.random.Generator, shapes: Shapes = SHAPES) -> Inputs:
    for shape in shapes:
        yield {"image": spanning(rng, 0, 255, shape, np.uint8)}


def call_keeping_x(answer: Callable[..., Any], x: np.ndarray) -> Any:
    before = x.copy()
    result = answer(x)
    if not np.array_equal(x, before):
        raise AssertionError("The caller's `x` was changed. The result belongs in a new array.")
    if isinstance(result, np.ndarray) and np.shares_memory(result, x):
        raise AssertionError("The caller's `x` was returned. The result belongs in a new array.")
    kept = result.copy() if isinstance(result, np.ndarray) else None
    answer(x // 2)
    if kept is not None and not np.array_equal(result, kept):
        raise AssertionError("A later call changed the array that an earlier one returned. Each result needs its own.")
    return result


EXERCISES = (
    Exercise(
        id="first-index",
        title="A thread for every element",
        function="squares",
        points=2,
        inputs=whole_blocks,
        edge_inputs=lambda draw: {"x": draw.array(32 * draw.size(high=130), np.int32, -46_340, 46_340)},
        reference=lambda x: x * x,
        large_inputs=lambda rng, n: whole_blocks(rng, [n // 32 + 1]),
        hints=(
            "With 64 elements there are two blocks. Which element does thread 0 of the second block work on, and "
            "which should it?",
            "`threadIdx.x` counts within one block. An index into the whole array must also skip the elements that "
            "belong to all the earlier blocks.",
            "Only the line that sets `i` needs to change. Compare it with the same line in the kernel `sign`.",
        ),
        explanation=(
            "Each block now starts where the one before it ended, so every element has exactly one thread. Before, "
            "all the blocks squared the same first 32 elements, and the rest kept the zeros that they started with. "
            "A test with a single block would never have shown it."
        ),
    ),
    Exercise(
        id="first-cover",
        title="All of the array and no more",
        function="to_fahrenheit",
        points=2,
        inputs=temperatures,
        edge_inputs=lambda draw: {"celsius": draw.array(draw.size(), np.float32, near=(-273.15, -40))},
        reference=lambda celsius: celsius * np.float32(1.8) + np.float32(32),
        large_inputs=lambda rng, n: temperatures(rng, [n]),
        atol=1e-4,
        debug_pass=True,
        hints=(
            "How many threads does the launch have for 40 elements? If it had one more block, what would thread 40 do?",
            "`//` rounds down. Adding one less than the divisor first makes it round up. The spare threads that this "
            "brings must then do nothing.",
            "Change the line that computes `blocks`. Then put the kernel's assignment under a condition on `i` and "
            "`n`, remembering that the last element is number `n - 1`.",
        ),
        explanation=(
            "Rounding up gives every element a thread, and the guard gives every working thread an element. Either "
            "half alone is right only when the length divides by the block's size, which is why a test should always "
            "include a length that does not."
        ),
    ),
    Exercise(
        id="first-round-trip",
        title="There and back",
        function="doubled",
        points=2,
        inputs=numbers,
        edge_inputs=lambda draw: {"x": draw.array(draw.size(), np.int32, -(2**30), 2**30 - 1)},
        reference=lambda x: x * 2,
        large_inputs=lambda rng, n: numbers(rng, [n]),
        harness=call_keeping_x,
        exact_dtype=True,
        hints=(
            "The kernel does double the numbers. In which memory are they when it finishes, and in which is `result`?",
            "Nothing crosses between the two memories unless you copy it. Go down the table of steps and tick off "
            "each one.",
            "The missing call belongs after the launch and before the `free`. Its destination is the address of "
            "`result`, and its size is in bytes.",
        ),
        explanation=(
            "Allocate, copy in, launch, copy out, free: nearly every CUDA program has this shape. The kernel changed "
            "only the device's copy of the numbers, and the starter freed that without looking at it. You needed no "
            "separate wait, because the copy back waits for the kernel."
        ),
    ),
    Exercise(
        id="first-mirror",
        title="A mirror",
        function="mirrored",
        points=3,
        inputs=images,
        edge_inputs=lambda draw: {"image": draw.array(draw.shape(), np.uint8)},
        reference=lambda image: image[:, ::-1].copy(),
        images=True,
        large_inputs=lambda rng, n: images(rng, wide_and_tall(n)),
        exact_dtype=True,
        hints=(
            "In an image 5 pixels wide, which column does column 0 of the result come from? And column 4?",
            "A pixel stays in its row. Its column and the column that it comes from always add up to the same number. "
            "Work that number out from `width`, remembering that columns count from 0.",
            "Start from the body of the kernel `label`. The column, the row, the guard and the place to store are the "
            "same. Only the value differs: it is a pixel of `image`.",
        ),
        explanation=(
            "Each thread owns one pixel of the output, so no two threads store to the same place, and their order "
            "does not matter. The guard needs both tests. A spare row lies outside the image, and a spare column is "
            "harder to notice: its index usually lands in the next row, on another thread's pixel."
        ),
    ),
)

DEMOS = (
    Demo("ones-into-twos", emulator=Symptom(prints=r"\[(2\s+){99}2\]")),
    Demo("who-am-i", emulator=Symptom(prints=r"\[0 0 0 0 1 1 1 1 2 2 2 2\]\n.*\[0 1 2 3 0 1 2 3 0 1 2 3\]")),
    Demo("past-the-end", emulator=Symptom(prints=r"\[(7 ){9}7\]", finds=("out-of-bounds",))),
    Demo("addresses", emulator=Symptom(prints=r"host: +(0x\w+)\n.*device: (?!\1\n).*\n.*next element: 4\n")),
    Demo("rows-and-columns", emulator=Symptom(prints=r"in memory: \[ 0  1  2  3  4 10 11 12 13 14 20 21 22 23 24\]")),
)

PREDICTIONS = (
    Prediction(
        "thread-numbers",
        "A launch has 3 blocks of 4 threads. What is the largest `threadIdx.x` that any thread sees?",
        ("2", "3", "4", "11"),
        answer=1,
        reveal="Each block numbers its own threads from 0 to 3. Three different threads are number 3.",
    ),
    Prediction(
        "spare-threads",
        "Twelve threads each store a 7 in an array of ten elements. What do the last two do?",
        ("Nothing: CUDA skips them", "They raise an `IndexError`", "They store a 7 beyond the end of the array"),
        answer=2,
        reveal="A kernel has only a pointer. Nothing in it knows where the array ends.",
    ),
    Prediction(
        "next-element",
        "An `int32` array starts at address 1000. What is the address of its element 1?",
        ("1001", "1004", "1032"),
        answer=1,
        reveal=(
            "Addresses count bytes, and an `int32` takes four. In a kernel, C does that multiplication for you. "
            "With an address in Python, you do it yourself."
        ),
    ),
    Prediction(
        "flat-index",
        "An image has 3 rows and 5 columns. Counting from 0, which element in memory is row 2, column 1?",
        ("3", "5", "7", "11"),
        answer=3,
        reveal="Two whole rows of 5 come first, and then one more pixel: 2 × 5 + 1.",
    ),
)

LESSON = Lesson(
    title="A first kernel",
    summary="Threads, blocks, the two memories, and how to use this course.",
    minutes=50,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
    core=True,
)
