# The tile's size is substituted into the source, and the block is larger.
# fix: "SIZE", "32" => "SIZE", "64"
import cupy as cp

template = r"""
extern "C" __global__ void reverse(int* x) {
    __shared__ int tile[SIZE];
    tile[threadIdx.x] = x[threadIdx.x];  // expect: out-of-bounds
    __syncthreads();
    x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}"""
x = cp.arange(64, dtype=cp.int32)
cp.RawKernel(template.replace("SIZE", "32"), "reverse")((1,), (64,), (x,))
print(x.get()[:3].tolist())
