# A tiled matrix product at the size that courses set.
import cupy as cp
import numpy as np

product = cp.RawKernel(
    r"""
extern "C" __global__ void product(const float* a, const float* b, float* c, int n) {
    __shared__ float A[16][16], B[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int t = 0; t < n; t += 16) {
        A[y][x] = a[row * n + t + x];
        B[y][x] = b[(t + y) * n + column];
        __syncthreads();
        for (int j = 0; j < 16; j++) sum += A[y][j] * B[j][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}""",
    "product",
)
n = 1024
a, b = np.random.default_rng(0).integers(0, 4, (2, n, n)).astype(np.float32)
c = cp.empty((n, n), cp.float32)
product((n // 16, n // 16), (16, 16), (cp.asarray(a), cp.asarray(b), c, np.int32(n)))
print(np.array_equal(c.get(), a @ b))
