# NumPy packs this record into 12 bytes; the compiler pads it to 16.
# fix: align=False => align=True
import cupy as cp
import numpy as np

SOURCE = r"""
struct Body { float mass; double energy; };
extern "C" __global__ void energies(const Body* b, double* out) { out[threadIdx.x] = b[threadIdx.x].energy; }"""
energies = cp.RawKernel(SOURCE, "energies")
bodies = np.zeros(8, np.dtype([("mass", "f4"), ("energy", "f8")], align=False))
bodies["energy"] = 3
out = cp.zeros(4)
energies((1,), (4,), (cp.asarray(bodies), out))  # expect: layout-mismatch
print(out.get().tolist())
