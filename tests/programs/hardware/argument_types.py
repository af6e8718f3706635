import enum

import cupy as cp
import numpy as np

k = cp.RawKernel('extern "C" __global__ void k(long long* o, long long v){ *o = v; }', "k")


class Mode(enum.IntEnum):
    A = 7


for v in (Mode.A, np.datetime64(7, "s"), np.bytes_(b"\x07\0\0\0\0\0\0\x01")):
    o = cp.zeros(1, cp.int64)
    try:
        k((1,), (1,), (o, v))
        print(type(v).__name__, o.get().tolist())
    except Exception as e:
        print(type(v).__name__, type(e).__name__)
o = cp.zeros(1, cp.int64)
try:
    k((1,), (1,), (x for x in (o, 7)))
    print("generator", o.get().tolist())
except Exception as e:
    print("generator", type(e).__name__)
