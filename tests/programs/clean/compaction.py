# Only the part of the output that the kernel filled is ever looked at.
import cupy as cp

SOURCE = r"""
extern "C" __global__ void keep_odd(const int* x, int* kept, int* count) {
    if (x[threadIdx.x] % 2) kept[atomicAdd(count, 1)] = x[threadIdx.x];
}"""
keep_odd = cp.RawKernel(SOURCE, "keep_odd")
kept, count = cp.empty(16, cp.int32), cp.zeros(1, cp.int32)
keep_odd((1,), (16,), (cp.arange(16, dtype=cp.int32), kept, count))
n = int(count[0])
print(cp.sort(kept[:n]).get().tolist(), int(cp.where(cp.arange(16) < n, kept, 0).sum()))
