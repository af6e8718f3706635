# NumPy's default integer is 64 bits wide; the kernel reads 32-bit values.
# fix: np.arange(8) => np.arange(8, dtype=np.int32)
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void total(const int* x, int* sum) { atomicAdd(sum, x[threadIdx.x]); }"""
total = cp.RawKernel(SOURCE, "total")
x = cp.asarray(np.arange(8))
result = cp.zeros(1, cp.int32)
total((1,), (8,), (x, result))  # expect: argument-mismatch
print(result.get().tolist())
