import cupy as cp
from cupy.cuda import runtime

runtime.deviceSetLimit(runtime.cudaLimitMallocHeapSize, 128 << 20)
k = cp.RawKernel(
    'extern "C" __global__ void k(int* o){ volatile int* p=(int*)malloc(16<<20); o[0]=p!=0; if(p){p[5]=3;o[1]=p[5];free((void*)p);} }',
    "k",
)
o = cp.zeros(2, cp.int32)
k((1,), (1,), (o,))
print(o.get().tolist())
