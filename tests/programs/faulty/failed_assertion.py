# The kernel's own check of its input fails.
# fix: [3, -1] => [3, 1]
import cupy as cp

SOURCE = r"""
extern "C" __global__ void roots(float* x) {
    assert(x[threadIdx.x] >= 0);  // expect: crash
    x[threadIdx.x] = floorf(sqrtf(x[threadIdx.x]));
}"""
roots = cp.RawKernel(SOURCE, "roots")
x = cp.asarray([3, -1], dtype=cp.float32)
roots((1,), (2,), (x,))
print(x.get().tolist())
