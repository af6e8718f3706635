# Twenty threads add up values from lanes that do not exist.
# fix: (20,) => (32,)
import cupy as cp

SOURCE = r"""
extern "C" __global__ void total(const int* x, int* out) {
    int v = threadIdx.x < 20 ? x[threadIdx.x] : 0;
    for (int d = 16; d; d /= 2) v += __shfl_down_sync(0xffffffff, v, d);  // expect: warp-mask
    if (threadIdx.x == 0) *out = v;
}"""
total = cp.RawKernel(SOURCE, "total")
out = cp.zeros(1, cp.int32)
total((1,), (20,), (cp.arange(20, dtype=cp.int32), out))
print(out.get().tolist())
