# The mask names half of the warp, and the whole warp calls.
# fix: 0x0000ffff => 0xffffffff
import cupy as cp

SOURCE = r"""
extern "C" __global__ void share(int* x) {
    x[threadIdx.x] = __shfl_sync(0x0000ffff, x[threadIdx.x], 3);  // expect: warp-mask
}"""
share = cp.RawKernel(SOURCE, "share")
x = cp.arange(32, dtype=cp.int32)
share((1,), (32,), (x,))
print(x.get()[::8].tolist())
