"""Lesson 06: a launch passes bytes, and neither converts nor counts them."""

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
Shapes = Iterable[tuple[int, ...]]
VIEWS = {
    "table": lambda table: table,
    "table.T": lambda table: table.T,
    "table[:, 1:-1]": lambda table: table[:, 1:-1],
    "table[::2, ::3]": lambda table: table[::2, ::3],
    "table[::-1]": lambda table: table[::-1],
    "table[1:, ::-2]": lambda table: table[1:, ::-2],
    "table[:, 1:2]": lambda table: table[:, 1:2],
    "table.T[::-1]": lambda table: table.T[::-1],
    "table[1:]": lambda table: table[1:],
    "table[::2]": lambda table: table[::2],
    "table[:1]": lambda table: table[:1],
    "table[:, ::2]": lambda table: table[:, ::2],
    "table[:, :-1]": lambda table: table[:, :-1],
    "table[:, ::-1]": lambda table: table[:, ::-1],
    "table[::-1, ::-1]": lambda table: table[::-1, ::-1],
    "table.T[1:2]": lambda table: table.T[1:2],
    "table.T[::2, 1:]": lambda table: table.T[::2, 1:],
    "table.T[:, ::-1]": lambda table: table.T[:, ::-1],
}
TABLES = ((2, 3), (3, 4), (5, 6), (9, 10), (64, 5), (3, 2049), (4, 3), (3, 1025))  # for the first views
# A map's shape, its dtype, and its number of shades.
MAPS = (
    ((3, 6), "i8", 5),
    ((5, 13), "i4", 9),
    ((8, 16), "u1", 256),
    ((17, 31), "i2", 400),
    ((1, 1), "u8", 3),
    ((4, 7), "i1", 128),
    ((2, 1025), "u2", 65_536),
    ((1025, 2), "u4", 70_000),
)
PHOTOGRAPHS = ((2, 3), (5, 13), (8, 8), (1, 2), *wide_and_tall(1025))
FADES = (
    ((2, 3), 1, 4),
    ((5, 13), 5, 7),
    ((8, 16), 10, 10),
    ((1, 1), 0, 3),
    ((2, 1025), 23, 24),
    ((1025, 2), 40_000, 70_001),
)


