# A column's elements are a row apart, and the kernel reads them side by side.
# fix: m[:, 1] => m[:, 1].copy()
import cupy as cp

SOURCE = r"""
extern "C" __global__ void copy(const int* x, int* out) { out[threadIdx.x] = x[threadIdx.x]; }"""
copy = cp.RawKernel(SOURCE, "copy")
m = cp.arange(12, dtype=cp.int32).reshape(4, 3)
out = cp.zeros(4, cp.int32)
copy((1,), (4,), (m[:, 1], out))  # expect: layout-mismatch (a warning suffices)
print(out.get().tolist())
