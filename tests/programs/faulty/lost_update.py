# Many threads add to one counter without an atomic.
# fix: *count += 1; => atomicAdd(count, 1);
import cupy as cp

SOURCE = r"""
extern "C" __global__ void count(int* count) {
    *count += 1;  // expect: race
}"""
count = cp.RawKernel(SOURCE, "count")
result = cp.zeros(1, cp.int32)
count((8,), (64,), (result,))
print(result.get().tolist())
