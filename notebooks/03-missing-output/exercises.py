"""Lesson 03: a kernel that never ran, and how to prove it."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cuda_clinic.exercises import Demo, Draw, Exercise, Lesson, Prediction, Symptom, spanning

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
STORES = ((8, 5), (20, 0), (1, 1), (65, 64), (100, 20), (1025, 1025))  # elements, and how many are written
EDITED = """
extern "C" __global__ void amplify(int* x, int n) {
    int i = %d + threadIdx.x;
    if (i < n) x[i] += %d;
}"""
STORE = r"""
extern "C" __global__ void store(int* out, const int* values, const bool* written) {
    if (written[blockIdx.x]) out[blockIdx.x] = values[blockIdx.x];
}"""


def vectors(rng: np.random.Generator, sizes: Sizes = (7, 100, 1, 1024, 1025, 2100)) -> Inputs:
    for n in sizes:
        top = 9000 if n <= 1025 else 2**31 - 2
        yield {"values": spanning(rng, -top, top, n, np.int32)}


def vectors_of_any_length(rng: np.random.Generator) -> Inputs:
    yield from vectors(rng)
    yield from vectors(rng, [300_007])  # this exposes a grid that grows only up to a limit


def vectors_and_gains(rng: np.random.Generator, sizes: Sizes = (7, 64, 1025, 5)) -> Inputs:
    """The two sources differ in a last digit, a sign, the order of two digits, and a first digit."""
    digit = int(rng.integers(2, 6))
    edits = (digit, digit + 4), (digit, -digit), (10 + digit, 10 * digit + 1), (100_000 + digit, 200_000 + digit)
    for n, (old, new) in zip(sizes, edits, strict=False):
        top = 9000 if n < 1000 else 2**25  # the products pass a float's 24 bits, and fit in an int32
        yield {"values": spanning(rng, -top, top, n, np.int32), "old": old, "new": new}


def partial_outputs(rng: np.random.Generator, sizes: Iterable[tuple[int, int]] = STORES) -> Inputs:
    for n, stores in sizes:
        low, high = (-1, 2) if n < 1000 else (-(2**31), 2**31 - 1)
        values = spanning(rng, low, high, n, np.int32)
        if n > 1000:  # the numbers that people choose as markers
            values[1:601] = rng.permutation(600) - 300
        yield {"values": values, "written": rng.permutation(n) < stores}


def also_calling_build(answer: Callable[..., Any], values: np.ndarray, old: int, new: int) -> Any:
    """For the last usual input, also give the answer's `build`, if it has one, three sources in one folder."""
    import cupy as cp

    build = getattr(answer, "__globals__", {}).get("build")
    if (
        values.size == 5
        and inspect.isfunction(build)
        and list(inspect.signature(build).parameters) == ["source", "folder"]
    ):
        with TemporaryDirectory() as folder:
            for first, added in ((0, 12), (0, 21), (1, 21), (0, 12)):
                d_x = cp.zeros(4, np.int32)
                build(EDITED % (first, added), folder)((1,), (4,), (d_x, np.int32(4)))
                if d_x.get().tolist() != [0] * first + [added] * (4 - first):
                    raise AssertionError(
                        "Given several sources in one folder, `build` returned an earlier one's kernel."
                    )
    return answer(values, old, new)


def with_a_hidden_kernel(answer: Callable[..., Any], values: np.ndarray, written: np.ndarray) -> Any:
    """Call the answer twice. The first call shows which sentinels it uses, and the second call's kernel stores them."""
    import cupy as cp

    store = cp.RawKernel(STORE, "store")
    stored, places = values.copy(), np.flatnonzero(written)
    sentinels: list[np.ndarray] = []

    def launch(d_out: Any) -> None:
        if not sentinels:  # this also catches a sentinel that is drawn afresh in each call
            stored[places[:1]] = d_out.get()[places[:1]]
        sentinels.append(d_out.get())
        store((values.size,), (1,), (d_out, cp.asarray(stored), cp.asarray(written)))

    answer(launch, values.size)
    sentinels = sentinels or [stored]
    first, last = sentinels[0].astype(np.int64), sentinels[-1].astype(np.int64)
    mixed = (first + last) // 2, first + last, first - last, last - first, first ^ last, -first, -last, ~first, ~last
    for place, numbers in zip(places[1:], [*sentinels, *mixed], strict=False):
        stored[place] = numbers[place].astype(np.int32)
    sentinels.clear()
    return answer(launch, values.size)


