# A kernel may use pinned host memory directly.
import ctypes

import cupy as cp
import numpy as np
from cupy.cuda import runtime

SOURCE = r"""
extern "C" __global__ void twice(int* x) { x[threadIdx.x] *= 2; }"""
twice = cp.RawKernel(SOURCE, "twice")
address = runtime.hostAlloc(16, runtime.hostAllocMapped)
values = np.ctypeslib.as_array((ctypes.c_int * 4).from_address(address))
values[:] = [1, 2, 3, 4]
twice((1,), (4,), (address,))
runtime.deviceSynchronize()
print(values.tolist())
runtime.freeHost(address)
