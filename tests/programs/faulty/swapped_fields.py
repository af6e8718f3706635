# The sizes agree, and the fields stand in another order.
# fix: ("mass", "f4"), ("id", "i4") => ("id", "i4"), ("mass", "f4")
import cupy as cp
import numpy as np

SOURCE = r"""
struct Body { int id; float mass; };
extern "C" __global__ void masses(const Body* bodies, float* out) { out[threadIdx.x] = bodies[threadIdx.x].mass; }"""
masses = cp.RawKernel(SOURCE, "masses")
bodies = np.zeros(2, [("mass", "f4"), ("id", "i4")])
bodies["mass"] = 1.5
out = cp.zeros(2, cp.float32)
masses((1,), (2,), (cp.asarray(bodies), out))  # expect: layout-mismatch
print(out.get().tolist())
