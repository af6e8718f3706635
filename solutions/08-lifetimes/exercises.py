"""Lesson 08: an address does not keep its memory alive."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cuda_clinic.exercises import (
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
SHAPES = ((2, 3), (5, 13), (8, 16), (1, 7), (7, 1), *wide_and_tall(1025))


def images_and_palettes(rng: np.random.Generator, shapes: Shapes = SHAPES) -> Inputs:
    for shape in shapes:
        yield {"image": spanning(rng, 0, 255, shape, np.uint8), "palette": spanning(rng, 0, 255, 256, np.uint8)}


def exposures(
    rng: np.random.Generator, shapes: Shapes = ((3, 2, 3), (1, 5, 13), (2, 8, 8), (300, 1, 1), (7, 25, 41))
) -> Inputs:
    for shape in shapes:
        yield {"frames": rng.uniform(10, 90, shape).astype(np.float32)}


def sounds(rng: np.random.Generator, shapes: Shapes = ((1, 5), (2, 7), (1, 64), (2, 65), (2, 1), (1, 1025))) -> Inputs:
    for shape in shapes:
        sound = rng.uniform(0.01, 9, shape) * rng.choice((-1, 1), shape)
        sound[:, 0] = -abs(sound[:, 0])  # so that no channel is its own peak level
        if shape == (2, 1):
            sound[1] = sound[0]  # a stereo sound is two allocations, even when its channels are equal
        yield {"sound": sound.astype(np.float32)}


def landscapes(rng: np.random.Generator, shapes: Shapes = SHAPES) -> Inputs:
    for shape in shapes:
        sun = rng.uniform((0.1, 0.1, 0.7), (0.3, 0.3, 1.0))
        relief = 1 if np.prod(shape) < 100 else 9  # steep ground may face away from the sun
        yield {
            "heights": rng.uniform(4, 4 + relief, shape).astype(np.float32),
            "sun": (sun / np.linalg.norm(sun)).astype(np.float32),
        }


def shaded(heights: np.ndarray, sun: np.ndarray) -> np.ndarray:
    dx = np.diff(heights, axis=1, prepend=heights[:, :1])
    dy = np.diff(heights, axis=0, prepend=heights[:1])
    return (sun[2] - dx * sun[0] - dy * sun[1]) / np.sqrt(dx * dx + dy * dy + 1)


def any_frames(draw: Draw) -> dict[str, Any]:
    return {"frames": draw.array((draw.size(high=300, usual=8), *draw.shape(area=4200)), np.float32)}


def any_landscape(draw: Draw) -> dict[str, Any]:
    heights, sun = draw.array(draw.shape(), np.float32), draw.array(3, np.float64, -1, 1, least=1e-6)
    sun[2] += not sun.any()
    return {"heights": heights, "sun": (sun / np.linalg.norm(sun)).astype(np.float32)}


EXERCISES = (
    Exercise(
        id="lifetime-temporary",
        title="An address with no owner",
        function="apply_palette",
        points=2,
        inputs=images_and_palettes,
        edge_inputs=lambda draw: {"image": draw.array(draw.shape(), np.uint8), "palette": draw.array(256, np.uint8)},
        reference=lambda image, palette: palette[image],
        images=True,
        large_inputs=lambda rng, n: images_and_palettes(rng, wide_and_tall(n)),
        hints=(
            "When the kernel is launched, what still refers to the palette's array on the device?",
            "An array's memory goes back to the pool when the last reference to the array goes. An integer that "
            "happens to be its address is no reference, and the next array may be given the same memory.",
            "The first line of `apply_palette` makes an array and keeps only a number. The array itself has to last "
            "until the kernel has used it.",
        ),
        explanation=(
            "The palette now has an owner until the function returns. In the starter its memory was back in the pool "
            "before the next line began, so on a GPU a small image could be uploaded right on top of it, and be used "
            "as its own palette. Swapping the two uploads would have hidden that and left the pointer dangling. The "
            "safest habit is to pass a kernel the array, and let CuPy take the address."
        ),
    ),
    Exercise(
        id="lifetime-table",
        title="Stack the exposures",
        function="stack",
        points=3,
        inputs=rescaled(exposures, "frames"),
        edge_inputs=any_frames,
        rounding_error=lambda frames: sum_error(frames),
        reference=lambda frames: frames.sum(axis=0),
        images=True,
        large_inputs=lambda rng, n: exposures(rng, [(2, 1, n), (2, n, 1)]),
        hints=(
            "How many of the frames are still alive on the device at the end of the loop? And once `upload` has "
            "returned?",
            "A table of addresses owns nothing. Something must refer to every frame's array until the kernel has used "
            "the table, and a function's variables all let go when it returns.",
            "Collect the arrays as well as their addresses. The collection has to reach `stack`, and stay in a "
            "variable there, so both functions may need a change.",
        ),
        explanation=(
            "The frames now live as long as the table that points to them. There were two places to lose them: each "
            "turn of the loop dropped the frame before, and the `return` dropped the last. Whenever you put addresses "
            "in a table or a struct, let their owners travel with it. One array for all the frames works too, and "
            "leaves only one owner to look after."
        ),
    ),
    Exercise(
        id="lifetime-double-free",
        title="One allocation, two names",
        function="peak_level",
        points=2,
        inputs=rescaled(sounds, "sound"),
        edge_inputs=lambda draw: {"sound": draw.array((draw.choice([1, 2, 2]), draw.size()), np.float32)},
        reference=lambda sound: np.abs(sound).max(axis=0),
        forbid=("leak",),
        large_inputs=lambda rng, n: sounds(rng, [(2, n), (1, n)]),
        hints=(
            "Count the calls of `malloc` and of `free` for a stereo sound, and then for a mono one.",
            "Memory is freed once for each allocation, not once for each variable. A pointer that only borrows an "
            "allocation must leave the freeing to its owner.",
            "`d_right` is sometimes an owner and sometimes a borrower. Either make the clean-up tell the two cases "
            "apart, or make it an owner every time.",
        ),
        explanation=(
            "Each allocation is now freed exactly once, for either kind of sound. Sharing the buffer was fine: the "
            "trouble was a clean-up that took two names for two allocations. Deleting a `free` would only have traded "
            "the error in mono for a leak in stereo. The same bug appears in C++ when an object that frees its pointer "
            "in a destructor is copied."
        ),
    ),
    Exercise(
        id="lifetime-local-array",
        title="Light on a landscape",
        function="shade",
        points=3,
        inputs=landscapes,
        edge_inputs=any_landscape,
        reference=shaded,
        rtol=1e-4,
        atol=1e-5,
        images=True,
        debug_pass=True,
        large_inputs=lambda rng, n: landscapes(rng, wide_and_tall(n)),
        forbid=("leak",),
        hints=(
            "Where are the three numbers that `normal` points to, and how long does that place exist?",
            "A local array ends when its function returns. The numbers must be put somewhere that outlasts the call "
            "and belongs to this thread alone, or be handed back by value, as a struct is.",
            "The kernel outlives its helper, so it can declare the array and lend it to `normal_of`. Or the helper can "
            "return a `float3`, CUDA's struct of `x`, `y` and `z`.",
        ),
        explanation=(
            "The normal now lives in the kernel, which is where it is used. Lending a local array to a function that "
            "you call is safe, since the array outlasts the call. Handing one back to your caller never is. `static` "
            "would have made the array last, but as one array for every thread of the launch, each overwriting the "
            "others' normals."
        ),
    ),
)

DEMOS = (
    Demo(
        "zeros-become-ones",
        emulator=Symptom(prints=r"x now: +\[0\. 0\. 0\. 0\. 0\.\]", finds=("use-after-free",)),
        gpu=Symptom(prints=r"at first: \[0\. 0\. 0\. 0\. 0\.\]\nx now: +\[1\. 1\. 1\. 1\. 1\.\]"),
    ),
    Demo(
        "watch-the-pool",
        emulator=Symptom(prints=r": 512\n.*: +512\n.*: +0\n.*same address: False"),
        gpu=Symptom(prints=r": 512\n.*: +512\n.*: +0\n.*same address: True"),
    ),
    Demo(
        "one-name-in-a-loop",
        emulator=Symptom(prints=r"alive: 1\ndifferent addresses: 6"),
        gpu=Symptom(prints=r"alive: 1\ndifferent addresses: 2"),
    ),
    Demo(
        "freed-twice",
        emulator=Symptom(prints="freeing 0 is harmless", error="cudaErrorInvalidValue", finds=("invalid-free",)),
    ),
    Demo("returned-array", emulator=Symptom(prints=r"got \[-1 -1 -1 -1\]", finds=("use-after-free",))),
)

PREDICTIONS = (
    Prediction(
        "what-x-holds",
        "The program below shows `x` twice, before and after `y` is made. Which of the two reads is valid?",
        ("Both", "Only the first", "Neither"),
        answer=2,
        reveal="The first read gets the right values, and is just as wrong as the second. Run it for the reason.",
    ),
    Prediction(
        "when-it-goes",
        "You hold an array, a slice of it, and its address, and delete them in that order. "
        "When does the memory go back to the pool?",
        ("With the array", "With the slice", "With the address", "When the program ends"),
        answer=1,
        reveal="A slice shares the memory and keeps it alive. The address is an integer, and keeps nothing alive.",
    ),
    Prediction(
        "how-many-survive",
        "A loop makes six arrays, calls each one `d_frame`, and appends its address to a list. "
        "How many are alive after the loop?",
        ("All six", "Two", "One", "None"),
        answer=2,
        reveal="Only the last, which `d_frame` still names. The list holds six integers and no array.",
    ),
    Prediction(
        "second-free",
        "`d_alias = d_buffer`. Then `d_buffer` is freed and set to 0. What does `free(d_alias)` do?",
        ("Nothing, since `d_alias` is 0 too", "It frees the alias's own copy of the memory", "It fails"),
        answer=2,
        reveal="`d_alias` still holds the old address, and there was only ever one allocation.",
    ),
    Prediction(
        "returned-array",
        "A device function fills `int sides[2]` and ends with `return sides;`. What does its caller get?",
        ("A copy of the two numbers", "The array, kept alive as in Python", "The address of an array that has ended"),
        answer=2,
        reveal="It compiles, but the pointer dangles from the moment that the caller receives it.",
    ),
)

LESSON = Lesson(
    title="The zeros that turned into ones",
    summary="An address does not keep its memory alive, and a pool hides the mistake.",
    minutes=45,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
