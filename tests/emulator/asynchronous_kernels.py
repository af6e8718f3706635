"""Right kernels that use barrier objects and asynchronous copies. Each reverses every tile of 64 numbers.

They share one source, because the headers take a second to compile. Run this file to try them with CuPy on a GPU.
"""

import numpy as np

BLOCKS, THREADS, TILES = 3, 64, 4
PRELUDE = """#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_pipeline.h>
#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
typedef cuda::barrier<cuda::thread_scope_block> Barrier;
#define START __shared__ __align__(16) int s[2][64]; int t = threadIdx.x; auto block = cg::this_thread_block(); \\
    x += blockIdx.x * 64 * n; y += blockIdx.x * 64 * n;
#define BARRIER(count) __shared__ Barrier b; if (t == 0) init(&b, count); __syncthreads();
#define TILES _Pragma("unroll 1") for (int k = 0; k < n; k++)
#define REVERSE(stage) y[64 * k + t] = s[stage][63 - t];
"""
RIGHT = {
    "barrier": "BARRIER(64) TILES { s[0][t] = x[64 * k + t]; b.arrive_and_wait(); REVERSE(0) b.arrive_and_wait(); }",
    "split_barrier": """BARRIER(64) TILES { s[k & 1][t] = x[64 * k + t]; auto token = b.arrive(); y[64 * k + t] = 0;
        b.wait(cuda::std::move(token)); REVERSE(k & 1) }""",
    "parity": """BARRIER(64) TILES { s[k & 1][t] = x[64 * k + t]; (void)b.arrive(); b.wait_parity(k & 1);
        REVERSE(k & 1) }""",
    "producer_and_consumer": """__shared__ Barrier full, empty; if (t == 0) { init(&full, 64); init(&empty, 64); }
        __syncthreads();
        if (t < 32) TILES { empty.arrive_and_wait(); s[0][t] = x[64 * k + t]; s[0][t + 32] = x[64 * k + t + 32];
            (void)full.arrive(); }
        else { (void)empty.arrive(); TILES { full.arrive_and_wait(); REVERSE(0) y[64 * k + t - 32] = s[0][95 - t];
            (void)empty.arrive(); } }""",
    "dropping_out": """BARRIER(64) if (t >= 32) { b.arrive_and_drop(); return; }
        TILES { s[0][t] = x[64 * k + t]; s[0][t + 32] = x[64 * k + t + 32]; b.arrive_and_wait();
            REVERSE(0) y[64 * k + t + 32] = s[0][31 - t]; b.arrive_and_wait(); }""",
    "copy_with_barrier": """BARRIER(64) TILES { cuda::memcpy_async(&s[0][t], x + 64 * k + t, sizeof(int), b);
        b.arrive_and_wait(); REVERSE(0) block.sync(); }""",
    "bulk_copy": """BARRIER(64) TILES { cuda::memcpy_async(block, s[0], x + 64 * k, cuda::aligned_size_t<16>(256), b);
        b.arrive_and_wait(); REVERSE(0) block.sync(); }""",
    "group_copy": "TILES { cg::memcpy_async(block, s[0], x + 64 * k, 256); cg::wait(block); REVERSE(0) block.sync(); }",
    "double_buffer": """cg::memcpy_async(block, s[0], x, 256);
        TILES { if (k + 1 < n) { cg::memcpy_async(block, s[~k & 1], x + 64 * k + 64, 256); cg::wait_prior<1>(block); }
            else cg::wait(block);
            REVERSE(k & 1) block.sync(); }""",
    "block_pipeline": """__shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
        auto pipe = cuda::make_pipeline(block, &state);
        for (int k = 0, next = 0; k < n; k++) {
            for (; next < n && next < k + 2; next++) { pipe.producer_acquire();
                cuda::memcpy_async(block, s[next & 1], x + 64 * next, 256, pipe); pipe.producer_commit(); }
            pipe.consumer_wait(); REVERSE(k & 1) pipe.consumer_release(); }""",
    "thread_pipeline": """auto pipe = cuda::make_pipeline(); TILES { pipe.producer_acquire();
        cuda::memcpy_async(&s[0][63 - t], x + 64 * k + 63 - t, 4, pipe); pipe.producer_commit(); pipe.consumer_wait();
        REVERSE(0) pipe.consumer_release(); }""",
    "zero_fill": """TILES { if (t < 16) __pipeline_memcpy_async(&s[0][4 * t], x + 64 * k + 4 * t, 16);
        if (t < 16) __pipeline_memcpy_async(&s[1][4 * t], x + 64 * k + 4 * t, 16, 12);
        __pipeline_commit(); __pipeline_wait_prior(0); __syncthreads();
        y[64 * k + t] = s[0][63 - t] + s[1][t] - (t % 4 ? 0 : s[0][t]); __syncthreads(); }""",
}


def source(bodies):
    head = 'extern "C" __global__ void {}(const int* x, int* y, int n) {{ START\n{}\n}}\n'
    return PRELUDE + "".join(head.format(*each) for each in bodies.items())


def numbers():
    return np.arange(BLOCKS * TILES * 64, dtype=np.int32) * 7


def expected():
    return numbers().reshape(-1, 64)[:, ::-1].ravel()


if __name__ == "__main__":
    import cupy as cp

    module = cp.RawModule(code=source(RIGHT))
    for name in RIGHT:
        y = cp.zeros(numbers().size, np.int32)
        module.get_function(name)((BLOCKS,), (THREADS,), (cp.asarray(numbers()), y, np.int32(TILES)))
        print(name, np.array_equal(y.get(), expected()))
