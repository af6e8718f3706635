# Two buffers swap roles at each step, and temporaries are passed straight to the kernel.
import cupy as cp

SOURCE = r"""
extern "C" __global__ void smooth(const float* from, const float* weights, float* to, int n) {
    int i = threadIdx.x;
    to[i] = weights[0] * from[(i + n - 1) % n] + weights[1] * from[(i + 1) % n];
}"""
smooth = cp.RawKernel(SOURCE, "smooth")
now, later = cp.arange(6, dtype=cp.float32), cp.empty(6, cp.float32)
for _ in range(4):
    smooth((1,), (6,), (now, cp.full(2, 0.5, cp.float32), later, now.size))
    now, later = later, now
print(now.get().tolist())
