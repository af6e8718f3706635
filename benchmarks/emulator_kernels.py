"""The kernels of the emulator's benchmark, each in CUDA C++, in Numba's dialect and in NumPy.

Import this only after NUMBA_ENABLE_CUDASIM is set. The last array of each case is its output.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import cuda

INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
NEIGHBOURS = 128


@dataclass(frozen=True)
class Problem:
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    arrays: list[np.ndarray]
    size: int  # the kernel's last argument
    expected: np.ndarray


@dataclass(frozen=True)
class Case:
    name: str
    threads: int
    source: str
    simulated: Callable[..., None]
    pose: Callable[[np.random.Generator, int], Problem]  # for about that many threads


def linear(size: int, arrays: list[np.ndarray], expected: np.ndarray) -> Problem:
    return Problem((-(-size // 256), 1, 1), (256, 1, 1), arrays, size, expected)


def square(side: int, arrays: list[np.ndarray], expected: np.ndarray) -> Problem:
    return Problem((side // 16, side // 16, 1), (16, 16, 1), arrays, side, expected)


def side_for(threads: int) -> int:
    return round(threads**0.5 / 16) * 16


def saxpy(x: np.ndarray, y: np.ndarray, n: int) -> None:
    i = cuda.grid(1)
    if i < n:
        y[i] = 2 * x[i] + y[i]


def pose_saxpy(random: np.random.Generator, n: int) -> Problem:
    x, y = random.random((2, n), np.float32)
    return linear(n, [x, y], 2 * x + y)


def gather(x: np.ndarray, index: np.ndarray, out: np.ndarray, n: int) -> None:
    i = cuda.grid(1)
    if i < n:
        out[i] = x[index[i]]


def pose_gather(random: np.random.Generator, n: int) -> Problem:
    x, index = random.random(n, np.float32), random.integers(0, n, n, np.int32)
    return linear(n, [x, index, np.zeros_like(x)], x[index])


def reduction(x: np.ndarray, total: np.ndarray, n: int) -> None:
    tile = cuda.shared.array(256, np.int32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    tile[t] = x[i] if i < n else 0
    cuda.syncthreads()
    half = 128
    while half:
        if t < half:
            tile[t] += tile[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        cuda.atomic.add(total, 0, tile[0])


def pose_reduction(random: np.random.Generator, n: int) -> Problem:
    x = random.integers(0, 100, n, np.int32)
    return linear(n, [x, np.zeros(1, np.int32)], x.sum(keepdims=True))


def matmul(a: np.ndarray, b: np.ndarray, c: np.ndarray, n: int) -> None:
    ta = cuda.shared.array((16, 16), np.float32)  # the simulator tells shared arrays apart by their lines
    tb = cuda.shared.array((16, 16), np.float32)
    x, y, (column, row) = cuda.threadIdx.x, cuda.threadIdx.y, cuda.grid(2)
    total = 0.0
    for start in range(0, 64, 16):
        ta[y, x], tb[y, x] = a[row * 64 + start + x], b[(start + y) * n + column]
        cuda.syncthreads()
        for k in range(16):
            total += ta[y, k] * tb[k, x]
        cuda.syncthreads()
    c[row * n + column] = total


def pose_matmul(random: np.random.Generator, threads: int) -> Problem:
    """The inner dimension is fixed, so that the work grows as the threads do."""
    n = side_for(threads)
    a, b = random.random((n, 64), np.float32), random.random((64, n), np.float32)
    return square(n, [a.ravel(), b.ravel(), np.zeros(n * n, np.float32)], (a @ b).ravel())


def histogram(x: np.ndarray, bins: np.ndarray, n: int) -> None:
    i = cuda.grid(1)
    if i < n:
        cuda.atomic.add(bins, x[i], 1)


def pose_histogram(random: np.random.Generator, n: int) -> Problem:
    x = random.integers(0, 256, n, np.uint8)
    return linear(n, [x, np.zeros(256, np.int32)], np.bincount(x, minlength=256))


def collatz_steps(value: int) -> int:
    steps = 0
    while value != 1:
        value = 3 * value + 1 if value % 2 else value // 2
        steps += 1
    return steps


def collatz(x: np.ndarray, out: np.ndarray, n: int) -> None:
    i = cuda.grid(1)
    if i < n:
        out[i] = collatz_steps(int(x[i]))


def pose_collatz(random: np.random.Generator, n: int) -> Problem:
    x = random.integers(1, 10_000, n, np.int32)
    return linear(n, [x, np.zeros_like(x)], np.array([collatz_steps(value) for value in range(1, 10_000)])[x - 1])


def luma(argb: np.ndarray, out: np.ndarray, n: int) -> None:
    x, y = cuda.grid(2)
    if x < n and y < n:
        p = 4 * (y * n + x)
        out[y * n + x] = (int(argb[p + 1]) * 19595 + int(argb[p + 2]) * 38470 + int(argb[p + 3]) * 7471) >> 16


def pose_luma(random: np.random.Generator, threads: int) -> Problem:
    n = side_for(threads)
    argb = random.integers(0, 256, (n * n, 4), np.uint8)
    return square(n, [argb.ravel(), np.zeros(n * n, np.uint8)], argb @ np.array([0, 19595, 38470, 7471]) >> 16)


def neighbours(mass: np.ndarray, counts: np.ndarray, lists: np.ndarray, density: np.ndarray, n: int) -> None:
    i = cuda.grid(1)
    if i < n:
        total = 0.0
        for k in range(counts[i]):
            total += mass[lists[i * NEIGHBOURS + k]]
        density[i] = total


def pose_neighbours(random: np.random.Generator, n: int) -> Problem:
    mass, lists = random.random(n, np.float32), random.integers(0, n, (n, NEIGHBOURS), np.int32)
    arrays = [mass, np.full(n, NEIGHBOURS, np.int32), lists.ravel(), np.zeros_like(mass)]
    return linear(n, arrays, mass[lists].sum(axis=1))


SAXPY = f"(const float* x, float* y, int n) {{ {INDEX} if (i < n) y[i] = 2 * x[i] + y[i]; }}"
GATHER = f"(const float* x, const int* index, float* out, int n) {{ {INDEX} if (i < n) out[i] = x[index[i]]; }}"
REDUCTION = f"""(const int* x, int* total, int n) {{
    __shared__ int tile[256];
    {INDEX} int t = threadIdx.x;
    tile[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int half = 128; half; half /= 2) {{
        if (t < half) tile[t] += tile[t + half];
        __syncthreads();
    }}
    if (t == 0) atomicAdd(total, tile[0]);
}}"""
MATMUL = """(const float* a, const float* b, float* c, int n) {
    __shared__ float ta[16][16], tb[16][16];
    int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
    float total = 0;
    for (int start = 0; start < 64; start += 16) {
        ta[y][x] = a[row * 64 + start + x];
        tb[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) total += ta[y][k] * tb[k][x];
        __syncthreads();
    }
    c[row * n + column] = total;
}"""
HISTOGRAM = f"(const unsigned char* x, int* bins, int n) {{ {INDEX} if (i < n) atomicAdd(&bins[x[i]], 1); }}"
COLLATZ = f"""(const int* x, int* out, int n) {{
    {INDEX} if (i >= n) return;
    int steps = 0;
    for (int value = x[i]; value != 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
    out[i] = steps;
}}"""
LUMA = """(const unsigned char* argb, unsigned char* out, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    const unsigned char* p = argb + 4 * (y * n + x);
    out[y * n + x] = (p[1] * 19595 + p[2] * 38470 + p[3] * 7471) >> 16;
}"""
DENSITY = f"""(const float* mass, const int* counts, const int* lists, float* density, int n) {{
    {INDEX} if (i >= n) return;
    float total = 0;
    for (int k = 0; k < counts[i]; k++) total += mass[lists[i * {NEIGHBOURS} + k]];
    density[i] = total;
}}"""

CASES = [
    Case("map", 16_384, SAXPY, saxpy, pose_saxpy),
    Case("gather", 16_384, GATHER, gather, pose_gather),
    Case("reduction", 4_096, REDUCTION, reduction, pose_reduction),
    Case("tiled matmul", 4_096, MATMUL, matmul, pose_matmul),
    Case("histogram", 16_384, HISTOGRAM, histogram, pose_histogram),
    Case("divergent loop", 16_384, COLLATZ, collatz, pose_collatz),
    Case("luma", 16_384, LUMA, luma, pose_luma),
    Case("neighbours", 1_970, DENSITY, neighbours, pose_neighbours),
]
