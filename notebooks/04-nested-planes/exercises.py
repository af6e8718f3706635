"""Lesson 04: a structure of pointers reaches the device one level at a time."""

import string
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from cuda_clinic.exercises import Demo, Draw, Exercise, Lesson, Prediction, Rule, Symptom, spanning, wide_and_tall
from cuda_clinic.trace import Trace

Inputs = Iterator[dict[str, Any]]
Sizes = Iterable[int]
Shapes = Iterable[tuple[int, ...]]
WORDS = ("a", "to", "the", "leaf", "table", "struct", "pointer", "café", "1,024")
LETTERS = string.punctuation + string.digits + string.ascii_letters + "àÅÿ€語🙂"
MOST_LINES, LONGEST_LINE = 1000, 1500
SHAPES = ((2, 3), (1, 1), (8, 8), (5, 13), (25, 41))
DEEP_SHAPES = ((2, 2, 3), (4, 5, 13), (1, 8, 8), (3, 1, 1), (300, 3, 7), (5, 25, 41))
SEGFAULT = "(?i)segmentation fault"


def exposures(rng: np.random.Generator, depth: int, height: int, width: int) -> np.ndarray:
    planes = spanning(rng, 0, 65_535, (4, depth, height, width), np.uint16)
    planes[3] = rng.integers(1, 200, (depth, height, width))
    if height * width > 8:  # one pixel has the most samples that there can be, and one has a single sample
        planes[3, :, 0, 0] = 65_535
        planes[3, :, -1, -9:] = np.arange(depth)[:, None] == 0
    return planes


def four_exposures(rng: np.random.Generator, shapes: Shapes = SHAPES) -> Inputs:
    for height, width in shapes:
        yield {"planes": exposures(rng, 4, height, width)}


def any_exposures(rng: np.random.Generator, shapes: Shapes = DEEP_SHAPES) -> Inputs:
    for shape in shapes:
        yield {"planes": exposures(rng, *shape)}


def sentence(rng: np.random.Generator, words: int) -> str:
    spaced = [word + " " * rng.integers(1, 3) for word in rng.choice(WORDS, words)]
    return " " * rng.integers(2) + "".join(spaced).rstrip() + " " * rng.integers(2)


