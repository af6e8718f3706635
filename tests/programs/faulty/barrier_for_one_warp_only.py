# The second warp skips the barrier and reads what the first has staged.
# fix: if (threadIdx.x / 32 == 0) __syncthreads(); => __syncthreads();
import cupy as cp

SOURCE = r"""
extern "C" __global__ void spread(int* x) {
    __shared__ int first;
    if (threadIdx.x == 0) first = x[0] + 1;
    if (threadIdx.x / 32 == 0) __syncthreads();  // expect: barrier-divergence
    x[threadIdx.x + 1] = first;
}"""
spread = cp.RawKernel(SOURCE, "spread")
x = cp.zeros(65, cp.int32)
spread((1,), (64,), (x,))
print(x.get()[::16].tolist())
