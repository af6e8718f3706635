# CUDA documents cudaMemset as synchronous when its target is pinned host memory.
import cupy as cp
import cupyx
import numpy as np
from cupy.cuda import runtime

d = cp.arange(1024, dtype=cp.int32)
h = cupyx.zeros_pinned(1024, np.int32)
other = cupyx.zeros_pinned(4, np.int32)
d.get(out=h, blocking=False)
runtime.memset(other.ctypes.data, 0, 16)
print(int(h[1023]))
