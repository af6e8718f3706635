# More than 48 KiB of shared memory must be asked for beforehand.
# fix: pass  # ask => stage.max_dynamic_shared_size_bytes = 65536
import cupy as cp

SOURCE = r"""
extern "C" __global__ void stage(int* x) {
    extern __shared__ int tile[];
    tile[16000 + threadIdx.x] = threadIdx.x;
    __syncthreads();
    x[threadIdx.x] = tile[16003 - threadIdx.x];
}"""
stage = cp.RawKernel(SOURCE, "stage")
x = cp.zeros(4, cp.int32)
pass  # ask
stage((1,), (4,), (x,), shared_mem=65536)  # expect: launch-config
print(x.get().tolist())
