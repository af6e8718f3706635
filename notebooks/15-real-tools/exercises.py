"""Lesson 15: error checks, printf, compute-sanitizer and cuda-gdb."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cuda_clinic.exercises import (
    LONGEST_LOOP,
    Demo,
    Draw,
    Exercise,
    Lesson,
    Prediction,
    Rule,
    Symptom,
    no_thread_works_alone,
    shares_the_work,
    spanning,
)

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Pairs = Iterable[tuple[int, int]]
LONG = 300_007  # exposes a grid that grows only up to a limit
# Readings and sensors. The last has more sensors than 16 bits can count.
NETWORKS = ((5, 3), (1, 1), (64, 2), (65, 300), (1025, 7), (LONG, 70_001))
TURNS = ((6, -30), (1, 0), (64, 45), (65, -360), (400, -725), (400, 100_000), (1025, -100_000), (LONG, -1))
DAYS = ((2, 5), (1, 1), (3, 96), (2, 33), (1, 1024), (1, 1001), (1025, 2))
TABLES = ((3, 4), (1, 1), (1, 64), (2, 65), (1025, 3), (2, LONG))
MOST_STEPS = 5000
CURVES = ((3, 4), (2, 1), (6, 13), (17, 4), (3, MOST_STEPS), (LONG // 3, 3))


def networks(rng: np.random.Generator, sizes: Pairs = NETWORKS) -> Inputs:
    for n, count in sizes:
        sensors = spanning(rng, 0, count, n, np.uint32)
        if n > 2:
            sensors[0], sensors[1], sensors[-1] = count, 0, 1
        offsets = (rng.uniform(1, 3, count) * rng.choice([-1, 1], count)).astype(np.float32)
        yield {"tenths": spanning(rng, -900, 600, n, np.int16), "sensors": sensors, "offsets": offsets}


def corrected(tenths: np.ndarray, sensors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return tenths / np.float32(10) - np.append(np.float32(0), offsets)[sensors]


def winds(rng: np.random.Generator, sizes: Pairs = TURNS) -> Inputs:
    for n, turn in sizes:
        directions = spanning(rng, 0, 359, n, np.int32)
        if n > 5:  # these land on north, and on each side of it
            directions[1:4] = (np.array([0, -1, 1]) - turn) % 360
        yield {"directions": directions, "turn": turn}


def showers(rng: np.random.Generator, sizes: Sizes = (5, 1, 2, 128, 129, 130, 2051, LONG)) -> Inputs:
    for n in sizes:
        rain = spanning(rng, 1, 1_000_000_000 if n > 5 else 40, n, np.int32)
        rain[20:23] = 0  # a dry spell
        yield {"rain": rain}


def wet_days(rng: np.random.Generator, shapes: Pairs = DAYS) -> Inputs:
    for shape in shapes:
        yield {"rain": spanning(rng, 1, 1_000_000 if shape[1] > 5 else 9, shape, np.int32)}


def winters(rng: np.random.Generator, shapes: Pairs = TABLES) -> Inputs:
    for days, stations in shapes:
        table = rng.uniform(-60, 40, (days, stations)).astype(np.float32)
        table[:, 0] = rng.uniform(-60, -1, days)
        if stations > 2:  # the first and the last day each hold a record
            table[0, 1], table[-1, -1] = rng.uniform(41, 50, 2)
        if stations > 4:
            table[:, 2], table[-1, 3] = np.finfo(np.float32).min, np.finfo(np.float32).max
        yield {"table": table}


def curves(rng: np.random.Generator, sizes: Pairs = CURVES) -> Inputs:
    for n, steps in sizes:
        readings = spanning(rng, -60, 60, n, np.float32)
        if steps == MOST_STEPS:  # tiny steps between large values, whose rounding errors pile up if they are added
            readings[:] = 59, 60, rng.uniform(-60, -50)
        yield {"readings": readings, "steps": steps}


def filled_in(readings: np.ndarray, steps: int) -> np.ndarray:
    places = np.arange((readings.size - 1) * steps) / steps
    return np.interp(places, np.arange(readings.size), readings).astype(np.float32)


def any_network(draw: Draw) -> dict[str, Any]:
    n, count = draw.size(), draw.size()
    tenths, sensors = draw.array(n, np.int16), draw.array(n, np.uint32, 0, count)
    return {"tenths": tenths, "sensors": sensors, "offsets": draw.array(count, np.float32, -100, 100)}


def any_wind(draw: Draw) -> dict[str, Any]:
    turn = draw.integer(-100_000, 100_000, near=(-65_536, -32_768, -720, -360, 360, 32_768, 99_720))
    return {"directions": draw.array(draw.size(), np.int32, 0, 359, near=(-turn % 360,)), "turn": turn}


def any_winter(draw: Draw) -> dict[str, Any]:
    shape, limits = draw.shape(high=(400, None), usual=(40, None)), np.finfo(np.float32)
    return {"table": draw.array(shape, np.float32, limits.min, limits.max, least=float(limits.smallest_normal))}


def any_curve(draw: Draw) -> dict[str, Any]:
    steps = draw.size(high=MOST_STEPS)
    n = draw.size(2, high=2 + 100_000 // steps, usual=20_000 // steps)
    return {"readings": draw.array(n, np.float32, -60, 60), "steps": steps}


EXERCISES = (
    Exercise(
        id="tools-errors",
        title="Which launch failed?",
        function="corrected",
        points=2,
        inputs=networks,
        edge_inputs=any_network,
        reference=corrected,
        rtol=0,
        atol=1e-3,
        large_inputs=lambda rng, n: networks(rng, [(n, n)]),
        hints=(
            "Wait for the device after each launch. Which wait is the first to raise the error?",
            "That kernel uses a value from one array as an index into another. An `unsigned` value cannot be "
            "negative: below 0 it goes round to more than four thousand million.",
            "In `look_up`, work out the index for a reading whose sensor is 0. Such a reading needs no element of "
            "`offsets` at all.",
        ),
        explanation=(
            "Sensor 0 no longer reads the table. Before, `0 - 1` in an `unsigned` was 4,294,967,295, so the read "
            "was 16 GB after `offsets`. The error appeared at `.get()` because that was the first call that waited. "
            "A wait after each launch moves the error next to its cause. Take those waits out afterwards: they "
            "keep the host from working while the GPU does."
        ),
    ),
    Exercise(
        id="tools-printf",
        title="Turn the wind vane",
        function="turned",
        points=2,
        inputs=winds,
        edge_inputs=any_wind,
        reference=lambda directions, turn: (directions + turn) % 360,
        large_inputs=lambda rng, n: winds(rng, [(n, -30)]),
        hints=(
            "Print `sum` and `angle` for one thread whose result is wrong. Which is the first that surprises you?",
            "Python's `%` and C's `%` agree only when both sides are positive. In C, the remainder has the sign of "
            "the left side.",
            "After the line that sets `angle`, it lies between -359 and 359. Bring the negative ones into range, "
            "and leave the others as they are.",
        ),
        explanation=(
            "A negative remainder is now moved up by one full circle. C rounds a quotient towards zero, so "
            "`-20 % 360` is -20 there, and 340 in Python. Every address was legal and no thread disturbed another, "
            "so no checker could object. Only the values showed it."
        ),
    ),
    Exercise(
        id="tools-memcheck",
        title="The read that the pool hides",
        function="hourly",
        points=2,
        inputs=showers,
        debug_pass=True,
        edge_inputs=lambda draw: {"rain": draw.array(draw.size(), np.int32, 0, 10**9)},
        reference=lambda rain: np.add.reduceat(rain, np.arange(0, rain.size, 2)),
        large_inputs=lambda rng, n: showers(rng, [2 * n + 1]),
        hints=(
            "memcheck gives the size of the nearest allocation. Which array has that many bytes?",
            "The report says `read`, and the address is just after that array's last byte. So one index is too "
            "large by one, in one thread.",
            "Work out both indices into `rain` for the last thread that passes the guard, when `n` is 5. That "
            "thread must still store its hour.",
        ),
        explanation=(
            "The last hour now adds its second half only if there is one. On a GPU the starter usually gave the "
            "right answer: the pool rounds each array up to 512 bytes, and the spare bytes often hold 0. They hold "
            "old data once the pool has reused that block, so the bug would have appeared later, in a long run."
        ),
    ),
    Exercise(
        id="tools-racecheck",
        title="Rain so far",
        function="so_far",
        points=2,
        inputs=wet_days,
        edge_inputs=lambda draw: {
            "rain": draw.array(draw.shape(high=(None, 1024), usual=(33, None)), np.int32, 0, 10**6)
        },
        reference=lambda rain: rain.cumsum(axis=1),
        large_inputs=lambda rng, n: wet_days(rng, [(n, 2)]),
        rules=(
            Rule("shared-work", "Many threads must share the work of a long day.", shares_the_work),
            no_thread_works_alone(
                "alone",
                "One thread does the adding of a long day. Many must share it.",
                lambda rain: rain.shape[1] > 1000,
            ),
        ),
        hints=(
            "racecheck names the same line for the read and for the write. How can one line race with itself?",
            "In each round, a thread reads its neighbour's element while that neighbour writes it. All the reads of "
            "a round must end before any of its writes begins.",
            "Split the line in the loop into a read and a write, and keep the value in a variable between them. "
            "Every thread of the block must reach every barrier.",
        ),
        explanation=(
            "Each round now has two phases: all threads read, and then all threads write. The starter's barrier kept "
            "one round apart from the next, but nothing ordered the read and the write inside a round. racecheck "
            "reports such a pair even in a run whose values are right."
        ),
    ),
    Exercise(
        id="tools-initcheck",
        title="The warmest day",
        function="warmest",
        points=2,
        inputs=winters,
        edge_inputs=any_winter,
        reference=lambda table: table.max(axis=0),
        large_inputs=lambda rng, n: winters(rng, [(2, n), (min(n, LONGEST_LOOP), 3)]),
        hints=(
            "The line that initcheck names reads two arrays. Which of them did the host never fill?",
            "A running maximum needs a first value that cannot beat any real one. Zero can: think of a station "
            "where it never thaws.",
            "Give each `record[s]` a value before the loop compares with it. The station's own first reading is "
            "always a safe choice.",
        ),
        explanation=(
            "Each record now starts from a value that no reading is below. `cp.empty` leaves whatever the memory "
            "held. Fresh memory often holds zeros, so the starter was right wherever some day was above freezing. "
            "`cp.zeros` would have satisfied initcheck and kept the bug: a tool can tell that a value was set, but "
            "not that it is the right one."
        ),
    ),
    Exercise(
        id="tools-debugger",
        title="Fill in the gaps",
        function="filled_in",
        points=2,
        inputs=curves,
        edge_inputs=any_curve,
        reference=filled_in,
        rtol=0,
        atol=1e-3,
        large_inputs=lambda rng, n: curves(rng, [(n + 1, 1)]),
        hints=(
            "Thread 6 is halfway between two readings. Which of its variables in the session does not fit that?",
            "C chooses the kind of a division from its two operands, and not from the variable that gets the result.",
            "On the line that sets `part`, one operand must be a `float` before the division happens.",
        ),
        explanation=(
            "The fraction is now computed in floating point. Before, an `int` was divided by a larger `int`, which "
            "always gives 0, and only that 0 became a `float`. The debugger showed `i % steps` as 2 and `part` as 0, "
            "so the fault had to lie between those two values."
        ),
    ),
)

ILLEGAL = "cudaErrorIllegalAddress"
DEMOS = (
    Demo("late-error", Symptom(prints="the launch returned", error=ILLEGAL, finds=("invalid-pointer",))),
    Demo("kernel-printf", Symptom(prints=r"thread 70: x = 35\.0")),
    Demo("pool-on", Symptom(prints="finished", finds=("out-of-bounds",)), sanitizer="ERROR SUMMARY: 0 errors"),
    Demo(
        "pool-off",
        Symptom(prints="finished", finds=("out-of-bounds",)),
        sanitizer=r"Invalid __global__ write of size 4 bytes\n.* in cell\.py:8\n.* by thread \(100,0,0\)",
    ),
    Demo("shared-race", Symptom(finds=("race",)), sanitizer=r"Race reported between Write access at .* in cell\.py:8"),
    Demo("global-race", Symptom(prints="of 256", finds=("race",)), sanitizer="RACECHECK SUMMARY: 0 hazards"),
    Demo(
        "unset-total",
        Symptom(finds=("uninitialized-read",)),
        sanitizer=r"Uninitialized __global__ memory read of size 4 bytes\n.* in cell\.py:7",
    ),
    Demo("short-mask", Symptom(finds=("warp-mask",)), sanitizer=r"Barrier error detected"),
    Demo("cpp-broken", Symptom(prints="6 of 8 values are wrong", error="status 1")),
    Demo("cpp-fixed", Symptom(prints="0 of 8 values are wrong")),
    Demo(
        "cpp-checks",
        Symptom(prints="no call failed", finds=("out-of-bounds",)),
        sanitizer=r"Invalid __global__ write of size 4 bytes\n.* in cell\.cu:\d+",
    ),
)

PREDICTIONS = (
    Prediction(
        "which-line-raises",
        "The kernel `clear` writes through a null pointer. Which line raises the error?",
        ("The launch of `clear`", "The first `print`", "The line with `.get()`", "None of them"),
        2,
        "A launch only puts the kernel in a queue. The error comes from a later call, usually the first that waits.",
    ),
    Prediction(
        "memcheck-with-pool",
        "One thread writes element 100 of a CuPy array that has 100 elements. What does memcheck report?",
        ("An invalid write, with its line", "An invalid write, but no line", "No errors"),
        2,
        "memcheck knows only the allocations that CUDA made. CuPy asked CUDA for 512 bytes, and the write is inside.",
    ),
    Prediction(
        "racecheck-on-global",
        "256 threads add 1 to the same counter in device memory, with no atomic. What does racecheck report?",
        ("One race", "255 races", "Nothing"),
        2,
        "racecheck looks only at shared memory. None of the four tools looks for races in device memory.",
    ),
)

LESSON = Lesson(
    title="The real tools",
    summary="Error checks, printf, compute-sanitizer and cuda-gdb: what each one finds, and what each one misses.",
    minutes=80,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
