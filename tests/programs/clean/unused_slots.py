# Padding and unused slots are copied about but never used. (warnings allowed)
import cupy as cp
import numpy as np

SOURCE = r"""
struct List { char count; int items[4]; };
extern "C" __global__ void build(List* scratch, List* out) {
    int i = threadIdx.x;
    scratch[i].count = i + 1;
    for (int k = 0; k <= i; k++) scratch[i].items[k] = 10 * i + k;
    __syncthreads();
    out[i] = scratch[2 - i];
}"""
build = cp.RawKernel(SOURCE, "build")
LIST = np.dtype([("count", "i1"), ("items", "i4", 4)], align=True)
scratch, out = cp.empty(3 * LIST.itemsize, cp.uint8), cp.empty(3 * LIST.itemsize, cp.uint8)
build((1,), (3,), (scratch, out))
print([row["items"][: row["count"]].tolist() for row in out.get().view(LIST)])
