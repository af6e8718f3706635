# Rows go into a padded buffer and come back without the padding, which is never set.
import cupy as cp
import numpy as np
from cupy.cuda import runtime

SOURCE = r"""
extern "C" __global__ void negate(char* rows, int pitch) { ((int*)(rows + threadIdx.y * pitch))[threadIdx.x] *= -1; }"""
negate = cp.RawKernel(SOURCE, "negate")
host = np.arange(6, dtype=np.int32).reshape(2, 3)
rows = runtime.malloc(2 * 64)
runtime.memcpy2D(rows, 64, host.ctypes.data, 12, 12, 2, runtime.memcpyHostToDevice)
negate((1,), (3, 2), (rows, 64))
runtime.memcpy2D(host.ctypes.data, 12, rows, 64, 12, 2, runtime.memcpyDeviceToHost)
runtime.free(rows)
print(host.tolist())
