# The host stores a plane's address straight into a table that lives on the device.
# fix: ctypes.c_uint64.from_address(table.data.ptr).value = plane.data.ptr => table[0] = plane.data.ptr
import ctypes

import cupy as cp

SOURCE = r"""
extern "C" __global__ void first(unsigned short** planes) { planes[0][threadIdx.x] = 7; }"""
first = cp.RawKernel(SOURCE, "first")
table = cp.zeros(4, cp.uint64)
plane = cp.zeros(4, cp.uint16)
ctypes.c_uint64.from_address(table.data.ptr).value = plane.data.ptr  # expect: device-pointer-on-host
first((1,), (4,), (table,))
print(plane.get().tolist())
