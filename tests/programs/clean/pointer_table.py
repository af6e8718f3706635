# A table of device pointers, built on the host and then copied.
import cupy as cp

SOURCE = r"""
extern "C" __global__ void fill(unsigned short** planes) { planes[blockIdx.x][threadIdx.x] = blockIdx.x * 100 + threadIdx.x; }"""
fill = cp.RawKernel(SOURCE, "fill")
planes = [cp.empty(5, cp.uint16) for _ in range(4)]
fill((4,), (5,), (cp.asarray([p.data.ptr for p in planes], dtype=cp.uint64),))
print([p.get().tolist() for p in planes])
