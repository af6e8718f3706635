# The results are fetched with the flag that sent the input.
# fix: 16, runtime.memcpyHostToDevice => 16, runtime.memcpyDeviceToHost
import cupy as cp
import numpy as np
from cupy.cuda import runtime

on_device = cp.arange(4, dtype=cp.int32)
host = np.zeros(4, np.int32)
runtime.memcpy(host.ctypes.data, on_device.data.ptr, 16, runtime.memcpyHostToDevice)  # expect: host-pointer
print(host.tolist())
