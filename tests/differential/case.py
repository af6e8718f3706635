"""A generated kernel, how it is run, and how its results are compared.

Every kernel reads rows of 64-bit words from `in` and writes rows to `out`, with one column for each thread.
"""

import functools
import hashlib
import math
import re
from dataclasses import dataclass

import numpy as np

from tests.differential.seeded import FLOAT_LAYOUTS, width

PRELUDE = """
typedef unsigned long long u64; typedef unsigned u32; typedef unsigned short u16; typedef unsigned char u8;
typedef long long s64; typedef int s32; typedef short s16; typedef signed char s8;
typedef float f32; typedef double f64;
#define THREAD (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))
#define THREADS (blockDim.x * blockDim.y * blockDim.z)
#define COLUMN (THREAD + THREADS * (blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z)))
template <class To, class From> __device__ __forceinline__ To bits(From from) {
    To to; memcpy(&to, &from, sizeof to); return to;
}
template <int> struct Word;
template <> struct Word<1> { typedef u8 type; };
template <> struct Word<2> { typedef u16 type; };
template <> struct Word<4> { typedef u32 type; };
template <> struct Word<8> { typedef u64 type; };
template <class T> __device__ __forceinline__ u64 word(T value) { return bits<typename Word<sizeof(T)>::type>(value); }
#define GET(T, row) bits<T>((Word<sizeof(T)>::type) in[(row) * lanes + i])
#define PUT(row, ...) out[(row) * lanes + i] = word(__VA_ARGS__)
"""


@dataclass(frozen=True)
class Row:
    """One result of each thread. It must match bit for bit, unless it has a tolerance or `any_nan`."""

    label: str
    kind: str = "u64"
    any_nan: bool = False
    ulps: int = 0
    absolute: float = 0.0

    def normalised(self, words):
        if not self.any_nan or self.kind not in FLOAT_LAYOUTS:
            return words
        return np.where(np.isnan(_as_floats(words, self.kind)), np.uint64(2 ** (width(self.kind) - 1) - 1), words)

    def agrees(self, ours, theirs):
        return _close(self, self.kind, ours, theirs) if self.ulps else ours == theirs


@dataclass(frozen=True, eq=False)
class Case:
    """`source` may hold the kernels of several cases, which then share one slow compilation."""

    name: str
    source: str
    inputs: list
    rows: list
    grid: tuple = (1,)
    block: tuple = (64,)
    shared_bytes: int = 0
    options: tuple = ()

    @property
    def digest(self):
        launch = repr((self.source, self.grid, self.block, self.shared_bytes, self.options))
        return hashlib.sha256(launch.encode() + np.array(self.inputs, "<u8").tobytes()).hexdigest()[:16]

    def run(self, cp):
        """Plain CuPy: `cp` is the real one or the stand-in."""
        lanes = math.prod(self.grid) * math.prod(self.block)
        out = cp.zeros((len(self.rows), lanes), np.uint64)
        function = _module(cp, self.source, self.options).get_function(self.name)
        inputs = cp.asarray(np.array(self.inputs, np.uint64))
        function(self.grid, self.block, (inputs, out), shared_mem=self.shared_bytes)
        return [row.normalised(words) for row, words in zip(self.rows, out.get(), strict=True)]


def kernel(name, lanes, statements):
    head = f'extern "C" __global__ void {name}(const u64* in, u64* out) {{'
    return "\n".join([head, f"const u32 lanes = {lanes}, i = COLUMN;", *statements, "}\n"])


def expand(pattern):
    """`a[b,c][,d]` gives ab, abd, ac and acd."""
    choice = re.search(r"\[([^][]*)\]", pattern)
    if not choice:
        return [pattern]
    before, after = pattern[: choice.start()], pattern[choice.end() :]
    return [text for option in choice[1].split(",") for text in expand(before + option + after)]


def batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


@functools.lru_cache(maxsize=1)
def _module(cp, source, options):
    return cp.RawModule(code=source, options=options)


def _as_floats(words, kind):
    if kind == "bf16":
        return _as_floats(words << 16, "f32")
    size = width(kind) // 8
    with np.errstate(invalid="ignore"):
        return words.astype(f"u{size}").view(f"f{size}").astype(float)


def _close(row, kind, ours, theirs):
    if kind.endswith("x2"):
        low, high = (_close(row, kind[:-2], ours >> shift & 0xFFFF, theirs >> shift & 0xFFFF) for shift in (0, 16))
        return low & high
    a, b = _as_floats(ours, kind), _as_floats(theirs, kind)
    # Floats of one sign are ordered as their bits are.
    near = np.maximum(ours, theirs) - np.minimum(ours, theirs) <= row.ulps
    with np.errstate(all="ignore"):
        return np.where(np.isnan(a) | np.isnan(b), np.isnan(a) & np.isnan(b), near | (abs(a - b) < row.absolute))
