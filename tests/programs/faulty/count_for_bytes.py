# The copy is given a count of elements where it wants bytes.
# fix: host.size, => host.nbytes,
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void total(const int* x, int* sum) {
    atomicAdd(sum, x[threadIdx.x]);  // expect: uninitialized-read
}"""
total = cp.RawKernel(SOURCE, "total")
host = np.ones(100, np.int32)
x = cp.empty(100, cp.int32)
cp.cuda.runtime.memcpy(x.data.ptr, host.ctypes.data, host.size, cp.cuda.runtime.memcpyHostToDevice)
result = cp.zeros(1, cp.int32)
total((1,), (100,), (x, result))
print(result.get().tolist())
