# A local sum has no first value. The finding belongs in the kernel, not on the host's copy.
# fix: float sum; for => float sum = 0; for
import cupy as cp
import numpy as np

rows = cp.RawKernel(
    r"""
extern "C" __global__ void rows(const float* a, float* b, int n) {
    float sum; for (int j = 0; j < n; j++) sum += a[threadIdx.x * n + j]; b[threadIdx.x] = sum;  // expect: uninitialized-read (a warning suffices), naming sum
}""",
    "rows",
)
b = cp.zeros(4, cp.float32)
rows((1,), (4,), (cp.ones((4, 8), cp.float32), b, np.int32(8)))
print(b.get().tolist())
