# Only the address is kept, so the pool gives the memory to the next array.
# fix: address = cp.asarray(fives).data.ptr => kept = cp.asarray(fives); address = kept.data.ptr
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void copy(const float* a, float* out) {
    out[threadIdx.x] = a[threadIdx.x];  // expect: use-after-free
}"""
copy = cp.RawKernel(SOURCE, "copy")
fives = np.full(4, 5, np.float32)
address = cp.asarray(fives).data.ptr
nines = cp.asarray(np.full(4, 9, np.float32))
out = cp.zeros(4, cp.float32)
copy((1,), (4,), (np.uint64(address), out))
print(out.get().tolist())