def any_vector(draw: Draw) -> dict[str, Any]:
    return {"values": draw.array(draw.size(), np.int32, high=2**31 - 2)}


def any_vector_and_gains(draw: Draw) -> dict[str, Any]:
    old, new = draw.choice([(3, 7), (3, 3), (0, 3), (3, 0), (1, -1), (-7, 1), (1, 11), (65_536, 65_539)])
    top = (2**31 - 1) // max(abs(old), abs(new))
    return {"values": draw.array(draw.size(), np.int32, -top, top), "old": old, "new": new}


def any_partial_output(draw: Draw) -> dict[str, Any]:
    n = draw.size(high=1030, usual=257)
    return {"values": draw.array(n, np.int32), "written": draw.array(n, np.uint8, 0, 1).astype(bool)}


EXERCISES = (
    Exercise(
        id="missing-stale",
        title="Run what you wrote",
        function="before_and_after",
        points=3,
        inputs=vectors_and_gains,
        edge_inputs=any_vector_and_gains,
        edge_count=24,
        reference=lambda values, old, new: (values * old, values * new),
        harness=also_calling_build,
        outputs=("before", "after"),
        large_inputs=lambda rng, n: vectors_and_gains(rng, [n]),
        hints=(
            "Two different sources go into `build`. How many times does the compiler run?",
            "A stored binary may be reused only for the source that it came from. CuPy also remembers what it has "
            "loaded, by path, so rewriting a file is not enough.",
            "Look at how `build` chooses `path`. What does the name depend on, and what should it depend on?",
        ),
        explanation=(
            "Each source now leads to its own code. The starter asked whether *a* binary existed, when it needed the "
            "binary of *this* source. `RawKernel` avoids that by naming its cached files after a hash of the source "
            "and the compiler's settings."
        ),
    ),
    Exercise(
        id="missing-architecture",
        title="Build for this GPU",
        function="increment",
        points=2,
        inputs=vectors,
        edge_inputs=any_vector,
        edge_count=36,
        reference=lambda values: values + 1,
        large_inputs=lambda rng, n: vectors(rng, [n]),
        any_architecture=True,
        hints=(
            "What does the program say if you let the exception out?",
            "Machine code belongs to one generation of GPU. A program can ask the device which generation it is.",
            "Look at the `arch` that the compiler is given. Another fixed number would only move the problem.",
        ),
        explanation=(
            "The code is now built for the device that loads it, and not one character of the kernel had to change. "
            "The driver had been saying what was wrong all along, to a program that threw the message away."
        ),
    ),
    Exercise(
        id="missing-launch",
        title="A launch that is accepted",
        function="increment",
        points=2,
        inputs=vectors_of_any_length,
        edge_inputs=any_vector,
        reference=lambda values: values + 1,
        large_inputs=lambda rng, n: vectors(rng, [n]),
        hints=(
            "What is the largest array for which it works? What happens to the error after that?",
            "A block holds at most 1,024 threads. A larger one is not trimmed: the whole launch is refused.",
            "The launch needs several blocks. Then the kernel needs to know which block it is in, and where to stop.",
        ),
        explanation=(
            "The block has a size that every GPU accepts, and the grid grows with the data. A refused launch runs no "
            "thread and its error does not stick, so the copy back succeeded and returned the input."
        ),
    ),
    Exercise(
        id="missing-sentinel",
        title="Who was never written?",
        function="unwritten",
        points=3,
        inputs=partial_outputs,
        edge_inputs=any_partial_output,
        edge_count=36,
        reference=lambda values, written: ~written,
        large_inputs=lambda rng, n: partial_outputs(rng, [(n, n // 2), (n, 1)]),
        harness=with_a_hidden_kernel,
        kernel_outputs=(),
        exact_dtype=True,
        hints=(
            "What does your function say about an element in which the kernel stores your sentinel?",
            "Any one sentinel might be a real result. But a real result cannot equal two different numbers.",
            "You may call `launch` more than once, and you choose what the array holds before each call.",
        ),
        explanation=(
            "A written element holds the kernel's value whatever was there before, and an unwritten one follows the "
            "fill. Changing the fill tells them apart, with no need to know the right answer. Results that depend on "
            "what the output held beforehand are always worth a second look."
        ),
    ),
)

DEMOS = (
    Demo("forum-program", emulator=Symptom(prints="0 ones and 100 zeros")),
    Demo(
        "false-leads",
        emulator=Symptom(prints=r"unused y: 100 ones\nno third parameter: 100 ones\nformat: 0 0.5\nbytes: 0000803f"),
    ),
    Demo("five-by-twenty", emulator=Symptom(prints=r"C\+\+: 20\nCuPy: 5 by 20")),
    Demo(
        "known-good",
        emulator=Symptom(
            prints=r"ours: \[1 1 1 1\]\nlibrary: \[2 2 2 2\]\n.*NO_BINARY_FOR_GPU", finds=("compile-error",)
        ),
    ),
    Demo(
        "silent-macro",
        emulator=Symptom(prints=r"release: \[-7 -7 -7\]\n.*INVALID_VALUE.*\ndebug: \[-7", finds=("launch-config",)),
    ),
    Demo("cpp-broken", emulator=Symptom(prints="^0 of 100 elements are 1", error="status 1", finds=("launch-config",))),
    Demo("cpp-fixed", emulator=Symptom(prints=r"\b100 of 100 elements are 1")),
)

PREDICTIONS = (
    Prediction(
        "unused-y",
        "*You read `threadIdx.y` and never use it.* Can that stop the ones from being stored?",
        ("Yes: a one-dimensional block has no `y`", "No"),
        answer=1,
        reveal="In a one-dimensional block it is 0, and the compiler drops an unused value anyway.",
    ),
    Prediction(
        "third-parameter",
        "*Your kernel declares `__shared__ float scratch[100]`, so the launch must give its size.* Must it?",
        ("Yes, or the array has no memory", "No, the compiler has counted it"),
        answer=1,
        reveal="The launch supplies a size only for an array that is declared without one.",
    ),
    Prediction(
        "print-format",
        "*Perhaps the ones are there, and your print format is wrong.* What would settle that?",
        ("Running it again", "Looking at the bytes", "Waiting for the kernel"),
        answer=1,
        reveal="A format can misreport a number, but it cannot change the bytes. Those of 1.0 are not all zero.",
    ),
    Prediction(
        "comma",
        "*Try `(5, 20)` as the block size.* How many threads is that?",
        ("100 in C++ and in CuPy", "20 in C++, 100 in CuPy", "5 in C++, 100 in CuPy"),
        answer=1,
        reveal="C++ has no such tuple. Its comma operator discards the 5 and gives the 20.",
    ),
    Prediction(
        "too-many-threads",
        "A block may have 1,024 threads, and we ask for 10,000. The output starts as all -7. What does it hold after?",
        ("All ones", "Some ones, and then -7", "All -7", "All zeros"),
        answer=2,
        reveal="The launch is refused as a whole. Not one thread runs.",
    ),
)

LESSON = Lesson(
    title="The kernel that never ran",
    summary="Before you debug a kernel, prove that it ran.",
    minutes=50,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
    core=True,
)
