# Each body also counts itself, at distance zero, and every force becomes NaN.
# fix: /* every body */ => if (j == i) continue;
import cupy as cp
import numpy as np

pull = cp.RawKernel(
    r"""
extern "C" __global__ void pull(const float* x, float* force, int n) {
    int i = threadIdx.x;
    float sum = 0;
    for (int j = 0; j < n; j++) {
        /* every body */
        float dx = x[j] - x[i];
        float towards = dx / fabsf(dx);  // expect: non-finite (a warning suffices)
        sum += towards;
    }
    force[i] = sum;
}""",
    "pull",
)
force = cp.zeros(4, cp.float32)
pull((1,), (4,), (cp.arange(4, dtype=cp.float32), force, np.int32(4)))
print(force.get().tolist())
