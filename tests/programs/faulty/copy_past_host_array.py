# The copy reads more bytes than the host array has, and the runtime cannot tell.
# fix: np.ones(8, np.int16) => np.ones(8, np.int32)
import cupy as cp
import numpy as np
from cupy.cuda import runtime

host = np.ones(8, np.int16)
x = cp.zeros(8, cp.int32)
runtime.memcpy(x.data.ptr, host.ctypes.data, x.nbytes, runtime.memcpyHostToDevice)  # expect: out-of-bounds
print(x.get()[:2].tolist())
