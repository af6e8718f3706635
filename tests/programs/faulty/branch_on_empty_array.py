# A library function passes undefined values on to the kernel.
# fix: cp.empty => cp.ones
import cupy as cp

SOURCE = r"""
extern "C" __global__ void count(const float* x, int* total) {
    if (x[threadIdx.x] > 0) atomicAdd(total, 1);  // expect: uninitialized-read
}"""
count = cp.RawKernel(SOURCE, "count")
x = cp.empty(8, cp.float32) * 2
total = cp.zeros(1, cp.int32)
count((1,), (8,), (x, total))
print(total.get().tolist())
