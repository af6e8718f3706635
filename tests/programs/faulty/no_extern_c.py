# Without C linkage the kernel's name is mangled.
# fix: /* linkage */ => extern "C"
import cupy as cp

source = r"""
/* linkage */ __global__ void fill(int* x) {  // expect: compile-error
    x[threadIdx.x] = 1;
}"""
x = cp.zeros(2, cp.int32)
cp.RawKernel(source, "fill")((1,), (2,), (x,))
print(x.get().tolist())
