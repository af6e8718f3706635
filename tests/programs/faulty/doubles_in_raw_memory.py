# Raw memory is filled with doubles and read as floats.
# fix: np.ones(4) => np.ones(4, np.float32)
import cupy as cp
import numpy as np
from cupy.cuda import runtime

SOURCE = r"""
extern "C" __global__ void copy(const float* x, float* out) { out[threadIdx.x] = x[threadIdx.x]; }"""
copy = cp.RawKernel(SOURCE, "copy")
host = np.ones(4)
buffer = runtime.malloc(host.nbytes)
runtime.memcpy(buffer, host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice)
out = cp.zeros(4, cp.float32)
copy((1,), (4,), (buffer, out))  # expect: argument-mismatch
runtime.free(buffer)
print(out.get().tolist())
