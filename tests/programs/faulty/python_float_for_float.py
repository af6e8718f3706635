# A Python float is eight bytes; the kernel reads four of them.
# fix: (x, 2.0) => (x, np.float32(2.0))
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }"""
scale = cp.RawKernel(SOURCE, "scale")
x = cp.asarray(np.arange(4, dtype=np.float32))
scale((1,), (4,), (x, 2.0))  # expect: argument-mismatch
print(x.get().tolist())
