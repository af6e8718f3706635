"""Lesson 01: assigning an address is not copying what it points to."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cuda_clinic.exercises import Demo, Draw, Exercise, Lesson, Prediction, Symptom, spanning, sum_error, wide_and_tall

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]
SHAPES = ((3, 3), (5, 13), (8, 16), (1, 1), (17, 31), *wide_and_tall(1025))


def picture(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return spanning(rng, 0, 255, shape, np.uint8)


def images(rng: np.random.Generator, shapes: Shapes = SHAPES) -> Inputs:
    for shape in shapes:
        yield {"image": picture(rng, shape)}


def images_and_amounts(
    rng: np.random.Generator, shapes: Shapes = ((3, 4), (1, 9), (2, 64), (100, 1), (4, 1025))
) -> Inputs:
    for height, width in shapes:
        amounts = rng.integers(1, 90, height)
        if height > 3:
            amounts[:4] = 255, 0, 256, 1000
        yield {"image": picture(rng, (height, width)), "amounts": amounts}


def pairs_of_frames(rng: np.random.Generator, shapes: Shapes = SHAPES) -> Inputs:
    for shape in shapes:
        first, second = picture(rng, shape), picture(rng, shape)
        second.flat[4::9] = first.flat[4::9]  # some pixels are equally bright
        yield {"first": first, "second": second}


def loud_sounds(rng: np.random.Generator, sizes: Sizes = (7, 64, 65, 1, 1025)) -> Inputs:
    for n in sizes:
        scale = 1 if n < 1000 else 16_384  # as in 16-bit sound
        limit = float(np.float32(scale * rng.uniform(0.5, 1.5)))
        samples = (scale * rng.uniform(-2, 2, n)).astype(np.float32)
        samples[1::16], samples[2::16] = limit, -limit
        samples[-1] = scale * rng.uniform(2, 3)  # at least one sample is always clipped
        if n == 65:  # only the troughs are too loud
            samples = np.minimum(-samples, np.float32(limit / 2))
        yield {"samples": samples, "limit": limit}


def brightened(image: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    return np.minimum(image + amounts[:, None], 255).astype(np.uint8)


def limited(samples: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    sound = np.clip(samples, -limit, limit)
    return sound, samples - sound


def any_image_and_amounts(draw: Draw) -> dict[str, Any]:
    shape = draw.shape(high=(100, None), usual=(4, None))
    return {"image": draw.array(shape, np.uint8), "amounts": draw.array(shape[0], np.int64, 0, 1000, near=(255,))}


def any_two_frames(draw: Draw) -> dict[str, Any]:
    shape = draw.shape()
    return {"first": draw.array(shape, np.uint8), "second": draw.array(shape, np.uint8)}


def any_sound_and_limit(draw: Draw) -> dict[str, Any]:
    limit = draw.real(0)
    return {"samples": draw.array(draw.size(), np.float32, near=(limit, -limit)), "limit": limit}


EXERCISES = (
    Exercise(
        id="overwrite-copy",
        title="Send the pixels",
        function="negative",
        points=3,
        inputs=images,
        edge_inputs=lambda draw: {"image": draw.array(draw.shape(), np.uint8)},
        reference=lambda image: 255 - image,
        images=True,
        large_inputs=lambda rng, n: images(rng, wide_and_tall(n)),
        hints=(
            "When the kernel is launched, which memory does `d_image` point to? And what has been put in the "
            "allocation by then?",
            "`=` changes the number in a variable. To get bytes from the host's memory into the device's, you have "
            "to ask CUDA to copy them.",
            "The line after `malloc` has to be replaced, and not just deleted. The line that brings the result back "
            "is its mirror image: destination first, then source, size and direction.",
        ),
        explanation=(
            "`d_image` now keeps the address that `malloc` returned, from the allocation to the `free`, and the "
            "pixels travel to that address. One change cured three faults: the kernel gets device memory, nothing "
            "leaks, and `free` gets back what `malloc` gave. Deleting the assignment would have cured the same three, "
            "and left the kernel inverting whatever the allocation happened to hold."
        ),
    ),
    Exercise(
        id="overwrite-free",
        title="Give back what you were given",
        function="brighten_rows",
        points=2,
        inputs=images_and_amounts,
        edge_inputs=any_image_and_amounts,
        edge_count=36,
        reference=brightened,
        forbid=("leak",),
        images=True,
        large_inputs=lambda rng, n: images_and_amounts(rng, [(2, n)]),
        hints=(
            "Print `d_image` just after `malloc` and just before `free`. How far apart are the two numbers, and why?",
            "An address inside an allocation is fine for a kernel or a copy. `free` accepts only the address of its "
            "start, so some variable has to keep that.",
            "The loop makes `d_image` do two jobs: it owns the allocation, and it marks the current row. Give the "
            "second job to a variable of its own.",
        ),
        explanation=(
            "`+=` overwrites a pointer as surely as `=` does. After the last row, the starter's pointer lay just past "
            "the end of the image, so `free` refused it and the allocation stayed. Let one variable own each "
            "allocation and never change it. Other pointers can then move about inside, and none of them is ever freed."
        ),
    ),
    Exercise(
        id="overwrite-parameter",
        title="Keep the brighter pixel",
        function="lighten",
        points=2,
        inputs=pairs_of_frames,
        edge_inputs=any_two_frames,
        reference=lambda first, second: np.maximum(first, second),
        images=True,
        large_inputs=lambda rng, n: pairs_of_frames(rng, wide_and_tall(n)),
        hints=(
            "Which line of the kernel stores anything in memory?",
            "`out` is this thread's own copy of an address. Assigning to it points that copy somewhere else. To "
            "change the picture, a thread has to store a pixel *through* the pointer.",
            "Look at both sides of the two assignments. Each names a whole image, but thread `i` is responsible for "
            "one pixel.",
        ),
        explanation=(
            "Each thread now stores one pixel in memory that the host can fetch. The starter only changed a private "
            "copy of a pointer that it never used again, so the compiler was free to drop the whole body of the "
            "kernel. The black picture was the zeros that `d_out` began with."
        ),
    ),
    Exercise(
        id="overwrite-snapshot",
        title="What the limiter removed",
        function="limit_audio",
        points=3,
        inputs=loud_sounds,
        edge_inputs=any_sound_and_limit,
        reference=limited,
        outputs=("sound", "removed"),
        atol=1e-6,
        rounding_error=lambda samples, limit: (0, sum_error([samples])),
        large_inputs=lambda rng, n: loud_sounds(rng, [n]),
        hints=(
            "Print `.data.ptr` for each of the three arrays that `subtract` is given. How many different addresses "
            "do you see?",
            "A CuPy array is a pointer with a shape attached. Giving an array a second name, or taking a slice of it, "
            "copies no samples, just as in NumPy.",
            "`clip` works in place, so the original samples must be in memory of their own before it runs. Look at "
            "the line before its launch.",
        ),
        explanation=(
            "It was the forum's bug again: allocate, then overwrite the pointer where a copy was meant. This time "
            "both addresses were on the device and CuPy freed the abandoned array, so nothing was illegal and no tool "
            "could object. The two names shared one array, and a number minus itself is zero. When two arrays "
            "change together, compare their addresses."
        ),
    ),
)

DEMOS = (
    Demo(
        "forum-program",
        emulator=Symptom(
            prints=r"\[\[10  9  8\]\s+\[ 7  6  5\]\s+\[ 4  3  2\]\]", finds=("host-pointer", "invalid-free", "leak")
        ),
    ),
    Demo(
        "watch-the-variable",
        emulator=Symptom(prints=r"is at +(0x\w+)\n.*at first is (?!\1\n).*\n.*is now +\1\n", finds=("leak",)),
    ),
    Demo(
        "errors-arrive-late",
        emulator=Symptom(
            prints=r"launch: no error\nwait: cudaErrorIllegalAddress.*\nan innocent malloc: cudaErrorIllegalAddress",
            finds=("host-pointer",),
        ),
    ),
    Demo("pageable-memory", emulator=Symptom(prints="Access: 0"), gpu=Symptom(prints="Access: [01]")),
    Demo(
        "address-of-a-pointer",
        emulator=Symptom(prints=r" pixels: host (0x\w+), kernel \1\n&pixels: host (0x\w+), kernel (?!\2\n)"),
    ),
    Demo("parameter-is-a-copy", emulator=Symptom(prints=r"out: +\[0 0 0\]\nsevens: \[1 7 7\]")),
    Demo(
        "cpp-broken",
        emulator=Symptom(
            prints="10 9 8 7 6 5 4 3 2", error="status 1", finds=("host-pointer", "invalid-free", "unread-error")
        ),
    ),
    Demo("cpp-fixed", emulator=Symptom(prints=r"\b0 of 9 pixels are wrong")),
)

PREDICTIONS = (
    Prediction(
        "what-is-printed",
        "What will the program below print?",
        ("The numbers 0 to 8", "The numbers 10 down to 2", "Nine zeros", "Nothing: it will crash"),
        answer=1,
        reveal="The image comes back untouched, and the program ends as if all were well. Run it and see.",
    ),
    Prediction(
        "after-the-assignment",
        "After `d_image = image.ctypes.data`, what does the memory that was allocated hold?",
        ("The nine pixels", "The address of the image", "Whatever it held before"),
        answer=2,
        reveal="The assignment changes the variable `d_image`. It never touches the memory that `d_image` pointed to.",
    ),
    Prediction(
        "who-is-told",
        "A kernel with a bad address is launched. The host then waits for it, and then allocates nine bytes. "
        "Which of the three calls fail?",
        ("Only the launch", "Only the wait", "The wait and the allocation", "All three"),
        answer=2,
        reveal="The launch has returned before anything goes wrong. The wait gets the error, and so does what follows.",
    ),
    Prediction(
        "which-addresses-match",
        "In a *correct* program, which values are the same on the host and in the kernel?",
        ("Only `pixels`", "Only `&pixels`", "Both", "Neither"),
        answer=0,
        reveal="The kernel gets a copy of the pointer: the same value, kept in a different place.",
    ),
    Prediction(
        "assign-to-a-parameter",
        "`out` holds three zeros and `sevens` three sevens. A kernel runs `out = sevens; out[0] = 1;`. "
        "What does the host then find in `out`?",
        ("`[1 7 7]`", "`[7 7 7]`", "`[1 0 0]`", "`[0 0 0]`"),
        answer=3,
        reveal="The host's `out` is untouched. The 1 did land somewhere, though. Run the cell to see where.",
    ),
)

LESSON = Lesson(
    title="The image that would not change",
    summary="Assigning to a pointer copies no bytes, and an unchecked error makes no sound.",
    minutes=45,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
    core=True,
)
