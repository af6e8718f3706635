# Nested structs, array members, explicit padding and other field names than the kernel's.
import cupy as cp
import numpy as np

SOURCE = r"""
struct Vec { float x, y; };
struct Body { char tag; char pad[3]; Vec at[2]; double mass; unsigned flags; };
extern "C" __global__ void weigh(const Body* bodies, double* out) {
    Body body = bodies[threadIdx.x];
    out[threadIdx.x] = body.tag + body.at[1].y * body.mass + body.flags;
}"""
weigh = cp.RawKernel(SOURCE, "weigh")
BODY = np.dtype([("kind", "i1"), ("corners", "f4", (2, 2)), ("mass", "f8"), ("flags", "i4")], align=True)
bodies = np.array([(1, [[0, 0], [0, 2]], 3, 4), (2, [[0, 0], [0, 5]], 6, 7)], BODY)
out = cp.empty(2)
weigh((1,), (2,), (cp.asarray(bodies), out))
print(out.get().tolist())
