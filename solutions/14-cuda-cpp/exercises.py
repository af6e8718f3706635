"""Lesson 14: the mistakes that only CUDA C++ allows."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from cuda_clinic.exercises import Demo, Draw, Exercise, Lesson, Prediction, Rule, Symptom, rescaled, spanning, sum_error
from cuda_clinic.trace import Trace

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Answer = Callable[..., Any]
SIZES = (5, 64, 65, 1, 1025)
GPUS = 16  # on the emulator; no real machine has more
INVALID_DEVICE = 101  # cudaErrorInvalidDevice


def sound(rng: np.random.Generator, n: int) -> np.ndarray:
    return rng.uniform(-2, 2, n).astype(np.float32)


def sounds(rng: np.random.Generator, sizes: Sizes = SIZES) -> Inputs:
    for n in sizes:
        yield {"x": sound(rng, n)}


def sounds_and_missing_gpus(rng: np.random.Generator, sizes: Sizes = SIZES) -> Inputs:
    for n in sizes:
        missing = -1 if n == 1 else int(rng.integers(40, 1000))
        yield {"x": sound(rng, n), "gain": float(rng.uniform(2, 5)), "gpu": n % 3, "missing_gpu": missing}


def pairs_of_tracks(rng: np.random.Generator, sizes: Sizes = SIZES) -> Inputs:
    for n in sizes:
        yield {"a": sound(rng, n), "b": sound(rng, n)}


def sounds_and_ranges(rng: np.random.Generator, sizes: Sizes = SIZES) -> Inputs:
    for n in sizes:
        low, high = -int(rng.integers(2, 10)) / 8, int(rng.integers(2, 10)) / 8
        if n == 65:
            low = high / 2  # zero lies outside
        if n == 1:
            low = high
        x = sound(rng, n)
        x[256:800] = high  # whole blocks in which every sample counts
        x[:4] = (low, high, *np.nextafter([low, high], [-9, 9], dtype=np.float32))[:n]
        x[-1] = rng.uniform(low, high)  # a grid that misses the last sample gets the count wrong
        yield {"x": x, "low": low, "high": high}


def long_quiet_sounds(rng: np.random.Generator, n: int) -> Inputs:
    x = sound(rng, n)
    x[0] = 3  # all the others count
    yield {"x": x, "low": -2.0, "high": 2.0}


def pixels_and_curves(rng: np.random.Generator, sizes: Sizes = SIZES) -> Inputs:
    for n in sizes:
        pixels = spanning(rng, 0, 255, n, np.uint8)
        curve = rng.permutation(256).astype(np.uint8)
        curve[curve == np.arange(256)] ^= 1  # every pixel changes
        yield {"pixels": pixels, "curve": curve}


def call_amplify_on(answer: Any, x: np.ndarray, gain: float, gpu: int, missing_gpu: int) -> np.ndarray:
    gpu %= answer.gpus
    y = np.full_like(x, np.nan)
    for _ in range(2):
        status = answer(missing_gpu, x, y, x.size, gain)
        assert status == INVALID_DEVICE, (
            f"There is no GPU {missing_gpu}, so `amplify_on` must return CUDA's code for that, "
            f"cudaErrorInvalidDevice ({INVALID_DEVICE}). It returned {status}."
        )
    assert np.isnan(y).all(), f"There is no GPU {missing_gpu}, so `amplify_on` must leave `y` alone. It changed `y`."
    status = answer(gpu, x, y, x.size, gain)
    stale = " That is the code of the call before this one. Does CUDA still remember it?"
    assert status == 0, f"On GPU {gpu}, `amplify_on` must return cudaSuccess (0). It returned {status}." + (
        stale if status == INVALID_DEVICE else ""
    )
    return y


def works_on_the_given_gpu(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    on_device = {block.id for block in trace.blocks if block.space == "device"}
    steps = (step for step in trace.steps if step.launch or (step.action == "allocate" and step.block in on_device))
    return all(step.gpu == inputs["gpu"] for step in steps)


def call_power(answer: Answer, x: np.ndarray) -> np.ndarray:
    y = np.full_like(x, np.nan)
    answer(x, y, x.size)
    return y


def call_mix(answer: Answer, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = np.full_like(a, np.nan)
    answer(a, b, out, a.size)
    return out


def call_count_within(answer: Answer, x: np.ndarray, low: float, high: float) -> np.int32:
    return np.int32(answer(x, x.size, low, high))


def call_apply_curve(answer: Answer, pixels: np.ndarray, curve: np.ndarray) -> np.ndarray:
    changed = pixels.copy()
    answer(changed, changed.size, curve)
    return changed


def any_sound_and_missing_gpu(draw: Draw) -> dict[str, Any]:
    missing = draw.choice([-1, -2, -(2**31), GPUS, GPUS + 1, 256, 65_536, 2**31 - 1])
    x, gain = draw.array(draw.size(), np.float32), draw.real()
    return {"x": x, "gain": gain, "gpu": draw.integer(0, GPUS - 1), "missing_gpu": missing}


def any_two_tracks(draw: Draw) -> dict[str, Any]:
    n = draw.size()
    return {"a": draw.array(n, np.float32), "b": draw.array(n, np.float32)}


def any_sound_and_range(draw: Draw) -> dict[str, Any]:
    low, high = sorted([draw.real(-1e12, 1e12), draw.real(-1e12, 1e12)])
    return {"x": draw.array(draw.size(), np.float32, near=(low, high)), "low": low, "high": high}


EXERCISES = (
    Exercise(
        id="cpp-error-code",
        title="Tell the caller",
        function="amplify_on",
        cpp="cudaError_t amplify_on(int gpu, const float* x, float* y, int n, float gain)",
        harness=call_amplify_on,
        points=3,
        inputs=rescaled(sounds_and_missing_gpus, "x"),
        edge_inputs=any_sound_and_missing_gpu,
        reference=lambda x, gain, gpu, missing_gpu: x * np.float32(gain),
        forbid=("leak",),
        gpus=GPUS,
        rules=(
            Rule(
                "chosen-gpu",
                "The function allocates or launches on another GPU than the one that it was given.",
                works_on_the_given_gpu,
                on_edge_inputs=True,
            ),
        ),
        large_inputs=lambda rng, n: sounds_and_missing_gpus(rng, [n]),
        hints=(
            "Which call is the first to know that the GPU does not exist? What happens to its answer?",
            "A failed call does not stop a C++ function. You have to keep its code, test it, and return. CUDA also "
            "remembers the code until `cudaGetLastError` is called.",
            "Decide straight after the function's first line, before anything is allocated or copied. If you also "
            "ask for the last error further down, clear the old one before you return early.",
        ),
        explanation=(
            "The function now stops at the call that failed and hands its code to the caller, before there is "
            "anything to undo. Asking only at the end would give the same code, but by then the work would have "
            "been done on the wrong GPU. A function that handles an error should also clear it, or the next "
            "`cudaGetLastError` blames an innocent launch."
        ),
    ),
    Exercise(
        id="cpp-host-buffer",
        title="The caller's arrays have no padding",
        function="power",
        cpp="void power(const float* x, float* y, int n)",
        harness=call_power,
        points=2,
        inputs=rescaled(sounds, "x"),
        edge_inputs=lambda draw: {"x": draw.array(draw.size(), np.float32)},
        reference=lambda x: x * x,
        large_inputs=lambda rng, n: sounds(rng, [n]),
        hints=(
            "For `n` = 5, what is `bytes`? And how many bytes do `x`, `y` and `d_samples` each have?",
            "A copy must fit its source and its destination. Reading past an array's end is a fault too, even if "
            "nobody uses what was read.",
            "The allocation and the fill need the padded size, because the kernel has no guard. The two copies need "
            "another size, which is also counted in bytes.",
        ),
        explanation=(
            "There are two sizes here: the samples, and the room for whole blocks. The starter had one variable for "
            "both, so it read past `x` and wrote past `y` unless `n` was a multiple of 64. Every call returned "
            "`cudaSuccess` and the first `n` values were right, so neither error checks nor a comparison would have "
            "found it."
        ),
    ),
    Exercise(
        id="cpp-owner",
        title="Lend it",
        function="mix",
        cpp="void mix(const float* a, const float* b, float* out, int n)",
        harness=call_mix,
        points=3,
        inputs=pairs_of_tracks,
        edge_inputs=any_two_tracks,
        rounding_error=lambda a, b: sum_error([a, b]),
        reference=lambda a, b: (a + b) / 2,
        atol=1e-6,
        forbid=("leak",),
        large_inputs=lambda rng, n: pairs_of_tracks(rng, [n]),
        hints=(
            "Print a line in the destructor. How many `Track` objects are destroyed, and how many allocations exist?",
            "Passing an object by value copies its members, the pointer included. Each copy runs the destructor. A "
            "function that only uses an object should borrow it.",
            "Look at the parameters of `blend`. Both have the same problem.",
        ),
        explanation=(
            "Each allocation now has one owner, and is freed once, when `mix` ends. In the starter, the parameters "
            "of `blend` were second owners. They freed both tracks before the result was fetched. To make the "
            "compiler refuse this mistake, write `Track(const Track&) = delete;` in the struct, and do the same for "
            "its assignment operator."
        ),
    ),
    Exercise(
        id="cpp-reference",
        title="Count the quiet samples",
        function="count_within",
        cpp="int count_within(const float* x, int n, float low, float high)",
        harness=call_count_within,
        points=3,
        inputs=sounds_and_ranges,
        edge_inputs=any_sound_and_range,
        reference=lambda x, low, high: np.int32(np.count_nonzero((x >= low) & (x <= high))),
        forbid=("leak",),
        large_inputs=long_quiet_sounds,
        hints=(
            "In which memory are the variables `range` and `total`? What does the kernel receive for each?",
            "A launch copies an argument that is passed by value, which is enough for an input. Nothing is copied "
            "back, so a result has to be stored in device memory.",
            "`range` needs a change of one character in the kernel's parameters. `total` needs an allocation, which "
            "you set to zero before the launch, and fetch and free after it.",
        ),
        explanation=(
            "Both references were addresses on the host's stack. The range only travels to the kernel, so the launch "
            "can copy it. The count travels back, and all threads share it, so it needs device memory and a copy. A "
            "reference parameter is legal in a kernel, but only if it refers to memory that the GPU can reach."
        ),
    ),
    Exercise(
        id="cpp-symbol",
        title="Apply a tone curve",
        function="apply_curve",
        cpp="void apply_curve(unsigned char* pixels, int n, const unsigned char* curve)",
        harness=call_apply_curve,
        points=2,
        inputs=pixels_and_curves,
        edge_inputs=lambda draw: {"pixels": draw.array(draw.size(), np.uint8), "curve": draw.array(256, np.uint8)},
        reference=lambda pixels, curve: curve[pixels],
        forbid=("leak",),
        large_inputs=lambda rng, n: pixels_and_curves(rng, [n]),
        hints=(
            "Host code mentions `d_curve` twice. Which address does the name stand for there?",
            "On the host, the name is a symbol and not a device pointer. Only a function with `Symbol` in its name, "
            "or code inside a kernel, gets from the name to the device's array.",
            "Both the copy of the curve and the launch need a change. The kernel can use the array by its name, or "
            "you can ask CUDA for its address and pass that. Write no `&` before a symbol.",
        ),
        explanation=(
            "The curve now reaches the array on the device, and the kernel reads that array. The starter gave the "
            "host's placeholder to both the copy and the launch. The compiler could not object, because the "
            "placeholder has the right type. The same holds for a `__constant__` variable."
        ),
    ),
)

DEMOS = (
    Demo("unread-code", emulator=Symptom(prints="the answer is 42", finds=("unread-error",))),
    Demo(
        "last-error",
        emulator=Symptom(
            prints=r"99: cudaErrorInvalidDevice\n.*0: cudaSuccess\n.*launch: cudaErrorInvalidDevice\n.*: cudaSuccess"
        ),
    ),
    Demo("long-copy", emulator=Symptom(prints="the copy: cudaSuccess", finds=("out-of-bounds",))),
    Demo(
        "copied-owner",
        emulator=Symptom(
            prints=r"cudaFree: cudaSuccess\nback in main\ncudaFree: cudaErrorInvalidValue", finds=("invalid-free",)
        ),
    ),
    Demo(
        "by-reference",
        emulator=Symptom(prints=r"cudaErrorIllegalAddress\ncounter = 41", finds=("host-pointer",)),
    ),
    Demo(
        "two-addresses",
        emulator=Symptom(prints=r"host: (0x\w+)\nin a kernel: (?!\1\n)(0x\w+)\nCUDA says: +\2\n"),
    ),
)

PREDICTIONS = (
    Prediction(
        "no-such-gpu",
        "The program below chooses GPU 99, which does not exist. What happens?",
        ("It stops with an error message", "It prints 0, since no kernel can run", "It prints 42"),
        answer=2,
        reveal="A failed call only returns a code. This one leaves GPU 0 chosen, and the rest of the program works.",
    ),
    Prediction(
        "whose-error",
        "One call fails, and the next one succeeds. Then a correct kernel is launched. "
        "What does `cudaGetLastError()` return?",
        ("`cudaSuccess`", "The code of the call that failed", "A code that says that the launch was refused"),
        answer=1,
        reveal="It returns the last *error*, however old that is, and then forgets it.",
    ),
    Prediction(
        "copy-too-long",
        "`cudaMemcpy` is asked to copy 64 floats from the device into a vector of 50. What does it return?",
        ("`cudaSuccess`", "`cudaErrorInvalidValue`", "`cudaErrorIllegalAddress`"),
        answer=0,
        reveal="It gets the vector's address and never learns its length, so it has no reason to refuse.",
    ),
    Prediction(
        "how-many-frees",
        "The program below calls `cudaMalloc` once. How often does it call `cudaFree`?",
        ("Never", "Once, at the end of `main`", "Twice"),
        answer=2,
        reveal="There are two `Buffer` objects, and each has its destructor run. Can you find the second?",
    ),
    Prediction(
        "kernel-by-reference",
        "A kernel takes `int& counter`, and is launched with a local variable of `main`. What happens?",
        (
            "The compiler refuses it",
            "The variable is copied to the device and back",
            "The kernel changes a copy, which is then lost",
            "The kernel gets a host address",
        ),
        answer=3,
        reveal="A reference is an address that you do not have to write, and a launch passes it on unchanged.",
    ),
    Prediction(
        "same-table",
        "`table` is a `__device__` array. The host and a kernel each print its address. What do they print?",
        ("The same device address", "Two different addresses", "The host prints a null pointer"),
        answer=1,
        reveal="The host has a placeholder with the same name and type, in its own memory.",
    ),
)

LESSON = Lesson(
    title="What CuPy did for you",
    summary="In CUDA C++, error codes, buffer sizes, owners, references and symbols are yours to get right.",
    minutes=60,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
