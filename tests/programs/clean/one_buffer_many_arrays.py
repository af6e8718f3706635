# One raw allocation holds floats and then integers, each wrapped as an array.
import cupy as cp
import numpy as np
from cupy.cuda import runtime

SOURCE = r"""
extern "C" __global__ void round_all(const float* x, int* out) { out[threadIdx.x] = __float2int_rn(x[threadIdx.x]); }"""
round_all = cp.RawKernel(SOURCE, "round_all")
address = runtime.malloc(32)
start = cp.cuda.MemoryPointer(cp.cuda.UnownedMemory(address, 32, None), 0)
floats, integers = cp.ndarray(4, cp.float32, start), cp.ndarray(4, cp.int32, start + 16)
floats.set(np.array([0.4, 1.6, -2.5, 9], np.float32))
round_all((1,), (4,), (floats, integers))
print(integers.get().tolist())
runtime.free(address)
