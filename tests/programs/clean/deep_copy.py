# A struct that leads to a table that leads to planes, built from the leaves up and freed again.
import cupy as cp
import numpy as np
from cupy.cuda import runtime

SOURCE = r"""
struct Image { unsigned short** planes; int width; };
extern "C" __global__ void paint(Image* image) { image->planes[blockIdx.x][threadIdx.x] = blockIdx.x * image->width + threadIdx.x; }"""
paint = cp.RawKernel(SOURCE, "paint")


def upload(host):
    address = runtime.malloc(host.nbytes)
    runtime.memcpy(address, host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice)
    return address


planes = [runtime.malloc(6) for _ in range(2)]
table = upload(np.array(planes, np.int64))
image = upload(np.array([(table, 3)], np.dtype([("planes", "i8"), ("width", "i4")], align=True)))
paint((2,), (3,), (image,))
result = np.empty((2, 3), np.uint16)
for row, plane in zip(result, planes, strict=True):
    runtime.memcpy(row.ctypes.data, plane, row.nbytes, runtime.memcpyDeviceToHost)
for address in (*planes, table, image):
    runtime.free(address)
print(result.tolist())
