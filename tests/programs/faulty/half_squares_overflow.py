# Squares are added up in half precision, the sum passes 65504, and every output becomes zero.
# fix: typedef __half Sum; => typedef float Sum;
import cupy as cp
import numpy as np

normalise = cp.RawKernel(
    r"""
#include <cuda_fp16.h>
typedef __half Sum;
extern "C" __global__ void normalise(const __half* x, __half* y, int n) {
    Sum squares = 0.0f;
    for (int k = 0; k < n; k++)
        squares += Sum(x[k]) * Sum(x[k]);  // expect: non-finite (a warning suffices)
    y[threadIdx.x] = float(x[threadIdx.x]) / sqrtf(float(squares) / n);
}""",
    "normalise",
)
y = cp.zeros(32, cp.float16)
normalise((1,), (32,), (cp.full(32, 64, cp.float16), y, np.int32(32)))
print(y[:4].get().tolist())
