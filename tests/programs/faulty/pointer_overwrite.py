# A device pointer is overwritten with a host address where a copy was meant.
# fix: mat = image.ctypes.data => cp.cuda.runtime.memcpy(mat, image.ctypes.data, image.nbytes, cp.cuda.runtime.memcpyHostToDevice)
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void brighten(unsigned char* mat) {
    mat[threadIdx.x] += 1;  // expect: host-pointer
}"""
brighten = cp.RawKernel(SOURCE, "brighten")
image = np.arange(10, 1, -1, dtype=np.uint8).reshape(3, 3)
mat = cp.cuda.runtime.malloc(image.nbytes)
mat = image.ctypes.data
brighten((1,), (9,), (np.uint64(mat),))
cp.cuda.runtime.memcpy(image.ctypes.data, mat, image.nbytes, cp.cuda.runtime.memcpyDeviceToHost)
print(image.tolist())
