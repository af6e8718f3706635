# Shared memory does not start at zero.
# fix: /* clear */ => if (threadIdx.x == 0) sum = 0;
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void total(const int* x, int* out) {
    __shared__ int sum;
    /* clear */
    __syncthreads();
    atomicAdd(&sum, x[threadIdx.x]);  // expect: uninitialized-read
    __syncthreads();
    if (threadIdx.x == 0) *out = sum;
}"""
total = cp.RawKernel(SOURCE, "total")
out = cp.zeros(1, cp.int32)
total((1,), (64,), (cp.asarray(np.arange(64, dtype=np.int32)), out))
print(out.get().tolist())
