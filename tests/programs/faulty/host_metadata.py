# The pixels are on the device, but the small array of dimensions is not.
# fix: np.uint64(dim.ctypes.data) => cp.asarray(dim)
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void green(const unsigned char* argb, unsigned char* out, const long long* dim) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < dim[0] * dim[1])  // expect: host-pointer
        out[i] = argb[4 * i + 2];
}"""
green = cp.RawKernel(SOURCE, "green")
dim = np.array([5, 3], dtype=np.int64)
argb = cp.asarray(np.arange(60, dtype=np.uint8))
out = cp.zeros(15, cp.uint8)
green((1,), (32,), (argb, out, np.uint64(dim.ctypes.data)))
print(out.get().tolist())