def texts(rng: np.random.Generator, sizes: Sizes = (3, 1, 9, 32, 33, MOST_LINES)) -> Inputs:
    for n in sizes:
        lines = [sentence(rng, words) for words in rng.integers(1, 7, n)]
        if n > 4:
            lines[0], lines[2], lines[3], lines[4] = "", "  ", "", " café à emporter "
        if n == MOST_LINES:  # the text has more bytes than 16 bits can count
            lines[100:400] = (" ".join([line] * 12) for line in lines[100:400])
        if n == 9:
            for k in (5, 8):
                lines[k] = "".join(rng.choice(["a ", "I ", "of"], LONGEST_LINE // 2 - 1)) + " a"
            lines[6] = " one more"  # over 256 words
        yield {"text": "\n".join(lines)}


def sample_counts(planes: np.ndarray) -> np.ndarray:
    return planes[3].sum(axis=0, dtype=np.int32)


def developed(planes: np.ndarray) -> np.ndarray:
    return planes[:3].sum(axis=(0, 1), dtype=np.int32) // sample_counts(planes)


def words_per_line(text: str) -> np.ndarray:
    return np.array([len(line.split()) for line in text.split("\n")], dtype=np.int32)


def uses_no_tables(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    """Whether every pointer that a launch could reach was one of its own arguments."""
    return all(pointer.source is None for step in trace.steps if step.launch for pointer in step.pointers)


def sends_the_planes_together(trace: Trace, inputs: Mapping[str, Any]) -> bool:
    copies = (step.nbytes for step in trace.steps if step.action == "copy")
    return not trace.launches or max(copies, default=0) >= inputs["planes"].nbytes


def any_planes(draw: Draw, depth: int = 4, least_samples: int = 1) -> dict[str, Any]:
    height, width = draw.shape(area=4200)
    light = draw.array((3 * depth, height, width), np.uint16).reshape(3, depth, height, width)
    counts = draw.array((depth, height, width), np.uint16)
    counts[draw.rng.integers(depth)] += ~counts.any(axis=0) & bool(least_samples)
    return {"planes": np.concatenate([light, counts[None]])}


def any_text(draw: Draw) -> dict[str, Any]:
    n, longest = draw.size(high=130, usual=8), draw.size(high=300, usual=65)
    lengths, letters = draw.array(n, np.int32, 0, longest), draw.array((n, longest), np.int32, 0, len(LETTERS) - 1)
    spaces = draw.array((n, longest), np.uint8, 0, 2) == 0
    rows = np.where(spaces, " ", np.array([*LETTERS])[letters])
    lengths[-1] = max(lengths[-1], 1)
    return {"text": "\n".join("".join(row[:length]) for row, length in zip(rows, lengths, strict=True))}


EXERCISES = (
    Exercise(
        id="planes-deep-copy",
        title="A deep copy",
        function="developed",
        points=3,
        inputs=four_exposures,
        edge_inputs=any_planes,
        edge_count=36,
        reference=developed,
        images=True,
        large_inputs=lambda rng, n: four_exposures(rng, wide_and_tall(n)),
        exact_dtype=True,
        hints=(
            "`mat->red[k][i]` follows three pointers. Which memory does each of them lead to?",
            "Uploading the struct sends its four numbers as they are. Every address that the kernel will follow has "
            "to be a device address *before* the thing that holds it is sent.",
            "Two lines in the loop ask an array where it is on the host. Each should record where a copy of that "
            "array is on the device, and a table must be full before it goes.",
        ),
        explanation=(
            "The host stores only into `tables` and `mat`, which are its own, and the kernel follows only device "
            "addresses. In between, the host's tables are a staging area: host memory that holds device addresses. "
            "That is perfectly legal, so long as the host never follows them. An upload is a snapshot, which is why "
            "each level had to be complete before it was sent."
        ),
    ),
    Exercise(
        id="planes-free",
        title="Free all of it",
        function="sample_counts",
        points=3,
        inputs=four_exposures,
        edge_inputs=lambda draw: any_planes(draw, least_samples=0),
        edge_count=36,
        reference=sample_counts,
        forbid=("leak",),
        images=True,
        large_inputs=lambda rng, n: four_exposures(rng, wide_and_tall(n)),
        hints=(
            "How many times is `malloc` called, and how many times `free`? Where are the other addresses kept?",
            "`free` gives back one allocation and never looks inside it. The only record of the planes' addresses is "
            "in the tables, on the device, and a table that has been freed can no longer be read.",
            "In `release`, work down from the struct to each table, fetching the addresses at each level. Free a "
            "thing only when you have finished reading it, and remember that the tables are allocations too.",
        ),
        explanation=(
            "Each of the 21 allocations now has its `free`. The host cannot follow a device pointer, so finding the "
            "planes again takes five copies back, each made while its source still exists. Real programs often spare "
            "themselves that walk by keeping a list of every address on the host, as `alive` did in exercise 1."
        ),
    ),
    Exercise(
        id="planes-flat",
        title="One flat allocation",
        function="developed_flat",
        points=2,
        inputs=any_exposures,
        edge_inputs=lambda draw: any_planes(draw, draw.size(high=300, usual=8)),
        edge_count=36,
        reference=developed,
        images=True,
        rules=(
            Rule(
                "no-tables",
                "The kernel is given a table of pointers. This exercise asks it to calculate where each plane starts.",
                uses_no_tables,
            ),
            Rule("one-copy", "The planes are sent in parts. Send all of them in one copy.", sends_the_planes_together),
        ),
        large_inputs=lambda rng, n: any_exposures(rng, [(1, 1, n), (1, n, 1)]),
        exact_dtype=True,
        hints=(
            "Work out the index for member 1, exposure 0, and then for member 0, exposure 1. Should they be equal?",
            "A step along one axis skips everything in the axes after it. The next pixel is one element on, and the "
            "next exposure is one plane on. How far on is the next member?",
            "Only the index in `pixel` is wrong. One of that function's parameters is never used.",
        ),
        explanation=(
            "All of red's planes come before the first of green's, so a step to the next member skips `depth` planes. "
            "That multiplication replaces two loads from memory, and the 21 allocations become one. Better still, "
            "the data holds no addresses, so it means the same on the host, on the device and in a file."
        ),
    ),
    Exercise(
        id="planes-lines",
        title="Lines of text",
        function="words_per_line",
        points=3,
        inputs=texts,
        edge_inputs=any_text,
        reference=words_per_line,
        exact_dtype=True,
        hints=(
            "The table is on the device. Is a single letter of the text?",
            "A list of strings is a table with leaves of different lengths. Either send each leaf and store its "
            "device address, or send all the lines end to end and record where each starts.",
            "Look at what goes into `table`. Whatever you upload must include each line's closing zero, and must be "
            "kept in a variable until the kernel has finished.",
        ),
        explanation=(
            "The lines were the leaves, and they had to go first. With pieces of different sizes you cannot "
            "calculate where each starts, but you can still go flat: join them in one array, and send a second array "
            "of starting offsets. That takes two copies however many lines there are, and it is how sparse matrices "
            "and columns of strings are usually stored on a GPU."
        ),
    ),
)

DEMOS = (
    Demo("struct-and-dtype", emulator=Symptom(prints="12 bytes, and the area is 307200")),
    Demo("pointer-table", emulator=Symptom(prints=r"(?s)has 32 bytes.*\[300 301 302 303 304 305\]")),
    Demo("forum-program", emulator=Symptom(prints=r"\Aallocating\s*\Z", error=SEGFAULT, finds=("crash",))),
    Demo(
        "missing-ampersand",
        emulator=Symptom(
            prints=r"at first: +red = (\w+), bystander = 0x7\n"
            r"without &: red = \1, bystander = (0x\w{2,})\n"
            r"with &: +red = (?!\1,)\w+, bystander = \2\n"
        ),
    ),
    Demo(
        "table-on-the-device",
        emulator=Symptom(prints=r"\Athe table is allocated\s*\Z", error=SEGFAULT, finds=("device-pointer-on-host",)),
    ),
    Demo(
        "array-is-not-a-table",
        emulator=Symptom(
            prints="as an address: 0x1110111011101110",
            error="cudaErrorIllegalAddress",
            finds=("argument-mismatch", "invalid-pointer"),
        ),
        gpu=Symptom(prints="as an address: 0x1110111011101110", error="cudaError(IllegalAddress|InvalidAddressSpace)"),
    ),
    Demo("cpp-broken", emulator=Symptom(error="Segmentation fault", finds=("device-pointer-on-host",))),
    Demo("cpp-fixed", emulator=Symptom(prints=r"\b0 of 2400 pixels are wrong")),
)

PREDICTIONS = (
    Prediction(
        "size-of-the-table",
        "A table leads to four planes, each of six 2-byte pixels. How many bytes does the table itself take?",
        ("8", "32", "48", "80"),
        answer=1,
        reveal="Four addresses of 8 bytes each. The table would be no bigger if the planes had a million pixels.",
    ),
    Prediction(
        "how-far",
        "How far will the program below get?",
        (
            "The kernel will not compile",
            "It will crash before it prints `launching`",
            "It will print `launching`, and the kernel will crash",
            "To the end, with no message",
        ),
        answer=1,
        reveal="It dies while allocating. Whatever is or is not wrong with the kernel has no chance to matter.",
    ),
    Prediction(
        "without-the-ampersand",
        "`mat->red` holds the address of `bystander`. What does `cudaMalloc(mat->red, 32)` change?",
        ("`mat->red`", "`bystander`", "Both", "Neither: it returns an error"),
        answer=1,
        reveal="It stores at the address that it is given. It has no way to know that you meant another.",
    ),
    Prediction(
        "with-every-ampersand",
        "The struct is on the host. Which call fails: `cudaMalloc(&mat->red, ...)`, or the "
        "`cudaMalloc(&mat->red[k], ...)` that follows?",
        ("The first", "The second", "Neither"),
        answer=1,
        reveal="Ask where each call has to store its result. After the first, where does `mat->red` point?",
    ),
    Prediction(
        "free-the-root",
        "The struct, its four tables and their sixteen planes each came from `malloc`. You free the struct. "
        "How many allocations remain?",
        ("None", "4", "16", "20"),
        answer=3,
        reveal="All the other 20 remain, and the addresses that led to them went with the struct. To CUDA, an "
        "allocation is only bytes: it does not know that some of them are pointers.",
    ),
    Prediction(
        "array-for-a-table",
        "A kernel that expects `unsigned short**` is given a 4×6 CuPy array of pixels. What happens?",
        (
            "It works: the array has two dimensions",
            "CuPy refuses the argument",
            "The kernel uses pixels as an address",
        ),
        answer=2,
        reveal="CuPy passes the address of the first pixel and checks no types. The kernel reads it as a table.",
    ),
)

LESSON = Lesson(
    title="Sixteen planes and a crash",
    summary="Nested pointers are copied from the leaves up, or replaced by one flat allocation.",
    minutes=70,
    exercises=EXERCISES,
    demos=DEMOS,
    predictions=PREDICTIONS,
    host_only_copies=True,
)
