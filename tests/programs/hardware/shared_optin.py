import cupy as cp

src = 'extern "C" __global__ void k(int* o){ __shared__ char s[5]; extern __shared__ double d[]; s[threadIdx.x]=1; d[threadIdx.x]=2; __syncthreads(); o[0]=s[o[1]]+d[o[1]]; }'
k = cp.RawKernel(src, "k")
o = cp.zeros(2, cp.int32)
print(k.shared_size_bytes, k.max_dynamic_shared_size_bytes)
k.max_dynamic_shared_size_bytes = 65536
again = cp.RawKernel(src, "k")
print("second RawKernel of same source:", again.max_dynamic_shared_size_bytes)
m = cp.RawModule(code=src + " ")
m.get_function("k").max_dynamic_shared_size_bytes = 65536
try:
    m.get_function("k")((1,), (1,), (o,), shared_mem=65536)
    print("second get_function:", o.get().tolist())
except Exception as e:
    print("second get_function:", type(e).__name__, e)
