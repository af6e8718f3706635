# Many threads store the same value to one flag: a common idiom, and no error. (warnings allowed)
import cupy as cp

SOURCE = r"""
extern "C" __global__ void any_negative(const int* x, int* flag) { if (x[threadIdx.x] < 0) *flag = 1; }"""
any_negative = cp.RawKernel(SOURCE, "any_negative")
flag = cp.zeros(1, cp.int32)
any_negative((1,), (64,), (cp.arange(-10, 54, dtype=cp.int32), flag))
print(flag.get().tolist())
