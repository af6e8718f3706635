# A two-dimensional array is one block of numbers, not a table of rows.
# fix: float** m => float (*m)[2]
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void corner(float** m, float* out) { *out = m[1][1]; }"""
corner = cp.RawKernel(SOURCE, "corner")
m = cp.asarray(np.array([[1, 2], [3, 4]], np.float32))
out = cp.zeros(1, cp.float32)
corner((1,), (1,), (m, out))  # expect: argument-mismatch
print(out.get().tolist())
