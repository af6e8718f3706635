# Each side of the block is allowed; their product is not.
# fix: (1, 1), (64, 64) => (2, 2), (32, 32)
import cupy as cp

SOURCE = r"""
extern "C" __global__ void fill(int* x) {
    x[(blockIdx.y * blockDim.y + threadIdx.y) * 64 + blockIdx.x * blockDim.x + threadIdx.x] = 1;
}"""
fill = cp.RawKernel(SOURCE, "fill")
x = cp.zeros((64, 64), cp.int32)
fill((1, 1), (64, 64), (x,))  # expect: launch-config
print(x.get().sum())
