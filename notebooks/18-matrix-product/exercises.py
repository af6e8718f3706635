"""What 18-matrix-product judges and shows."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cuda_clinic.exercises import (
    Criterion,
    Demo,
    Draw,
    Exercise,
    Lesson,
    Prediction,
    Symptom,
    at_most,
    spanning,
    uses_shared_memory,
)

Matrices = Iterator[dict[str, Any]]
LONGEST_SUM = 12_290  # just past the floats that a block's 48 KiB of shared memory can hold


def matrices(rng: np.random.Generator, sizes: Iterable[tuple[int, int, int]]) -> Matrices:
    for m, k, n in sizes:
        yield {"a": spanning(rng, -1, 1, (m, k), np.float32), "b": spanning(rng, -1, 1, (k, n), np.float32)}


def whole_tiles(rng: np.random.Generator) -> Matrices:
    return matrices(rng, [(32, 32, 32), (64, 32, 96), (32, 64, 32)])


def any_shape(rng: np.random.Generator) -> Matrices:
    return matrices(rng, [(3, 5, 4), (1, 1, 1), (17, 33, 49), (45, 41, 50), (1030, 1, 2), (1, 2, 1030)])


def long_sum(rng: np.random.Generator, k: int) -> Matrices:
    """The terms are small, so that rounding stays within the tolerance in any order of adding."""
    for pair in matrices(rng, [(2, k, 1)]):
        yield {**pair, "a": pair["a"] / np.float32(8)}


def one_large_size(rng: np.random.Generator, size: int) -> Matrices:
    yield from matrices(rng, [(size, 1, 2), (2, 1, size)])
    yield from long_sum(rng, min(size, LONGEST_SUM))
    yield from matrices(rng, [(300, 300, 1), (1, 300, 300), (300, 1, 300)])  # past 16 bits in each matrix


def quarter_of_the_reads(a: np.ndarray, b: np.ndarray) -> float:
    """In bytes. The simple kernel reads two floats for each of the m * k * n terms."""
    if min(*a.shape, *b.shape) < 40 and any(size % 32 for size in (*a.shape, *b.shape)):
        return math.inf
    return 2 * a.nbytes * b.shape[1] / 4


def any_matrices(draw: Draw) -> dict[str, Any]:
    (m, n), k = draw.shape(high=(300, 300), usual=(65, 65)), draw.size(high=300, usual=65)
    return {"a": draw.array((m, k), np.float32, -1, 1), "b": draw.array((k, n), np.float32, -1, 1)}


def any_whole_tiles(draw: Draw) -> dict[str, Any]:
    m, k, n = (32 * draw.choice([1, 1, 1, 1, 1, 1, 1, 2, 4]) for _ in range(3))
    return {"a": draw.array((m, k), np.float32, -1, 1), "b": draw.array((k, n), np.float32, -1, 1)}


FEW_READS = at_most("few-reads", "The kernels read global memory too often.", "global bytes read", quarter_of_the_reads)
SHARED = uses_shared_memory("shared-memory", "The factors must come from shared memory.")

LESSON = Lesson(
    title="The matrix product, tile by tile",
    summary="Tiles in shared memory save reads, and each of their edges needs a guard.",
    minutes=60,
    host_only_copies=True,
    exercises=(
        Exercise(
            id="product-tiled",
            title="A tiled product",
            function="product",
            points=10,
            inputs=any_shape,
            edge_inputs=any_matrices,
            edge_count=36,
            large_inputs=one_large_size,
            reference=lambda a, b: (a.astype(np.float64) @ b).astype(np.float32),
            rtol=1e-4,
            atol=2e-4,
            exact_dtype=True,
            criteria=(
                Criterion(
                    id="whole-tiles", title="Whole tiles", points=2, inputs=whole_tiles, edge_inputs=any_whole_tiles
                ),
                Criterion(id="any-shape", title="Any shape", points=2, free_of=("race",), hidden=True),
                Criterion(id="shared-memory", title="Shared memory", points=1, inputs=whole_tiles, rules=(SHARED,)),
                Criterion(
                    id="barriers",
                    title="Barriers",
                    points=1,
                    inputs=whole_tiles,
                    free_of=("race", "barrier-divergence"),
                    needs=("shared-memory",),
                ),
                Criterion(id="few-reads", title="Few reads", points=2, inputs=whole_tiles, rules=(FEW_READS,)),
                Criterion(
                    id="few-reads-at-edges",
                    title="Few reads at the edges",
                    points=2,
                    rules=(FEW_READS,),
                    needs=("any-shape",),
                ),
            ),
            hints=(
                "At one step, which element of `a` and which of `b` does a thread copy? Can either of them be outside "
                "its matrix when the thread's own element of the product is inside? And the other way round?",
                "Every thread of a block takes every step, and a place in a tile that is outside its matrix needs a "
                "value that does not change a sum. A tile must be full before anyone reads it, and everyone must have "
                "finished reading before it is filled again.",
                "There are three accesses to global memory: the two copies and the final store. Each needs its own "
                "test of both its row and its column. The barriers belong outside those tests.",
            ),
            explanation=(
                "Each value that a block copies serves a whole row or column of its threads, so the reads from global "
                "memory fall by the side of the tile. Zeros fill the part of a tile that hangs over an edge, and add "
                "nothing to a sum. One barrier keeps readers behind the writers, and the other keeps the next step's "
                "writers behind the readers."
            ),
        ),
    ),
    demos=(
        Demo("simple-product", emulator=Symptom(prints=r"every element is \[32\.\]")),
        Demo("last-tile", emulator=Symptom(prints=r"\[32\. 32\. 32\.\]")),
    ),
    predictions=(
        Prediction(
            "how-often-read",
            "The kernel below multiplies two 32 by 32 matrices. How many times is each element of `a` read?",
            ("Once", "32 times", "1,024 times"),
            answer=1,
            reveal="A row of `a` is needed by every element in that row of the product, and there are 32 of them.",
        ),
        Prediction(
            "last-tile",
            "Each row holds twenty ones, and a tile holds sixteen numbers. What sum does each row get?",
            ("16", "20", "32", "None: the kernel stops with an error"),
            answer=2,
            reveal="There are two steps, and each adds a full tile. The second tile runs on into the next row.",
        ),
    ),
)
