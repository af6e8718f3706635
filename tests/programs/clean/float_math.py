# Library math, conversions and integer division of negative numbers.
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void mix(const float* x, float* f, int* n) {
    int i = threadIdx.x;
    f[i] = sinf(x[i]) + expf(x[i] / 8) + sqrtf(fabsf(x[i])) + powf(2, x[i] / 4) + (float)log(10.0 + x[i]);
    n[i] = (int)x[i] / 3 + (int)x[i] % 3 + __float2int_rn(x[i]) + __popc(i);
}"""
mix = cp.RawKernel(SOURCE, "mix")
x = cp.asarray(np.linspace(-7.5, 7.5, 16, dtype=np.float32))
f, n = cp.empty(16, cp.float32), cp.empty(16, cp.int32)
mix((1,), (16,), (x, f, n))
print([f"{v:.3f}" for v in f.get()], n.get().tolist())
