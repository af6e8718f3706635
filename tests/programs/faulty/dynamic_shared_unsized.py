# The kernel declares dynamic shared memory, and the launch reserves none.
# fix: shared_mem=0 => shared_mem=64 * 4
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void reverse(int* x) {
    extern __shared__ int tile[];
    tile[threadIdx.x] = x[threadIdx.x];  // expect: out-of-bounds
    __syncthreads();
    x[threadIdx.x] = tile[63 - threadIdx.x];
}"""
reverse = cp.RawKernel(SOURCE, "reverse")
x = cp.asarray(np.arange(64, dtype=np.int32))
reverse((1,), (64,), (x,), shared_mem=0)
print(x.get()[:4].tolist())
