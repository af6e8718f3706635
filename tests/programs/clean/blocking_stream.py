# An ordinary stream and the default stream wait for each other without being told.
import cupy as cp

SOURCE = r"""
extern "C" __global__ void add(int* x) { x[threadIdx.x] += 1; }"""
add = cp.RawKernel(SOURCE, "add")
x = cp.zeros(4, cp.int32)
start, end = cp.cuda.Event(), cp.cuda.Event()
start.record()
add((1,), (4,), (x,), stream=cp.cuda.Stream())
add((1,), (4,), (x,))
end.record()
end.synchronize()
print(x.get().tolist(), cp.cuda.get_elapsed_time(start, end) > 0)
