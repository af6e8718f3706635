# A kernel gets a view's first address, never its strides.
# fix: (a.T, out) => (cp.ascontiguousarray(a.T), out)
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void copy(const float* a, float* out) { out[threadIdx.x] = a[threadIdx.x]; }"""
copy = cp.RawKernel(SOURCE, "copy")
a = cp.asarray(np.arange(6, dtype=np.float32).reshape(2, 3))
out = cp.zeros((3, 2), cp.float32)
copy((1,), (6,), (a.T, out))  # expect: layout-mismatch (a warning suffices)
print(out.get().tolist())
