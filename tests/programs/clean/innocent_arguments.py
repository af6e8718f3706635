# Signedness, wider integers that fit, byte and void pointers, and a null pointer that is never followed.
import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void mix(const unsigned* a, const void* b, const char* c, const int* none,
        int n, unsigned m, size_t k, bool on, short s, double d, long long* out) {
    int i = threadIdx.x;
    out[i] = a[i] + (int)((const double*)b)[i] + c[4 * i] + (none ? *none : 0) + n + m + k + on + s + (int)d;
}"""
mix = cp.RawKernel(SOURCE, "mix")
a = cp.arange(3, dtype=cp.int32)
out = cp.zeros(3, cp.uint64)
mix((1,), (3,), (a, cp.ones(3), a, None, np.int64(-5), np.int32(6), 7, True, 8, 9.5, out))
print(out.get().tolist())
