# The sum runs in the default stream, which does not wait for a non-blocking one.
# fix: pass  # wait => worker.synchronize()
import cupy as cp

SOURCE = r"""
extern "C" __global__ void fill(int* x) { x[threadIdx.x] = 2; }"""
fill = cp.RawKernel(SOURCE, "fill")
x = cp.empty(64, cp.int32)
worker = cp.cuda.Stream(non_blocking=True)
fill((1,), (64,), (x,), stream=worker)
pass  # wait
print(int(x.sum()))  # expect: stream-race
