# Writers fence before taking a ticket, but the last block reads their parts with no fence of its own.
# fix: /* nothing yet */ => __threadfence();
import cupy as cp

total = cp.RawKernel(
    r"""
extern "C" __global__ void total(const int* x, int* parts, unsigned* tickets, int* out) {
    int mine = 0;
    for (int k = 0; k < 16; k++) mine += x[blockIdx.x * 16 + k];
    parts[blockIdx.x] = mine;
    __threadfence();
    if (atomicAdd(tickets, 1) == gridDim.x - 1) {
        /* nothing yet */
        int sum = 0;
        for (int b = 0; b < gridDim.x; b++) sum += parts[b];  // expect: race (a warning suffices)
        *out = sum;
    }
}""",
    "total",
)
out = cp.zeros(1, cp.int32)
total((8,), (1,), (cp.arange(128, dtype=cp.int32), cp.zeros(8, cp.int32), cp.zeros(1, cp.uint32), out))
print(out.get().tolist())
