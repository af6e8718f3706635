"""The kernels of the emulator's benchmark, with their inputs and NumPy's results. The last array is the output.

One text serves as CUDA C++ and as OpenCL C, after the macros of either.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

CUDA = """#define KERNEL extern "C" __global__ void k
#define GLOBAL
#define X (blockIdx.x * blockDim.x + threadIdx.x)
#define Y (blockIdx.y * blockDim.y + threadIdx.y)
#define THREAD_X threadIdx.x
#define THREAD_Y threadIdx.y
"""
OPENCL = """#define KERNEL __kernel void k
#define GLOBAL __global
#define X get_global_id(0)
#define Y get_global_id(1)
#define THREAD_X get_local_id(0)
#define THREAD_Y get_local_id(1)
#define __shared__ __local
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE)
#define atomicAdd atomic_add
"""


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
    small: int  # threads
    large: int
    pose: Callable[[np.random.Generator, int], Problem]
    source: str


def linear(size: int, arrays: list[np.ndarray], expected: np.ndarray) -> Problem:
    return Problem((-(-size // 256), 1, 1), (256, 1, 1), arrays, size, expected)


def square(side: int, arrays: list[np.ndarray], expected: np.ndarray) -> Problem:
    return Problem((side // 16, side // 16, 1), (16, 16, 1), arrays, side, expected.ravel())


def pose_map(random: np.random.Generator, n: int) -> Problem:
    x, y = random.random((2, n), np.float32)
    return linear(n, [x, y], 2 * x + y)


def pose_gather(random: np.random.Generator, n: int) -> Problem:
    x, index = random.random(n, np.float32), random.integers(0, n, n, np.int32)
    return linear(n, [x, index, np.zeros_like(x)], x[index])


def pose_reduction(random: np.random.Generator, n: int) -> Problem:
    x = random.integers(0, 50, n, np.int32)
    return linear(n, [x, np.zeros(1, np.int32)], x.sum(keepdims=True))


def pose_product(random: np.random.Generator, threads: int) -> Problem:
    side = round(threads**0.5)
    a, b = random.integers(0, 4, (2, side, side)).astype(np.float32)
    return square(side, [a, b, np.zeros_like(a)], a @ b)


def pose_histogram(random: np.random.Generator, n: int) -> Problem:
    x = random.integers(0, 256, n, np.uint8)
    return linear(n, [x, np.zeros(256, np.int32)], np.bincount(x, minlength=256))


def collatz_steps(value: int) -> int:
    steps = 0
    while value != 1:
        value = 3 * value + 1 if value % 2 else value // 2
        steps += 1
    return steps


def pose_collatz(random: np.random.Generator, n: int) -> Problem:
    x, steps = random.integers(1, 10_000, n, np.int32), [collatz_steps(value) for value in range(1, 10_000)]
    return linear(n, [x, np.zeros_like(x)], np.array(steps, np.int32)[x - 1])


def pose_stencil(random: np.random.Generator, threads: int) -> Problem:
    side = round(threads**0.5)
    x, expected = random.random((side, side), np.float32), np.zeros((side, side), np.float32)
    expected[1:-1, 1:-1] = (x[1:-1, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] + x[:-2, 1:-1] + x[2:, 1:-1]) * np.float32(0.2)
    return square(side, [x, np.zeros_like(x)], expected)


def pose_neighbours(random: np.random.Generator, n: int) -> Problem:
    """Particles lie roughly in order of position. Many of them get short lists, so that those fit in memory."""
    count, mass = 128 if n < 10_000 else 8, random.random(n, np.float32)
    lists = random.integers(-1000, 1000, (n, count), np.int32)
    lists += np.arange(n, dtype=np.int32)[:, None]
    lists.clip(0, n - 1, out=lists)
    expected = sum((mass[column] for column in lists.T), np.zeros_like(mass))
    return linear(n, [mass, np.full(n, count, np.int32), lists, np.zeros_like(mass)], expected)


MAP = "(GLOBAL const float* x, GLOBAL float* y, int n) { int i = X; if (i < n) y[i] = 2 * x[i] + y[i]; }"
GATHER = """(GLOBAL const float* x, GLOBAL const int* index, GLOBAL float* out, int n) {
    int i = X;
    if (i < n) out[i] = x[index[i]];
}"""
REDUCTION = """(GLOBAL const int* x, GLOBAL int* total, int n) {
    __shared__ int tile[256];
    int i = X, t = THREAD_X;
    tile[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int width = 128; width; width /= 2) {
        if (t < width) tile[t] += tile[t + width];
        __syncthreads();
    }
    if (t == 0) atomicAdd(total, tile[0]);
}"""
PRODUCT = """(GLOBAL const float* a, GLOBAL const float* b, GLOBAL float* c, int n) {
    __shared__ float A[16][16], B[16][16];
    int x = THREAD_X, y = THREAD_Y, row = Y, column = X;
    float sum = 0;
    for (int t = 0; t < n; t += 16) {
        A[y][x] = a[row * n + t + x];
        B[y][x] = b[(t + y) * n + column];
        __syncthreads();
        for (int j = 0; j < 16; j++) sum += A[y][j] * B[j][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}"""
PRODUCT_IN_C = """void k(const float* a, const float* b, float* c, int n) {
    for (int row = 0; row < n; row += 16) for (int column = 0; column < n; column += 16) {
        float A[16][16], B[16][16], sums[16][16] = {{0}};
        for (int t = 0; t < n; t += 16) {
            for (int y = 0; y < 16; y++) for (int x = 0; x < 16; x++) {
                A[y][x] = a[(row + y) * n + t + x];
                B[y][x] = b[(t + y) * n + column + x];
            }
            for (int y = 0; y < 16; y++) for (int x = 0; x < 16; x++)
                for (int j = 0; j < 16; j++) sums[y][x] += A[y][j] * B[j][x];
        }
        for (int y = 0; y < 16; y++) for (int x = 0; x < 16; x++) c[(row + y) * n + column + x] = sums[y][x];
    }
}"""
HISTOGRAM = """(GLOBAL const unsigned char* x, GLOBAL int* bins, int n) {
    int i = X;
    if (i < n) atomicAdd(&bins[x[i]], 1);
}"""
COLLATZ = """(GLOBAL const int* x, GLOBAL int* out, int n) {
    int i = X, steps = 0;
    if (i >= n) return;
    for (int value = x[i]; value != 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
    out[i] = steps;
}"""
STENCIL = """(GLOBAL const float* in, GLOBAL float* out, int n) {
    int x = X, y = Y, i = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
        out[i] = (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]) * .2f;
}"""
NEIGHBOURS = """(GLOBAL const float* mass, GLOBAL const int* counts, GLOBAL const int* lists,
        GLOBAL float* out, int n) {
    int i = X;
    if (i >= n) return;
    float total = 0;
    for (int k = 0; k < counts[i]; k++) total += mass[lists[i * counts[i] + k]];
    out[i] = total;
}"""

CASES = [
    Case("Map", 16_384, 1 << 25, pose_map, MAP),
    Case("Gather", 16_384, 1 << 25, pose_gather, GATHER),
    Case("Reduction", 16_384, 1 << 25, pose_reduction, REDUCTION),
    Case("Tiled product", 128**2, 1024**2, pose_product, PRODUCT),
    Case("Histogram", 16_384, 1 << 25, pose_histogram, HISTOGRAM),
    Case("Divergent loop", 16_384, 20_000_000, pose_collatz, COLLATZ),
    Case("Stencil", 128**2, 5792**2, pose_stencil, STENCIL),
    Case("Neighbours", 2_048, 20_000_000, pose_neighbours, NEIGHBOURS),
]
