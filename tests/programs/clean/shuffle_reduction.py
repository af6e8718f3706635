# A grid-stride loop, warp shuffles and one atomic per warp.
import cupy as cp

SOURCE = r"""
extern "C" __global__ void total(const int* x, unsigned long long* out, int n) {
    long long sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i];
    for (int d = 16; d; d /= 2) sum += __shfl_down_sync(0xffffffff, sum, d);
    if (threadIdx.x % 32 == 0) atomicAdd(out, (unsigned long long)sum);
}"""
total = cp.RawKernel(SOURCE, "total")
out = cp.zeros(1, cp.uint64)
total((4,), (128,), (cp.arange(100_003, dtype=cp.int32), out, 100_003))
print(int(out[0]))
