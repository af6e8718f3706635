# Finite recursion; the default stack is 1 KiB a thread. May end in a sticky error, so run it in a process of its own.
import cupy as cp
import numpy as np

k = cp.RawKernel(
    """
__device__ __noinline__ int down(int n, int* t){ volatile int pad[8]; for(int i=0;i<8;i++) pad[i]=n+i; if(n==0) return 0; int r=down(n-1,t); t[n&1]=r; return r+pad[n&7]; }
extern "C" __global__ void k(int* o, int n){ o[2]=down(n,o); }""",
    "k",
)
for depth in (5, 20, 100, 500):
    o = cp.zeros(3, cp.int32)
    try:
        k((1,), (1,), (o, np.int32(depth)))
        print(depth, int(o.get()[2]))
    except Exception as e:
        print(depth, type(e).__name__, str(e).split(":")[0])
        break
