# A kernel sets every member of a struct, and the padding between them comes back unset.
import cupy as cp
import numpy as np
from cupy.cuda import runtime

SOURCE = r"""
struct Hit { char kind; double distance; };
extern "C" __global__ void trace(Hit* hits) {
    hits[threadIdx.x].kind = threadIdx.x;
    hits[threadIdx.x].distance = threadIdx.x / 2.0;
}"""
trace = cp.RawKernel(SOURCE, "trace")
HIT = np.dtype([("kind", "i1"), ("distance", "f8")], align=True)
hits, raw = cp.empty(3, HIT), runtime.malloc(3 * HIT.itemsize)
trace((1,), (3,), (hits,))
trace((1,), (3,), (raw,))
host = np.empty(3, HIT)
runtime.memcpy(host.ctypes.data, raw, host.nbytes, runtime.memcpyDeviceToHost)
runtime.free(raw)
print(hits.get().tolist(), hits[::2].get().tolist(), host.tolist(), float(hits["distance"].sum()))
