# An empty array is filled by slices, masks and a library function before a kernel branches on it.
import cupy as cp

SOURCE = r"""
extern "C" __global__ void positives(const float* x, int* count) { if (x[threadIdx.x] > 0) atomicAdd(count, 1); }"""
positives = cp.RawKernel(SOURCE, "positives")
x = cp.empty(12, cp.float32)
x[:6:2] = 1
x[cp.array([1, 3, 5])] = -1
cp.negative(x[:3], out=x[6:9])
x[cp.arange(12) >= 9] = 2
count = cp.zeros(1, cp.int32)
positives((1,), (12,), (x, count))
print(x.get().tolist(), count.get().tolist())
