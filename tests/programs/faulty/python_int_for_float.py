# A Python int stays an integer, whatever the parameter is.
# fix: (x, 2) => (x, np.float32(2))
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }"""
scale = cp.RawKernel(SOURCE, "scale")
x = cp.ones(2, cp.float32)
scale((1,), (2,), (x, 2))  # expect: argument-mismatch
print(x.get().tolist())
