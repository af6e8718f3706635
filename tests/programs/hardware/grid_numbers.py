import cupy as cp
import numpy as np

k = cp.RawKernel(
    'extern "C" __global__ void k(int* o){ if(blockIdx.x==0&&threadIdx.x==0){o[0]=gridDim.x;o[1]=blockDim.x;} }', "k"
)
for label, g, b in [
    ("100/256", 100 / 256, 32),
    ("1024/256", 1024 / 256, 32),
    ("1000/256", 1000 / 256, 32),
    ("np.ceil", np.ceil(1000 / 256), 32),
    ("np.float32(2.5)", np.float32(2.5), 32),
    ("block 32.0", 1, 32.0),
    ("0-d device", cp.asarray(3), 32),
]:
    o = cp.zeros(2, cp.int32)
    try:
        k((g,), (b,), (o,))
        print(label, o.get().tolist())
    except Exception as e:
        print(label, type(e).__name__, e)
