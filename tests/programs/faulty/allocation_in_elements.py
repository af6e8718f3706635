# The allocation is sized in elements and the copy in bytes.
# fix: malloc(host.size) => malloc(host.nbytes)
import numpy as np
from cupy.cuda import runtime

host = np.arange(100, dtype=np.float32)
buffer = runtime.malloc(host.size)
runtime.memcpy(buffer, host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice)  # expect: out-of-bounds
runtime.free(buffer)
print("copied")
