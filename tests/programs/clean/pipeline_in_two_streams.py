# Each stream uploads, works on and downloads its own half, through pinned memory.
import cupy as cp
import cupyx
import numpy as np

SOURCE = r"""
extern "C" __global__ void square(int* x) { x[threadIdx.x] *= x[threadIdx.x]; }"""
square = cp.RawKernel(SOURCE, "square")
host = cupyx.empty_pinned((2, 4), np.int32)
host[...] = np.arange(8).reshape(2, 4)
x = cp.empty((2, 4), cp.int32)
streams = [cp.cuda.Stream(non_blocking=True) for _ in range(2)]
for half, stream in enumerate(streams):
    with stream:
        x[half].set(host[half], stream=stream)
        square((1,), (4,), (x[half],))
        x[half].get(out=host[half], blocking=False)
for stream in streams:
    stream.synchronize()
print(host.tolist())
