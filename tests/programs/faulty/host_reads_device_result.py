# The address of a device array is wrapped as a NumPy array.
# fix: address = x.data.ptr => kept = x.get(); address = kept.ctypes.data
import ctypes

import cupy as cp
import numpy as np

x = cp.arange(4, dtype=cp.int32)
address = x.data.ptr
values = np.ctypeslib.as_array((ctypes.c_int * 4).from_address(address))
print(values.tolist())  # expect: device-pointer-on-host
