# An atomic that holds only within a block counts for the whole grid.
# fix: atomicAdd_block( => atomicAdd(
import cupy as cp

count = cp.RawKernel(
    r"""
extern "C" __global__ void count(int* total) {
    atomicAdd_block(total, 1);  // expect: race
}""",
    "count",
)
total = cp.zeros(1, cp.int32)
count((64,), (128,), (total,))
print(total.get().tolist())