def floats(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.uniform(20, 200, shape).astype(np.float32)


def frames(rng: np.random.Generator, fades: Iterable[tuple[Any, ...]] = FADES) -> Inputs:
    for shape, step, steps in fades:
        yield {"first": floats(rng, *shape), "second": floats(rng, *shape), "step": step, "steps": steps}


def maps(rng: np.random.Generator, kinds: Iterable[tuple[Any, ...]] = MAPS) -> Inputs:
    for shape, dtype, shades in kinds:
        lowest = 1 if shape == (3, 6) else 0  # with no label 0, the first map shows the stripes clearly
        yield {"labels": spanning(rng, lowest, shades - 1, shape, dtype), "shades": floats(rng, shades)}


def tables(rng: np.random.Generator) -> Inputs:
    for shape, view in zip(TABLES, VIEWS, strict=False):
        yield {"table": floats(rng, *shape), "view": view}


def long_tables(rng: np.random.Generator, n: int) -> Inputs:
    yield {"table": floats(rng, 2, n), "view": "table.T"}
    yield {"table": floats(rng, min(n, LONGEST_LOOP), 2).round(), "view": "table.T"}  # whole numbers add up exactly


def stretches(
    rng: np.random.Generator, sizes: Shapes = ((2, 5, 3), (0, 64, 1), (90, 65, 1), (3, 1, 1), (7, 1025, 30))
) -> Inputs:
    for start, count, spare in sizes:
        yield {"x": floats(rng, start + count + spare), "start": start, "count": count}


def photographs(rng: np.random.Generator, shapes: Shapes = PHOTOGRAPHS) -> Inputs:
    for k, shape in enumerate(shapes):
        gain = rng.uniform(1.5, 2.5) if k % 2 else rng.uniform(0.3, 0.8)
        yield {"image": floats(rng, *shape, 3), "channel": k % 3, "gain": float(gain)}


def call_on_view(answer: Callable[..., Any], table: np.ndarray, view: str) -> Any:
    """Take the view on the device, since an upload would close its gaps."""
    import cupy as cp

    whole_table = cp.asarray(table)  # findings call it by this name
    return answer(VIEWS[view](whole_table))


def balanced(image: np.ndarray, channel: int, gain: float) -> np.ndarray:
    return image * np.where(np.arange(3) == channel, gain, 1).astype(np.float32)


def any_fade(draw: Draw) -> dict[str, Any]:
    shape, steps = draw.shape(), draw.integer(1, 10**9)
    first, second = draw.array(shape, np.float32), draw.array(shape, np.float32)
    return {"first": first, "second": second, "step": draw.integer(0, steps, near=(steps // 2,)), "steps": steps}


def any_map(draw: Draw) -> dict[str, Any]:
    dtype, count = draw.choice(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]), draw.size(high=70_000)
    labels = draw.array(draw.shape(), dtype, 0, min(count - 1, np.iinfo(dtype).max))
    return {"labels": labels, "shades": draw.array(count, np.float32)}


def any_view(draw: Draw) -> dict[str, Any]:
    view, (height, width) = draw.choice([*VIEWS]), draw.shape(high=(300, 300), usual=(65, 65))
    while not VIEWS[view](np.empty((height, width))).size:
        height, width = height + 1, width + 1
    return {"table": draw.array((height, width), np.float32), "view": view}


def any_stretch(draw: Draw) -> dict[str, Any]:
    start, count, spare = draw.size(0), draw.size(), draw.choice([1, 1, 2, 100])
    return {"x": draw.array(start + count + spare, np.float32), "start": start, "count": count}


def any_photograph(draw: Draw) -> dict[str, Any]:
    image = draw.array((*draw.shape(), 3), np.float32)
    return {"image": image, "channel": draw.choice(range(3)), "gain": draw.real()}


EXERCISES = (
    Exercise(
        id="arguments-scalar",
        title="The fade that never starts",
        function="fade_frame",
        points=2,
        inputs=rescaled(frames, "first", "second"),
        edge_inputs=any_fade,
        rounding_error=lambda first, second, step, steps: sum_error([first, second]),
        reference=lambda first, second, step, steps: first + (second - first) * step / steps,
        images=True,
        large_inputs=lambda rng, n: frames(rng, [(shape, 2, 7) for shape in wide_and_tall(n)]),
        hints=(
            "Print `type(share)` just before the launch. How many bytes is that, and how many does the kernel read?",
            "Arithmetic makes a new value, and NumPy chooses its type. The launch sees only that final type, whatever "
            "went into the sum.",
            "Look at the line that computes `share`. It gives types to the operands, when it is the quotient that "
            "has to match the kernel's parameter.",
        ),
        explanation=(
            "Dividing two `int32` values gives a `float64`, so the kernel read the first half of a `double`. For "
            "quarters that half is zero, and the fade stood still. For sevenths it is an unrelated number. Now both "
            "sides agree on the type. Convert last, as near to the launch as you can."
        ),
    ),
    Exercise(
        id="arguments-dtype",
        title="Stripes in the map",
        function="paint",
        points=2,
        inputs=rescaled(maps, "shades"),
        edge_inputs=any_map,
        reference=lambda labels, shades: shades[labels],
        images=True,
        large_inputs=lambda rng, n: maps(rng, [(shape, "i8", n) for shape in wide_and_tall(n)]),
        exact_dtype=True,
        hints=(
            "No pixel in the example has label 0, yet every other one gets that shade. What is `labels.dtype`, and "
            "where might the kernel find zeros?",
            "An upload keeps the dtype, and a launch ignores it. The values have to be *converted* to the kernel's "
            "type, which makes new bytes. A `view` only relabels the old ones.",
            "A pointer parameter has one type, and the callers have many. So settle the dtype in `paint`, where "
            "`d_labels` is made.",
        ),
        explanation=(
            "NumPy's default integer has eight bytes, and C's `int` has four. The kernel read each label as two: the "
            "label itself, then its upper half, which was 0. Widening the kernel's parameter would have suited this "
            "caller and failed the next. Converting in `paint` suits them all."
        ),
    ),
    Exercise(
        id="arguments-view",
        title="Totals for any table",
        function="row_totals",
        points=3,
        inputs=rescaled(tables, "table"),
        edge_inputs=any_view,
        rounding_error=lambda table, view: sum_error(VIEWS[view](table), axis=1),
        harness=call_on_view,
        reference=lambda table, view: VIEWS[view](table).sum(axis=1),
        large_inputs=long_tables,
        hints=(
            "In the example, which two numbers were added to get the first column's total? Where are they in memory?",
            "`row * width + col` is true only of an array in row order with no gaps. Not every copy is one: some "
            "ways of copying keep a transposed array's order, and some calls do not copy at all.",
            "Before the launch, get an array whose `flags.c_contiguous` is true whatever came in. Or pass both "
            "strides, divided by the size of an element, and index with them.",
        ),
        explanation=(
            "The kernel's index and the array's layout now agree. `cp.ascontiguousarray` copies only when it has to, "
            "so it is a cheap guard at the top of any function that launches a kernel. `.copy()` gives row order too. "
            "`cp.array` and `astype` do not: by default they keep a transposed array's order."
        ),
    ),
    Exercise(
        id="arguments-count",
        title="The launch that was left behind",
        function="slopes",
        points=2,
        inputs=rescaled(stretches, "x", tiny=False),
        edge_inputs=any_stretch,
        reference=lambda x, start, count: np.diff(x)[start : start + count],
        atol=1e-4,
        rounding_error=lambda x, start, count: sum_error([x[:-1], x[1:]])[start : start + count],
        large_inputs=lambda rng, n: stretches(rng, [(n, n, 1)]),
        hints=(
            "Write the kernel's parameters in one column and the launch's arguments beside them. What does each "
            "parameter receive?",
            "Arguments are matched by position alone. A Python variable's name means nothing to the kernel, and one "
            "`int` looks like any other.",
            "`arguments` was written for an older signature. Making it the right length silences the finding, but "
            "look at the two integers that remain.",
        ),
        explanation=(
            "The kernel had lost one parameter, and two others had changed places. The emulator could see the first "
            "change. No tool can see the second, since both are good integers. Take a wrong count as a sign that the "
            "launch is out of date, and go through all of it."
        ),
    ),
    Exercise(
        id="arguments-channel",
        title="White balance",
        function="balance",
        points=3,
        inputs=rescaled(photographs, "image"),
        edge_inputs=any_photograph,
        reference=balanced,
        images=True,
        large_inputs=lambda rng, n: photographs(rng, wide_and_tall(n)),
        hints=(
            "Print `d_plane` after the launch. Did the kernel do its work? Is that memory part of `d_image`?",
            "One channel is every third value of the image, so making it contiguous means copying it. Nothing ties a "
            "copy to its original.",
            "Either something must happen between the launch and the `return`, or the kernel must work on the image "
            "itself and know how far apart one channel's values lie.",
        ),
        explanation=(
            "The starter's kernel did its work on a copy, which was then thrown away. The cure for an input is only "
            "half a cure for an output: copy out, launch, and copy back, or else pass the stride and work in place. "
            "The bug is easy to miss: an array that is already contiguous is not copied, and then it all works."
        ),
    ),
)

MISMATCH = ("argument-mismatch",)
DEMOS = (
    Demo("times-two", emulator=Symptom(prints=r"\[0\. 0\. 0\. 4\. 5\.\]", finds=MISMATCH)),
    Demo("first-four-bytes", emulator=Symptom(prints=r"read as 3\n.*read as 0\.0\n.*read as -1\.588\d*e-23")),
    Demo("doubles-as-floats", emulator=Symptom(prints=r"seen: +\[0\. +1\.875 0\. +2\. +0\. +2\.125\]", finds=MISMATCH)),
    Demo(
        "three-views",
        emulator=Symptom(
            prints=r"(?s)kernel sees \[3 4 5\].*\[0 3 1 4 2 5\]\s+the kernel sees \[0 1 2 3 4 5\]"
            r".*\[1 4\]\s+the kernel sees \[1 2\]",
            finds=("layout-mismatch",),
        ),
    ),
    Demo(
        "miscounted",
        emulator=Symptom(prints=r"too many: \[7 7 7 7\]", error="CUDA_ERROR_INVALID_VALUE", finds=MISMATCH),
    ),
    Demo("missing-comma", emulator=Symptom(prints=r"\[2 4 6 8\]", finds=MISMATCH)),
)

PREDICTIONS = (
    Prediction(
        "times-two",
        "The program below asks for the first 3 of five numbers to be multiplied by 2.0. What will it print?",
        ("`[2. 4. 6. 4. 5.]`", "`[1. 2. 3. 4. 5.]`", "`[0. 0. 0. 4. 5.]`", "A `TypeError`"),
        answer=2,
        reveal="The kernel runs, on the right three elements, and multiplies them by zero.",
    ),
    Prediction(
        "doubles-as-floats",
        "An array of `float64` holds 1 to 6. What does a kernel see through a `const float*`?",
        ("1 to 6", "Six zeros", "Zeros, alternating with numbers that were never in the array", "Nothing: it faults"),
        answer=2,
        reveal="It sees the halves of the first three numbers, each taken for a whole `float`.",
    ),
    Prediction(
        "three-views",
        "`m` is `[[0, 1, 2], [3, 4, 5]]`, so its column `m[:, 1]` is `[1, 4]`. A kernel is given that column as `x`. "
        "What are `x[0]` and `x[1]`?",
        ("1 and 4", "1 and 2", "0 and 1", "0 and 3"),
        answer=1,
        reveal="The address is that of the column's first element. The next thing in memory is the rest of its row.",
    ),
    Prediction(
        "miscounted",
        "A kernel has two parameters. It is launched with three arguments, and then with one. Which launch fails?",
        ("Both", "Only the one with three", "Only the one with one", "Neither"),
        answer=2,
        reveal="The driver takes as many arguments as the kernel has parameters, and never looks for more.",
    ),
    Prediction(
        "missing-comma",
        "A kernel that doubles `[1, 2, 3, 4]` is launched with `(d_x)` in place of `(d_x,)`. What happens?",
        ("A `TypeError`", "An illegal address", "Only the first element is doubled", "All four are doubled"),
        answer=3,
        reveal="The answer is right, and the program is wrong. Run it, and read what CuPy really passed.",
    ),
)

LESSON = Lesson(
    title="Two times anything is zero",
    summary="A launch passes bytes: it converts no type, follows no stride and counts no arguments.",
    minutes=55,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
    core=True,
)
