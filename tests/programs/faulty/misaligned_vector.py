# A slice that starts at element 1 is read as float4.
# fix: x[1:] => x[4:]
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void total(const float* x, float* out) {
    float4 v = reinterpret_cast<const float4*>(x)[threadIdx.x];  // expect: misaligned
    out[threadIdx.x] = v.x + v.y + v.z + v.w;
}"""
total = cp.RawKernel(SOURCE, "total")
x = cp.asarray(np.arange(32, dtype=np.float32))
out = cp.zeros(4, cp.float32)
total((1,), (4,), (x[1:], out))
print(out.get().tolist())
