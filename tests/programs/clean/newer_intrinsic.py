# This intrinsic needs compute capability 8.0.
import cupy as cp

SOURCE = r"""
extern "C" __global__ void total(int* x) { x[threadIdx.x] = __reduce_add_sync(0xffffffff, x[threadIdx.x]); }"""
total = cp.RawKernel(SOURCE, "total")
x = cp.arange(32, dtype=cp.int32)
total((1,), (32,), (x,))
print(x.get()[:2].tolist())
