# Most of a shared array is never set, and the result is only ever looked at through cp.allclose.
# fix: if (threadIdx.x < 8) part => part
import cupy as cp

spread = cp.RawKernel(
    r"""
extern "C" __global__ void spread(float* y) {
    __shared__ float part[32];
    if (threadIdx.x < 8) part[threadIdx.x] = 1;
    __syncthreads();
    y[threadIdx.x] = part[31 - threadIdx.x];  // expect: uninitialized-read (a warning suffices), naming part
}""",
    "spread",
)
y = cp.zeros(32, cp.float32)
spread((1,), (32,), (y,))
print(bool(cp.allclose(y, 1)))
