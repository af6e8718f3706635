# With one warp the missing barrier goes unnoticed on most GPUs.
# fix: /* barrier */ => __syncthreads();
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void reverse(int* x) {
    __shared__ int tile[32];
    tile[threadIdx.x] = x[threadIdx.x];
    /* barrier */
    x[threadIdx.x] = tile[31 - threadIdx.x];  // expect: race
}"""
reverse = cp.RawKernel(SOURCE, "reverse")
x = cp.asarray(np.arange(32, dtype=np.int32))
reverse((1,), (32,), (x,))
print(x.get().tolist())
