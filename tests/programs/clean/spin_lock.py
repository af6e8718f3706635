# A lock built from atomics and fences orders plain accesses, and needs a fair scheduler.
import cupy as cp

SOURCE = r"""
extern "C" __global__ void add(int* lock, volatile int* total) {
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    *total = *total + blockIdx.x;
    __threadfence();
    atomicExch(lock, 0);
}"""
add = cp.RawKernel(SOURCE, "add")
total = cp.zeros(1, cp.int32)
add((8,), (1,), (cp.zeros(1, cp.int32), total))
print(total.get().tolist())
