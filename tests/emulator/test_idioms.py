"""Whole algorithms as textbooks write them. Each must give NumPy's answer and no finding."""

import numpy as np
import pytest

from tests.emulator.support import Launched, zeros

X = np.random.default_rng(3).integers(0, 1000, 512, dtype=np.int32)
ROWS = X.reshape(2, 256)
HEAD = "KERNEL(const int* x, int* y, int* z) { int t = threadIdx.x, i = blockIdx.x * 256 + t; __shared__ int s[512];"
GROUPS = "#include <cooperative_groups.h>\n#include <cooperative_groups/scan.h>\nnamespace cg = cooperative_groups;\n"
# Name: what comes before the kernel, its body, and the start of `y` afterwards.
ALGORITHMS = {
    "bitonic sort": (
        "",
        """s[t] = x[i]; __syncthreads();
        for (int k = 2; k <= 256; k *= 2) for (int j = k / 2; j; j /= 2) {
            int p = t ^ j;
            if (p > t && (s[t] > s[p]) == !(t & k)) { int v = s[t]; s[t] = s[p]; s[p] = v; }
            __syncthreads();
        }
        y[i] = s[t];""",
        np.sort(ROWS).ravel(),
    ),
    "double-buffered scan": (
        "",
        """int *from = s, *to = s + 256; from[t] = x[i]; __syncthreads();
        for (int d = 1; d < blockDim.x; d *= 2) {
            to[t] = from[t] + (t >= d ? from[t - d] : 0); __syncthreads();
            int* old = from; from = to; to = old;
        }
        y[i] = from[t];""",
        ROWS.cumsum(axis=1).ravel(),
    ),
    "two-level shuffle reduction": (
        "__device__ int fold(int v) { for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d); return v; }\n",
        """int v = fold(__ldg(x + i)); if (t % 32 == 0) s[t / 32] = v; __syncthreads();
        v = t < 8 ? s[t] : 0; if (t < 32) v = fold(v); if (!t) y[blockIdx.x] = v;""",
        ROWS.sum(axis=1),
    ),
    "unrolled last warp": (
        "",
        """s[t] = x[i]; __syncthreads();
        for (int d = 128; d > 32; d /= 2) { if (t < d) s[t] += s[t + d]; __syncthreads(); }
        if (t < 32) {
            volatile int* w = s; int v = w[t];
            for (int d = 32; d; d /= 2) { v += w[t + d]; __syncwarp(); w[t] = v; __syncwarp(); }
        }
        if (!t) y[blockIdx.x] = s[0];""",
        ROWS.sum(axis=1),
    ),
    "warp-aggregated counter": (
        GROUPS,
        """if (x[i] % 3 == 0) {
            auto g = cg::coalesced_threads(); int base;
            if (g.thread_rank() == 0) base = atomicAdd(y, g.size());
            z[g.shfl(base, 0) + g.thread_rank()] = x[i];
        }""",
        [(X % 3 == 0).sum()],
    ),
    "tile scan": (
        GROUPS,
        "y[i] = cg::inclusive_scan(cg::tiled_partition<8>(cg::this_thread_block()), x[i]);",
        X.reshape(-1, 8).cumsum(axis=1).ravel(),
    ),
    "tile of several warps": (
        GROUPS + "#include <cooperative_groups/reduce.h>\n",
        """auto tile = cg::tiled_partition<128>(cg::this_thread_block());
        s[t] = x[i]; tile.sync();
        y[i] = cg::reduce(tile, s[t ^ 64], cg::plus<int>());""",
        X.reshape(-1, 128).sum(axis=1).repeat(128),
    ),
    "hash set": (
        "",
        """for (int key = x[i] % 100 + 1, slot = key * 7 % 128;; slot = (slot + 1) % 128) {
            int seen = z[slot];
            if (!seen) seen = atomicCAS(z + slot, 0, key);
            if (!seen) atomicAdd(y, 1);
            if (!seen || seen == key) break;
        }""",
        [len(set(X % 100))],
    ),
    "chained scan": (
        "",
        """if (!t) s[0] = 0; __syncthreads(); atomicAdd(s, x[i]); __syncthreads();
        if (!t) {
            int b = blockIdx.x;
            while (atomicAdd(z + b, 0) == 0 && b) {}
            __threadfence();
            y[b] = s[0] + (b ? y[b - 1] : 0); __threadfence(); atomicAdd(z + b + 1, 1);
        }""",
        ROWS.sum(axis=1).cumsum(),
    ),
    "barrier made of atomics": (
        "",
        """z[i + 1] = x[i]; __threadfence(); __syncthreads();
        if (!t) { atomicAdd(z, 1); while (*(volatile int*)z < gridDim.x) {} __threadfence(); }
        __syncthreads(); y[i] = z[512 - i];""",
        X[::-1],
    ),
    "C++ atomics": (
        "#include <cuda/atomic>\n",
        """cuda::atomic_ref<int, cuda::thread_scope_device> ready(z[0]), total(y[1]);
        total.fetch_add(x[i], cuda::memory_order_relaxed);
        if (i == 511) { z[1] = 7; ready.store(1, cuda::memory_order_release); }
        if (i == 0) { while (!ready.load(cuda::memory_order_acquire)) __nanosleep(20); y[0] = z[1]; }""",
        [7, X.sum()],
    ),
    "insertion into a local array": (
        "",
        """int best[4], n = 0;
        for (int k = 0; k < 8; k++) {
            int v = x[(i + k) % 512], j = n < 4 ? n++ : 4;
            for (; j > 0 && best[j - 1] > v; j--) if (j < 4) best[j] = best[j - 1];
            if (j < 4) best[j] = v;
        }
        y[i] = best[1];""",
        np.sort([np.roll(X, -k) for k in range(8)], axis=0)[1],
    ),
    "virtual functions": (
        """struct A { __device__ virtual int f(int v) { return v; } };
        struct B : A { __device__ int f(int v) override { return -v; } };""",
        "A a; B b; A* volatile p = t % 2 ? &b : &a; y[i] = p->f(x[i]);",
        X * (1 - np.arange(512) % 2 * 2),
    ),
    "slow path of sine": ("", "y[i] = sin(x[i] * 1e10) > 0;", np.sin(X * 1e10) > 0),
}


@pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_algorithm(name, debug):
    before, body, expected = ALGORITHMS[name]
    run = Launched(f"{before}{HEAD}\n{body} }}", 2, 256, debug=debug, x=X, y=zeros(512), z=zeros(513)).clean()
    assert (run["y"][: len(expected)] == expected).all()
