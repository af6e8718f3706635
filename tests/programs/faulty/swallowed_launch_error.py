# The launch is refused, the error is swallowed, and the output stays zero.
# fix: (1,), (2000,) => (8,), (250,)
import cupy as cp

SOURCE = r"""
extern "C" __global__ void fill(int* c) { c[blockIdx.x * blockDim.x + threadIdx.x] = 1; }"""
fill = cp.RawKernel(SOURCE, "fill")
c = cp.zeros(2000, cp.int32)
try:
    fill((1,), (2000,), (c,))  # expect: launch-config
except Exception:
    pass
print(c.get().sum())
