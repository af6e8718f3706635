# The result is fetched after its memory has gone.
# fix: runtime.free(result)  # early => pass
import numpy as np
from cupy.cuda import runtime

host = np.zeros(4, np.uint8)
result = runtime.malloc(4)
runtime.memset(result, 3, 4)
runtime.free(result)  # early
runtime.memcpy(host.ctypes.data, result, 4, runtime.memcpyDeviceToHost)  # expect: use-after-free
print(host.tolist())
