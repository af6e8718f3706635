# Floor division leaves the tail of the output unwritten.
# fix: n // 256 => (n + 255) // 256
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void fill(int* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = 1;
}"""
fill = cp.RawKernel(SOURCE, "fill")
n = 1000
c = cp.empty(n, cp.int32)
fill((n // 256,), (256,), (c, np.int32(n)))
print(c.get().sum())  # expect: uninitialized-read (a warning suffices)
