# Four bytes are passed where eight are read.
# fix: np.float32(0.5) => 0.5
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void scale(double* x, double by) { x[threadIdx.x] *= by; }"""
scale = cp.RawKernel(SOURCE, "scale")
x = cp.ones(2)
scale((1,), (2,), (x, np.float32(0.5)))  # expect: argument-mismatch
print(x.get().tolist())
