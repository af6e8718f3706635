# A reduction's result is still on the device, so its address is passed.
# fix: (x, x.max()) => (x, np.float32(x.max().item()))
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void normalise(float* x, float peak) { x[threadIdx.x] /= peak; }"""
normalise = cp.RawKernel(SOURCE, "normalise")
x = cp.asarray(np.array([1, 4], np.float32))
normalise((1,), (2,), (x, x.max()))  # expect: argument-mismatch
print(x.get().tolist())
