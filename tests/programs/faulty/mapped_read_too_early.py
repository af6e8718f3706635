# The host reads pinned memory while the kernel that fills it may still be running. Managed memory is no different.
# fix: pass  # surely done by now => cp.cuda.Device().synchronize()
import cupy as cp
import cupyx
import numpy as np

squares = cp.RawKernel(
    r"""
extern "C" __global__ void squares(int* x) { x[threadIdx.x] = threadIdx.x * threadIdx.x; }""",
    "squares",
)
host = cupyx.zeros_pinned(1024, np.int32)
squares((1,), (1024,), (np.uint64(host.ctypes.data),))
pass  # surely done by now
print(int(host.sum()))  # expect: stream-race
