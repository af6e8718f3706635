# Only the first warp waits at the barrier; the second goes on to use the tile.
# fix: if (threadIdx.x < 32) __syncthreads(); => __syncthreads();
import cupy as cp

SOURCE = r"""
extern "C" __global__ void reverse(int* x) {
    __shared__ int tile[64];
    tile[threadIdx.x] = x[threadIdx.x];
    if (threadIdx.x < 32) __syncthreads();  // expect: barrier-divergence
    x[threadIdx.x] = tile[63 - threadIdx.x];
}"""
reverse = cp.RawKernel(SOURCE, "reverse")
x = cp.arange(64, dtype=cp.int32)
reverse((1,), (64,), (x,))
print(x.get()[::16].tolist())
