# The steps of a tree reduction are not separated.
# fix: /* step */ => __syncthreads();
import cupy as cp

SOURCE = r"""
extern "C" __global__ void total(const int* x, int* out) {
    __shared__ int part[128];
    part[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    for (int half = blockDim.x / 2; half; half /= 2) {
        if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];  // expect: race
        /* step */
    }
    if (threadIdx.x == 0) *out = part[0];
}"""
total = cp.RawKernel(SOURCE, "total")
out = cp.zeros(1, cp.int32)
total((1,), (128,), (cp.arange(128, dtype=cp.int32), out))
print(out.get().tolist())
