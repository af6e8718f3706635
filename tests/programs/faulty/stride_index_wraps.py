# A 32-bit loop index steps past 2**31, turns negative and passes the test again.
# fix: typedef int Index; => typedef long long Index;
import cupy as cp
import numpy as np

mark = cp.RawKernel(
    r"""
typedef int Index;
extern "C" __global__ void mark(unsigned char* flags, int size, int step) {
    int laps = 0;
    for (Index at = threadIdx.x; at < size && laps < 3; at += step, laps++)
        flags[at] = 1;  // expect: out-of-bounds
}""",
    "mark",
)
size, step = 1_200_000_000, 1_100_000_000
flags = cp.zeros(size, cp.uint8)
mark((1,), (32,), (flags, np.int32(size), np.int32(step)))
print(int(flags[:64].sum()), int(flags[step : step + 64].sum()))
