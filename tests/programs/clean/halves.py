# Half-precision arrays and a half passed by value.
import cupy as cp
import numpy as np

SOURCE = r"""
#include <cuda_fp16.h>
extern "C" __global__ void scale(__half* x, __half by) { x[threadIdx.x] = __hmul(x[threadIdx.x], by); }"""
scale = cp.RawKernel(SOURCE, "scale")
x = cp.asarray([1, 2.5, -3], dtype=cp.float16)
scale((1,), (3,), (x, np.float16(0.5)))
print(x.get().tolist())
