# The array was never sent to the device.
# fix: (host, out) => (cp.asarray(host), out)
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void copy(const int* x, int* out) { out[threadIdx.x] = x[threadIdx.x]; }"""
copy = cp.RawKernel(SOURCE, "copy")
host = np.arange(4, dtype=np.int32)
out = cp.zeros(4, cp.int32)
copy((1,), (4,), (host, out))  # expect: argument-mismatch
print(out.get().tolist())
