"""Lesson 07: a struct and its dtype must agree on every width, offset and size."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from cuda_clinic.exercises import Demo, Draw, Exercise, Lesson, Prediction, Rule, Symptom, rescaled, spanning
from cuda_clinic.trace import Trace

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]
SIZES = (3, 12, 1, 64, 65, 1025)
# A number of samples, how many to skip, and how far into its allocation the array starts.
CLIPS = ((12, 4, 0), (14, 1, 0), (42, 6, 2), (7, 3, 0), (263, 3, 0), (256, 0, 0), (20, 4, 1), (9, 0, 3), (4105, 2, 0))
LOGGED_ECHO = np.dtype([("beam", "u1"), ("delay", "f4"), ("speed", "u2")])


def orders(rng: np.random.Generator, sizes: Sizes = SIZES) -> Inputs:
    for n in sizes:
        counts = spanning(rng, 0, 500 * min(n, 2000), n, np.int64)
        counts[20::50] *= -1  # goods that were returned
        yield {"prices": rng.uniform(1, 90, n), "counts": counts}


def readings(rng: np.random.Generator, sizes: Sizes = SIZES) -> Inputs:
    for n in sizes:
        gains, offsets = spanning(rng, 0, 255, n, np.int64), spanning(rng, -32_768, 32_767, n, np.int64)
        yield {"gains": gains, "values": rng.uniform(-40, 40, n), "offsets": offsets}


def recordings(rng: np.random.Generator, clips: Shapes = CLIPS) -> Inputs:
    for n, start, lead in clips:
        yield {"samples": rng.uniform(1, 9, lead + n).astype(np.float32), "start": start, "lead": lead}


def logs(rng: np.random.Generator, sizes: Sizes = SIZES) -> Inputs:
    for n in sizes:
        echoes = np.zeros(n, LOGGED_ECHO)
        echoes["beam"] = spanning(rng, 0, 255, n, np.uint8)
        echoes["delay"] = rng.uniform(0.1, 4, n)
        echoes["speed"] = rng.integers(1400, 1600, n) if n < 65 else spanning(rng, 0, 65_535, n, np.uint16)
        yield {"log": echoes.view(np.uint8)}


def call_on_device(answer: Callable[..., Any], samples: np.ndarray, start: int, lead: int) -> Any:
    import cupy as cp

    return answer(cp.asarray(samples)[lead:], start)


def group_means(samples: np.ndarray, start: int, lead: int) -> np.ndarray:
    start += lead
    groups = (samples.size - start) // 4
    return samples[start : start + 4 * groups].reshape(groups, 4).mean(axis=1)


def logged_depths(log: np.ndarray) -> np.ndarray:
    echoes = log.view(LOGGED_ECHO)
    return echoes["delay"] * echoes["speed"] / 2


def reads_records(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    """Whether some launch takes all that it needs from one array."""
    sources = (sum(each.reads.any() and not each.writes.any() for each in launch.touches) for launch in trace.launches)
    return min(sources, default=0) <= 1


def any_orders(draw: Draw) -> dict[str, Any]:
    n = draw.size()
    return {"prices": draw.array(n, np.float64), "counts": draw.array(n, np.int32).astype(np.int64)}


def any_readings(draw: Draw) -> dict[str, Any]:
    n = draw.size()
    gains, values, offsets = (draw.array(n, dtype) for dtype in (np.uint8, np.float64, np.int16))
    return {"gains": gains.astype(np.int64), "values": values, "offsets": offsets.astype(np.int64)}


def any_recording(draw: Draw) -> dict[str, Any]:
    start, lead = draw.size(0), draw.choice(range(5))
    n = lead + start + 4 * draw.size() + draw.choice(range(4))
    return {"samples": draw.array(n, np.float32), "start": start, "lead": lead}


def any_log(draw: Draw) -> dict[str, Any]:
    echoes = np.zeros(draw.size(), LOGGED_ECHO)
    for field in ("beam", "delay", "speed"):
        echoes[field] = draw.array(echoes.size, LOGGED_ECHO[field])
    return {"log": echoes.view(np.uint8)}


EXERCISES = (
    Exercise(
        id="layout-width",
        title="The same words, other widths",
        function="line_totals",
        points=2,
        inputs=rescaled(orders, "prices"),
        edge_inputs=any_orders,
        reference=lambda prices, counts: (prices * counts).astype(np.float32),
        large_inputs=lambda rng, n: orders(rng, [n]),
        exact_dtype=True,
        rules=(Rule("records", "The kernel reads separate arrays. Keep passing one array of records.", reads_records),),
        hints=(
            "Print `LINE` and `LINE.itemsize`. How many bytes does the kernel's `Line` have?",
            "`float` and `int` are words in both languages, and they do not mean the same widths. Lesson 06 has the "
            "table.",
            "Both fields of `LINE` need a NumPy type that has its width in its name.",
        ),
        explanation=(
            "In a dtype, Python's `float` and `int` have eight bytes each. In CUDA they have four. The kernel took "
            "the two halves of the first price for a whole record, and the halves of the first count for the next. "
            "Always spell out the widths in a dtype that a kernel will read."
        ),
    ),
    Exercise(
        id="layout-padding",
        title="Mind the gaps",
        function="calibrate",
        points=2,
        inputs=readings,
        edge_inputs=any_readings,
        reference=lambda gains, values, offsets: gains * values + offsets,
        rtol=1e-12,
        atol=1e-9,
        rounding_error=lambda gains, values, offsets: 1e-15 * np.abs(offsets),
        large_inputs=lambda rng, n: readings(rng, [n]),
        exact_dtype=True,
        hints=(
            "At which byte does `value` start in the struct, and at which in the dtype? Where does the second record "
            "start in each?",
            "C adds padding before a member to align it, and after the last member to align the next record. The "
            "dtype needs both kinds.",
            "The definition of `READING` packs its fields. Ask NumPy for C's rules there, or add the padding as "
            "fields of your own.",
        ),
        explanation=(
            "The starter's struct has its members at bytes 0, 8 and 16, and a size of 24. Its dtype had them at 0, 1 "
            "and 9, in 11 bytes, so the kernel read the wrong bytes and then ran off the end. More than half of that "
            "struct is padding. With the `double` first and the `unsigned char` last it would take 16 bytes, and the "
            "dtype would still need the five at the end."
        ),
    ),
    Exercise(
        id="layout-vector",
        title="Start anywhere",
        function="downsample",
        points=3,
        inputs=rescaled(recordings, "samples"),
        edge_inputs=any_recording,
        rounding_error=lambda samples, start, lead: 1e-6 * group_means(np.abs(samples), start, lead),
        harness=call_on_device,
        reference=group_means,
        large_inputs=lambda rng, n: recordings(rng, [(5 * n + 2, n, 0)]),
        hints=(
            "Print `d_rest.data.ptr % 16` for a `start` that works and for one that fails. What differs?",
            "A 16-byte load needs an address that is a multiple of 16. Either the data must move to such an address, "
            "or the loads must get smaller. Being contiguous is not the same as being aligned.",
            "`d_rest` is a view into the middle of an allocation, and a new allocation is always aligned. Or look at "
            "the type of the kernel's first parameter: a `float` needs only a multiple of 4.",
        ),
        explanation=(
            "A slice's address is its array's plus `4 * start`, which suits a `float4` for one `start` in four. A "
            "copy begins at an aligned address, at the cost of moving the data. Four `float` loads work anywhere and "
            "move nothing. `cp.ascontiguousarray` is no help here: the slice is contiguous already, so it is not "
            "copied."
        ),
    ),
    Exercise(
        id="layout-file",
        title="A layout that is not yours to choose",
        function="depths",
        points=3,
        inputs=logs,
        edge_inputs=any_log,
        reference=logged_depths,
        debug_pass=True,
        large_inputs=lambda rng, n: logs(rng, [n]),
        exact_dtype=True,
        hints=(
            "What is `sizeof(Echo)`? And at which byte of the file is the first `delay`: could a GPU load a `float` "
            "from there?",
            "There are two layouts, the file's and the struct's, and something has to move bytes from one to the "
            "other. In NumPy, `view` reads the same bytes as another dtype, and `astype` converts field by field into "
            "new memory.",
            "Before the upload, read `log` with a dtype that matches the file, and convert it to one that matches the "
            "struct. Or give the kernel bytes, and have it `memcpy` each member into a local variable.",
        ),
        explanation=(
            "The compiler padded the manual's seven bytes to twelve. An array of bytes may hold anything, so the "
            "emulator could not compare layouts, and saw only the overrun. Casting an address in the log to `float*` "
            "would have been misaligned for three echoes in four. Packed data has to be unpacked: once on the host, "
            "or byte by byte in the kernel."
        ),
    ),
)

DEMOS = (
    Demo(
        "unused-member",
        emulator=Symptom(
            prints=r"device: +\[10\. 11\. 12\. 13\. 14\. 15\.\]\nthe kernel sees: \[10\.  0\.  0\. 12\.  0\.  0\.\]",
            finds=("layout-mismatch",),
        ),
    ),
    Demo("ask-the-compiler", emulator=Symptom(prints=r"\[0, 8, 16\] size 24\n.*\[0, 4, 12\] size 16")),
    Demo(
        "vector-member",
        emulator=Symptom(prints=r"align=True: +x is 4\.0\npadded by hand: x is 1\.0", finds=("layout-mismatch",)),
    ),
    Demo(
        "sliced-vectors",
        emulator=Symptom(
            prints=r"\[4\. 5\. 6\. 7\.\]\nfrom 1: address % 16 is 4",
            error="cudaErrorMisalignedAddress",
            finds=("misaligned",),
        ),
    ),
)

PREDICTIONS = (
    Prediction(
        "unused-member",
        "Six records hold the values 10 to 15. Their unused `tag` has eight bytes in the dtype and four in the "
        "struct. Which values does the kernel get right?",
        ("All six", "Only the first", "The first three", "None"),
        answer=1,
        reveal="Only the first is in its place. One other value does turn up, in the wrong record.",
    ),
    Prediction(
        "how-big",
        "A `float` has 4 bytes and a `double` has 8. How large is "
        "`struct Body { float mass; double energy; float radius; }`?",
        ("16 bytes", "20 bytes", "24 bytes", "32 bytes"),
        answer=2,
        reveal="A third of it holds nothing. Run the cell to see where the members are.",
    ),
    Prediction(
        "vector-member",
        "A struct has a `float` and then a `float4`. Its dtype is made with `align=True`, and the four floats are "
        "1, 2, 3 and 4. What does the kernel read as `x` in the first record?",
        ("1", "4", "0", "Nothing: it faults"),
        answer=1,
        reveal="The kernel looks 12 bytes further on than NumPy put it, and finds the fourth float.",
    ),
    Prediction(
        "sliced-vectors",
        "A kernel loads one `float4` from a slice of twelve floats. Which of `d_x[0:]`, `d_x[4:]` and `d_x[1:]` work?",
        ("All three", "Only `d_x[0:]`", "`d_x[0:]` and `d_x[4:]`", "All three, but `d_x[1:]` is slower"),
        answer=2,
        reveal="Four floats are 16 bytes, so the second slice is aligned too. The third ends the program.",
    ),
)

LESSON = Lesson(
    title="Only the first record is right",
    summary="A struct and its dtype must agree on widths and padding, and an address must suit its type.",
    minutes=50,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
