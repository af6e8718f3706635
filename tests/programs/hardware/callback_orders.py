import cupy as cp

s = cp.cuda.Stream(non_blocking=True)
log = []
k = cp.RawKernel(
    'extern "C" __global__ void k(int* o){ long long t=clock64(); while(clock64()-t<400000000LL); o[0]=1; }', "k"
)
with s:
    o = cp.zeros(1, cp.int32)
    k((1,), (1,), (o,))
    s.launch_host_func(log.append, "done")
    print("before wait:", log, "done flag:", s.done)
s.synchronize()
print("after wait:", log)
