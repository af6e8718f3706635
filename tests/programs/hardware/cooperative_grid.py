import warnings

import cupy as cp

k = cp.RawKernel(
    'extern "C" __global__ void k(int* o){ if(threadIdx.x==0) atomicAdd(o,1); }', "k", enable_cooperative_groups=True
)
for grid in ((1000,), (40, 40)):
    o = cp.zeros(1, cp.int32)
    with warnings.catch_warnings(record=True) as w:
        warnings.simplefilter("always")
        try:
            k(grid, (1024,), (o,))
            print(grid, "blocks run:", int(o.get()[0]), [str(x.message)[:50] for x in w])
        except Exception as e:
            print(grid, type(e).__name__, e)
