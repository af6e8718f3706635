# Two barriers per tile, on a size that is no multiple of the tile.
import cupy as cp
import numpy as np

SOURCE = r"""
#define T 16
extern "C" __global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float ta[T][T], tb[T][T];
    int x = threadIdx.x, y = threadIdx.y, col = blockIdx.x * T + x, row = blockIdx.y * T + y;
    float sum = 0;
    for (int t = 0; t < n; t += T) {
        ta[y][x] = row < n && t + x < n ? a[row * n + t + x] : 0;
        tb[y][x] = col < n && t + y < n ? b[(t + y) * n + col] : 0;
        __syncthreads();
        for (int k = 0; k < T; k++) sum += ta[y][k] * tb[k][x];
        __syncthreads();
    }
    if (row < n && col < n) c[row * n + col] = sum;
}"""
matmul = cp.RawKernel(SOURCE, "matmul")
n = 50
a = cp.asarray((np.arange(n * n) % 7).astype(np.float32).reshape(n, n))
c = cp.empty_like(a)
matmul((4, 4), (16, 16), (a, a + 1, c, np.int32(n)))
print(c.get()[::17, ::13].tolist())
