# Threads past the end leave before the barrier; exited threads do not hold it up. (warnings allowed)
import cupy as cp

SOURCE = r"""
extern "C" __global__ void reverse(int* x, int n) {
    __shared__ int tile[64];
    if (threadIdx.x >= n) return;
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = tile[n - 1 - threadIdx.x];
}"""
reverse = cp.RawKernel(SOURCE, "reverse")
x = cp.arange(40, dtype=cp.int32)
reverse((1,), (64,), (x, 40))
print(x.get()[::8].tolist())
