# The kernel takes two parameters and gets one.
# fix: (c,)) => (c, np.int32(4)))
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void fill(int* c, int n) { if (threadIdx.x < n) c[threadIdx.x] = 1; }"""
fill = cp.RawKernel(SOURCE, "fill")
c = cp.zeros(4, np.int32)
fill((1,), (4,), (c,))  # expect: argument-mismatch
print(c.get().tolist())
