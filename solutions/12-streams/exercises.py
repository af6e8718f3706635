"""Lesson 12: work in different streams, and the host, have only the order that a program asks for."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from cuda_clinic.exercises import (
    Demo,
    Draw,
    Exercise,
    Lesson,
    Prediction,
    Symptom,
    crowded,
    rescaled,
    spanning,
    sum_error,
)

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]

TICKS = 1024  # in one unit of the clock
# The sleep keeps a GPU from finishing before a host that does not wait has looked.
TICK = r"""
extern "C" __global__ void tick(long long* finished, int cost) {
#if __CUDA_ARCH__ >= 700
    for (int ms = 0; ms < 20; ms++) __nanosleep(1000000);
#endif
    *finished += cost;
}"""


def level_lists(rng: np.random.Generator, sizes: Sizes = (9, 64, 65, 1, 1025)) -> Inputs:
    for n in sizes:
        levels = spanning(rng, 0, 15, n, np.int32)
        levels[256:800] = levels[-1]  # whole blocks with one level
        yield {"levels": levels}


def channels(rng: np.random.Generator, sizes: Sizes = (5, 64, 65, 1, 1025)) -> Inputs:
    for n in sizes:
        left, right = rng.uniform(-9, 9, (2, n)).astype(np.float32)
        left_gain, right_gain = rng.uniform(0.2, 5, 2).tolist()
        yield {"left": left, "right": right, "left_gain": left_gain, "right_gain": right_gain}


def workloads(rng: np.random.Generator) -> Inputs:
    for is_busy in (False, True, True, True):
        yield {"earlier_work": int(rng.integers(200, 900)) if is_busy else 0, "job_time": int(rng.integers(10, 99))}


def films(rng: np.random.Generator, shapes: Shapes = ((3, 4), (1, 64), (2, 65), (70, 1), (3, 1025))) -> Inputs:
    for shape in shapes:
        yield {"frames": rng.uniform(1, 9, shape).astype(np.float32), "gain": float(rng.uniform(2, 5))}


def with_a_work_clock(answer: Callable[..., Any], earlier_work: float, job_time: float) -> Any:
    """Give the answer a clock that counts the work that has finished, so that no real time is judged."""
    import cupy as cp
    import cupyx

    tick = cp.RawKernel(TICK, "tick")
    stream = cp.cuda.Stream(non_blocking=True)
    finished = cupyx.zeros_pinned(1, np.int64)
    with stream:
        d_finished = cp.zeros(1, np.int64)

    def queue(cost: float) -> None:
        tick((1,), (1,), (d_finished, np.int32(cost * TICKS)), stream=stream)
        d_finished.get(stream=stream, out=finished, blocking=False)

    def job() -> None:
        queue(job_time // 2)
        if job_time > 50:  # some of the work finishes while the rest is being queued
            stream.synchronize()
        queue(job_time - job_time // 2)

    if earlier_work:
        queue(earlier_work)
    try:
        return answer(job, stream, lambda: float(finished[0]) / TICKS)
    finally:
        stream.synchronize()


def any_channels(draw: Draw) -> dict[str, Any]:
    n = draw.size()
    left, right = draw.array(n, np.float32), draw.array(n, np.float32)
    return {"left": left, "right": right, "left_gain": draw.real(), "right_gain": draw.real()}


def any_workload(draw: Draw) -> dict[str, Any]:
    return {"earlier_work": draw.integer(0, 10**8) / TICKS, "job_time": draw.integer(1, 10**8) / TICKS}


def any_film(draw: Draw) -> dict[str, Any]:
    return {"frames": draw.array(draw.shape(high=(70, None), usual=(4, None)), np.float32), "gain": draw.real()}


EXERCISES = (
    Exercise(
        id="streams-default",
        title="Count the levels",
        function="histogram",
        points=3,
        inputs=level_lists,
        edge_inputs=lambda draw: {"levels": draw.array(draw.size(), np.int32, 0, 15)},
        reference=lambda levels: np.bincount(levels, minlength=16).astype(np.int32),
        large_inputs=lambda rng, n: [{"levels": crowded(rng, 0, 15, n, np.int32)}],
        hints=(
            "Four things use the device: an upload, a fill with zeros, a kernel and a download. Which stream is each "
            "one in?",
            "Whatever stands outside a `with` block joins the default stream, and a non-blocking stream neither waits "
            "for that nor holds it up. `cp.asarray` and `cp.zeros` can return before their work is done.",
            "There are two gaps in the order, one before the kernel and one after it. Close each with a wait, or "
            "arrange for the four to share a queue.",
        ),
        explanation=(
            "The kernel needs its input and its zeros to be there, and the download needs the kernel to have finished. "
            "Most people see the second gap and miss the first, because `cp.asarray` and `cp.zeros` look finished "
            "when they return. Keeping all of one job in one stream closes both, and leaves other jobs free to overlap."
        ),
    ),
    Exercise(
        id="streams-join",
        title="Two channels, one mix",
        function="mix",
        points=3,
        inputs=channels,
        edge_inputs=any_channels,
        rounding_error=lambda left, right, left_gain, right_gain: sum_error([left * left_gain, right * right_gain]),
        reference=lambda left, right, left_gain, right_gain: left * left_gain + right * right_gain,
        atol=1e-4,
        large_inputs=lambda rng, n: channels(rng, [n]),
        hints=(
            "`add` reads two arrays. For each of them, what guarantees that it has been amplified by then?",
            "A stream orders only its own work. An event recorded in one stream stands for what was queued there "
            "before it, and another stream can be told to wait for it.",
            "Look between the second and third `with` blocks. The stream that produces the right channel must do the "
            "recording, and the stream that runs `add` must do the waiting.",
        ),
        explanation=(
            "The left channel was always safe, since it shares a stream with `add`. The right one needed a link "
            "between the streams. An event makes that link on the GPU, while the host goes on queueing work. "
            "Synchronising `second` is just as correct, but the host stands idle until it has drained."
        ),
    ),
    Exercise(
        id="streams-stopwatch",
        title="An honest stopwatch",
        function="time_job",
        points=2,
        inputs=workloads,
        edge_inputs=any_workload,
        edge_count=4,
        reference=lambda earlier_work, job_time: float(job_time),
        harness=with_a_work_clock,
        outputs=("time",),
        kernel_outputs=(),
        hints=(
            "At each of the two moments when you read the clock, what has the GPU finished, and what is still queued?",
            "The host's clock measures a job only if the stream is idle at both readings. A result of 0 means that "
            "you stopped too soon, and one that is too large includes someone else's work.",
            "The host has to wait twice, for the stream that it was given: once for the earlier work, and once for "
            "the job. Each wait belongs just before a reading.",
        ),
        explanation=(
            "Without the second wait you time the queueing. Without the first you charge this job for whatever was "
            "ahead of it, which is how a fast line comes to look like a program's bottleneck."
        ),
    ),
    Exercise(
        id="streams-staging",
        title="The loading bay",
        function="brighten_all",
        points=3,
        inputs=rescaled(films, "frames"),
        edge_inputs=any_film,
        edge_count=36,
        reference=lambda frames, gain: frames * gain,
        large_inputs=lambda rng, n: films(rng, [(2, n)]),
        hints=(
            "When `set` returns, have the bytes left `bay`? What is the next thing that happens to `bay`?",
            "An asynchronous copy reads its source when its turn comes. NumPy's assignment is in no stream, so only "
            "a wait by the *host* can hold it back.",
            "Somewhere between one frame's `set` and the next frame's assignment to `bay`, the host must learn that "
            "the copy is over. Or else no two frames may use the same pinned bytes.",
        ),
        explanation=(
            "The race was between the stream and the host, which refilled the buffer while a copy had yet to read it. "
            "Waiting just after the copy, and not after the kernel, lets the host load the next frame while this one "
            "is brightened. Real pipelines go one step further, with two buffers that take turns and an event for each."
        ),
    ),
)

DEMOS = (
    Demo(
        "one-flag",
        emulator=Symptom(prints=r"False: \[7 7 7 7\]\s+non_blocking=True: \[7 7 7 7\]", finds=("stream-race",)),
        gpu=Symptom(prints=r"False: \[7 7 7 7\]\s+non_blocking=True: \[0 0 0 0\]"),
    ),
    Demo(
        "early-marker",
        emulator=Symptom(prints=r"\[7 7 7 7\]", finds=("stream-race",)),
        gpu=Symptom(prints=r"\[0 0 0 0\]"),
    ),
    Demo("where-the-time-goes", emulator=Symptom(prints=r"the launch: +[\d.]+ ms\s+copying 16 bytes: +[\d.]+ ms")),
    Demo(
        "reading-too-soon",
        emulator=Symptom(prints=r"at once: +\[0 0 0 0\]\s+after waiting: \[7 7 7 7\]", finds=("stream-race",)),
    ),
)

PREDICTIONS = (
    Prediction(
        "one-flag",
        "The kernel takes a while to write its sevens. What will a GPU print?",
        ("Sevens both times", "Sevens, then zeros", "Zeros both times", "Sevens, then a CUDA error"),
        1,
        "`.get()` runs in the default stream. That waits for an ordinary stream's kernel, but not for a non-blocking "
        "stream's, so the second copy takes the zeros. Nothing illegal happens, and there is no error.",
    ),
    Prediction(
        "early-marker",
        "What is the reader's copy certain to wait for?",
        ("The zeros and the kernel", "The zeros only", "The kernel only", "Nothing"),
        1,
        "An event stands for the work that was in its stream when it was recorded. The kernel came afterwards.",
    ),
    Prediction(
        "where-the-time-goes",
        "On a GPU, the kernel lasts a good fraction of a second. Which printed time includes that?",
        ("The launch", "The copy", "About half each", "Neither"),
        1,
        "The launch returns once the kernel is queued. The copy is behind it in the queue, and the host waits for the "
        "copy.",
    ),
    Prediction(
        "reading-too-soon",
        "The kernel, the copy and the first `print` are all inside `with side:`. What does that `print` show?",
        ("Sevens, since they share a stream", "Sevens, since NumPy waits for the copy", "Zeros", "An error"),
        2,
        "`with` chooses the stream for GPU work. It does not hold back the host, and NumPy knows nothing of the copy.",
    ),
)

LESSON = Lesson(
    title="The result that came too early",
    summary="Streams, events and pinned memory: nothing waits unless you say so, and that includes a stopwatch.",
    minutes=50,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
