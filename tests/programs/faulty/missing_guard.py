# 128 threads work on 100 items. The overrun lands in the pool's padding.
# fix: /* guard */ => if (i < n)
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void twice(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    /* guard */ x[i] *= 2;  // expect: out-of-bounds
}"""
twice = cp.RawKernel(SOURCE, "twice")
x = cp.asarray(np.arange(100, dtype=np.float32))
twice((1,), (128,), (x, np.int32(100)))
print(x.get().sum())
