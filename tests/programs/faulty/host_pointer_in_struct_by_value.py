# The struct travels by value; the array that it points to stays behind.
# fix: weights.ctypes.data => on_device.data.ptr
import cupy as cp
import numpy as np

SOURCE = r"""
struct Filter { const float* weights; int taps; };
extern "C" __global__ void total(Filter filter, float* out) {
    float sum = 0;
    for (int k = 0; k < filter.taps; k++) sum += filter.weights[k];  // expect: host-pointer
    *out = sum;
}"""
total = cp.RawKernel(SOURCE, "total")
weights = np.array([1, 2, 3], np.float32)
on_device = cp.asarray(weights)
FILTER = np.dtype([("weights", "u8"), ("taps", "i4")], align=True)
out = cp.zeros(1, cp.float32)
total((1,), (1,), (np.array([(weights.ctypes.data, 3)], FILTER), out))
print(out.get().tolist())
