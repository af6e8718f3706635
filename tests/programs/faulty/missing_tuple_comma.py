# Brackets without a comma make no tuple.
# fix: arguments = x => arguments = (x,)
import cupy as cp

SOURCE = r"""
extern "C" __global__ void twice(int* x) { x[threadIdx.x] *= 2; }"""
twice = cp.RawKernel(SOURCE, "twice")
x = cp.arange(4, dtype=cp.int32)
arguments = x
twice((1,), (4,), arguments)  # expect: argument-mismatch
print(x.get().tolist())
